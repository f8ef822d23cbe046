// The browser's half of `base.py`, which joins this folder's files into one module. This file keeps
// the parts that the kernel sends, and finds the places in the page where they are drawn.
//
// The other files build elements. Their functions take a `ui`: `ui.on(name, draw)` follows one part,
// and `ui.send(what, details)` reports an action. The kernel has escaped the parts that are HTML.
// All other text must go in as text.

const VIEWS = { cell: card, panel: card, stars, bars, pick: ballot, review }; // by a widget's role
const MOUNT = "ctx-magic-mount";
if (!customElements.get(MOUNT)) {
  customElements.define(MOUNT, class extends HTMLElement {
    static fillers = new Map(); // by the key of each live widget
    connectedCallback() {
      this.constructor.fillers.get(this.dataset.key)?.(this);
    }
  });
}
const { fillers } = customElements.get(MOUNT);
const canMount = () => document.getElementById("jupyter-config-data") !== null
  && document.querySelector(".jp-Notebook, .jp-CodeConsole") !== null;

export default () => {
  const parts = {};
  const views = new Set();
  let send, address, role;

  function draw(container) {
    const listeners = [];
    const ui = {
      parts, send, address, role,
      onAny: (listener) => listeners.push(listener),
      on: (name, listener) => listeners.push((changed, value) => changed === name && listener(value)),
    };
    const body = VIEWS[role](ui, container.dataset.run, container);
    const element = h("div.live", { hidden: true, "data-lm-suppress-shortcuts": true }, body);
    element.addEventListener("keydown", (event) => event.stopPropagation());
    element.addEventListener("click", ({ target }) => { // a link must not replace the notebook
      const link = target.closest("a");
      if (link) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
    });
    const update = (changes) => {
      for (const [name, value] of Object.entries(changes)) {
        element.hidden = false;
        listeners.forEach((listener) => listener(name, value));
      }
    };
    views.add({ element, update });
    container.append(element);
    update(parts);
  }

  function initialize({ model }) {
    const key = model.get("key");
    role = model.get("role");
    send = (what, rest) => model.send({ do: what, ...rest });
    address = async (path) => model.widget_manager.resolveUrl?.(path) ?? path;
    const hiding = h("style", {}, `.ctx-behind-${key},
      .jp-OutputArea-child:has(.ctx-behind-${key}) { display: none !important }`);
    const fill = (mount) => mount.querySelector(".ctx-live") ?? draw(mount);
    const { kernel, context } = model.widget_manager;
    const runs = role === "mirror" && context ? mirror(model.widget_manager, parts, send) : null;
    const end = () => {
      runs?.end();
      fillers.delete(key);
      hiding.remove();
      views.forEach(({ element }) => element.remove());
      views.clear();
    };
    model.on("msg:custom", (changes) => {
      if (!hiding.isConnected) document.head.append(hiding);
      Object.assign(parts, changes);
      for (const name in changes) if (changes[name] === null) delete parts[name];
      views.forEach((view) => view.update(changes));
      runs?.update(changes);
      if (changes.saved) updateSaved(model.widget_manager, key, changes.saved);
    });
    model.on("comm_live_update", end); // the kernel restarted or died
    kernel?.disposed?.connect(end); // or the notebook was closed
    fillers.set(key, fill);
    document.querySelectorAll(`${MOUNT}[data-key="${key}"]`).forEach(fill);
    send("hello", { mounts: canMount(), client: kernel?.clientId, path: context?.path });
    return end;
  }

  return { initialize, render: ({ el }) => void (canMount() || draw(el)) };
};
