"""Finding the figures that a text states, and looking for a figure in another text.

A figure is found where a number rounds to it. The two may differ in separators, and in being a
percentage or a fraction, or in millions or units. A figure without a sign is found with either.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from ctx_magic.evidence import notation
from ctx_magic.evidence.labels import without_labels

LOOKBACK = 24  # characters before a number in which its sign or a word such as "about" stands
_IS_FIRST = r"(?<![1-9].)(?<![1-9][0.].)(?<![1-9][0.][0.].)"  # No significant digit is before it.
_GAP = r"\W?"  # A separator may stand between two digits.
_PLUS = re.compile(r"(?<![\w)%])\+[$€£]?$")
_HEDGE = re.compile(
    r"(?:\b(?:about|around|roughly|approx\w*\.?|nearly|almost|some|circa|over|under|near"
    r"|(?:more|less|fewer) than|close to)|[~≈])[\s*_$€£¥+\-−]*(?:[\d.,]+(?:[-–]| to ))?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Figure:
    """A number that a text states."""

    text: str  # as written, less any unit or scale word
    start: int
    end: int
    value: Decimal  # its exponent is the place to which it may have been rounded
    power: int = 0  # of ten: 6 before "million", and -2 before "%"
    unit: str = ""  # the word after it
    is_approximate: bool = False  # a word such as "about" stands before it
    has_plus: bool = False  # it is written as +5, so no negative number is its source

    @cached_property
    def digits(self) -> str:
        """Its significant digits."""
        return "".join(map(str, self.value.as_tuple().digits))

    def is_rounding_of(self, amount: Decimal) -> bool:
        """Whether an amount in this figure's own scale rounds to it, whatever the signs."""
        return abs(abs(amount) - abs(self.value)) <= self._half_step

    @cached_property
    def may_be_rounded(self) -> bool:
        """Whether the figure may match a source number that only rounds to it.

        A bare single digit may not: "3 groups" is a count, so a 2.7 somewhere is no evidence for
        it.
        """
        return len(self.text.lstrip("-−–")) > 1 or self.is_approximate or self.power != 0

    @cached_property
    def ranges(self) -> list[tuple[float, float, int]]:
        """The ranges in which a source number with no scale word must lie to match this figure.

        Each is a low end, a high end, and the power of ten that the source must mention, or 0.
        """
        size, half = abs(self.value), self._half_step if self.may_be_rounded else 0
        ranges = []
        for shift in _shifts(self, 0):
            low, exact, high = ((size + step).scaleb(-shift) for step in (-half, 0, half))
            ranges.append((float(low), float(high), scale := _scale_to_name(self, shift, 0)))
            if 1000 <= exact < 1_000_000:  # In German, 1.234 is a whole number.
                ranges.append((float(exact / 1000), float(exact / 1000), scale))
        return ranges

    @cached_property
    def leading_digits(self) -> list[bytes]:
        """Runs of digits, one of which must occur in any text that holds this figure.

        If the figure could be written as a word, the only run is empty, and so rules out no text.
        """
        return [b""] if self._word else [digits.encode() for digits, _ in self._starts]

    @cached_property
    def _half_step(self) -> Decimal:
        return Decimal(5).scaleb(int(self.value.as_tuple().exponent) - 1)

    @cached_property
    def _word(self) -> str:
        return notation.word_for(self.value)

    @cached_property
    def _starts(self) -> list[tuple[str, str]]:
        """The digits with which a number that rounds to this figure can begin.

        Each comes with a regular expression for what must follow those digits.
        """
        digits = self.digits.rstrip("0") or "0"
        starts = [(digits, "" if digits == self.digits else r"(?![1-9])")]
        if self.may_be_rounded and self.value:
            below = str(int(self.digits) - 1).lstrip("0")
            starts += [(below, f"{_GAP}[5-9]")] if below else [(d, "") for d in "56789"]
        return starts

    @cached_property
    def _beginnings(self) -> list[re.Pattern[str]]:
        """Patterns for the beginning of any number that rounds to it, in any scale."""
        # A pattern that begins with a plain character is searched for many times faster.
        return [
            re.compile(_GAP.join([start[0] + _IS_FIRST, *start[1:]]) + following)
            for start, following in self._starts
        ]


@dataclass(frozen=True)
class Occurrence:
    """Where a figure was found."""

    start: int
    end: int
    is_exact: bool  # it was not rounded
    amount: Decimal  # as it stands there, but in the figure's scale and with its sign


def figures(text: str) -> list[Figure]:
    """Return the figures of a text in Markdown, but not its dates, list numbers and the like."""
    prose = without_labels(text)
    return [_figure(prose, found) for found in notation.STATED.finditer(prose)]


def is_found(number: float | str, text: str) -> bool:
    """Whether a number, such as 0.25 or "$46.1 billion", is in the text.

    A string must hold at least one number, and all that it holds must be found.
    """
    wanted = figures_of(number)
    return bool(wanted) and all(any(occurrences(figure, text)) for figure in wanted)


def figures_of(value: float | str) -> list[Figure]:
    """Return every number in a value, including those that `figures` skips, such as years."""
    written = value if isinstance(value, str) else repr(value).removesuffix(".0")
    return [_figure(written, found) for found in notation.STATED.finditer(written)]


def occurrences(figure: Figure, text: str) -> Iterator[Occurrence]:
    """Yield each place in the text at which a number stands that the figure may have come from."""
    for beginning in figure._beginnings:
        for found in beginning.finditer(text):
            for reading in notation.readings(text, found.start()):
                if occurrence := _compare(figure, reading, text):
                    yield occurrence
                    break
    for start, end in notation.spelled_out(figure._word, text) if figure._word else ():
        yield Occurrence(start, end, True, figure.value)


def _figure(text: str, found: re.Match[str]) -> Figure:
    start, end = found.span()
    value = notation.value_of(found[0])
    is_approximate = bool(_HEDGE.search(text, max(0, start - LOOKBACK), start))
    # Final zeros may stand for rounding: always after "about", and otherwise as in 46,000.
    if found[0].endswith("0") and "." not in found[0]:
        _, digits, zeros = value.normalize().as_tuple()
        if is_approximate or (len(digits) >= 2 and int(zeros) >= 2):
            value = value.normalize()
    power, unit = notation.scale_after(text, end)
    has_plus = bool(_PLUS.search(text, max(0, start - 2), start))
    return Figure(found[0], start, end, value, power, unit, is_approximate, has_plus)


def _compare(figure: Figure, reading: notation.Reading, text: str) -> Occurrence | None:
    if figure.value < 0 and not reading.is_negative:
        return None
    if figure.has_plus and reading.is_negative and text.endswith(tuple("-−–"), 0, reading.start):
        return None
    is_bare = text[reading.start : reading.end].isdigit() and not reading.power
    if is_bare and "." in figure.text and reading.value == abs(figure.value):
        return None  # A bare 37 is a count or a date, and does not say 37.0.
    for shift in _shifts(figure, reading.power):
        amount = reading.value.scaleb(shift)
        is_exact = amount == abs(figure.value)
        may_round = figure.may_be_rounded and not reading.is_doubtful
        if not (is_exact or (may_round and figure.is_rounding_of(amount))):
            continue
        scale = _scale_to_name(figure, shift, reading.power)
        if scale and not notation.names(scale, text):
            continue
        return Occurrence(reading.start, reading.end, is_exact, amount.copy_sign(figure.value))
    return None


def _scale_to_name(figure: Figure, shift: int, source_power: int) -> int:
    """Return the power of ten that the source must name, as in "(in millions)", or else 0.

    Without this, a short figure would often be found by chance in some scale.
    """
    scale = figure.power + shift
    is_guess = scale > 0 and not source_power and figure.unit not in notation.METRIC_UNITS
    is_distinctive = figure.power > 0 and len(figure.digits) > 2
    return scale if is_guess and not is_distinctive else 0


def _shifts(figure: Figure, source_power: int) -> list[int]:
    """Return the powers of ten that may take the number in the source to the figure's scale."""
    if figure.power and source_power:
        return [source_power - figure.power]
    if figure.power > 0:  # A table may be in units, thousands, millions or billions.
        return [power - figure.power for power in range(0, figure.power + 4, 3)]
    if figure.power or source_power:
        return [0, source_power - figure.power]
    if figure.unit in notation.METRIC_UNITS and len(figure.digits) > 1:
        return [0, -3, 3]
    return [0, 3, 6] if figure.value >= 1000 and figure.text.endswith("00") else [0]
