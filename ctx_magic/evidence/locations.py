"""Reading a tool's result for the file, page and line at which a number stands."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctx_magic.evidence.numbers import Figure, Occurrence, occurrences
from ctx_magic.evidence.shown import SESSION, Shown
from ctx_magic.sources.documents.marks import PLACE

_HIT = re.compile(
    r"^(\S.*?):(\d+): (?:\[((?:page|slide|cell) \d+|sheet [^\]\n]+)\] )?", re.MULTILINE
)
_CONTEXT = re.compile(r"(?m)^  (\d+)- ")  # a line that a search shows beside a hit
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?")
DATE_LENGTH = 19  # characters, with the time


def content(figure: Figure, step: Shown) -> Iterator[Occurrence]:
    """Yield each occurrence of the figure in a step's text.

    Dates are skipped, and so are page numbers and the line numbers that a tool adds.
    """
    text = step.text
    for found in occurrences(figure, text):
        is_label = _CONTEXT.match(text, max(0, found.start - 2)) or any(
            text.endswith(before, 0, found.start) and text.startswith(after, found.end)
            for before, after in (("[page ", "]"), (":", ": "), ("\n- ", " -\n"))
        )
        is_name = step.name == SESSION and text[found.start].isalpha()  # A variable may be `one`.
        if not (is_label or is_name or _is_in_date(text, found)):
            yield found


def _is_in_date(text: str, found: Occurrence) -> bool:
    """Whether it is the month or day of a date, or part of its time. A year may be a value."""
    dates = _DATE.finditer(text, max(0, found.start - DATE_LENGTH), found.end + DATE_LENGTH)
    return any(date.start() < found.start < date.end() for date in dates)


def source_of(step: Shown, position: int) -> str:
    """Return a name for where a position in a step's text comes from.

    For a read, fetch or search, that is the source with its page or line. Otherwise it is the step.
    """
    text = step.text
    if step.tool == "file_search":
        return _in_search(text, text.rfind("\n", 0, position) + 1) or step.name
    if step.tool not in ("file_read", "browser_fetch"):
        return step.name
    name = str(step.input.get("path") or step.input.get("url"))
    if place := [step.facts.get("starts on"), *PLACE.findall(text, 0, position)][-1]:
        return f"{name}, {place}"
    if first := re.match(r"\d+", step.facts.get("lines", "")):
        return f"{name}, line {int(first[0]) + text.count(chr(10), 0, position)}"
    return name


def _in_search(text: str, start: int) -> str:
    """Return the file and the page or line of the search output's line at `start`, or ""."""
    if hit := _HIT.match(text, start):
        return f"{hit[1]}, {hit[3] or f'line {hit[2]}'}"
    if not (context := _CONTEXT.match(text, start)):
        return ""
    hits = list(_HIT.finditer(text))
    above, below = [h for h in hits if h.start() < start], [h for h in hits if h.start() > start]
    if not (neighbours := above[-1:] + below[:1]):
        return ""
    hit = min(neighbours, key=lambda one: abs(int(one[2]) - int(context[1])))
    low, high = sorted((start, hit.start()))
    is_same_page = hit[3] and not re.search(r"- \[(page|slide|cell|sheet) ", text[low:high])
    return f"{hit[1]}, {hit[3] if is_same_page else f'line {context[1]}'}"
