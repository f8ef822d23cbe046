"""How a model says where a number comes from: {{805 = gap["Gentoo"]}}. Readers see only 805."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Any, NamedTuple

_OPENING = r"\{\{ *(?P<shown>(?:[<>]=|[^\w{}=\n]){0,6}\d(?:[^={}\n]|\{[^{}\n]{1,6}\}){0,60}?)"
BINDING = re.compile(rf"{_OPENING} *= *(?P<expression>(?:(?!\{{\{{).){{1,4000}}?) *\}}\}}")
_UNFINISHED = re.compile(rf"{_OPENING} *(?:=(?:(?!\}}\}}).)*)?\Z|\{{\{{?[^\w{{}}]*\Z")
_TOKEN = re.compile(r"\d[\d.,]*\d|\w+|\S")


class Span(NamedTuple):
    """Where a bound number stands in a text without bindings."""

    start: int
    end: int
    expression: str


def split(text: str) -> tuple[str, list[Span]]:
    """Return the text as a reader sees it, and the place of each bound number there."""
    spans, removed = [], 0
    for found in BINDING.finditer(text):
        start = found.start() - removed
        spans.append(Span(start, start + len(found["shown"]), found["expression"]))
        removed += len(found[0]) - len(found["shown"])
    return plain(text), spans


def plain(text: str) -> str:
    """Return the text as a reader sees it."""
    return BINDING.sub(r"\g<shown>", text)


def plain_so_far(text: str) -> str:
    """Return a text that is still being written, without even the beginning of a binding."""
    return _UNFINISHED.sub(lambda found: found["shown"] or "", plain(text))


def plain_value(value: Any) -> Any:
    """Return a JSON value without the bindings in its text."""
    if isinstance(value, dict):
        return {key: plain_value(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(plain_value, value))
    return plain(value) if isinstance(value, str) else value


def shifts(places: Sequence[tuple[int, int]], old: str, new: str) -> Iterator[int | None]:
    """Yield how far each place in a text has moved in its new version, or None if it changed."""
    blocks = _unchanged(old, new) if places else []
    for start, end in places:
        low, high, shift = blocks[bisect_right(blocks, start, key=lambda block: block[0]) - 1]
        yield shift if low <= start and end <= high else None


def _unchanged(old: str, new: str) -> list[tuple[int, int, int]]:
    """Return the start, end and shift of each stretch of whole tokens that both texts have."""
    if old == new:
        return [(0, len(old), 0)]
    before, after = list(_TOKEN.finditer(old)), list(_TOKEN.finditer(new))
    a, b = [token[0] for token in before], [token[0] for token in after]
    same = _common(a, b)  # It spares the slow comparison most of a long text.
    tail = _common(a[same:][::-1], b[same:][::-1])
    middle = SequenceMatcher(None, a[same : len(a) - tail], b[same : len(b) - tail])
    runs = [(same + i, same + j, size) for i, j, size in middle.get_matching_blocks()]
    blocks = [(0, 0, 0)]
    for i, j, size in [(0, 0, same), *runs, (len(a) - tail, len(b) - tail, tail)]:
        for token, moved in zip(before[i : i + size], after[j : j + size], strict=True):
            low, high, shift = blocks[-1]
            is_next = (
                shift == moved.start() - token.start() and not old[high : token.start()].strip()
            )
            if is_next:
                blocks[-1] = (low, token.end(), shift)
            else:
                blocks.append((token.start(), token.end(), moved.start() - token.start()))
    return blocks


def _common(a: list[str], b: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, a, b)))
