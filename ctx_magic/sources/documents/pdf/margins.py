"""Tells the line numbers in a page's margins from the numbers of its text, lists and tables."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median

from ctx_magic.sources.documents.pdf.tables import PROSE
from ctx_magic.sources.documents.pdf.words import Word, visual_lines

MIN_NUMBERS = 3
REACH = 3  # heights of a line, within which text above or below must also keep out of the margin


def line_numbers(words: list[Word]) -> set[Word]:
    """Return the numbers that stand apart in either margin and count the lines of running text."""
    if sum(map(_is_number, words)) < MIN_NUMBERS:
        return set()
    mirrored = {replace(word, left=-word.right, right=-word.left): word for word in words}
    found = (_on_the_left(words), [mirrored[word] for word in _on_the_left(list(mirrored))])
    return {word for numbers in found if _count_prose(numbers, words) for word in numbers}


def _is_number(word: Word) -> bool:
    return word.text.isdecimal() and len(word.text) < 6


def _on_the_left(words: list[Word]) -> list[Word]:
    """Return the longest evenly rising series of numbers that a gap parts from all nearby text."""
    text = [word for word in words if not _is_number(word)]
    lines = [line for line in visual_lines(words) if _is_number(line[0])]
    apart = [a for a, *rest in lines if rest and rest[0].left - a.right > a.size / 2]
    if not apart:
        return []
    top, bottom = apart[0].top - REACH * apart[0].size, apart[-1].bottom + REACH * apart[-1].size
    edge = min((word.left for word in text if top < word.middle < bottom), default=0)
    pairs = pairwise(line[0] for line in lines if line[0].right < edge)
    series = groupby(pairs, key=lambda pair: int(pair[1].text) - int(pair[0].text))
    longest = max((list(run) for step, run in series if step > 0), key=len, default=[])
    return list(dict.fromkeys(word for pair in longest for word in pair))


def _count_prose(numbers: list[Word], words: list[Word]) -> bool:
    """Whether the numbers rise as the lines beside them do, and sentences run on across those."""
    if len(numbers) < MIN_NUMBERS:
        return False
    first, last = numbers[0], numbers[-1]
    lines = visual_lines([word for word in words if first.top < word.middle < last.bottom])
    is_counting = 0.8 * len(lines) < int(last.text) - int(first.text) + 1 < 1.5 * len(lines)
    texts = [text for line in lines if (text := [w.text for w in line if not _is_number(w)])]
    run_on = sum(a[-1][-1] not in ".;?" and b[0][0].islower() for a, b in pairwise(texts))
    if not is_counting or run_on < max(2, len(texts) / 4):
        return False
    return median(sum(map(str.isalpha, text)) for text in texts) >= PROSE
