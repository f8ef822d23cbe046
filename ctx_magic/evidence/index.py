"""Ruling out quickly the texts that cannot hold a figure.

Most numbers in a long history stand in printed tables, where they have no scale or exponent. Their
values are sorted once, so that a figure is looked up among them and not compared with each.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, lru_cache

from ctx_magic.evidence.affixes import CURRENCIES
from ctx_magic.evidence.notation import DASHES
from ctx_magic.evidence.numbers import Figure, occurrences

# The first digit comes before the conditions on what precedes it, since a pattern that begins so
# is searched for several times faster.
_FIRST_DIGIT = rf"[0-9](?<![^ \n\t\[(=,|$-].)(?<![eE^{{]-.)(?<!\d[, ].)(?<![\s\\{DASHES}],.)"
_FRACTION = r"\.[0-9]++"
_ROW_OF_DECIMALS = rf"{_FRACTION}(?: -?[0-9]++{_FRACTION})++"
_ROW_WITH_COMMAS = rf"(?:{_FRACTION})?+(?:,-?[0-9]++(?:{_FRACTION})?+)*+"  # or a lone number
_END = r"(?=  | \||,[^\d.]|\]|\n(?![×x\\])|\Z)"
_PLAIN = re.compile(rf"({_FIRST_DIGIT}[0-9]*+(?:{_ROW_OF_DECIMALS}|{_ROW_WITH_COMMAS})){_END}")
_NEGATIVE = re.compile(rf"[{DASHES}(]\s?[{CURRENCIES}]? ?[.,]?[0-9]|\\textminus")
_NOT_DIGITS = bytes(set(range(128)) - set(b"0123456789"))


class NumberIndex:
    """The plain numbers of one text in order of size, and the digits of all its others."""

    def __init__(self, text: str) -> None:
        parts = _PLAIN.split(text)
        self._values = sorted(map(float, _readings(" ".join(parts[1::2]).replace("-", ""))))
        rest = "".join(parts[::2]).encode("ascii", "ignore")
        self._other_digits = rest.translate(None, _NOT_DIGITS)
        self._text = text

    def may_hold(self, figure: Figure) -> bool:
        """Whether the figure may be in the text. If not, the text need not be searched."""
        has_digits = any(digits in self._other_digits for digits in figure.leading_digits)
        if has_digits and any(occurrences(figure, self._text, self._without_plain)):
            return True
        for low, high, conditions in figure.ranges:
            position = bisect_left(self._values, low)
            is_in_range = position < len(self._values) and self._values[position] <= high
            if is_in_range and all(condition(self._text) for condition in conditions):
                return figure.value >= 0 or bool(_NEGATIVE.search(self._text))
        return False

    @cached_property
    def _without_plain(self) -> str:
        """The text with its plain numbers blanked, or "" if it has no other digits."""
        if not self._other_digits:
            return ""
        return _PLAIN.sub(lambda found: "\0" * len(found[0]), self._text)


def _readings(numbers: str) -> Iterator[str]:
    """Yield every way to read these space-separated numbers, as text that `float` accepts.

    A comma may separate two numbers, group thousands, or be a decimal point.
    """
    yield from numbers.replace(",", " ").split()
    for row in numbers.split() if "," in numbers else ():
        if "," in row and row.count(".") < 2:
            yield row.replace(",", "")
            if row.count(",") == 1:
                yield row.replace(".", "").replace(",", ".")


@lru_cache(maxsize=2048)
def index_of(text: str) -> NumberIndex:
    """Return a text's index, which is kept for the later answers of the conversation."""
    return NumberIndex(text)
