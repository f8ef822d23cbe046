// The note to the agent, and the drawer with the settings for noise and tools.

/** A checkbox for each key of a part. */
function switches(ui, name, label, flip) {
  const element = h("span.row.wrap", { role: "group", "aria-label": label });
  ui.on(name, (states) => Object.entries(states).forEach(([key, on], index) => {
    const onchange = ({ target }) => flip(key, target.checked, target);
    const row = element.children[index]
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
  if (ui.role === "cell") note.oninput = () => ui.send("draft", { text: note.value }); // The box ends with the run.
  const effect = plain(ui, "effect", h("div.quiet", { role: "status" }));
  const tools = switches(ui, "families", "Tool families", (name, on) => ui.send("family", { name, on }));
  const drawer = h("div.drawer", {},
    h("div.heading", {}, "Noise"), noise(ui), h("div.heading", {}, "Tools"), tools, effect);
  const open = (isOpen) => {
    drawer.hidden = !isOpen;
    toggle.setAttribute("aria-expanded", isOpen);
  };
  const toggle = button("button.toggle", "Noise and tools", () => open(drawer.hidden));
  open(ui.role === "panel");
  const row = h("div.row", {}, note, button("button", "Send", note.submit), toggle);
  return h("div.controls", {}, row, html(ui, "notes"), drawer, mistake(ui));
}
