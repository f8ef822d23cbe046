// The table in which a map's values are checked, one page at a time. `review.py` holds its state.

const REVIEW_KEYS = "Arrows pick a value, A accepts it, and Enter corrects it.";
const REVIEW_MOVES = {
  ArrowUp: { rows: -1 }, ArrowDown: { rows: 1 },
  ArrowLeft: { columns: -1 }, ArrowRight: { columns: 1 },
  PageUp: { pages: -1 }, PageDown: { pages: 1 },
  Home: { pages: -1e6 }, End: { pages: 1e6 },
};

function review(ui) {
  const grid = h("div.review-table", { tabIndex: 0, role: "group", "aria-label": `Results. ${REVIEW_KEYS}` });
  const box = h("input.entry", { type: "text", "aria-label": "Corrected value" });
  const filter = h("select", { "aria-label": "Show", onchange: () => ui.send("filter", { kind: filter.value }) });
  let isTyping = false;

  const leaveBox = () => {
    isTyping = false;
    box.value = ui.parts.value ?? "";
    grid.focus();
  };
  const correct = () => {
    ui.send("correct", { text: box.value });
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
    if (cell) ui.send("pick", { row: +cell.row, column: +cell.column });
  };
  grid.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in REVIEW_MOVES) ui.send("move", REVIEW_MOVES[event.key]);
    else if (event.key.toLowerCase() === "a") ui.send("accept");
    else if (event.key === "Enter") (box.focus(), box.select());
    else return;
    event.preventDefault();
  };

  ui.on("value", (value) => {
    if (isTyping) return;
    box.value = value;
    if (document.activeElement === box) box.select();
  });
  ui.on("counts", (counts) => {
    filter.replaceChildren(...Object.entries(counts).map(
      ([kind, count]) => h("option", { value: kind }, `${kind} (${count})`)));
    filter.value = ui.parts.filter;
  });
  ui.on("filter", (kind) => (filter.value = kind));
  const turnPage = (label, pages) => button("button", label, () => ui.send("move", { pages }));
  return h("div.review", {},
    h("div.row.wrap", {}, filter, turnPage("‹ Earlier", -1), turnPage("Later ›", 1),
      plain(ui, "range", h("span")), h("span.quiet", {}, REVIEW_KEYS)),
    html(ui, "table", grid),
    h("div.row", {}, box, button("button", "Correct", correct), button("button", "Accept", () => ui.send("accept"))),
    mistake(ui),
    html(ui, "passage", h("div", { role: "status" })),
    plain(ui, "caveat", h("div.quiet")));
}
