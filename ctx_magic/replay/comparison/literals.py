"""Finding where code or a report repeats a value that was read off an earlier result."""

from __future__ import annotations

import re
from bisect import bisect_left
from decimal import Decimal

_DIGITS = r"(?:\d{1,30}+(?:\.\d{1,30}+)?|\.\d{1,30}+)(?:[eE][-+]?\d{1,2})?(?!\d)"
_NUMBER = re.compile(rf"(?<![\w.])-?{_DIGITS}")
_GROUPED = re.compile(r"(?<![\w.,])\d{1,3}(?:,\d{3}){1,6}(?:\.\d{1,30})?(?!,?\d)")
_WORD = re.compile(r"(?<!\w)[^\W\d][\w-]++")
_LITERAL = re.compile(
    rf"""(?P<quote>["'`])(?P<word>{_WORD.pattern})(?P=quote)"""
    rf"|(?P<grouped>{_GROUPED.pattern})|(?<![\w.])(?P<number>{_DIGITS})(?P<percent> ?%)?"
)
# Numbers in these places say how to show or to sample something, and are not findings.
_SETTINGS = re.compile(
    r"\b(?:dpi|\w{0,8}size|\w{0,8}width|height|alpha|bins|rotation|lw|s|pad|indent|seed"
    r"|random_state|max_iter|n_estimators|timeout) ?= ?(?:\([^()]{0,40}\)|[\d.]++)"
    r"|\b(?:head|tail|seed|default_rng|sleep)(?:\(| -n? ?)\d++"
    r"|:[<>^+,]{0,2}[\d.,]{1,8}[a-z%]?\}|%[-+]?[\d.]{1,8}[dfegs]\b|['\"][-=*]['\"] ?\* ?\d++"
    r"|\b(?:95|99) ?% (?:CI|confidence)|(?<![\d.])(?:0\.(?:25|75|95|025|975)|1\.96)(?!\d)"
)


def values_in(text: str) -> set[str]:
    """Return the numbers and the words of a result."""
    grouped = (number.replace(",", "") for number in _GROUPED.findall(text))
    return {*_NUMBER.findall(text), *grouped, *_WORD.findall(text)}


def repeated_value(code: str, moved: set[str]) -> str:
    """Return the first literal in the code or text that repeats one of `moved`, or "".

    `moved` holds the values that an old result had and the new one lacks.
    """
    numbers = sorted(abs(Decimal(value)) for value in moved if _NUMBER.fullmatch(value))
    for match in _LITERAL.finditer(_SETTINGS.sub(" ", code)):
        if match["word"]:
            if match["word"] in moved:
                return match["word"]
        elif grouped := match["grouped"]:  # It is either one number or a list without spaces.
            for literal in (grouped, *grouped.split(",")):
                if _is_among(Decimal(literal.replace(",", "")), numbers):
                    return literal
        else:
            number = Decimal(match["number"])
            if _is_among(number, numbers) or (
                match["percent"] and _is_among(number.scaleb(-2), numbers)
            ):
                return match["number"]
    return ""


def _is_among(literal: Decimal, numbers: list[Decimal]) -> bool:
    _, digits, exponent = literal.as_tuple()
    written = "".join(map(str, digits))
    if len(written.strip("0")) < 2:
        return False
    significant = len(written if int(exponent) < 0 else written.rstrip("0"))
    margin = Decimal(5).scaleb(int(exponent) - 1) if significant >= 3 else 0
    at = bisect_left(numbers, literal - margin)
    return at < len(numbers) and numbers[at] <= literal + margin
