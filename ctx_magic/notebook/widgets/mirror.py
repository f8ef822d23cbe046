"""Bringing a run's outputs to pages that miss them, such as a second tab or a reloaded one.

Jupyter gives a cell's outputs only to the connection that ran the cell, and only until the cell is
cut, cleared or run again. Widgets reach every connection, so one widget carries a copy of the
outputs, and its script puts that into the cell.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass
from functools import cache

from ctx_magic.journal.events import Json
from ctx_magic.notebook.display_slot import CellOutputs, ExecuteRequest
from ctx_magic.notebook.widgets.base import LiveWidget


@dataclass
class _Copy:
    request: ExecuteRequest
    outputs: CellOutputs
    is_over: bool = False
    is_wanted: bool = False  # The page that started the run gets a copy only if it asks.


class OutputMirror:
    """Copies each run's outputs to every connected page, until one has shown the run's end."""

    def __init__(self) -> None:
        self.clients: dict[str, str] = {}  # the notebook's path, by each client that said hello
        self._runs: dict[str, _Copy] = {}
        self._lock = threading.Lock()
        self.widget = LiveWidget("mirror", self._parts, self._hear)

    def begin(self, request: ExecuteRequest, outputs: CellOutputs) -> None:
        """Start to offer a running cell's outputs to the pages."""
        with self._lock:
            self._runs = {k: r for k, r in self._runs.items() if r.request.cell != request.cell}
            self._runs[outputs.key] = _Copy(request, outputs)

    def end(self, key: str) -> None:
        """Send the last outputs. They are kept until a page says that it has them."""
        with self._lock:
            if run := self._runs.get(key):
                run.is_over = True
        self.widget.push()

    def _parts(self) -> Json:
        parts: Json = {}
        with self._lock:
            runs = dict(self._runs)
        for key, run in runs.items():
            request = run.request
            is_wanted = run.is_wanted or self.clients.keys() - {request.client}
            outputs = list(run.outputs.saved) if is_wanted else []
            parts |= {f"output {key} {n}": output for n, output in enumerate(outputs)}
            parts[f"run {key}"] = {
                "cell": request.cell,
                "code": request.code,
                "client": request.client,
                "path": request.path or self.clients.get(request.client),
                "above": request.above,
                "count": request.count,
                "outputs": len(outputs),
                "is_over": run.is_over,
            }
        return parts

    def _hear(self, action: Json) -> None:
        if action["do"] == "hello":
            self.clients[action.get("client", "")] = action.get("path", "")
        elif action["do"] == "copy" and (run := self._runs.get(action["run"])):
            run.is_wanted = True
        elif action["do"] == "seen":
            with self._lock:
                self._runs.pop(action["run"], None)


@cache
def output_mirror() -> OutputMirror:
    return OutputMirror()
