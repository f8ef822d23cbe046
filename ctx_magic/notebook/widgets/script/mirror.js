// The browser's half of `mirror.py`: it puts a run's outputs into its cell whenever Jupyter does not.
// Jupyter sends them to no other page, and stops when the cell is cut, cleared or run again.

/** Follow the kernel's runs in this notebook. Call `update` with each change, and `end` at last. */
function mirror(manager, parts, send) {
  const { context, kernel } = manager;
  const copies = new Map(); // by run
  const cellWith = (id) => [...context.model.cells].find((cell) => cell.id === id);

  /** Bring the run's cell up to date. Return false if it waits for outputs or is not in this page. */
  function show(key, run) {
    const isOwn = run.client === kernel?.clientId;
    const id = copies.get(key)?.id ?? (isOwn ? run.cell : cellOf(key, run, context)?.id);
    if (!id) return false;
    if (!copies.has(key)) copies.set(key, { id, isComplete: isOwn && run.is_over });
    const [copy, cell] = [copies.get(key), cellWith(id)];
    if (!cell?.outputs || copy.isComplete) return true;
    // JupyterLab before 4.3 gives a cell no state.
    const isRunning = isOwn ? cell.executionState !== "idle" : cell.executionState === "running";
    if (!copy.given && isRunning && cell.outputs.length) { // Jupyter is filling it.
      copy.isComplete = run.is_over;
      return true;
    }
    if (!run.outputs) {
      if (!copy.isAsked) send("copy", { run: key });
      copy.isAsked = true;
      return false;
    }
    const outputs = Array.from({ length: run.outputs }, (_, n) => parts[`output ${key} ${n}`]);
    fillCell(cell, copy, run, outputs);
    return true;
  }

  function update(changes) {
    for (const [name, run] of Object.entries(parts)) {
      if (!name.startsWith("run ")) continue;
      const key = name.slice("run ".length);
      if (run.is_over && !(name in changes)) continue;
      if (show(key, run) && run.is_over) send("seen", { run: key });
    }
  }

  let timer; // It lets JupyterLab finish a change of several steps, such as moving a cell.
  const afterEdit = () => {
    clearTimeout(timer);
    timer = setTimeout(() => update({}));
  };
  context.model.contentChanged.connect(afterEdit);

  function end() {
    clearTimeout(timer);
    context.model?.contentChanged.disconnect(afterEdit);
    for (const [key, { id, given }] of context.isDisposed ? [] : copies) {
      const cell = given && parts[`run ${key}`]?.is_over === false && cellWith(id);
      if (cell) cell.executionState = "idle";
    }
    copies.clear();
  }

  return { update, end };
}

/** Give the cell the run's outputs and prompt. `copy.given` holds the outputs that it last got. */
function fillCell(cell, copy, run, outputs) {
  if (copy.given?.length !== cell.outputs.length) {
    copy.isQueued ||= cell.executionState === "running" && !cell.outputs.length;
    copy.given = [];
    cell.outputs.clear();
    cell.trusted = true; // As when a cell is run, all of its outputs now come from this kernel.
  }
  outputs.forEach((output, index) => {
    if (index >= cell.outputs.length) cell.outputs.add(output);
    else if (copy.given[index] !== output) cell.outputs.set(index, output);
    copy.given[index] = output;
  });
  if (!run.is_over) {
    cell.executionCount = null;
    cell.executionState = "running";
  } else if (!copy.isQueued) {
    cell.executionCount = run.count;
    cell.executionState = "idle";
  } else {
    copy.isComplete = true;
    // The cell's next execution needs it empty, but an error cancels that execution.
    if (outputs.at(-1).output_type !== "error") cell.outputs.clear();
  }
}

/** Find the run's cell. If it had not been saved as it was run, add it, and overwrite nothing. */
function cellOf(key, run, { model, path }) {
  const cells = [...model.cells];
  const index = cells.findIndex(({ id }) => id === run.cell);
  const holdsRun = cells[index]?.outputs?.toJSON().some((o) => o.metadata?.ctx_magic?.run === key);
  if (holdsRun || cells[index]?.sharedModel.getSource() === run.code) return cells[index];
  const previous = index < 0 ? cells.findLastIndex(({ id }) => run.above.includes(id)) : index;
  if (previous < 0 && path !== run.path) return null; // Another notebook shares this kernel.
  const position = previous < 0 ? cells.length : previous + 1;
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
