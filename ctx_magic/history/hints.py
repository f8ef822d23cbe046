"""What a front end may tell of a cell. Every part is optional: nbclient tells nothing."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Hints:
    """What is known of the running cell and its notebook."""

    cell: str = ""  # This is its id. If it asks several times, "#1", "#2" and so on are added.
    notebook: Path | None = None
    deleted: frozenset[str] = frozenset()  # These are the ids of deleted cells.
    is_batch: bool = False  # Whether each cell is run once from the top, as by nbclient.
    execution: int = 0
    history: tuple[str, ...] = field(default=(), repr=False)  # The kernel has run these cells.


@dataclass(frozen=True)
class SavedNotebook:
    """A notebook as it was last saved."""

    time: float
    sources: dict[str, str]  # It maps a cell's id to its source.

    @classmethod
    def at(cls, path: Path | None) -> SavedNotebook | None:
        """Read a notebook. Return None if it cannot be read, or its cells have no ids."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            if path and path.suffix == ".ipynb":
                cells = json.loads(path.read_bytes())["cells"]
                return cls(path.stat().st_mtime, {c["id"]: "".join(c["source"]) for c in cells})
        return None

    def holds(self, cell: str) -> bool:
        return cell_id(cell) in self.sources


def cell_id(cell: str) -> str:
    """Return a cell's id without the suffix, such as "#1", that `Hints.cell` may have."""
    name, _, number = cell.rpartition("#")
    return name if name and number.isdigit() else cell
