// The cache chart, and the inspector that shows the request of a picked bar.

/** Return the chart and its inspector. */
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
