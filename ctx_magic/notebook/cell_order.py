"""Three ways to learn the order of the notebook's cells, the surest first."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ctx_magic.history.hints import SavedNotebook, is_lasting
from ctx_magic.notebook.executions import ExecutedCell, Executions
from ctx_magic.notebook.sent_page import SentPage
from ctx_magic.sources.notebook import NotebookCell, NotebookSnapshot


def from_browser(sent: SentPage, executions: Executions) -> NotebookSnapshot | None:
    """Return the cells that the JupyterLab extension sent with the request, or None."""
    if (index := sent.index(executions.running.id)) is None:
        return None
    ran = {execution.id: execution for execution in executions.latest()}
    cells = tuple(_with_outputs(cell, ran.get(cell.id)) for cell in sent.cells)
    return NotebookSnapshot(cells, index, "browser", sent.decisions)


def from_file(
    saved: SavedNotebook | None, executions: Executions, deleted: Collection[str]
) -> NotebookSnapshot | None:
    """Return the saved notebook, unless it lacks an agent cell that has run since it was saved.

    Other cells that it lacks are put right above the running one.
    """
    if saved is None or (index := _index(saved, executions.running)) is None:
        return None
    cells, unsaved = list(saved.cells), []
    for execution in executions.latest():
        is_newer = execution.began > saved.time
        if (found := _index(saved, execution)) is not None:
            source = execution.source if is_newer else cells[found].source
            cell = replace(cells[found], id=execution.id or cells[found].id, source=source)
            cells[found] = _with_outputs(cell, execution)
        elif is_newer and execution.id not in deleted:
            if execution.asked:
                return None
            if execution.id:
                unsaved.append(execution.as_cell())
    above = [cell for cell in (*cells[:index], *unsaved) if cell.id not in deleted]
    below = [cell for cell in cells[index + 1 :] if cell.id not in deleted]
    running = replace(executions.running.as_cell(), id=executions.running.id or cells[index].id)
    return NotebookSnapshot((*above, running, *below), len(above), "file")


def from_kernel(executions: Executions, deleted: Collection[str]) -> NotebookSnapshot:
    """Return the cells in the order in which they last ran."""
    above = [ran.as_cell() for ran in executions.latest() if ran.id not in deleted]
    return NotebookSnapshot((*above, executions.running.as_cell()), len(above), "kernel")


def _index(saved: SavedNotebook, execution: ExecutedCell) -> int | None:
    """Find a cell by its id, or failing that as the only one with its code."""
    if is_lasting(execution.id) and any(cell.id for cell in saved.cells):
        found = [i for i, cell in enumerate(saved.cells) if cell.id == execution.id]
    else:
        found = [i for i, source in enumerate(saved.sources) if source == execution.source.strip()]
    return found[0] if len(found) == 1 else None


def _with_outputs(cell: NotebookCell, execution: ExecutedCell | None) -> NotebookCell:
    """Return the cell with the outputs of its execution in this kernel, if those were recorded.

    An agent cell gets no outputs, since the conversation already holds them.
    """
    if cell.is_agents or cell.kind != "code":
        return replace(cell, outputs=None)
    if execution and execution.outputs is not None:
        return replace(cell, outputs=execution.as_cell().outputs)
    return cell
