// The card of a running cell or of the panel, which puts the other sections together.

function header(ui) {
  const status = plain(ui, "status", h("b", { role: "status" }));
  const stop = button("button.stop", "Stop", () => ui.send("stop"));
  const pulse = h("span.pulse");
  ui.on("running", (running) => (stop.hidden = pulse.hidden = !running));
  return h("div.header", {}, pulse, status, html(ui, "summary"), stars(ui, ""), stop);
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

function card(ui) {
  const [chart, seen] = cache(ui);
  const work = h("div.work", {}, steps(ui), html(ui, "text"), html(ui, "notices"));
  const [overview, steering] = [h("div.columns", {}, plan(ui), chart), controls(ui)];
  ui.on("is_map", (isMap) => (overview.hidden = steering.hidden = isMap)); // A map has no plan, and takes no notes.
  return h("div.card", {}, header(ui), overview, seen, work, question(ui), steering);
}
