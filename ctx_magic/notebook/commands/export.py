"""Write this page as plain code: an .ipynb, a .py, a .qmd, or a .zip with its inputs too."""

from __future__ import annotations

import base64
from typing import Any

from nbformat import v4

from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.export.page import Executed, Page
from ctx_magic.export.saved_notebook import MINIMAL
from ctx_magic.export.transcript import Transcript
from ctx_magic.export.writer import export
from ctx_magic.notebook.executions import ExecutedCell
from ctx_magic.notebook.flags import path_and_flags
from ctx_magic.notebook.session import Session
from ctx_magic.notebook.views.escaping import as_markdown
from ctx_magic.sources.notebook import NotebookCell, NotebookSnapshot
from ctx_magic.workspace.secret_check import ALLOW


def run(session: Session, arguments: str) -> None:
    name, flags = path_and_flags(arguments, {MINIMAL: "", ALLOW: ""})
    history = session.shell.history_manager
    traces, ran = session.front_end.tracer.traces, session.front_end.executions.all
    cells = [
        Executed(
            count,
            ran[count].id if count in ran else session.front_end.executions.running.id,
            source,
            _outputs(ran.get(count)),
            traces.get(count) or CellTrace(began=0),
            [asked for asked in session.asked if asked.count == count],
        )
        for count, source in enumerate(history.input_hist_raw)
    ]
    hints, workspace = session.front_end.hints(), session.agent.workspace
    session.cells.follow_page(hints)
    moved = {cell.prompt.time for cell in session.cells.timeline.cells if cell.has_other_history}
    shown = hints.page
    if hints.is_batch and shown.origin == "kernel":  # Each cell ran once, even if two are alike.
        shown = NotebookSnapshot(tuple(NotebookCell(cell.id, cell.source) for cell in cells))
    page = Page(shown, cells, workspace.root)
    transcript = Transcript(page, workspace, as_markdown, moved, is_minimal=MINIMAL in flags)
    print(export(name, transcript, hints.notebook, allows_secrets=ALLOW in flags))


def _outputs(execution: ExecutedCell | None) -> list[Any]:
    """Return what a cell printed, plotted, returned and raised."""
    kept = (execution and execution.as_cell().outputs) or []
    printed = "".join(output["text"] for output in kept if output.get("name") == "stdout")
    outputs = [v4.new_output("stream", text=printed)] if printed else []
    for output in kept:
        if picture := output.get("data", {}).get("image/png"):
            data = picture if isinstance(picture, str) else base64.b64encode(picture).decode()
            outputs.append(v4.new_output("display_data", {"image/png": data}))
        if output["output_type"] == "execute_result":
            texts = {
                kind: data for kind, data in output["data"].items() if kind.startswith("text/")
            }
            outputs.append(v4.new_output("execute_result", texts))
        elif output["output_type"] == "error":
            last_line = f"{output['ename']}: {output['evalue']}"
            outputs.append(v4.new_output(**output, traceback=[last_line]))
    return outputs
