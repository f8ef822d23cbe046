"""The scale that an answer gives once for several numbers, in a table's heading or an interval."""

from __future__ import annotations

import re

from ctx_magic.evidence.affixes import CURRENCIES, SCALE_NAMES, names
from ctx_magic.evidence.labels import BLANK
from ctx_magic.evidence.notation import DASHES

REACH = 48  # characters on each side of an interval's end
_END = rf"[{DASHES}+]?[{CURRENCIES}]?[\d.,]*\d"
_INTERVAL = re.compile(rf"{_END}(?: ?[{DASHES}±] ?|[,;] | (?:to|and|bis|und) ){_END}")
_SCALE_AFTER = re.compile(r"[)\]]? ?(?:\\?%|\w+)")
_SCALE_BEFORE = re.compile(rf"\d ?(\\?%|\w+)\**[ ,;]*[(\[{BLANK}][^\d\n]*\Z")


def implied_powers(text: str, position: int) -> list[int]:
    """Return the powers of ten that the text may mean for the number with a digit at `position`."""
    words = " ".join([*_headings(text, position), *_around_interval(text, position)])
    return [power for power in SCALE_NAMES if names(power, words)] if words else []


def _headings(text: str, position: int) -> list[str]:
    """Return the headings of a Markdown table's column and row, or nothing outside a table."""
    start = text.rfind("\n", 0, position) + 1
    if not text.startswith("|", start):
        return []
    cells = text[start:position].split("|")
    while start and text.startswith("|", above := text.rfind("\n", 0, start - 1) + 1):
        start = above
    header = text[start:position].partition("\n")[0].split("|")
    return [*header[len(cells) - 1 : len(cells)], cells[1]]


def _around_interval(text: str, position: int) -> list[str]:
    """Return the word after an interval, and the word after the estimate that it belongs to."""
    low = max(0, position - REACH)
    for interval in _INTERVAL.finditer(text, low, position + REACH):
        if interval.start() <= position < interval.end():
            after = _SCALE_AFTER.match(text, interval.end())
            before = _SCALE_BEFORE.search(text, low, interval.start())
            return [after[0] if after else "", before[1] if before else ""]
    return []
