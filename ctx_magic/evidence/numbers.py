"""Finding the figures that a text states, and the numbers in another that have the same digits."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache

from ctx_magic.evidence import notation
from ctx_magic.evidence.notation import DASHES
from ctx_magic.sources.documents.marks import CITATION

BLANK = "\x00"
# After a word a dash is a hyphen, and after a number it marks a range. The one in +/- is no sign.
_MINUS = re.compile(
    rf"(?:(?<![^\W\u2e80-\uffff])(?<![%)+{DASHES}])(?<!\+/)[{DASHES}]|\\textminus ?"
    rf"|(?<![\d%] )− |(?:(?<=[=(:])|(?<=[=(:] ))[{DASHES}] )[$€£¥]?\Z"
)
_PERCENT = re.compile(r"[*_]*[^\S\n]?\\?[%％]")
_NOT_NUMBERS = (
    r"^[ \t]*(?P<fence>```|~~~)(?!text|\s)(?s:.*?)(?:^[ \t]*(?P=fence)|\Z)",  # code
    r"<sup>[^<]*</sup>|\^\{?\d+\}?|_\{\d+\}|\[\^?\d{1,2}\]",  # footnote marks, powers and indices
    r"\b(?:https?://|www\.|doi:|10\.\d{4,}/)\S+|\]\([^)\s]*\)",  # addresses
    r"</?[a-z][^<>\n]*>|&[#A-Za-z]\w*;",  # markup
    r"(?a:(?<![\w./-])[\w./-]+\.[a-z][a-z0-9]{1,6}\b)",  # files
    r"\b[A-Z][A-Za-z]*\d*-\d+(?:\.\d+)?|\b\d+-[A-Z]\b",  # names such as COVID-19
    r"^[ \t>*_]*\d{1,3}[.)](?=[\s*])|^#+ +\d[\d.]*",  # the numbering of lists and headings
    r"\b\d{4}-\d\d-\d\d(?:T[\d:.]+)?\b|\b\d\d?/\d\d?/\d{2,4}\b|\b\d\d?:\d\d(?::\d\d)?\b",  # dates
    r"\b(?!\d{1,3}(?:\.\d{3})+(?!\.?\d))\d+(?:\.\d+){2,}",  # versions, and dates with points
)
_NOT_A_NUMBER = re.compile("|".join(_NOT_NUMBERS), re.MULTILINE)
_IS_FIRST = r"(?<![1-9].)(?<![1-9][0.].)(?<![1-9]0[0.].)(?<![1-9]\.0.)"  # significant digit
_GAP = r"\D{0,3}"  # A separator may stand between two digits. The longest is TeX's {,}.
_NOT_DIGITS = bytes(set(range(128)) - set(b"0123456789"))


@dataclass(frozen=True)
class Figure:
    """A number as it stands in a text."""

    text: str  # with its sign, and without any unit
    start: int
    end: int
    value: Decimal  # It has as many digits as were written.
    is_percent: bool = False
    is_doubtful: bool = False  # Another reading of its separators is likelier.

    @cached_property
    def digits(self) -> str:
        return "".join(map(str, self.value.as_tuple().digits))

    @property
    def is_distinctive(self) -> bool:
        """Whether it has so many digits that finding them somewhere is any evidence."""
        return len(self.digits) >= 3 and len(self.digits.rstrip("0")) >= 2

    @property
    def step(self) -> Decimal:
        """The value of one in its last digit."""
        return Decimal(1).scaleb(int(self.value.as_tuple().exponent))

    def is_rounding_of(self, amount: Decimal) -> bool:
        return abs(amount - self.value) <= self.step / 2

    def may_be_rounding_of(self, amount: Decimal) -> bool:
        """Whether the amount rounds to it, if any final zeros of a whole number are rounding."""
        exponent = (self.value.normalize() if self.step == 1 else self.value).as_tuple().exponent
        return abs(amount - self.value) <= Decimal(5).scaleb(int(exponent) - 1)

    @cached_property
    def beginnings(self) -> dict[bytes, re.Pattern[str]]:
        """The digits with which a number that rounds to it begins, and a pattern for each."""
        digits = self.digits.rstrip("0") or "0"
        starts = [digits, str(int(digits) - 1).lstrip("-0") or "9"]
        # A pattern that begins with a plain character is searched for many times faster.
        return {
            start.encode(): re.compile(f"{start[0]}{_IS_FIRST}(?={_GAP.join(['', *start[1:]])})")
            for start in starts
        }


def figures(text: str) -> list[Figure]:
    """Return the figures of a text in Markdown, each in its likeliest reading."""
    return [figure for ways in readings(text) for figure in ways[0]]


def readings(text: str) -> Iterator[list[list[Figure]]]:
    """Yield the ways to read each run of digits in a text in Markdown, the likeliest first."""
    prose = text
    for pattern in (CITATION, _NOT_A_NUMBER):
        prose = pattern.sub(lambda found: BLANK * len(found[0]), prose)
    for ways in all_readings(text):
        kept = [
            [one for one in way if prose[one.end - len(_unsigned(one))] != BLANK] for way in ways
        ]
        if any(kept):
            yield [way for way in kept if way]


def all_readings(text: str) -> Iterator[list[list[Figure]]]:
    """Yield the ways to read each run of digits, even one that is part of a date or an address."""
    for ways in notation.runs(text):
        yield [[_figure(text, spelling) for spelling in way] for way in ways]


def figures_of(value: float | str) -> list[Figure]:
    """Return the figures of a number, or of a text that holds no markup."""
    written = value if isinstance(value, str) else repr(value).removesuffix(".0")
    return [figure for ways in all_readings(written) for figure in ways[0]]


def occurrences(figure: Figure, text: str) -> Iterator[Figure]:
    """Yield each number in the text that may round to the figure, in any scale and of any sign."""
    for digits, beginning in figure.beginnings.items():
        if digits in _digits_of(text):
            for found in beginning.finditer(text):
                for spelling in notation.spellings_at(text, found.start()):
                    shift = figure.value.adjusted() - spelling.value.adjusted()
                    amounts = (spelling.value.scaleb(shift - carry) for carry in (0, 1))
                    if any(figure.may_be_rounding_of(a.copy_sign(figure.value)) for a in amounts):
                        yield _figure(text, spelling)


@lru_cache(maxsize=2048)
def _digits_of(text: str) -> bytes:
    return text.encode("ascii", "ignore").translate(None, _NOT_DIGITS)


def _unsigned(figure: Figure) -> str:
    return re.sub(r"^[^\d.,]+", "", figure.text)


def _figure(text: str, spelling: notation.Spelling) -> Figure:
    start, end, value = spelling.start, spelling.end, spelling.value
    if minus := _MINUS.search(text, max(0, start - 12), start):
        start, value = minus.start(), value.copy_negate()
    is_percent = bool(_PERCENT.match(text, end))
    return Figure(text[start:end], start, end, value, is_percent, spelling.is_doubtful)
