"""A manuscript in any format: passages of text, whose characters know where they came from.

Pandoc cannot read for us here, since a change must go back to its exact place in the author's file.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

Origin = tuple[int, int]  # a start and an end, as the document's reader counts
Role = Literal["prose", "heading", "caption", "footnote"]


@dataclass(frozen=True)
class Text:
    """A string with the origin of each character. One that the reader added has None."""

    value: str
    origins: list[Origin | None]

    @classmethod
    def at(cls, value: str, start: int) -> Text:
        return cls(value, [(i, i + 1) for i in range(start, start + len(value))])

    @classmethod
    def added(cls, value: str) -> Text:
        return cls(value, [None] * len(value))

    @classmethod
    def joined(cls, parts: Iterable[Text]) -> Text:
        values: list[str] = []
        origins: list[Origin | None] = []
        for part in parts:
            values.append(part.value)
            origins += part.origins
        return cls("".join(values), origins)

    @property
    def extent(self) -> Origin | None:
        known = list(filter(None, self.origins))
        return (known[0][0], known[-1][1]) if known else None

    def cut(self, start: int, end: int | None = None) -> Text:
        return Text(self.value[start:end], self.origins[start:end])

    def sub(self, pattern: str, new: str | Callable[[re.Match[str]], Text | str]) -> Text:
        """Replace each match. A plain string comes from the whole of what it replaces."""
        parts, position = [], 0
        for found in re.finditer(pattern, self.value):
            part = new if isinstance(new, str) else new(found)
            if isinstance(part, str):
                part = Text(part, [self.cut(*found.span()).extent] * len(part))
            parts += [self.cut(position, found.start()), part]
            position = found.end()
        return Text.joined([*parts, self.cut(position)]) if parts else self

    def split(self, pattern: str) -> list[Text]:
        """Return the parts between the matches."""
        edges = [edge for found in re.finditer(pattern, self.value) for edge in found.span()]
        spans = zip([0, *edges[1::2]], [*edges[::2], len(self.value)], strict=True)
        return [self.cut(*span) for span in spans]

    def tidied(self) -> Text:
        """Return it on one line, so that wrapping a paragraph anew changes nothing."""
        return self.sub(r"[ \t\r\n]{2,}|[\t\r\n]", " ").sub(r"\A\s+|\s+\Z", "")


class Passage(NamedTuple):
    text: Text
    role: Role = "prose"


class Cell(NamedTuple):
    text: Text
    width: int = 1  # in columns


class Table(NamedTuple):
    rows: list[list[Cell]]


Block = Passage | Table


class Edit(NamedTuple):
    old: Text
    new: str


class Remark(NamedTuple):
    """What the author is told about one number, and the edits that would bring it up to date."""

    number: Text
    words: str
    edits: Sequence[Edit]


class Document(Protocol):
    blocks: list[Block]
    notices: list[str]  # on what could not be read

    def line_of(self, text: Text) -> str:
        """Return the file and line of a text, or "" if the format has no lines."""

    def can_make(self, edit: Edit) -> bool: ...

    def revised(self, remarks: Sequence[Remark]) -> bytes:
        """Return a file that proposes the remarks to the author."""
