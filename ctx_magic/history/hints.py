"""What a front end may tell of a cell. Every part is optional: nbclient tells nothing."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Hints:
    cell: str = ""  # its id; later runs of one execution add "#1", "#2" and so on
    notebook: Path | None = None
    deleted: frozenset[str] = frozenset()  # the ids of the cells that were deleted
    is_batch: bool = False  # each cell is run once, from the top
    execution: int = 0
    history: tuple[str, ...] = field(default=(), repr=False)  # the cells that this kernel has run


@dataclass(frozen=True)
class SavedNotebook:
    """A notebook as it was last saved."""

    time: float
    sources: dict[str, str]  # by the cell's id

    @classmethod
    def at(cls, path: Path | None) -> SavedNotebook | None:
        """None if it cannot be read, or its cells have no ids."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            if path and path.suffix == ".ipynb":
                cells = json.loads(path.read_bytes())["cells"]
                return cls(path.stat().st_mtime, {c["id"]: "".join(c["source"]) for c in cells})
        return None

    def holds(self, cell: str) -> bool:
        return cell_id(cell) in self.sources


def cell_id(cell: str) -> str:
    name, _, number = cell.rpartition("#")
    return name if name and number.isdigit() else cell
