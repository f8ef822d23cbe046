"""Reading a tool's result for the file, page and line at which a number stands."""

from __future__ import annotations

import re
from itertools import dropwhile, islice, takewhile

from ctx_magic.evidence.numbers import Figure
from ctx_magic.evidence.shown import Shown
from ctx_magic.sources.documents.marks import PLACE

_HIT = re.compile(
    r"^(\S.*?):(\d+): (?:\[((?:page|slide|cell) \d+|sheet [^\]\n]+)\] )?", re.MULTILINE
)
_CONTEXT = re.compile(r"(?m)^  (\d+)- ")  # a line that a search shows beside a hit
_VALUE = re.compile(r"(?<!\S)-?\d[\d.,e+-]*(?!\S)")
AROUND = 120  # characters on each side of a number
MAX_TABLE = 10_000  # characters above a number in which its headings are looked for


def is_label(step: Shown, found: Figure) -> bool:
    """Whether a number in a step's text is a page's, or a line's that a tool has added."""
    text = step.text
    return bool(_CONTEXT.match(text, max(0, found.start - 2))) or any(
        text.endswith(before, 0, found.start) and text.startswith(after, found.end)
        for before, after in (("[page ", "]"), (":", ": "), ("\n- ", " -\n"))
    )


def excerpt(text: str, found: Figure) -> tuple[str, str, str]:
    """Return the part of the line before the number, the number, and the part after it."""
    before = text[max(0, found.start - AROUND) : found.start].rpartition("\n")[2]
    after = text[found.end : found.end + AROUND].partition("\n")[0]
    if len(before) == AROUND:
        before = f"…{before}"
    if len(after) == AROUND:
        after = f"{after}…"
    return before, found.text, after


def headings(text: str, found: Figure) -> str:
    """Return the headings of the table in whose row a number stands, or "" if it is in none."""
    *above, row = text[max(0, found.start - MAX_TABLE) : found.start].split("\n")
    if row.startswith("|"):
        rows = list(takewhile(lambda line: line.startswith("|"), reversed(above)))
        return "".join(rows[-1:])[: 2 * AROUND]
    if "  " not in row:
        return ""
    lines = (line for line in reversed(above) if re.search(r"\w", line) or not line.strip())
    words = takewhile(_is_heading, dropwhile(_VALUE.search, lines))
    return "\n".join(line[: 2 * AROUND] for line in list(islice(words, 2))[::-1])


def _is_heading(line: str) -> bool:
    return bool(line.strip()) and not _VALUE.search(line)


def source_of(step: Shown, position: int) -> str:
    """Return a name for where a position in a step's text comes from.

    For a read, fetch or search, that is the source with its page or line. Otherwise it is the step.
    """
    text = step.text
    if step.tool == "file_search":
        return _in_search(text, text.rfind("\n", 0, position) + 1) or step.name
    if step.tool not in ("file_read", "browser_fetch"):
        return step.name
    if not (name := str(step.copy_of or step.input.get("path") or step.input.get("url") or "")):
        return step.name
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
