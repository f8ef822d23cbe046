"""Collecting what the front end says of each cell. It runs before every cell, so it is light."""

from __future__ import annotations

import os
import secrets
from pathlib import Path
from typing import Any

from ctx_magic.execution.tracing.cells import CellTracer
from ctx_magic.history.hints import Hints, SavedNotebook, is_lasting
from ctx_magic.notebook import cell_order
from ctx_magic.notebook.executions import Executions
from ctx_magic.notebook.sent_page import SentPage


class FrontEnd:
    """Follows the kernel's cells through IPython's events, and describes the running one."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._kernel_id = secrets.token_hex(4)
        self.tracer = CellTracer()
        self.executions = Executions(shell, self._id(self._request("metadata").get("cellId")))
        self.typed = ""  # This is the running cell, as it was written.
        self._execution = 0
        self._open: Any = None  # This is IPython's record of the running cell.
        # This maps the id of each deleted cell to a time at which it was not yet deleted.
        self._deleted = dict.fromkeys(self._request("metadata").get("deletedCells") or (), 0.0)

    def before_cell(self, info: Any) -> None:
        """Start to record the cell that is about to run, and note which cells were deleted.

        JupyterLab reports a deletion only once, with the next cell that runs.
        """
        self.typed = info.raw_cell or ""
        self.tracer.begin()
        if self._open and not info.store_history:  # A magic such as %%capture runs a cell inside.
            return
        metadata, last = self._request("metadata"), self.executions.running
        cell = self._id(info.cell_id)
        self._open, self._execution = info, self._execution + 1
        self._deleted |= dict.fromkeys(metadata.get("deletedCells") or (), last.began)
        self._deleted.pop(cell, None)
        self.executions.begin(cell, self.typed)

    def after_cell(self, result: Any) -> None:
        if not (self._open and result) or result.info is self._open:
            self._open = None
            self.executions.end(result and (result.error_before_exec or result.error_in_exec))
        self.tracer.end(self._shell.history_manager.input_hist_raw, self._shell.user_ns)

    def hints(self, *, asks: bool = False) -> Hints:
        """Return what is known of the running cell: its id, its notebook and the cells around it.

        Set `asks` when the cell sends a prompt. That is counted, so that each prompt gets its own
        id.
        """
        history = self._shell.history_manager
        # nbclient, and so papermill and nbconvert, start the kernel with no history file.
        is_batch = str(history.hist_file) == ":memory:" and not self._request("content").get(
            "allow_stdin", True
        )
        sent = SentPage.of(self._request("metadata"))
        notebook = self._notebook(sent, is_batch)
        if page := cell_order.from_browser(sent, self.executions):
            for shown in page.cells:
                self._deleted.pop(shown.id, None)
        else:
            saved = SavedNotebook.at(notebook)
            for deleted, since in list(self._deleted.items()):
                if saved and saved.time > since and saved.holds(deleted):
                    del self._deleted[deleted]  # It was pasted back, or its deletion was undone.
            page = cell_order.from_file(saved, self.executions, self._deleted)
        running = self.executions.running
        cell = page.cells[page.index].id if page and not is_batch else running.id
        if cell and running.asked:
            cell += f"#{running.asked}"
        if asks:
            running.asked += 1
        opened = [notebook, *(notebook.parent / name for name in sent.others)] if notebook else []
        return Hints(
            cell=cell,
            notebook=notebook,
            open_notebooks=frozenset(path.resolve() for path in opened),
            deleted=frozenset(self._deleted),
            is_batch=is_batch,
            execution=self._execution,
            edit=sent.edit,
            history=tuple(history.input_hist_raw[1:]),
            page=page or cell_order.from_kernel(self.executions, self._deleted),
        )

    def _id(self, cell: str | None) -> str:
        """Return a cell's id, with this kernel's own prefix if the id is only temporary.

        The prefix keeps it from being mistaken for the same id in an earlier kernel.
        """
        return f"{self._kernel_id}:{cell}" if cell and not is_lasting(cell) else cell or ""

    def _request(self, part: str) -> dict[str, Any]:
        kernel = getattr(self._shell, "kernel", None)
        return dict(kernel.get_parent().get(part) or {}) if kernel else {}

    def _notebook(self, sent: SentPage, is_batch: bool) -> Path | None:
        """Return the notebook's path, if it is known.

        The kernel's name for it is stale after a rename, and may by now be another notebook's. The
        extension sends the present name. Failing that, the notebook is found by the cell's id.
        """
        name = self._shell.user_ns.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
        if not name:
            return None
        path, cell = Path(name).resolve(), self.executions.running.id
        if is_batch:  # A batch run that a notebook has started inherits that notebook's name.
            saved = SavedNotebook.at(path)
            return path if saved and self.typed.strip() in saved.sources else None
        if sent.path and (renamed := Path(name).parent / Path(sent.path).name).is_file():
            return renamed.resolve()
        if cell and not path.exists():
            for other in sorted(path.parent.glob("*.ipynb")):
                if (saved := SavedNotebook.at(other)) and saved.holds(cell):
                    return other
        return path
