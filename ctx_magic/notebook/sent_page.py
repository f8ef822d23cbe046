"""What the JupyterLab extension says of the notebook, in the metadata of a request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ctx_magic.sources.notebook import NotebookCell


@dataclass(frozen=True)
class SentPage:
    """The notebook as it was when the request was sent. Without the extension it is empty."""

    path: str = ""  # It starts from the server's folder, which the kernel does not know.
    cells: tuple[NotebookCell, ...] = ()
    decisions: dict[str, str] = field(default_factory=dict)  # "accepted" or "rejected", by proposal
    others: tuple[str, ...] = ()  # the other open notebooks, as paths from this one's folder
    edit: tuple[str, str] | None = None  # a step of the running cell, and the user's code for it

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> SentPage:
        try:
            sent = metadata["ctx_magic"]
            edit = sent.get("edit")
            return cls(
                path=str(sent.get("path", "")),
                cells=tuple(map(NotebookCell.of, sent["cells"])),
                decisions=dict(sent.get("decisions", {})),
                others=tuple(map(str, sent.get("others", ()))),
                edit=(str(edit["call"]), str(edit["code"])) if edit else None,
            )
        except (LookupError, TypeError, ValueError, AttributeError):
            return cls()

    def index(self, cell: str) -> int | None:
        """Return the position of the cell with this id, or None if the page has no such cell."""
        return next((index for index, shown in enumerate(self.cells) if shown.id == cell), None)
