"""Bringing a run's outputs to pages that did not start it: a second tab, or one that was reloaded.

Jupyter gives a cell's outputs only to the connection that ran the cell. Widgets reach every
connection, so one widget carries a copy of them, and its script puts that into the cell.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass
from functools import cache
from uuid import uuid4

from ctx_magic.journal.events import Json
from ctx_magic.notebook.display_slot import CellOutputs, ExecuteRequest
from ctx_magic.notebook.widgets.base import LiveWidget


@dataclass
class _Copy:
    request: ExecuteRequest
    outputs: CellOutputs
    is_over: bool = False


class OutputMirror:
    """Copies each run's outputs to every connected page, until one has shown the run's end."""

    def __init__(self) -> None:
        self.clients: dict[str, str] = {}  # the notebook's path, by each client that said hello
        self._runs: dict[str, _Copy] = {}
        self._lock = threading.Lock()
        self.widget = LiveWidget("mirror", self._parts, self._hear)

    def begin(self, request: ExecuteRequest, outputs: CellOutputs) -> str:
        """Start to copy a running cell's outputs to other pages, and return the key for `end`."""
        with self._lock:
            self._runs = {k: r for k, r in self._runs.items() if r.request.cell != request.cell}
            self._runs[key := uuid4().hex] = _Copy(request, outputs)
        return key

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
            outputs = list(run.outputs.saved) if self.clients.keys() - {request.client} else []
            parts |= {f"output {key} {n}": output for n, output in enumerate(outputs)}
            parts[f"run {key}"] = {
                "cell": request.cell,
                "code": request.code,
                "client": request.client,
                "path": self.clients.get(request.client),
                "count": request.count,
                "outputs": len(outputs),
                "is_over": run.is_over,
            }
        return parts

    def _hear(self, action: Json) -> None:
        if action["do"] == "hello":
            self.clients[action.get("client", "")] = action.get("path", "")
        elif action["do"] == "seen":
            with self._lock:
                self._runs.pop(action["run"], None)


@cache
def output_mirror() -> OutputMirror:
    return OutputMirror()
