"""Whole numbers below a hundred, as English words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_WORDS = [*_UNITS.split(), "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_WORDS += [f"{tens}-{unit}".removesuffix("-zero") for tens in _TENS for unit in _WORDS[:10]]


def word_for(value: Decimal) -> str:
    """Return the English word for a whole number below a hundred, or else ""."""
    return _WORDS[int(value)] if value.as_tuple().exponent == 0 and 0 <= value < len(_WORDS) else ""


def spelled_out(word: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of a number word, but not where it is part of one such as "twenty-one"."""
    for form in (word, word.capitalize()):
        if form in text:
            pattern = rf"(?<!ty-)\b{form}\b(?!-(?:{'|'.join(_WORDS[1:10])})\b)"
            yield from (found.span() for found in re.finditer(pattern, text))
