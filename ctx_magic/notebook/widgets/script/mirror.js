// The browser's half of `mirror.py`: it puts a run's outputs into its cell, in a page that Jupyter
// does not send them to.

const copies = new Map(); // by run: its cell in this page, and the outputs that the cell was given

function copyRuns(manager, parts, changes, send) {
  for (const [name, run] of Object.entries(parts)) {
    if (!name.startsWith("run ")) continue;
    const key = name.slice("run ".length);
    const outputs = Array.from({ length: run.outputs }, (_, n) => parts[`output ${key} ${n}`]);
    const isShown = run.client === manager.kernel?.clientId || copyRun(manager, key, run, outputs);
    if (isShown && run.is_over && name in changes) send("seen", { run: key });
  }
}

/** Return whether the cell now shows the outputs. One that is being run here is left alone. */
function copyRun(manager, key, run, outputs) {
  if (!outputs.length || !manager.context) return false;
  if (!copies.has(key)) copies.set(key, { cell: cellOf(run, manager.context), given: [] });
  const { cell, given } = copies.get(key);
  if (!cell || cell.isDisposed || cell.executionState === "running") return false;
  if (!given.length) {
    cell.outputs.clear();
    cell.trusted = true; // As when a cell is run, all of its outputs now come from this kernel.
  }
  outputs.forEach((output, index) => {
    if (index >= cell.outputs.length) cell.outputs.add(output);
    else if (given[index] !== output) cell.outputs.set(index, output);
    given[index] = output;
  });
  if (run.is_over) cell.executionCount = run.count;
  return true;
}

/** Find the run's cell. If it had not been saved as it was run, add it, and overwrite nothing. */
function cellOf(run, { model, path }) {
  const cells = [...model.cells];
  const index = cells.findIndex(({ id }) => id === run.cell);
  const source = cells[index]?.sharedModel.getSource();
  if (source === run.code) return cells[index];
  if (index < 0 && path !== run.path) return null; // Another notebook shares this kernel.
  const position = index < 0 ? cells.length : index + 1;
  const id = index < 0 ? run.cell : undefined;
  model.sharedModel.insertCell(position, { cell_type: "code", id, source: run.code });
  return model.cells.get(position);
}

/** Update the saved output that the widget hides. After a reload, the kernel cannot reach it. */
function updateSaved(manager, key, data) {
  for (const { outputs } of manager.context?.model.cells ?? []) {
    const index = outputs?.toJSON().findIndex(
      (output) => String(output.data?.["text/html"]).startsWith(`<div class="ctx-behind-${key}"`));
    if (index >= 0 && outputs.get(index).data["text/html"] !== data["text/html"]) {
      outputs.set(index, { output_type: "display_data", data, metadata: {} });
    }
  }
}
