"""Collecting what the front end says of each cell. It runs before every cell, so it is light."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ctx_magic.execution.tracing.cells import CellTracer
from ctx_magic.history.hints import Hints, SavedNotebook


class FrontEnd:
    """Follows the kernel's cells through IPython's events, and describes the running one."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.tracer = CellTracer()
        self.typed = ""  # This is the running cell, as it was written.
        self._cell, self._execution, self._asked = "", 0, 0
        self._deleted: set[str] = set(self._request("metadata").get("deletedCells") or ())

    def before_cell(self, info: Any) -> None:
        """Note the cell, and any deletions, which JupyterLab reports once with the next cell."""
        self.typed, self._cell = info.raw_cell or "", info.cell_id or ""
        self._execution, self._asked = self._execution + 1, 0
        self._deleted.update(self._request("metadata").get("deletedCells") or ())
        self._deleted.discard(self._cell)
        self.tracer.begin()

    def after_cell(self, result: Any) -> None:
        self.tracer.end(self._shell.history_manager.input_hist_raw, self._shell.user_ns)

    def hints(self, *, asks: bool = False) -> Hints:
        """Return the running cell's hints. With `asks`, its next prompt gets an id of its own."""
        cell = f"{self._cell}#{self._asked}" if self._cell and self._asked else self._cell
        if asks:
            self._asked += 1
        history = self._shell.history_manager
        # nbclient, and so papermill and nbconvert, start the kernel with no history file.
        is_batch = str(history.hist_file) == ":memory:" and not self._request("content").get(
            "allow_stdin", True
        )
        return Hints(
            cell=cell,
            notebook=self._notebook(is_batch),
            deleted=frozenset(self._deleted),
            is_batch=is_batch,
            execution=self._execution,
            history=tuple(history.input_hist_raw[1:]),
        )

    def _request(self, part: str) -> dict[str, Any]:
        kernel = getattr(self._shell, "kernel", None)
        return dict(kernel.get_parent().get(part) or {}) if kernel else {}

    def _notebook(self, is_batch: bool) -> Path | None:
        """Return the notebook's path, if it is known.

        JupyterLab's name for it is stale after a rename, so then it is found by the cell's id.
        """
        name = self._shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        if not name:
            return None
        path = Path(name).resolve()
        if is_batch:  # A batch run that a notebook has started inherits that notebook's name.
            sources = saved.sources.values() if (saved := SavedNotebook.at(path)) else ()
            return path if self.typed.strip() in map(str.strip, sources) else None
        if self._cell and not path.exists():
            for other in sorted(path.parent.glob("*.ipynb")):
                if (saved := SavedNotebook.at(other)) and saved.holds(self._cell):
                    return other
        return path
