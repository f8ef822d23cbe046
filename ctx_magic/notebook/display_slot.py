"""The outputs of the running cell, which any thread can change even while displays are captured."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from IPython.display import display

from ctx_magic.history.hints import is_lasting
from ctx_magic.journal.events import Json
from ctx_magic.notebook.placeholder import NOTHING
from ctx_magic.notebook.sent_page import SentPage


@dataclass(frozen=True)
class ExecuteRequest:
    """What the front end said when it ran the cell."""

    client: str  # the id of its connection to the kernel
    cell: str  # Only a browser sends the cell's id.
    code: str
    count: int | None  # the execution count
    is_jupyterlab: bool  # or Notebook 7, which is built from the same parts
    path: str  # the notebook's, if the extension sent it
    above: tuple[str, ...]  # the ids of the cells above, if the extension sent them

    @property
    def is_vscode(self) -> bool:
        return bool(self.cell) and not is_lasting(self.cell)

    @classmethod
    def of(cls, kernel: Any) -> ExecuteRequest:
        message = kernel.get_parent()
        metadata = message.get("metadata") or {}
        cell, page = metadata.get("cellId", ""), SentPage.of(metadata)
        return cls(
            client=message.get("header", {}).get("session", ""),
            cell=cell,
            code=message.get("content", {}).get("code", ""),
            count=len(kernel.shell.history_manager.input_hist_raw) - 1,
            is_jupyterlab="deletedCells" in metadata,
            path=page.path,
            above=tuple(shown.id for shown in page.cells[: page.index(cell) or 0]),
        )


class DisplaySlot:
    """One output, updated by messages sent straight to the front end under its display id."""

    def __init__(self, kernel: Any, display_id: str | None = None) -> None:
        self._kernel, self._cell = kernel, kernel.get_parent()
        self._id = display_id or display(NOTHING, raw=True, display_id=True).display_id
        self.request = ExecuteRequest.of(kernel)
        self.output = _output(NOTHING)

    def show(self, bundle: Json, metadata: Json | None = None) -> None:
        if self.request.is_vscode:  # New metadata makes it rebuild the cell's outputs and widgets.
            metadata = None
        self.output = _output(bundle, metadata)
        content = {
            "data": bundle,
            "metadata": metadata or {},
            "transient": {"display_id": self._id},
        }
        kernel = self._kernel
        kernel.session.send(kernel.iopub_socket, "update_display_data", content, self._cell)


class CellOutputs:
    """A run's outputs in order, so that a page that missed them can be given them."""

    def __init__(self) -> None:
        self.key = uuid4().hex  # It names the run in the page.
        self._outputs: list[DisplaySlot | Json] = []

    @property
    def saved(self) -> list[Json]:
        """The outputs as a notebook would hold them now."""
        return [o.output if isinstance(o, DisplaySlot) else o for o in self._outputs]

    def slot(self, kernel: Any, display_id: str | None = None) -> DisplaySlot:
        self._outputs.append(slot := DisplaySlot(kernel, display_id))
        return slot

    def display(self, bundle: Json) -> None:
        self._outputs.append(_output(bundle))
        display(bundle, raw=True)

    def note_error(self, message: str) -> None:
        """Keep the error that the cell is about to raise. The kernel itself displays that."""
        error = {"ename": "AgentError", "evalue": message, "traceback": message.splitlines()}
        self._outputs.append({"output_type": "error", **error})


def _output(bundle: Json, metadata: Json | None = None) -> Json:
    return {"output_type": "display_data", "data": bundle, "metadata": metadata or {}}
