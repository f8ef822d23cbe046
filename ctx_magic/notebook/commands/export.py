"""Write what this kernel ran as a plain notebook. A PATH that ends in .zip has its inputs too."""

from __future__ import annotations

from typing import Any

from nbformat import v4

from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.export.transcript import Executed, Transcript
from ctx_magic.export.writer import export
from ctx_magic.notebook.session import Session
from ctx_magic.notebook.views.escaping import as_markdown
from ctx_magic.workspace.secret_check import arguments_of


def run(session: Session, arguments: str) -> None:
    name, allows_secrets = arguments_of(arguments)
    history = session.shell.history_manager
    traces = session.front_end.tracer.traces
    cells = [
        Executed(count, source, _outputs(history, count), traces.get(count) or CellTrace(began=0))
        for count, source in enumerate(history.input_hist_raw)
    ]
    notebook = session.front_end.hints().notebook
    transcript = Transcript(session.agent.workspace, as_markdown, session.asked)
    print(export(name, transcript, cells, notebook, allows_secrets=allows_secrets))


def _outputs(history: Any, count: int) -> list[Any]:
    """Return what a cell printed, returned and raised, from IPython's history."""
    kept = history.outputs.get(count, ())
    printed = "".join("".join(o.bundle["stream"]) for o in kept if o.output_type == "out_stream")
    outputs = [v4.new_output("stream", text=printed)] if printed else []
    for bundle in (o.bundle for o in kept if o.output_type == "execute_result"):
        texts = {kind: data for kind, data in bundle.items() if kind.startswith("text/")}
        outputs.append(v4.new_output("execute_result", texts))
    if error := history.exceptions.get(count):
        fields = {"ename": error["ename"], "evalue": error["evalue"]}
        outputs.append(v4.new_output("error", **fields, traceback=[": ".join(fields.values())]))
    return outputs
