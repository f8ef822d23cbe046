// The stars under an answer, and the buttons that pick one of two runs.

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

function ballot(ui) {
  const choices = { left: "Left is better", tie: "No difference", right: "Right is better" };
  return h("div.row.ballot", { role: "group", "aria-label": "Pick a run" },
    ...Object.entries(choices).map(([choice, text]) => (
      button("button", text, () => ui.send("pick", { choice })))));
}
