"""An output of the running cell that any thread can change, even while displays are captured."""

from __future__ import annotations

from typing import Any

from IPython.display import display

from ctx_magic.journal.events import Json
from ctx_magic.notebook.placeholder import NOTHING


class DisplaySlot:
    """One output, updated by messages sent straight to the front end under its display id."""

    def __init__(self, kernel: Any, display_id: str | None = None) -> None:
        self._kernel, self._cell = kernel, kernel.get_parent()
        self._id = display_id or display(NOTHING, raw=True, display_id=True).display_id

    def show(self, bundle: Json, metadata: Json | None = None) -> None:
        content = {
            "data": bundle,
            "metadata": metadata or {},
            "transient": {"display_id": self._id},
        }
        kernel = self._kernel
        kernel.session.send(kernel.iopub_socket, "update_display_data", content, self._cell)
