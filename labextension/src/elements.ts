/** Making elements. A string is always added as text. */

export function element(tag: string, className: string, ...children: (Node | string)[]): HTMLElement {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function button(label: string, onclick: () => void): HTMLElement {
  return Object.assign(element('button', 'ctx-action', label), { onclick });
}
