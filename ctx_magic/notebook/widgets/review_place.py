"""Where a person is in a map's table: the rows that they have listed, and the value picked."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ctx_magic.journal.events import Frozen
from ctx_magic.subagents.maps.rows import Row
from ctx_magic.workspace.files import write_atomically


class Choice(Frozen):
    """What a row must have to be listed."""

    kind: str = "all"  # one of `Row.kinds`
    search: str = ""
    value: tuple[str, str] | None = None  # a field, and its value as text

    def positions(self, rows: Sequence[Row]) -> list[int]:
        listed = [position for position, row in enumerate(rows) if self.kind in row.kinds]
        if self.value:
            field, text = self.value
            listed = [position for position in listed if rows[position].texts.get(field) == text]
        for word in self.search.casefold().split():
            listed = [position for position in listed if word in rows[position].words]
        return listed


class Bookmark(Frozen):
    """A place, as it is kept for the next day."""

    choice: Choice
    item: str  # the hash of the picked row's item
    position: int
    column: int


class Place:
    """A row that is corrected stays listed until the choice is made again."""

    def __init__(self, rows: Sequence[Row], columns: int) -> None:
        self._rows, self._columns = rows, columns
        self.choice, self.listed = Choice(), list(range(len(rows)))
        self.index = self.column = 0
        for row in rows:  # This is worked out now, so that the first key of a search need not wait.
            _ = row.words

    @property
    def position(self) -> int | None:
        """The picked row's position in the map, or None if no row is listed."""
        return self.listed[self.index] if self.listed else None

    def select(self, index: int, column: int) -> None:
        self.index = max(0, min(index, len(self.listed) - 1))
        self.column = max(0, min(column, self._columns - 1))

    def choose(self, choice: Choice) -> None:
        """List other rows. The picked one stays picked if it is among them."""
        position = self.position
        self.choice, self.listed = choice, choice.positions(self._rows)
        self.index = self.listed.index(position) if position in self.listed else 0

    def go_to(self, position: int, column: int) -> None:
        """Pick this row, and list all rows if it was left out."""
        if position not in self.listed:
            self.choose(Choice())
        self.select(self.listed.index(position), column)

    def keep(self, path: Path, items: Sequence[str]) -> None:
        if (position := self.position) is not None:
            mark = Bookmark(
                choice=self.choice, item=items[position], position=position, column=self.column
            )
            with suppress(OSError):  # A table in a folder that cannot be written is still read.
                write_atomically(path, mark.model_dump_json().encode())

    def restore(self, path: Path, items: Sequence[str]) -> None:
        """Go back to the kept row, if this map has its item, or to the next one listed."""
        with suppress(OSError, ValueError):
            mark = Bookmark.model_validate_json(path.read_bytes())
            is_unmoved = mark.item in items[mark.position : mark.position + 1]
            position = mark.position if is_unmoved else items.index(mark.item)
            self.choose(mark.choice)
            if not self.listed:
                self.choose(Choice())
            self.select(bisect_left(self.listed, position), mark.column)
