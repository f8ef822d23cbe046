"""Ruling out quickly the texts that cannot hold a figure.

Most numbers in a long history stand in printed tables, where each can be read in only one way.
Those are sorted once, so that a figure is looked up among them and not compared with each.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import lru_cache

from ctx_magic.evidence import notation
from ctx_magic.evidence.numbers import Figure, occurrences

# A number with no separator, scale or exponent. The first digit comes before the conditions on
# what precedes it, since a pattern that begins so is searched for several times faster.
_PLAIN = re.compile(
    r"([0-9](?<![^ \n\[-].)(?<![^ \n\[]-.)(?<!\d .)[0-9]{0,15}+(?:\.[0-9]{1,20}+)?+)"
    r"(?<![0-9]\.[0-9]{3})"  # In German, 1.234 is a whole number.
    r"(?=  | \||, |\]|\n(?![×x\\])|\Z)"
)
_NEGATIVE = re.compile(r"[-−–(] ?[$€£]?\.?[0-9]")


class NumberIndex:
    """The plain numbers of one text in order of size, and the text without them."""

    def __init__(self, text: str) -> None:
        parts = _PLAIN.split(text)
        self._values = sorted(map(float, parts[1::2]))
        self._rest = "\0".join(parts[::2])
        self._text = text

    def may_hold(self, figure: Figure) -> bool:
        """Whether the figure may be in the text. If this is false, it is surely not there."""
        if any(occurrences(figure, self._rest)):
            return True
        for low, high, scale in figure.ranges:
            position = bisect_left(self._values, low)
            is_in_range = position < len(self._values) and self._values[position] <= high
            if is_in_range and (not scale or notation.names(scale, self._rest)):
                return figure.value >= 0 or bool(_NEGATIVE.search(self._text))
        return False


@lru_cache(maxsize=2048)
def index_of(text: str) -> NumberIndex:
    """Return a text's index, which is kept for the later answers of the conversation."""
    return NumberIndex(text)
