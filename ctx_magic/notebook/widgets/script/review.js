// The table in which a map's values are checked, one page at a time. `review.py` holds its state.

const REVIEW_KEYS = "Arrows pick a value. A accepts it, Enter corrects it, Y or N decides and goes on, and / searches.";
const REVIEW_MOVES = {
  ArrowUp: { rows: -1 }, ArrowDown: { rows: 1 },
  ArrowLeft: { columns: -1 }, ArrowRight: { columns: 1 },
  PageUp: { pages: -1 }, PageDown: { pages: 1 },
  Home: { pages: -1e6 }, End: { pages: 1e6 },
};

function review(widget) {
  // Each tab that shows the table has its own place in it, and so its own parts.
  const tab = Math.random().toString(36).slice(2);
  const part = (name) => widget.parts[`${tab} ${name}`];
  const ui = { on: (name, listener) => widget.on(`${tab} ${name}`, listener) };
  const field = (label, more) => h("input.entry", { type: "text", placeholder: label, "aria-label": label, ...more });
  const grid = h("div.review-table", { tabIndex: 0, role: "group", "aria-label": `Results. ${REVIEW_KEYS}` });
  const passage = h("div.review-passage", { role: "status" });
  const box = field("Corrected value");
  const reason = field("Reason");
  const search = field("Search", { oninput: () => send("choose", { choice: { search: search.value } }) });
  const jump = field("Go to item", { size: 10 });
  let isTyping = false;

  // What was typed for one value must not be saved for another, so each action ends the typing.
  const endTyping = () => {
    isTyping = false;
    box.value = part("value") ?? "";
    reason.value = "";
  };
  const send = (what, details) => {
    widget.send(what, { tab, reason: reason.value, ...details });
    endTyping();
  };
  const correct = () => (isTyping ? send("correct", { text: box.value }) : send("accept"));
  const onEnter = (act) => ({ key, isComposing }) => {
    if (isComposing || !["Enter", "Escape"].includes(key)) return;
    if (key === "Enter") act();
    endTyping();
    grid.focus();
  };
  box.oninput = () => (isTyping = true);
  box.onkeydown = reason.onkeydown = onEnter(correct);
  search.onkeydown = onEnter(() => {});
  jump.onkeydown = onEnter(() => send("jump", { label: jump.value }));
  grid.onclick = ({ target }) => {
    const row = target.closest("[data-row]")?.dataset.row;
    const column = target.closest("[data-column]")?.dataset.column;
    if (row) send("pick", column ? { row: +row, column: +column } : { row: +row });
  };
  grid.onkeydown = (event) => {
    const letter = event.key.toLowerCase();
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in REVIEW_MOVES) send("move", REVIEW_MOVES[event.key]);
    else if (letter === "a") send("accept");
    else if (letter === "y" || letter === "n") send("decide", { is_yes: letter === "y" });
    else if (letter === "k") send("keep apart");
    else if (letter === "/") (search.focus(), search.select());
    else if (event.key === "Enter") (box.focus(), box.select());
    else return;
    event.preventDefault();
  };

  /** Return a menu for one side of the choice. The kernel gives its options as `name`. */
  function menu(label, name, side) {
    const select = h("select", { "aria-label": label });
    const options = () => part(name) ?? [];
    // The table's keys work straight after a choice, unless the user is stepping through the menu.
    let isStepping = false;
    select.onkeydown = () => (isStepping = true);
    select.onpointerdown = () => (isStepping = false);
    select.onchange = () => {
      send("choose", { choice: { [side]: options()[select.selectedIndex][1] } });
      if (!isStepping) grid.focus();
    };
    const draw = () => {
      const chosen = JSON.stringify(part("choice")[side]);
      select.replaceChildren(...options().map(
        ([text, value]) => h("option", { value: String(value), selected: JSON.stringify(value) === chosen }, text)));
    };
    ui.on(name, draw);
    ui.on("choice", draw);
    return select;
  }

  ui.on("value", (value) => {
    if (isTyping) return;
    box.value = value;
    if (document.activeElement === box) box.select();
  });
  ui.on("choice", (choice) => {
    if (document.activeElement !== search) search.value = choice.search;
  });
  html(ui, "table", grid);
  const markPicked = () => {
    const [row, column] = part("picked") ?? [];
    const cell = grid.querySelector(`[data-row="${row}"] [data-column="${column}"]`);
    grid.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    cell?.setAttribute("aria-selected", "true");
    if (document.activeElement !== grid) return;
    requestAnimationFrame(() => cell?.scrollIntoView({ block: "nearest", inline: "nearest" }));
  };
  ui.on("table", markPicked);
  ui.on("picked", markPicked);
  html(ui, "passage", passage);
  ui.on("passage", async () => { // JupyterLab resolves links only in outputs that it draws itself.
    passage.scrollTop = 0;
    const link = passage.querySelector("a");
    if (!link) return;
    const [path, place] = link.getAttribute("href").split("#");
    link.href = (await widget.address(path)) + (place ? `#${place}` : "");
  });
  const turnPage = (label, pages) => button("button", label, () => send("move", { pages }));
  send("open");
  return h("div.review", {},
    h("div.row.wrap", {}, menu("Show", "kinds", "kind"), menu("With value", "values", "value"), search, jump,
      turnPage("‹ Earlier", -1), turnPage("Later ›", 1), plain(ui, "range", h("span"))),
    h("div.review-sides", {}, grid, passage),
    h("div.row", {}, box, reason, button("button", "Correct", correct), button("button", "Accept", () => send("accept"))),
    mistake(widget),
    h("div.quiet", {}, REVIEW_KEYS),
    plain(widget, "caveat", h("div.quiet")));
}
