// The browser's half of `base.py`: it draws the parts that the kernel sends, and reports
// actions. HTML parts were escaped by the kernel; all other text goes in as text.

const MOUNT = "ctx-magic-mount";
const SETTLING = 600; // milliseconds for which a new question ignores the second of a double click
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

// Each section takes a `ui`, and returns its element. `ui.on(name, draw)` follows one part.

function html(ui, name, element = h(`div.${name}`)) {
  ui.on(name, (value) => setHtml(element, value));
  return element;
}

function header(ui) {
  const status = h("b", { role: "status" });
  const stop = button("button.stop", "Stop", () => ui.send("stop"));
  const pulse = h("span.pulse");
  ui.on("status", (text) => (status.textContent = text));
  ui.on("running", (running) => (stop.hidden = pulse.hidden = !running));
  return h("div.header", {}, pulse, status, html(ui, "summary"), stars(ui, ""), stop);
}

function plan(ui) {
  const list = h("div.items", { role: "list" });
  function row(place) {
    const edit = (change) => ui.send("edit", { old: element.item.text, place, seen: element.seen, ...change });
    const tick = h("input", { type: "checkbox", onchange: () => edit({ done: tick.checked }) });
    const text = h("textarea", { rows: 1, "aria-label": `Plan item ${place + 1}` });
    text.onchange = () => edit({ text: text.value });
    text.onkeydown = (event) => {
      if (event.key === "Escape") text.value = element.item.text;
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      tick.focus();
    };
    text.onblur = () => element.show(element.latest);
    const element = h("div.item", { role: "listitem" }, tick, text, h("span.now", {}, "► now"));
    element.show = (item) => {
      element.latest = item;
      if (document.activeElement === text) return; // the user's typing is not overwritten
      element.item = item;
      element.seen = ui.parts.plan.map((other) => other.text);
      element.dataset.status = item.status;
      text.value = item.text;
      tick.checked = item.status === "done";
      tick.setAttribute("aria-label", `Done: ${item.text}`);
    };
    return element;
  }
  ui.on("plan", (items) => {
    while (list.children.length > items.length) list.lastChild.remove();
    items.forEach((item, place) => (list.children[place] ?? list.appendChild(row(place))).show(item));
  });
  const add = entry("Add to the plan", (text) => ui.send("edit", { text }));
  return h("div.plan", {}, h("div.heading", {}, "Plan"), list, add, html(ui, "recited"));
}

function cache(ui) {
  const label = "Cache chart. The arrow keys pick a request, to see what the model saw";
  const chart = h("div.chart", { tabIndex: 0, role: "group", "aria-label": label });
  const bars = () => [...chart.querySelectorAll("[data-event]")];
  const picked = () => bars().findIndex((bar) => +bar.dataset.event === ui.parts.picked);
  const pick = (bar) => ui.send("pick", { event: bar ? +bar.dataset.event : null });
  const outline = () => bars().forEach((bar) => {
    bar.classList.toggle("ctx-picked", +bar.dataset.event === ui.parts.picked);
  });
  const move = (by) => {
    const next = picked() < 0 ? bars().at(-1) : bars()[picked() + by];
    if (next) pick(next);
  };
  chart.onclick = ({ target }) => pick(target.closest("[data-event]"));
  chart.onkeydown = (event) => {
    const by = { ArrowLeft: -1, ArrowRight: 1, Enter: 0 }[event.key];
    if (event.key === "Escape") pick(null);
    if (by === undefined) return;
    event.preventDefault();
    move(by);
  };
  html(ui, "chart", chart);
  ui.on("chart", outline);
  ui.on("picked", outline);
  return [chart, inspector(ui, move, () => (pick(null), chart.focus()))];
}

function inspector(ui, move, close) {
  const blocks = h("div.blocks");
  const element = h("div.inspector", { hidden: true },
    h("div.row", {},
      h("b.grow", {}, "What the model saw"),
      button("button", "‹ Earlier", () => move(-1)),
      button("button", "Later ›", () => move(1)),
      button("button", "Close", close)),
    html(ui, "caption", h("div", { role: "status" })),
    blocks);
  blocks.addEventListener("toggle", ({ target }) => {
    if (target.open) ui.send("unfold", { block: +target.dataset.block });
  }, true);
  ui.on("blocks", (rows) => {
    element.hidden = !rows;
    blocks.innerHTML = rows ?? "";
    blocks.scrollTop = blocks.scrollHeight;
    blocks.querySelectorAll("a").forEach(async (a) => (a.href = await ui.address(a.dataset.path)));
  });
  ui.on("block", (block) => {
    const body = block && blocks.children[block.number]?.lastChild;
    if (body) body.innerHTML = block.html;
  });
  return element;
}

function steps(ui) {
  const list = h("div.steps");
  ui.onAny((name, value) => {
    if (!name.startsWith("step ")) return;
    const follows = list.scrollTop + list.clientHeight >= list.scrollHeight - 8;
    const step = list.querySelector(`[data-step="${name}"]`)
      ?? list.appendChild(h("div", { "data-step": name }));
    if (value === null) step.remove();
    else setHtml(step, value);
    if (follows) list.scrollTop = list.scrollHeight;
  });
  return list;
}

/** It never takes the focus, so that a key meant for the notebook cannot approve anything. */
function question(ui) {
  const element = h("div.question", { role: "alert" });
  ui.on("question", (asked) => {
    element.replaceChildren();
    if (!asked) return;
    const answer = (choice, text = "") => ui.send("answer", { id: asked.id, choice, text });
    const choice = (name, text, scope) => button(name, text, () => answer(scope));
    const typed = (label, text, scope) => {
      const box = entry(label, (words) => answer(scope, words));
      return h("span.row.grow", {}, box, button("button", text, box.submit));
    };
    const controls = {
      approve: () => [
        choice("button.main", "Allow once", "once"),
        choice("button", "For this cell", "cell"),
        choice("button", "For this conversation", "conversation"),
        typed("Why not? (optional)", "Deny", "no"),
      ],
      confirm: () => [choice("button.main", "Yes", "yes"), choice("button", "No", "no")],
      choose: () => Object.entries(asked.choices)
        .map(([key, label], place) => choice(place ? "button" : "button.main", label, key)),
      ask: () => [typed("Your answer", "Answer", "")],
    }[asked.kind]();
    const row = h("fieldset.row.wrap", { disabled: true }, ...controls);
    setTimeout(() => (row.disabled = false), SETTLING);
    element.append(
      h(asked.is_long ? "div.title.long" : "div.title", {}, asked.title),
      h("div", { innerHTML: asked.html }),
      row);
  });
  return element;
}

/** A checkbox for each key of a part. */
function switches(ui, name, label, flip) {
  const element = h("span.row.wrap", { role: "group", "aria-label": label });
  ui.on(name, (states) => Object.entries(states).forEach(([key, on], place) => {
    const onchange = ({ target }) => flip(key, target.checked, target);
    const row = element.children[place]
      ?? element.appendChild(h("label", {}, h("input", { type: "checkbox", onchange }), key));
    row.firstChild.checked = on;
  }));
  return element;
}

function noise(ui) {
  const set = (name, value) => ui.send("set", { name, value });
  const shown = h("span.level");
  const level = h("input", { type: "range", min: 0, max: 1, step: 0.05, "aria-label": "Noise level" });
  const seed = h("input.seed", { type: "number", step: 1 });
  level.oninput = () => set("noise", +level.value);
  seed.onchange = () => set("seed", +seed.value);
  ui.on("noise", (value) => {
    shown.textContent = value.toFixed(2);
    if (document.activeElement !== level) level.value = value;
  });
  ui.on("seed", (value) => (seed.value = value));
  const templates = switches(ui, "templates", "Templates", (_, __, box) => {
    const ticked = [...templates.querySelectorAll(":checked")].map((c) => c.parentNode.textContent);
    if (ticked.length) set("templates", ticked.join(","));
    else box.checked = true; // for no noise at all, the level goes to 0
  });
  const controls = [h("label", {}, "Level", level, shown), h("label", {}, "Seed", seed), templates];
  return h("div", {}, h("div.row.wrap.wide", {}, ...controls), html(ui, "preview"));
}

function controls(ui) {
  const note = entry("Send the agent a note", (text) => ui.send("note", { text }));
  const effect = h("div.quiet", { role: "status" });
  ui.on("effect", (text) => (effect.textContent = text));
  const tools = switches(ui, "families", "Tool families", (name, on) => ui.send("family", { name, on }));
  const drawer = h("div.drawer", {},
    h("div.heading", {}, "Noise"), noise(ui), h("div.heading", {}, "Tools"), tools, effect);
  const open = (isOpen) => {
    drawer.hidden = !isOpen;
    toggle.setAttribute("aria-expanded", isOpen);
  };
  const toggle = button("button.toggle", "Noise and tools", () => open(drawer.hidden));
  open(ui.role === "panel");
  const mistake = h("div.mistake", { role: "alert" });
  ui.on("mistake", (text) => (mistake.textContent = text));
  const row = h("div.row", {}, note, button("button", "Send", note.submit), toggle);
  return h("div.controls", {}, row, html(ui, "notes"), drawer, mistake);
}

function stars(ui, run) {
  const buttons = [1, 2, 3, 4, 5].map((stars) => button(
    "button.star", "", () => ui.send("rate", { run, stars }), { "aria-label": `${stars} of 5 stars` }));
  const element = h("span.stars", { hidden: true, role: "group", "aria-label": "Rate this run" },
    h("span.quiet", {}, "Rate"), ...buttons);
  ui.on("stars", (given) => {
    element.hidden = given?.[run] === undefined;
    buttons.forEach((star, index) => {
      star.textContent = index < given?.[run] ? "★" : "☆";
      star.setAttribute("aria-pressed", index + 1 === given?.[run]);
    });
  });
  return element;
}

/** The chart of a finished cell. All cells share one widget, so each part names its run. */
function bars(shared, run, container) {
  const ui = {
    ...shared,
    parts: { get picked() { return shared.parts[`${run} picked`]; } },
    send: (what, rest) => shared.send(what, { ...rest, run }),
    on: (name, listener) => shared.on(`${run} ${name}`, listener),
  };
  const [chart, seen] = cache(ui);
  chart.innerHTML = container.firstChild.innerHTML;
  return h("div.finished", {}, chart, seen);
}

function ballot(ui) {
  const choices = { left: "Left is better", tie: "No difference", right: "Right is better" };
  return h("div.row.ballot", { role: "group", "aria-label": "Pick a run" },
    ...Object.entries(choices).map(([choice, text]) => (
      button("button", text, () => ui.send("pick", { choice })))));
}

function card(ui) {
  const [chart, seen] = cache(ui);
  const work = h("div.work", {}, steps(ui), html(ui, "text"), html(ui, "notices"));
  const [overview, steering] = [h("div.columns", {}, plan(ui), chart), controls(ui)];
  ui.on("is_map", (isMap) => (overview.hidden = steering.hidden = isMap)); // its workers hear nothing
  return h("div.card", {}, header(ui), overview, seen, work, question(ui), steering);
}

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
    const body = ({ stars, bars, pick: ballot }[role] ?? card)(ui, container.dataset.run, container);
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
    const end = () => {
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
      if (role === "pages") copyRuns(model.widget_manager, parts, changes, send);
    });
    model.on("comm_live_update", end); // the kernel restarted or died
    model.widget_manager.kernel?.disposed?.connect(end); // or the notebook was closed
    fillers.set(key, fill);
    document.querySelectorAll(`${MOUNT}[data-key="${key}"]`).forEach(fill);
    const { kernel, context } = model.widget_manager;
    send("hello", { mounts: canMount(), client: kernel?.clientId, path: context?.path });
    return end;
  }

  return { initialize, render: ({ el }) => void (canMount() || draw(el)) };
};
