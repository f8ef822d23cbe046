"""The parts of a converted document: its outline, a range of its pages, and the page of a line."""

from __future__ import annotations

import math
import re
from collections import Counter

from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.marks import PLACE

MAX_ENTRIES = 60
ENTRY = 80  # characters
_NUMBERED = re.compile(r"^\[(?:page|slide|cell) (\d+)(?:, \w+)?\]$", re.MULTILINE)
_HEADING = re.compile(r"(#{1,3}) \S|\[sheet ")


def place_at(text: str, line: int) -> str:
    """Return the page, slide or sheet on which a line stands, or "" if there are none."""
    places = PLACE.findall("\n".join(text.split("\n", line)[:line]))
    return str(places[-1]) if places else ""


def lines_of(text: str, pages: str) -> tuple[int, int]:
    """Return the first line of a range such as "3-7", "3" or "3-", and how many lines it has."""
    if not (wanted := re.fullmatch(r"\s*(\d{1,9})\s*([-–]\s*(\d{0,9}))?\s*", pages)):
        raise Unreadable(f'cannot be read by pages={pages!r}. Give one range, such as "3-7".')
    starts = {int(mark[1]): mark.start() for mark in _NUMBERED.finditer(text)}
    if not starts:
        raise Unreadable("has no pages. Read it by line.")
    first = int(wanted[1])
    last = int(wanted[3] or max(starts)) if wanted[2] else first
    if first not in starts or last < first:
        raise Unreadable(f"has pages 1-{max(starts)}, so {pages} is no range of them.")
    start, end = starts[first], starts.get(last + 1, len(text))
    return text.count("\n", 0, start) + 1, max(1, text.count("\n", start, end))


def outline(text: str, bookmarks: list[str]) -> str:
    """Return a document's length, and its bookmarks, its headings or the starts of its pages."""
    lines, pages = text.split("\n"), _NUMBERED.findall(text)
    length = f"{len(text):,} characters in {text.count(chr(10)):,} lines"
    if pages:
        length += f" on {len(pages):,} pages"
    entries = bookmarks or (_page_starts(text) if pages else _headings(lines))
    if not entries:
        return f"{length}.\n"
    shown = entries[:: math.ceil(len(entries) / MAX_ENTRIES)]
    part = f" ({len(shown)} of {len(entries):,} entries)" if len(shown) < len(entries) else ""
    return "\n".join([f"{length}. Outline{part}:", *(entry[:ENTRY] for entry in shown), ""])


def _headings(lines: list[str]) -> list[str]:
    """Return the headings, down to the deepest level at which all of them can be listed."""
    found = [(n, len(h[1] or "#")) for n, line in enumerate(lines) if (h := _HEADING.match(line))]
    for depth in (3, 2, 1):
        entries = [f"line {n + 1}: {lines[n]}" for n, level in found if level <= depth]
        if len(entries) <= MAX_ENTRIES:
            break
    return entries or [f"line {n + 1}: {lines[n]}" for n, _ in found]


def _page_starts(text: str) -> list[str]:
    """Return each page's first line of words that is not a running head."""
    pieces = _NUMBERED.split(text)
    tops = [[line for line in page.split("\n", 8)[:8] if _words(line)] for page in pieces[2::2]]
    counts = Counter(words for lines in tops for words in set(map(_words, lines)))
    firsts = (next((line for line in lines if counts[_words(line)] < 3), "") for lines in tops)
    return [f"page {n}: {line}" for n, line in zip(pieces[1::2], firsts, strict=True) if line]


def _words(line: str) -> str:
    return re.sub(r"[\W\d_]", "", line)
