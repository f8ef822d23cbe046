"""How numbers are written: separators, signs, powers of ten, scale words and number words."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

MAX_LENGTH = 60  # characters that are read on each side of a digit in a source
_SPACES = "\u00a0\u2009\u202f'’"
METRIC_UNITS = frozenset(["kg", "km", "ms", "mg", "ml", "mL", "kW", "kWh", "MW", "MWh", "GWh"])

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺−–", "0123456789-+--")
_EXPONENT = (
    r"(?:[eE][-−+]?\d{1,3}(?!\w)"
    r"|\s?(?:[×x]|\\times)\s?10(?:\^\{?[-−–+]?\d{1,3}\}?|[⁺⁻]?[⁰¹²³⁴-⁹]{1,3}))"
)
# Letters of scripts without spaces may touch a number. After any other, digits belong to a name.
_NAME = r"[^\W_\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"
_SIGN = r"(?<![\w%)\-−–])(?<![\d%] )[-−–]"
_SEPARATOR = rf"(?:[,{_SPACES}]|\{{,\}}|\\,)"  # of thousands. The last two are TeX's.
STATED = re.compile(
    rf"(?:{_SIGN})?(?<!{_NAME})(?<!{_NAME}[_.])"
    rf"(?:(?:[0-9]{{1,3}}(?:{_SEPARATOR}[0-9]{{3}})+(?![0-9])|[0-9]{{1,40}}(?:,[0-9]{{1,2}}\b)?)"
    rf"(?:\.[0-9]{{1,40}})?|(?<!\.)\.[0-9]{{1,40}}){_EXPONENT}?"
)

_POWERS = {
    -2: r"\\?%|per ?cent|percentage[ -]points?|pp\b|pct\b",
    3: r"thousands?\b|(?<=\d)[kK]\b",
    6: r"millions?\b|mn\b|mio\b|(?<=\d)M\b",
    9: r"billions?\b|bn\b|(?<=\d)B\b",
    12: r"trillions?\b|tn\b|(?<=\d)T\b",
}
# In "3 to 5 million", the scale belongs to both ends.
_SCALE = re.compile(
    r"(?:(?:[-–]| to | – )[\d.,]+)?[*_)]*[^\S\n]?(?:"
    + "|".join(f"({words})" for words in _POWERS.values())
    + r"|([A-Za-z]+))"
)
_SCALE_NAMES = {
    3: re.compile(r"thousand|'000|’000|\(000|000s"),
    6: re.compile(r"m(?:illion|(?<!\wm)(?:n|io)\b|(?<=[$€£_(]m)\b)"),
    9: re.compile(r"b(?:illion|n\b|(?<=[$€£_(]b)\b)"),
    12: re.compile(r"trillion"),
}

_RUN = re.compile(rf"\.?[0-9]+(?:[.,·{_SPACES}][0-9]+)*")
_SPACED = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?!\d)")
_PLAIN = re.compile(r"[0-9]*[.·]?[0-9]+")
_GROUPED = re.compile(rf"[1-9]\d{{0,2}}(?:[,{_SPACES}]\d{{3}}|,\d\d(?=,))+(?:\.\d+)?")
_CONTINENTAL = re.compile(rf"(?:[1-9]\d{{0,2}}(?:[. {_SPACES}]\d{{3}})+|\d+)(?:,\d+)?")
_POWER = re.compile(_EXPONENT)
_AFTER_NAME = re.compile(rf"(?<={_NAME})(?<!USD|EUR|GBP)|(?<={_NAME}_)")
_NEGATIVE = re.compile(r"(?:(?<![\d%])[-−–] ?|\()[$€£]?$")

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_WORDS = [*_UNITS.split(), "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_WORDS += [f"{tens}-{unit}".removesuffix("-zero") for tens in _TENS for unit in _WORDS[:10]]


class Reading(NamedTuple):
    """One way to read a number in a source."""

    start: int
    end: int
    value: Decimal  # without its sign
    power: int
    is_negative: bool
    is_doubtful: bool  # another reading is likelier, so this one counts only digit for digit


def value_of(written: str) -> Decimal:
    """Return the value of a match of `STATED`, with as many digits as were written."""
    plain = written.translate(_SUPERSCRIPTS).replace("·", ".")
    plain = re.sub(r"\s?(?:[×x]|\\times)\s?10\^?", "e", plain)
    plain = re.sub(r",(?=\d\d?$)", ".", plain)
    return Decimal(re.sub(r"[^\d.eE-]", "", plain))


def scale_after(text: str, end: int) -> tuple[int, str]:
    """Read the word after the number that ends at `end`.

    Return its power of ten and "" for a scale such as "million" or "%". Otherwise return 0 and the
    word, which may be a unit.
    """
    found = _SCALE.match(text, end)
    if not found or not found.lastindex:
        return 0, ""
    if found.lastindex > len(_POWERS):
        return 0, found[found.lastindex]
    return list(_POWERS)[found.lastindex - 1], ""


@lru_cache(maxsize=2048)
def names(power: int, text: str) -> bool:
    """Whether the text mentions this power of ten, as "(in millions)" does for 6."""
    return power in _SCALE_NAMES and bool(_SCALE_NAMES[power].search(text.lower()))


def readings(text: str, position: int) -> Iterator[Reading]:
    """Yield each way to read the number that has a digit at this position.

    There may be several: 1,234 is one number in English, another in German, and two in a CSV file.
    """
    for start, end, digits, is_doubtful in _spellings(text, position):
        if _AFTER_NAME.match(text, start):
            continue
        if exponent := _POWER.match(text, end):
            digits, end = digits + exponent[0], exponent.end()
        is_negative = bool(_NEGATIVE.search(text, max(0, start - 3), start))
        power, _ = scale_after(text, end)
        yield Reading(start, end, value_of(digits), power, is_negative, is_doubtful)


def _spellings(text: str, position: int) -> Iterator[tuple[int, int, str, bool]]:
    """Yield the span and the plain digits of each reading, and whether it is doubtful."""
    low, high = max(0, position - MAX_LENGTH), position + MAX_LENGTH
    if spaced := _around(_SPACED, text, position, low, high):
        yield *spaced.span(), spaced[0].replace(" ", "").replace(",", "."), False
    if not (run := _around(_RUN, text, position, low, high)):
        return
    start, end = run.span()
    if text[start] == "." and text[start - 1 : start].strip(" \n\t=<>(-−"):
        start += 1  # The point ends a sentence or an abbreviation.
    written = text[start:end]
    is_grouped = bool(_GROUPED.fullmatch(written))
    if is_grouped:
        yield start, end, re.sub(r"[^\d.]", "", written), False
    is_plain = bool(_PLAIN.fullmatch(written))
    if not written.isdigit() and _CONTINENTAL.fullmatch(written):
        digits = re.sub(r"[^\d,]", "", written).replace(",", ".")
        yield start, end, digits, is_grouped or is_plain
    is_in_csv = text[start - 1 : start] == "," or bool(re.match(r",\S", text[end : end + 2]))
    if (is_in_csv or not is_grouped) and (part := _around(_PLAIN, text, position, start, end)):
        yield *part.span(), part[0], False


def _around(
    pattern: re.Pattern[str], text: str, position: int, low: int, high: int
) -> re.Match[str] | None:
    for found in pattern.finditer(text, low, high):
        if found.end() > position:
            return found if found.start() <= position else None
    return None


def word_for(value: Decimal) -> str:
    """Return the English word for a whole number below a hundred, or else ""."""
    return _WORDS[int(value)] if value.as_tuple().exponent == 0 and 0 <= value < len(_WORDS) else ""


def spelled_out(word: str, text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of a number word, but not where it is part of one such as "twenty-one"."""
    for form in (word, word.capitalize()):
        if form in text:
            pattern = rf"(?<!ty-)\b{form}\b(?!-(?:{'|'.join(_WORDS[1:10])})\b)"
            yield from (found.span() for found in re.finditer(pattern, text))
