"""How the digits of a number are written: separators, decimal marks and powers of ten.

Answers and sources are read by this one grammar, so they agree on what a number is. It cuts a text
into runs of digits and separators. A run may be read in several ways: 1,234 is one number in
English, another in German, and two in a CSV file.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

MAX_LENGTH = 60  # characters that are read on each side of a digit in a source
DASHES = r"\-−–‐‑‒－"  # for a class of characters
CURRENCY_CODES = ("USD", "EUR", "GBP", "CHF")
_TEX_OPERATORS = ("pm", "approx", "sim", "le", "leq", "ge", "geq", "textminus")

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_WHOLE = rf"[{DASHES}+]?[0-9]{{1,3}}(?!\.?[0-9])"
_RAISED = (
    rf"(?:\^(?:{_WHOLE}|\{{{_WHOLE}\}}|\({_WHOLE}\))|<sup>{_WHOLE}</sup>|[⁺⁻]?[⁰¹²³⁴-⁹]{{1,3}})"
)
# An e with no sign must end the word, since 3e4a is a hash.
_EXPONENT = rf"(?:\.?[eE](?![0-9]+[^\W\d]){_WHOLE}|\s?(?:[×x*·⋅]|\\times|\\cdot)\s?10{_RAISED})"

# Letters of scripts without spaces may touch a number. After any other, digits belong to a name.
_NAME = r"[^\W_\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"
_NO_NAMES = (*CURRENCY_CODES, *(rf"\\{operator}" for operator in _TEX_OPERATORS))
_AFTER_NAME = rf"(?<={_NAME}){''.join(f'(?<!{word})' for word in _NO_NAMES)}"
_IN_NAME = re.compile(rf"{_AFTER_NAME}|(?<={_NAME}_)")
# A point before digits is a decimal point, unless it ends a word, a bracket or a row of dots.
_LEADING_POINT = rf"(?<!\d)\.(?=0)|(?!{_AFTER_NAME})(?<![.)\]%”])(?<!\. \. )\."
_LEADING_COMMA = rf"(?<=[ \t{DASHES}]),(?=[0-9]++(?![.,]\S))"  # as SPSS writes in German

_GAP = r"(?:[\u00a0\u2009\u202f'’_]|\\,)"  # It only ever groups thousands. The last is TeX's.
_COMMA = r"(?:,|\{,\})"
SEPARATOR = rf"(?:[.·]|{_COMMA}|{_GAP})"
_DIGITS = "[0-9]{1,40}"
_RUN = re.compile(
    rf"(?=[0-9.,])(?:(?P<power>10{_RAISED})|(?P<digits>"
    rf"(?<![\d.,])[1-9][0-9]{{0,2}}(?: [0-9]{{3}}){{1,12}}"
    rf"(?:(?!{_EXPONENT}){SEPARATOR}{_DIGITS})?(?!{SEPARATOR}?\d)"
    rf"|(?:{_LEADING_POINT}|{_LEADING_COMMA})?{_DIGITS}(?:(?!{_EXPONENT}){SEPARATOR}{_DIGITS})*"
    rf"){_EXPONENT}?)"
)
_PLAIN = re.compile(r"(?<![\d.·])\d*[.·]?\d+")
_ENGLISH = re.compile(
    rf"\d*[.·]?\d+|[1-9]\d{{0,2}}(?:(?:{_COMMA}|{_GAP}| )\d{{3}}|,\d\d(?=,)){{1,12}}(?:[.·]\d+)?"
)
_CONTINENTAL = re.compile(
    rf"(?:[1-9]\d{{0,2}}(?:(?:[. ]|{_GAP})\d{{3}}){{1,12}}|\d*)(?:{_COMMA}\d+)?"
)

# These find the numbers that can be read in only one convention.
_DECIMAL_POINT = re.compile(r"(?<![\d.])(?:0?\.\d+|\d+\.(?:\d\d?|\d{4,}))(?!\.?\d)")
_DECIMAL_COMMA = re.compile(
    r"(?<![^\s;|=*])-?(?:0?,\d+|\d+(?:\.\d{3})*,(?:\d\d?|\d{4,})|\d{4,},\d+)(?!\d|[.,]\S)"
)
_CSV_HEADER = re.compile(r"""[A-Za-z"],[A-Za-z"]""")
_DEGREES_OF_FREEDOM = re.compile(r"\bF[ _*]{0,2}[(\[{]\Z")


class Spelling(NamedTuple):
    """One number in a run, without its sign."""

    start: int
    end: int
    plain: str  # as `Decimal` reads it, with as many digits as were written
    is_doubtful: bool = False  # another reading is likelier, so a source must match it exactly

    @property
    def value(self) -> Decimal:
        return Decimal(self.plain)


Way = list[Spelling]  # one way to read a whole run


def runs(text: str) -> Iterator[list[Way]]:
    """Yield the ways to read each run of the text, with the likeliest first."""
    return filter(None, (_ways(run) for run in _RUN.finditer(text)))


def spellings_at(text: str, position: int) -> list[Spelling]:
    """Return each number that the digit at this position may belong to, if it is in no exponent."""
    for run in _RUN.finditer(text, max(0, position - MAX_LENGTH), position + MAX_LENGTH):
        if run.end() > position:
            ways = _ways(run) if position < max(run.end("digits"), run.start() + 1) else []
            return [one for way in ways for one in way if one.start <= position < one.end]
    return []


def _ways(run: re.Match[str]) -> list[Way]:
    text, (start, end) = run.string, run.span("digits")
    if run["power"]:
        ways = [[Spelling(*run.span(), f"1{_exponent_of(run[0])}")]]
    else:
        ways = list(_ways_of_digits(text, start, end))
        exponent = _exponent_of(text[end : run.end()]) if end < run.end() else ""
        if exponent:
            for way in ways:
                way[-1] = way[-1]._replace(end=run.end(), plain=way[-1].plain + exponent)
    ways = [[one for one in way if not _IN_NAME.match(text, one.start)] for way in ways]
    return [way for way in ways if way]


def _exponent_of(written: str) -> str:
    digits = re.findall(r"[0-9]+|[⁰¹²³⁴-⁹]+", written)[-1].translate(_SUPERSCRIPTS)
    return f"e-{digits}" if re.search(f"[{DASHES}⁻]", written) else f"e{digits}"


def _ways_of_digits(text: str, start: int, end: int) -> Iterator[Way]:
    """Yield the run as one number in each convention that fits it, and then as a list."""
    written = text[start:end]
    numbers = _as_one_number(text, start, end)
    if "," not in written or not _DEGREES_OF_FREEDOM.search(text, max(0, start - 4), start):
        yield from ([number] for number in numbers)
        if numbers and not _may_be_list(text, start, end):
            return
    if " " in written:
        first, _, _ = written.partition(" ")
        for way in _ways_of_digits(text, start + len(first) + 1, end):
            yield [Spelling(start, start + len(first), first), *way]
    else:
        parts = _PLAIN.finditer(written)
        yield [Spelling(start + p.start(), start + p.end(), p[0].replace("·", ".")) for p in parts]


def _as_one_number(text: str, start: int, end: int) -> list[Spelling]:
    """Return the run's English and continental readings. If both fit, the whole text decides."""
    written, numbers = text[start:end], []
    if _ENGLISH.fullmatch(written):
        numbers.append(Spelling(start, end, re.sub(r"[^\d.]", "", written.replace("·", "."))))
    marks = written.replace("\\,", "")
    if not (("," in marks or "." in marks) and _CONTINENTAL.fullmatch(written)):
        return numbers
    continental = Spelling(start, end, re.sub(r"[^\d,]", "", marks).replace(",", "."))
    if not numbers or _lead_of_commas(text) > 0:
        return [continental, *numbers]
    if "," not in marks and may_be_continental(text):
        return [*numbers, continental._replace(is_doubtful=True)]
    return numbers


def _may_be_list(text: str, start: int, end: int) -> bool:
    """Whether a run that makes one number may also be several, as in a row or an array."""
    written, before, after = text[start:end], text[max(0, start - 2) : start], text[end : end + 2]
    if " " in written:
        return True
    if not re.search(r"(?<![{\\]),", written):
        return False
    is_field = before.endswith(",") or re.match(r",\S", after)
    is_array = re.search(r"(?:\[|\w\()-?\Z", before) and after.startswith(("]", ")"))
    is_line = before.rstrip("-")[-1:] in "\n" and after[:1] in "\r\n"
    if is_field or is_array or (is_line and _has_csv_header(text)):
        return True
    return not _ENGLISH.fullmatch(written) and (is_line or _lead_of_commas(text) < 2)


def may_be_continental(text: str) -> bool:
    """Whether 1.234 may be a whole number in this text, as it is in German."""
    return _decimal_commas(text) > 0 or not _DECIMAL_POINT.search(text)


@lru_cache(maxsize=2048)
def _lead_of_commas(text: str) -> int:
    """Return how many more decimal commas than decimal points the text has, or 0."""
    commas = _decimal_commas(text)
    return commas and max(0, commas - len(_DECIMAL_POINT.findall(text)))


@lru_cache(maxsize=2048)
def _decimal_commas(text: str) -> int:
    return len(_DECIMAL_COMMA.findall(text)) if "," in text else 0


@lru_cache(maxsize=2048)
def _has_csv_header(text: str) -> bool:
    return bool(_CSV_HEADER.search(text))
