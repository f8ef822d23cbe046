"""Finding the figures that a text states, and looking for a figure in another text.

A figure is found where a number rounds to it. The two may differ in separators, and in being a
percentage or a fraction, or in millions or units. A figure without a sign is found with either.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, partial

from ctx_magic.evidence import affixes, notation, number_words
from ctx_magic.evidence.implied_scales import implied_powers
from ctx_magic.evidence.labels import BLANK, without_labels

LOOKBACK = 24  # characters before a number in which its sign or a word such as "about" stands
# No significant digit is before it.
_IS_FIRST = r"(?<![1-9].)(?<![1-9][0.].)(?<![1-9]0[0.].)(?<![1-9]\.0.)"
_GAP = r"\D{0,3}"  # A separator may stand between two digits. The longest is TeX's {,}.
_FLOAT_POINT = re.compile(r"\.(?: *[,\]]| +[-\d])")  # NumPy writes 37.0 as "37." in an array.
_HEDGE = re.compile(
    r"(?:\b(?:about|around|roughly|approx\w*\.?|nearly|almost|some|circa|over|under|near"
    r"|(?:more|less|fewer) than|close to|rund|etwa|knapp|ca\.)|[~≈])"
    r"[\s*_$€£¥+\-−]*(?:[\d.,]+(?:[-–]| to ))?$",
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
    def unsigned(self) -> str:
        """Its text without a sign."""
        return re.sub(r"^[^\d.,]+", "", self.text)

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
        return len(self.unsigned) > 1 or self.is_approximate or self.power != 0

    @cached_property
    def ranges(self) -> list[tuple[float, float, list[Callable[[str], bool]]]]:
        """The ranges in which a source number with no scale word must lie to match this figure.

        Each is a low end, a high end, and the conditions that the source's text must meet.
        """
        size, half = abs(self.value), self._half_step if self.may_be_rounded else 0
        ranges = []
        for shift in _shifts(self, 0):
            low, high = ((size + step).scaleb(-shift) for step in (-half, half))
            scale = _scale_to_name(self, shift, 0)
            needs: list[Callable[[str], bool]] = [partial(affixes.names, scale)] if scale else []
            ranges.append((float(low), float(high), needs))
            if high >= 1000 and low < 1_000_000:  # In German, 1.234 is a whole number.
                in_german = [*needs, notation.may_be_continental]
                ranges.append((float(low / 1000), float(high / 1000), in_german))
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
        return number_words.word_for(self.value)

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
        # A pattern that begins with a plain character is searched for many times faster. It takes
        # only that one, so that a false start in "1 11" does not hide the number after it.
        return [
            re.compile(f"{start[0]}{_IS_FIRST}(?={_GAP.join(['', *start[1:]])}{following})")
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
    """Return the figures of a text in Markdown, each in its likeliest reading."""
    return [figure for ways in readings(text) for figure in next(ways)]


def readings(text: str) -> Iterator[Iterator[list[Figure]]]:
    """Yield the ways to read each run of digits in a text in Markdown, with the likeliest first.

    Dates, list numbers and the like are left out.
    """
    prose = without_labels(text)
    for run in notation.runs(text):
        ways = [[one for one in way if prose[one.start] != BLANK] for way in run]
        if any(ways):
            yield _readings(text, prose, filter(None, ways))


def _readings(text: str, prose: str, ways: Iterable[notation.Way]) -> Iterator[list[Figure]]:
    for way in ways:
        yield (found := [_figure(text, spelling) for spelling in way])
        # A single digit would be found by chance in some scale.
        if all(not one.power and len(one.unsigned) > 1 for one in found):
            for power in implied_powers(prose, way[0].start):
                yield [replace(one, power=power) for one in found]


def is_found(number: float | str, text: str) -> bool:
    """Whether a number, such as 0.25 or "$46.1 billion", is in the text.

    A string must hold at least one number, and all that it holds must be found.
    """
    wanted = figures_of(number)
    return bool(wanted) and all(any(occurrences(figure, text)) for figure in wanted)


def figures_of(value: float | str) -> list[Figure]:
    """Return every number in a value, including those that `figures` skips, such as years."""
    written = value if isinstance(value, str) else repr(value).removesuffix(".0")
    return [_figure(written, one) for ways in notation.runs(written) for one in ways[0]]


def occurrences(figure: Figure, text: str, within: str | None = None) -> Iterator[Occurrence]:
    """Yield each place in the text at which a number stands that the figure may have come from.

    `within` is a copy of the text in which the numbers to pass over are blanked.
    """
    for beginning in figure._beginnings:
        for found in beginning.finditer(text if within is None else within):
            for spelling in notation.spellings_at(text, found.start()):
                if occurrence := _compare(figure, spelling, text):
                    yield occurrence
                    break
    for start, end in number_words.spelled_out(figure._word, text) if figure._word else ():
        yield Occurrence(start, end, True, figure.value)


def _figure(text: str, spelling: notation.Spelling) -> Figure:
    start, end, value = spelling.start, spelling.end, spelling.value
    is_approximate = bool(_HEDGE.search(text, max(0, start - LOOKBACK), start))
    # Final zeros may stand for rounding: always after "about", and otherwise as in 46,000.
    if spelling.plain.isdigit() and spelling.plain.endswith("0"):
        _, digits, zeros = value.normalize().as_tuple()
        if is_approximate or (len(digits) >= 2 and int(zeros) >= 2):
            value = value.normalize()
    has_plus = affixes.has_plus(text, start)
    if (minus := affixes.minus_before(text, start)) is not None:
        start, value = minus, value.copy_negate()
    power, unit = affixes.scale_of(text, spelling)
    return Figure(text[start:end], start, end, value, power, unit, is_approximate, has_plus)


def _compare(figure: Figure, number: notation.Spelling, text: str) -> Occurrence | None:
    value, (power, _) = number.value, affixes.scale_of(text, number)
    for shift in _shifts(figure, power):
        amount = value.scaleb(shift)
        is_exact = amount == abs(figure.value)
        may_round = figure.may_be_rounded and not number.is_doubtful
        if not (is_exact or (may_round and figure.is_rounding_of(amount))):
            continue
        scale = _scale_to_name(figure, shift, power, affixes.declares_scale(text))
        if scale and not affixes.names(scale, text):
            continue
        is_bare = text[number.start : number.end].isdigit() and not power
        has_decimals = int(figure.value.as_tuple().exponent) < 0
        if is_bare and has_decimals and not shift and not _FLOAT_POINT.match(text, number.end):
            continue  # A bare 37 is a count or a date, and does not say 37.0.
        if _signs_agree(figure, number, text):
            return Occurrence(number.start, number.end, is_exact, amount.copy_sign(figure.value))
    return None


def _signs_agree(figure: Figure, number: notation.Spelling, text: str) -> bool:
    if figure.value < 0:
        has_minus = affixes.may_have_minus(text, number.start)
        return has_minus or affixes.is_bracketed_amount(text, number)
    return not (figure.has_plus and affixes.may_have_minus(text, number.start))


def _scale_to_name(figure: Figure, shift: int, source_power: int, is_declared: bool = False) -> int:
    """Return the power of ten that the source must name, as in "(in millions)", or else 0.

    Without this, a short figure would often be found by chance in some scale. A longer one may be
    in any scale, unless the source has declared its own.
    """
    scale = figure.power + shift
    is_guess = scale > 0 and not source_power and figure.unit not in affixes.METRIC_UNITS
    is_distinctive = figure.power > 0 and len(figure.digits) > 2 and not is_declared
    return scale if is_guess and not is_distinctive else 0


def _shifts(figure: Figure, source_power: int) -> list[int]:
    """Return the powers of ten that may take the number in the source to the figure's scale."""
    if figure.power and source_power:
        return [source_power - figure.power]
    if figure.power > 0:  # A table may be in units, thousands, millions or billions.
        return [power - figure.power for power in range(0, figure.power + 4, 3)]
    if figure.power or source_power:
        return [0, source_power - figure.power]
    if figure.unit in affixes.METRIC_UNITS and len(figure.digits) > 1:
        return [0, -3, 3]
    return [0, 3, 6] if figure.value >= 1000 and figure.text.endswith("00") else [0]
