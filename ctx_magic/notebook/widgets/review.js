// The browser's half of `review.py`. It draws one page of the table, and reports keys and clicks.
// HTML parts were escaped by the kernel; all other text goes in as text.

const MOUNT = "ctx-magic-review";
if (!customElements.get(MOUNT)) {
  customElements.define(MOUNT, class extends HTMLElement {
    static views = new Map(); // by the key of each live widget
    connectedCallback() {
      const view = this.constructor.views.get(this.dataset.key);
      if (view) this.append(view);
    }
  });
}
const { views } = customElements.get(MOUNT);
const canMount = () => document.getElementById("jupyter-config-data") !== null
  && document.querySelector(".jp-Notebook, .jp-CodeConsole") !== null;

const KEYS = "Arrows pick a value, A accepts it, and Enter corrects it.";
const MOVES = {
  ArrowUp: { rows: -1 }, ArrowDown: { rows: 1 },
  ArrowLeft: { columns: -1 }, ArrowRight: { columns: 1 },
  PageUp: { pages: -1 }, PageDown: { pages: 1 },
  Home: { pages: -1e6 }, End: { pages: 1e6 },
};

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Return the widget's element, and a function that draws the parts that have changed. */
function build(send) {
  const button = (text, onclick) => make("button", { type: "button", onclick }, text);
  const row = (...children) => make("div", { className: "ctx-review-row" }, ...children);
  const grid = make("div", {
    className: "ctx-review-table", tabIndex: 0, role: "group", ariaLabel: `Results. ${KEYS}`,
  });
  const box = make("input", { type: "text", ariaLabel: "Corrected value" });
  const filter = make("select", { ariaLabel: "Show", onchange: () => send("filter", { kind: filter.value }) });
  const [range, caveat] = [make("span"), make("small")];
  const passage = make("div", { role: "status" });
  const mistake = make("div", { role: "alert", className: "ctx-review-mistake" });
  const parts = {};
  let isTyping = false;

  const leaveBox = () => {
    isTyping = false;
    box.value = parts.value ?? "";
    grid.focus();
  };
  const correct = () => {
    send("correct", { text: box.value });
    leaveBox();
  };
  box.oninput = () => (isTyping = true);
  box.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) correct();
    if (key === "Escape") leaveBox();
  };
  grid.onfocus = leaveBox; // What was typed for one value must not be saved for another.
  grid.onclick = ({ target }) => {
    const cell = target.closest("[data-row]")?.dataset;
    if (cell) send("pick", { row: +cell.row, column: +cell.column });
  };
  grid.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in MOVES) send("move", MOVES[event.key]);
    else if (event.key.toLowerCase() === "a") send("accept");
    else if (event.key === "Enter") (box.focus(), box.select());
    else return;
    event.preventDefault();
  };

  const element = make("div", { className: "ctx-review", hidden: true },
    row(filter, button("‹ Earlier", () => send("move", { pages: -1 })),
      button("Later ›", () => send("move", { pages: 1 })), range, make("small", {}, KEYS)),
    grid,
    row(box, button("Correct", correct), button("Accept", () => send("accept"))),
    mistake, passage, caveat);
  element.dataset.lmSuppressShortcuts = "true";
  element.addEventListener("keydown", (event) => event.stopPropagation());

  function update(changes) {
    Object.assign(parts, changes);
    element.hidden = false;
    if ("table" in changes) grid.innerHTML = parts.table;
    if ("passage" in changes) passage.innerHTML = parts.passage;
    if ("counts" in changes) {
      filter.replaceChildren(...Object.entries(parts.counts).map(
        ([kind, count]) => make("option", { value: kind }, `${kind} (${count})`)));
    }
    filter.value = parts.filter;
    range.textContent = parts.range;
    caveat.textContent = parts.caveat;
    mistake.textContent = parts.mistake;
    if (isTyping) return;
    box.value = parts.value;
    if (document.activeElement === box) box.select();
  }
  return [element, update];
}

export default () => {
  let view;

  function initialize({ model }) {
    const key = model.get("key");
    const send = (what, rest) => model.send({ do: what, ...rest });
    const [element, update] = build(send);
    const hiding = make("style", {}, `.ctx-behind-${key} { display: none !important }`);
    const end = () => {
      views.delete(key);
      hiding.remove();
      element.remove();
    };
    model.on("msg:custom", (changes) => {
      if (!hiding.isConnected) document.head.append(hiding);
      update(changes);
    });
    model.on("comm_live_update", end); // the kernel restarted or died
    model.widget_manager.kernel?.disposed?.connect(end); // or the notebook was closed
    views.set(key, (view = element));
    document.querySelector(`${MOUNT}[data-key="${key}"]`)?.append(element);
    send("hello", { mounts: canMount() });
    return end;
  }

  return { initialize, render: ({ el }) => void (canMount() || el.append(view)) };
};
