"""The verdict on the numbers of a map's field. It is stricter than that on a number in prose.

Each must equal a number of the field's quotation, sign and all, or be derived from such numbers.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ctx_magic.evidence import expressions
from ctx_magic.evidence.bindings import BINDING
from ctx_magic.evidence.expressions import Refused
from ctx_magic.evidence.numbers import Figure, all_readings, figures, figures_of
from ctx_magic.evidence.verdicts import CONSTANTS
from ctx_magic.journal.events import Citation

MAX_WORDS = 6  # A longer text is prose, in which only distinctive numbers must be quoted.
# Accounts write a loss as (473). A bracket after a number holds its spread or its share.
_BRACKETED = re.compile(r"\( ?[$€£]? ?\Z")
_AFTER_NUMBER = re.compile(r"[\d%] ?\(\Z")
_OPERATORS = str.maketrans("×÷−", "*/-")
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_TEENS = "fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NAMED = {word: number for number, word in enumerate(f"{_SMALL} {_TEENS}".split())}
_NAMED |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
_WORD = rf"(?:{'|'.join(_NAMED)}|hundred|thousand|[mb]illion)\b"
_SPELLED = re.compile(rf"\b{_WORD}(?:(?:[\s‐‑-]|(?<=hundred) and |(?<=thousand) and ){_WORD})*")


def verdict(
    value: Any, citation: Citation, workings: Sequence[str], others: Sequence[Citation] = ()
) -> tuple[str, str]:
    """Return why the quotation does not back the value's numbers, and how any were derived.

    A derivation may also use the numbers of `others`, which are the other fields' quotations.
    """
    stated = set(stated_in(citation))
    derived = dict(_derived(workings, stated, others)) if workings else {}
    used = []
    for figure in _numbers(value):
        ways = [how for how, result in derived.items() if figure.is_rounding_of(result)]
        if not ways and figure.value not in stated:
            return f"the number {figure.text} is not in these words, or derived from them", ""
        # What was worked out is derived, even if the words happen to hold the same number.
        used += [f"{figure.text} = {how}" for how in ways if how != figure.text][:1]
    return "", "; ".join(used)


def has_numbers(value: Any) -> bool:
    """Whether the value holds a number that a quotation must back."""
    return any(_numbers(value))


def _numbers(value: Any) -> Iterator[Figure]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _numbers(inner)
    elif type(value) in (int, float):
        yield from figures_of(value)
    elif isinstance(value, str):
        is_prose = len(value.split()) > MAX_WORDS
        yield from (figure for figure in figures(value) if figure.is_distinctive or not is_prose)


def stated_in(citation: Citation) -> Iterator[Decimal]:
    """Yield each value that the quotation states. Its passage tells what the separators mean."""
    quote = citation.quote
    yield from _spelled(quote)
    for ways in all_readings(f"{quote}\n{citation.passage}"):
        for figure in (f for way in ways for f in way if f.end <= len(quote) and not f.is_doubtful):
            before = quote[max(0, figure.start - 6) : figure.start]
            is_bracketed = _BRACKETED.search(before) and quote[
                figure.end : figure.end + 2
            ].lstrip().startswith(")")
            is_spread = _AFTER_NUMBER.search(before) and (figure.step < 1 or figure.value < 100)
            yield -abs(figure.value) if is_bracketed and not is_spread else figure.value
            if figure.is_percent:
                yield figure.value / 100


def _spelled(text: str) -> Iterator[Decimal]:
    """Yield the numbers below a thousand that English words spell, as in "Forty-two patients"."""
    for found in _SPELLED.finditer(text.lower()):
        words, hundreds = re.findall(_WORD, found[0]), 0
        if words[1:2] == ["hundred"] and words[0] in _NAMED:
            words, hundreds = words[2:], 100 * _NAMED[words[0]]
        parts = [_NAMED[word] for word in words if word in _NAMED]
        is_one_number = len(parts) < 2 or (len(parts) == 2 and parts[0] >= 20 and parts[1] < 10)
        if is_one_number and len(parts) == len(words):
            yield Decimal(hundreds + sum(parts))


def _derived(
    workings: Sequence[str], stated: set[Decimal], others: Sequence[Citation]
) -> Iterator[tuple[str, Decimal]]:
    """Yield each expression that calculates with quoted numbers alone, and its value."""
    sizes = {float(abs(value)) for value in stated}
    known = sizes | {float(abs(value)) for other in others for value in stated_in(other)}
    for working in workings:
        bound = [found["expression"] for found in BINDING.finditer(working)]
        sides = re.split("[=≈]", working.translate(_OPERATORS))  # as in "120 ÷ 4 = 30"
        for expression in bound or map(str.strip, sides):
            with suppress(Refused):
                tree = expressions.parse(expression)
                literals = set(expressions.literals_in(tree))
                if literals & sizes and literals <= known | CONSTANTS:
                    yield expression, Decimal(expressions.evaluate(tree, {}))
