"""How a hit is shown: its page, the lines around it, and the header of its table."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from ctx_magic.sources.documents.marks import PLACE
from ctx_magic.workspace.secrets import redact

AROUND = 100  # characters on each side of a match
CONTEXT = 2  # lines on each side of a hit
CAPTION = 2  # lines above a table, which often give its title and units
MAX_HEADER = 4  # rows
MAX_ABOVE = 80  # lines, in which the units and years of a table are looked for
PROSE_LINE, TABLE_ROW = 160, 300  # characters that are shown of a line near a hit
TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
# What a line near a hit is to that hit, from the most useful to the least.
SCALE, HEADER, NEXT, NEAR, FURTHER = range(-1, 4)  # Recordings hold a hash of these numbers.
_AMOUNT = re.compile(r"\| \(?(?:[$€£¥] ?\(?\d|\d{1,3},\d{3})[\d,.]*\)? \|")
_HEADING = re.compile(r"\|[^|]*\|.*[^\W\d]{2}")  # a row with words beside its label
_UNITS = re.compile(r"(?i)(?:\bin |\(|[$€£¥] ?)(?:thousands|[mb]illions|['’]?000s?\b)")
_YEARS = re.compile(r"\b(?:19|20)\d\d\b(?:(?! and )[^$€£¥]){1,40}\b(?:19|20)\d\d\b")
_DATE = re.compile(r"^[| ]*(?:[^| ]+ ){0,5}(?:19|20)\d\d[ |:]*$")  # over a block of rows
_SENTENCE = re.compile(r"(?!\|)(?:\S+ ){8,}\S+\.$")
_NUMBER = re.compile(r"\| (?!(?:19|20)\d\d )[-−($€£¥ ]*\d[\d,.]*[)% ]* \|")  # but not a year


@dataclass(frozen=True)
class Hit:
    """A line that was found, and the lines that are shown with it, by their numbers."""

    name: str
    number: int
    text: str  # with the label of its page
    context: dict[int, tuple[int, str]]  # each line's use, such as `HEADER`, and its text

    def __str__(self) -> str:
        return f"{self.name}:{self.number}: {self.text}"


@dataclass
class SearchResults:
    """The result of a search: the lines to show, counts about it, and the matches in each file."""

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

    def hit(self, index: int, match: re.Match[str] | None, last: int, size: int) -> Hit:
        """Return the hit for a match that runs from line `index` to line `last` of the block.

        Its context holds the nearby lines, the header of a table that it is in, and up to `size`
        characters of a table that it introduces. Hits must be asked for in order.
        """
        self._scan(index + 1)
        before, after = self._beside(index, -1, CONTEXT), self._beside(last, 1, CONTEXT)
        uses = dict.fromkeys(self._table_after(last, size), FURTHER)
        uses |= dict.fromkeys([*before, *after], NEAR)
        uses |= dict.fromkeys([*before[:1], *after[:1]], NEXT)
        uses |= dict.fromkeys(range(index + 1, last + 1), HEADER) | self._table_header(index)
        context = self._shown(uses, index)
        return self._hit(index, _excerpt(match) if match else _clipped(self._lines[index]), context)

    def passage(self, index: int, column: int, size: int) -> Hit:
        """Return a hit for a line, with about `size` characters of context from the same page.

        Most of the context comes from after the line.
        """
        self._scan(index + 1)
        line = self._lines[index]
        if len(line) > size:
            found = at_column(line, column)
            text = _excerpt(found, size // 4, size - size // 4) if found else _clipped(line)
        else:
            text = redact(line).strip()
        context = self._shown(self._table_header(index), index)
        left = size - len(text)
        for step, share in ((-1, 0.2), (1, 1), (-1, 1)):
            allowed = left * share
            for n in self._beside(index, step, size // 10):
                if n in context:
                    continue
                shown = redact(self._lines[n]).strip()
                if len(shown) > allowed or PLACE.match(shown):
                    break
                context[n] = (NEAR, shown)
                allowed, left = allowed - len(shown), left - len(shown)
        return self._hit(index, text, context)

    def line(self, index: int, column: int) -> Hit:
        """Return the start of a line, or of a piece of a long one, with only its table's scale."""
        self._scan(index + 1)
        found = at_column(line := self._lines[index], column)
        text = _excerpt(found, 0, PROSE_LINE) if found else _clipped(line)
        scale = dict.fromkeys(self._scale(index) if line.startswith("|") else (), SCALE)
        hit = self._hit(index, text, self._shown(scale, index))
        return replace(hit, context={n: x for n, x in hit.context.items() if x[0] == SCALE})

    def _shown(self, uses: dict[int, int], index: int) -> dict[int, tuple[int, str]]:
        return {n: (use, _clipped(self._lines[n], n < index)) for n, use in uses.items()}

    def _hit(self, index: int, text: str, context: dict[int, tuple[int, str]]) -> Hit:
        numbered = {self._first + n: line for n, line in sorted(context.items())}
        numbered |= {n: (HEADER, _clipped(line)) for n, line in self._header.items()}
        label = f"[{self._place}] " if self._place else ""
        return Hit(self._name, self._first + index, label + text, numbered)

    def _beside(self, index: int, step: int, count: int) -> list[int]:
        """Return the indexes of the nearest lines on one side, less blanks and a table's rule."""
        ahead = range(index + step, -1 if step < 0 else len(self._lines), step)[: 2 * count + 1]
        lines = self._lines
        return [n for n in ahead if lines[n].strip() and not lines[n].startswith("|---")][:count]

    def _scan(self, end: int) -> None:
        """Update the current page, slide or sheet from the marks in the lines before `end`."""
        if self._is_document:
            for index in range(self._scanned, end):
                if self._lines[index].startswith("[") and (
                    found := PLACE.match(self._lines[index])
                ):
                    self._place = found[1]
                    below = (
                        self._lines[index + 1 : index + 2] if found[1].startswith("sheet") else []
                    )
                    self._header = dict(enumerate(below, self._first + index + 1))
        self._scanned = max(self._scanned, end)

    def _table_header(self, index: int) -> dict[int, int]:
        """Return the lines that explain the Markdown table that a line is in, with their uses."""
        lines, top = self._lines, index
        if not lines[index].startswith("|"):
            return {}
        while top > 0 and lines[top - 1].startswith("|"):
            top -= 1
        header = [n for n in self._beside(top, -1, CAPTION) if lines[n][0] not in "|["]
        for n in [top, *self._beside(top, 1, MAX_HEADER - 1)]:
            # A table that goes on from the page before begins with data.
            if n >= index or (_AMOUNT if n == top else _NUMBER).search(lines[n]):
                break
            if n == top or _HEADING.match(lines[n]):
                header.append(n)
        return dict.fromkeys(header, HEADER) | dict.fromkeys(self._scale(index), SCALE)

    def _scale(self, index: int) -> set[int]:
        """Return the nearest lines above a row that give its units and its years.

        Subheadings break a table into several, so the search passes over them. It ends at the top
        of the page, at the end of a sentence, or at numbers above the headings of the row's table.
        """
        found: dict[re.Pattern[str], int] = {}
        is_above_headings = False
        for n in self._beside(index, -1, MAX_ABOVE):
            has_numbers = _NUMBER.search(line := self._lines[n])
            if PLACE.match(line) or (has_numbers and is_above_headings):
                break
            if not has_numbers:
                found = {kind: n for kind in (_UNITS, _YEARS, _DATE) if kind.search(line)} | found
                is_above_headings |= _YEARS in found or bool(_HEADING.match(line))
            if found.keys() >= {_UNITS, _YEARS} or _SENTENCE.match(line):
                break
        return set(found.values())

    def _table_after(self, index: int, size: int) -> list[int]:
        """Return the first lines of the table that this line introduces, up to `size` characters.

        The result is empty unless the line has no numeric cell and a table row follows closely.
        """
        lines = self._lines
        rows: list[int] = []
        following = self._beside(index, 1, size // 20)
        if _NUMBER.search(lines[index]) or not any(lines[n][0] == "|" for n in following[:3]):
            return []
        for n in following:
            size -= len(lines[n])
            if size < 0 or (rows and lines[rows[-1]][0] == "|" and lines[n][0] != "|"):
                break
            rows.append(n)
        return rows


def within_budget(hits: list[Hit], size: int) -> list[Hit]:
    """Return the hits with as much of their context as fits, the most useful lines first."""
    own = {(hit.name, hit.number) for hit in hits}
    chosen: set[tuple[str, int]] = set()
    for use in (SCALE, HEADER, NEXT, NEAR, FURTHER):
        for hit in hits:
            wanted = {
                (hit.name, number): len(line)
                for number, (its_use, line) in hit.context.items()
                if its_use == use and (hit.name, number) not in own
            }
            if (cost := sum(wanted.values())) <= size:
                size -= cost
                chosen.update(wanted)
                own.update(wanted)
    return [
        replace(hit, context={n: x for n, x in hit.context.items() if (hit.name, n) in chosen})
        for hit in hits
    ]


def with_context(hits: list[Hit]) -> list[str]:
    """Return the hits among their context lines, which are indented. No line is shown twice."""
    lines, shown = [], {(hit.name, hit.number) for hit in hits}
    for position, hit in enumerate(hits):
        following = hits[position + 1] if position + 1 < len(hits) else None
        is_next = following and following.name == hit.name and following.number > hit.number
        own = {hit.number: str(hit)}
        for number, (_, line) in hit.context.items():
            if (hit.name, number) not in shown and not (
                is_next and following and number > following.number
            ):
                shown.add((hit.name, number))
                own[number] = f"  {number}- {line}"
        lines += [own[number] for number in sorted(own)]
    return lines


def _clipped(line: str, keep_end: bool = False) -> str:
    """Return a line without secrets, cut to the length that is shown.

    With `keep_end`, prose loses its start instead of its end. Redaction comes before the cut, since
    a part of a secret would not be recognised.
    """
    line = redact(line).strip()
    is_row = line.startswith("|") or line.count(",") + line.count("\t") > len(line) / 15
    size = TABLE_ROW if is_row else PROSE_LINE
    if len(line) <= size:
        return line
    return f"…{line[-size:]}" if keep_end and not is_row else f"{line[:size]}…"


def _excerpt(found: re.Match[str], before: int = AROUND, after: int = 2 * AROUND) -> str:
    """Return the text around a match, after redaction, with a mark at each end that is cut."""
    if (line := redact(found.string)) != found.string:
        found = found.re.search(line) or re.search(r"\[redacted |$", line) or found
    text, start, end = found.string, max(0, found.start() - before), found.start() + after
    if len(text) <= before + after and before:
        return text.strip()
    return f"{'…' if start else ''}{text[start:end].strip()}{'…' if end < len(text) else ''}"


def at_column(line: str, column: int) -> re.Match[str] | None:
    """Return a match for up to 20 characters from this column, around which to cut an excerpt."""
    return re.compile(re.escape(line[column : column + 20])).search(line, column)
