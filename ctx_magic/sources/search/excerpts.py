"""How a hit is shown: its page, the lines around it, and the header of its table."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ctx_magic.sources.documents.marks import PLACE
from ctx_magic.workspace.secrets import redact

AROUND = 100  # characters on each side of a match
CONTEXT = 2  # lines on each side of a hit
TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")


@dataclass(frozen=True)
class Hit:
    """A line that was found, and the lines that are shown with it, by their numbers."""

    name: str
    number: int
    text: str  # with the label of its page
    context: dict[int, str]

    def __str__(self) -> str:
        return f"{self.name}:{self.number}: {self.text}"


@dataclass
class SearchResults:
    """What a search shows, and for each file what that tells of it."""

    lines: list[str]
    facts: dict[str, str]
    matches: dict[str, list[str]] = field(default_factory=dict)  # its hits, or only their count
    hits: list[Hit] = field(default_factory=list)  # those that are shown with their context


class Excerpts:
    """Makes the hits of one file, whose lines it is given block by block."""

    def __init__(self, name: str, is_document: bool) -> None:
        self._name, self._is_document = name, is_document
        self._first, self._place = 1, ""
        self._lines: list[str] = []
        self._header: dict[int, str] = {}  # of a file or sheet that is one table
        self._scanned = 0

    def advance(self, lines: list[str]) -> None:
        self._scan(len(self._lines))
        self._first += len(self._lines)
        self._lines, self._scanned = lines, 0
        if self._first == 1 and self._name.lower().endswith(TABLE_SUFFIXES):
            self._header = {1: lines[0]}

    def hit(self, index: int, match: re.Match[str] | None, last: int | None = None) -> Hit:
        """Return the hit at a line of the block. Hits must be asked for in order."""
        self._scan(index + 1)
        lines, end = self._lines, (last or index) + 1
        near = [n for n in range(max(0, index - 2 * CONTEXT), index) if lines[n].strip()][-CONTEXT:]
        after = range(end, min(len(lines), end + 2 * CONTEXT))
        near += [*range(index + 1, end), *[n for n in after if lines[n].strip()][:CONTEXT]]
        context = {self._first + n: lines[n] for n in [*self._table_header(index), *near]}
        shown = {
            n: _clipped(line, n < self._first + index and not line.startswith("|"))
            for n, line in context.items()
            if not line.startswith("|---")
        } | {n: _clipped(line) for n, line in self._header.items()}
        label = f"[{self._place}] " if self._place else ""
        text = _excerpt(match) if match else _clipped(lines[index])
        return Hit(self._name, self._first + index, label + text, shown)

    def _scan(self, end: int) -> None:
        """Follow the marks of pages, slides and sheets up to a line."""
        for index in range(self._scanned, end) if self._is_document else ():
            if self._lines[index].startswith("[") and (found := PLACE.match(self._lines[index])):
                self._place = found[1]
                below = self._lines[index + 1 : index + 2] if found[1].startswith("sheet") else []
                self._header = dict(enumerate(below, self._first + index + 1))
        self._scanned = max(self._scanned, end)

    def _table_header(self, index: int) -> list[int]:
        """Return the first two rows of a Markdown table, since a header often takes both."""
        top = index
        while top > 0 and self._lines[top].startswith("|") and self._lines[top - 1].startswith("|"):
            top -= 1
        return list(range(top, min(index, top + 3)))


def with_context(hits: list[Hit]) -> list[str]:
    """Return the hits among their context lines, which are indented. No line is shown twice."""
    lines, shown = [], {(hit.name, hit.number) for hit in hits}
    for position, hit in enumerate(hits):
        following = hits[position + 1] if position + 1 < len(hits) else None
        is_next = following and following.name == hit.name and following.number > hit.number
        own = {hit.number: str(hit)}
        for number, line in hit.context.items():
            if (hit.name, number) not in shown and not (
                is_next and following and number > following.number
            ):
                shown.add((hit.name, number))
                own[number] = f"  {number}- {line}"
        lines += [own[number] for number in sorted(own)]
    return lines


def _clipped(line: str, keep_end: bool = False) -> str:
    """Secrets are redacted before the cut, since a part of one would not be recognised."""
    line, size = redact(line).strip(), 3 * AROUND
    if len(line) <= size:
        return line
    return f"…{line[-AROUND:]}" if keep_end else f"{line[:size]}…"


def _excerpt(found: re.Match[str]) -> str:
    """Return the text around a match, after redaction."""
    if (line := redact(found.string)) != found.string:
        found = found.re.search(line) or re.search(r"\[redacted |$", line) or found
    return found.string[max(0, found.start() - AROUND) : found.start() + 2 * AROUND].strip()


def at_column(line: str, column: int) -> re.Match[str] | None:
    """Return a match of the word that starts at a column, for an excerpt around it."""
    return re.compile(re.escape(line[column : column + 20])).search(line, column)
