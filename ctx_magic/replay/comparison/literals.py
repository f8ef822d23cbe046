"""Finding where code or a report repeats a value that was read off an earlier result."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal

_DIGITS = r"(?:\d{1,30}+(?:\.\d{1,30}+)?|\.\d{1,30}+)(?:[eE][-+]?\d{1,2})?(?!\d)"
_NUMBER = re.compile(rf"(?<![\w.])-?{_DIGITS}")
_GROUPED = re.compile(r"(?<![\w.,])\d{1,3}(?:,\d{3}){1,6}(?:\.\d{1,30})?(?!,?\d)")
_WORD = re.compile(r"(?<!\w)[^\W\d][\w-]++")
_LITERAL = re.compile(
    rf"""(?P<quote>["'`])(?P<word>{_WORD.pattern})(?P=quote)"""
    rf"|(?P<grouped>{_GROUPED.pattern})|(?<![\w.])(?P<number>{_DIGITS})(?P<percent> ?%)?"
)
_QUOTED = re.compile(r"""(["'])((?:(?!\1)[^\n\\]){2,80}+)\1""")


def values_in(text: str) -> set[str]:
    """Return the numbers and the words of a result."""
    grouped = (number.replace(",", "") for number in _GROUPED.findall(text))
    return {*_NUMBER.findall(text), *grouped, *_WORD.findall(text)}


def repeated_value(code: str, moved: set[str]) -> str:
    """Return the first literal in the code or text that repeats one of `moved`, or "".

    `moved` holds the values that an old result had and the new one lacks.
    """
    return next(_repeated(code, moved), "")


def literals_from(code: str, result: str) -> list[str]:
    """Return the numbers and quoted texts in the code that stand in this result."""
    texts = (text for _, text in _QUOTED.findall(code) if " " in text and text in result)
    return list(dict.fromkeys([*_repeated(code, values_in(result)), *texts]))


def _repeated(code: str, values: set[str]) -> Iterator[str]:
    numbers = sorted(abs(Decimal(value)) for value in values if _NUMBER.fullmatch(value))
    for match in _LITERAL.finditer(code):
        if match["word"]:
            if match["word"] in values:
                yield match["word"]
        elif grouped := match["grouped"]:  # It is either one number or a list without spaces.
            for literal in (grouped, *grouped.split(",")):
                if _is_among(Decimal(literal.replace(",", "")), numbers):
                    yield literal
        else:
            number = Decimal(match["number"])
            is_share = match["percent"] and _is_among(number.scaleb(-2), numbers)
            if is_share or _is_among(number, numbers):
                yield match["number"]


def _is_among(literal: Decimal, numbers: list[Decimal]) -> bool:
    _, digits, exponent = literal.as_tuple()
    written = "".join(map(str, digits))
    if len(written.strip("0")) < 2:
        return False
    significant = len(written if int(exponent) < 0 else written.rstrip("0"))
    margin = Decimal(5).scaleb(int(exponent) - 1) if significant >= 3 else 0
    at = bisect_left(numbers, literal - margin)
    return at < len(numbers) and numbers[at] <= literal + margin
