// The plan, whose items the user can tick, reword, remove and add.

function plan(ui) {
  const list = h("div.items", { role: "list" });
  function row(index) {
    const edit = (change) => ui.send("edit", { old: element.item.text, place: index, seen: element.seen, ...change });
    const tick = h("input", { type: "checkbox", onchange: () => edit({ done: tick.checked }) });
    const text = h("textarea", { rows: 1, "aria-label": `Plan item ${index + 1}` });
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
    items.forEach((item, index) => (list.children[index] ?? list.appendChild(row(index))).show(item));
  });
  const add = entry("Add to the plan", (text) => ui.send("edit", { text }));
  return h("div.plan", {}, h("div.heading", {}, "Plan"), list, add, html(ui, "recited"));
}
