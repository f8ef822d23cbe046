"""What a front end may tell of a cell. Every part is optional: nbclient tells nothing."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ctx_magic.sources.notebook import NotebookCell, NotebookSnapshot
from ctx_magic.workspace.files import digest

UNNAMED = ":"  # This begins the id that we give to a cell that has none. It is never stored.


@dataclass(frozen=True)
class Hints:
    """What is known of the running cell and its notebook."""

    cell: str = ""  # This is its id. If it asks several times, "#1", "#2" and so on are added.
    notebook: Path | None = None
    open_notebooks: frozenset[Path] = frozenset()  # These include its own.
    deleted: frozenset[str] = frozenset()  # These are the ids of deleted cells.
    is_batch: bool = False  # Whether each cell is run once from the top, as by nbclient.
    execution: int = 0
    edit: tuple[str, str] | None = None  # This is a call of its run, and the user's code for it.
    history: tuple[str, ...] = field(default=(), repr=False)  # The kernel has run these cells.
    page: NotebookSnapshot = field(default=NotebookSnapshot(), repr=False)

    @property
    def opening(self) -> str:
        """A hash of the first cell that this kernel ran."""
        return digest("".join(self.history[:1]).encode(errors="replace"))[:16]


@dataclass(frozen=True)
class SavedNotebook:
    """A notebook as it was last saved."""

    time: float
    cells: tuple[NotebookCell, ...]

    @classmethod
    def at(cls, path: Path | None) -> SavedNotebook | None:
        """Read a notebook. Return None if it cannot be read."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            if path and path.suffix == ".ipynb":
                cells = json.loads(path.read_bytes())["cells"]
                return cls(path.stat().st_mtime, tuple(map(NotebookCell.of, cells)))
        return None

    @property
    def sources(self) -> list[str]:
        return [cell.source.strip() for cell in self.cells]

    def holds(self, cell: str) -> bool:
        return bool(cell) and cell_id(cell) in (saved.id for saved in self.cells)


def cell_id(cell: str) -> str:
    """Return a cell's id without the suffix, such as "#1", that `Hints.cell` may have."""
    name, _, number = cell.rpartition("#")
    return name if name and number.isdigit() else cell


def is_lasting(cell: str) -> bool:
    """Whether this cell id is saved in the notebook, and so stays valid after a restart.

    VS Code sends an address instead, with a counter that changes when the notebook is reopened.
    """
    return bool(cell) and ":" not in cell
