// Small helpers that make and update elements.

/** `h("button.a.b", {onclick}, "text")` makes an element. Keys with a dash are attributes. */
function h(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.map((c) => `ctx-${c}`));
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  element.append(...children);
  return element;
}

const button = (name, text, onclick, more) => h(name, { type: "button", onclick, ...more }, text);

/** A text box that hands over its words on Enter, and empties. */
function entry(label, take) {
  const box = h("input.entry", { type: "text", placeholder: label, "aria-label": label });
  box.submit = () => {
    take(box.value);
    box.value = "";
  };
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing) box.submit();
  });
  return box;
}

/** Set an element's HTML, and leave unfolded what the user had unfolded. */
function setHtml(element, html) {
  const folds = () => [...element.querySelectorAll("details")];
  const open = folds().map((fold) => fold.open);
  const focused = folds().findIndex((fold) => fold.firstChild === document.activeElement);
  element.innerHTML = html ?? "";
  folds().forEach((fold, index) => (fold.open = open[index] ?? false));
  folds()[focused]?.firstChild.focus({ preventScroll: true });
}

/** Return an element that shows one HTML part. */
function html(ui, name, element = h(`div.${name}`)) {
  ui.on(name, (value) => setHtml(element, value));
  return element;
}

/** Make the element show one part as text, and return it. */
function plain(ui, name, element) {
  ui.on(name, (text) => (element.textContent = text));
  return element;
}

/** Return the line that says why the user's last action failed. */
const mistake = (ui) => plain(ui, "mistake", h("div.mistake", { role: "alert" }));
