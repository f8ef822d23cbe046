"""What stands on either side of a number's digits: its sign, and its scale or unit."""

from __future__ import annotations

import re
from functools import lru_cache

from ctx_magic.evidence.notation import DASHES, Spelling

METRIC_UNITS = frozenset(["kg", "km", "ms", "mg", "ml", "mL", "kW", "kWh", "MW", "MWh", "GWh"])
CURRENCIES = "$€£"
SIGN_LENGTH = 12  # the most characters from a sign to its digits

# The dash of +/- is no sign.
_MINUS = rf"(?<!\+/)(?<!\+)(?:[{DASHES}]|\\textminus ?)[{CURRENCIES}]?\Z"
# After a number a dash marks a range, and after a word it is a hyphen.
_SURE_MINUS = re.compile(rf"(?<![\w%){DASHES}])(?<![\d%] ){_MINUS}")
# A hyphen with a space on each side is a bullet or a dash, unless it follows an operator.
_POSSIBLE_MINUS = re.compile(
    rf"(?<![\d%])(?:{_MINUS}|(?:−|(?:[=<>(\[|:;,]|\bto)\s?[{DASHES}])\s[{CURRENCIES}]?\Z)"
)
_PLUS = re.compile(rf"(?<![\w)%])\+[{CURRENCIES}]?\Z")
_OPENING = re.compile(rf"(?<!\b[A-Za-z])\( ?[{CURRENCIES}]? ?\Z")
_CLOSING = re.compile(r"(?: ?%| ?[A-Za-z]+)?\s*\)")

_POWERS = {
    -2: r"\\?%|per ?cent|percentage[ -]points?|pp\b|pct\b|Prozent",
    3: r"(?i:thousands?|tausend|tsd)\b|(?<=\d)[kK]\b",
    6: r"(?i:million(?:s|en)?|mio)\b|mn\b|(?<=\d)M\b",
    9: r"(?i:billions?|milliard(?:e|en|s)?|mrd)\b|bn\b|(?<=\d)B\b",
    12: r"(?i:trillions?|billionen)\b|tn\b|(?<=\d)T\b",
}
_POWERS_OF_MONEY = {"m": 6, "b": 9}  # Without a currency, 5m is a length.
# In "3 to 5 million", the scale belongs to both ends.
_SCALE = re.compile(
    rf"(?:(?:[-–]| to | – )[{CURRENCIES}]?[\d.,]+)?[*_)]*[^\S\n]?(?:"
    + "|".join(f"({words})" for words in _POWERS.values())
    + r"|([A-Za-z]+))"
)
SCALE_NAMES = {
    -2: re.compile(r"%|per ?cent|pct|prozent"),
    3: re.compile(r"thousand|tausend|tsd|'000|’000|\(000|000s"),
    6: re.compile(r"m(?:illion|(?<!\wm)(?:n|io)\b|(?<=[$€£_(]m)\b)"),
    9: re.compile(r"b(?:illion|n\b|(?<=[$€£_(]b)\b)|milliard|mrd"),
    12: re.compile(r"trillion"),
}
_DECLARED_SCALE = re.compile(r"(?i)(?:\bin |\()(?:thousands|millions|billions)\b")


def minus_before(text: str, start: int) -> int | None:
    """Return where the minus of the digits at `start` begins, if they surely have one."""
    found = _before(_SURE_MINUS, text, start)
    return found.start() if found else None


def may_have_minus(text: str, start: int) -> bool:
    """Whether a dash before the digits at `start` can be their sign."""
    return bool(_before(_POSSIBLE_MINUS, text, start))


def has_plus(text: str, start: int) -> bool:
    """Whether the digits at `start` have a plus as their sign."""
    return bool(_before(_PLUS, text, start))


def is_bracketed_amount(text: str, number: Spelling) -> bool:
    """Whether the number is alone in brackets, as accounts write a negative amount.

    One with more than two decimals is not an amount, and is most often a standard error.
    """
    is_amount = len(number.plain.partition(".")[2]) <= 2
    return is_amount and bool(
        _before(_OPENING, text, number.start) and _CLOSING.match(text, number.end)
    )


def _before(pattern: re.Pattern[str], text: str, start: int) -> re.Match[str] | None:
    return pattern.search(text, max(0, start - SIGN_LENGTH), start)


def scale_of(text: str, number: Spelling) -> tuple[int, str]:
    """Read the word after a number.

    Return its power of ten and "" for a scale such as "million" or "%". Otherwise return 0 and the
    word, which may be a unit.
    """
    found = _SCALE.match(text, number.end)
    if not found or not found.lastindex:
        return 0, ""
    if found.lastindex <= len(_POWERS):
        return list(_POWERS)[found.lastindex - 1], ""
    word = found[found.lastindex]
    if word in _POWERS_OF_MONEY and text.endswith(tuple(CURRENCIES), 0, number.start):
        return _POWERS_OF_MONEY[word], ""
    return 0, word


@lru_cache(maxsize=2048)
def names(power: int, text: str) -> bool:
    """Whether the text mentions this power of ten, as "(in millions)" does for 6."""
    return power in SCALE_NAMES and bool(SCALE_NAMES[power].search(text.lower()))


@lru_cache(maxsize=2048)
def declares_scale(text: str) -> bool:
    """Whether the text says in which scale its bare numbers are, as "(in millions)" does."""
    return bool(_DECLARED_SCALE.search(text))
