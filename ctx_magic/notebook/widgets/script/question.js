// The question that a run waits on, with its buttons.

const SETTLING = 600; // milliseconds for which a new question ignores the second of a double click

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
    const shown = h("div", { innerHTML: asked.html });
    const edit = () => {
      const rows = Math.min(asked.code.split("\n").length + 1, 20);
      const box = h("textarea.editor", { value: asked.code, rows, spellcheck: false, "aria-label": "Code" });
      const choices = [...row.children];
      const cancel = () => {
        box.replaceWith(shown);
        row.replaceChildren(...choices);
      };
      shown.replaceWith(box);
      row.replaceChildren(
        button("button.main", "Run my code", () => answer("edited", box.value)),
        button("button", "Cancel", cancel));
      box.focus();
    };
    const controls = {
      approve: () => [
        choice("button.main", "Allow once", "once"),
        choice("button", "For this cell", "cell"),
        choice("button", "For this conversation", "conversation"),
        ...(asked.code === null ? [] : [button("button", "Edit", edit)]),
        typed("Why not? (optional)", "Deny", "no"),
      ],
      confirm: () => [choice("button.main", "Yes", "yes"), choice("button", "No", "no")],
      choose: () => Object.entries(asked.choices)
        .map(([key, label], index) => choice(index ? "button" : "button.main", label, key)),
      ask: () => [typed("Your answer", "Answer", "")],
    }[asked.kind]();
    const row = h("fieldset.row.wrap", { disabled: true }, ...controls);
    setTimeout(() => (row.disabled = false), SETTLING);
    element.append(
      h(asked.is_long ? "div.title.long" : "div.title", {}, asked.title),
      shown,
      row);
  });
  return element;
}
