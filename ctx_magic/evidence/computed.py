"""Holding each bound number against the value of its expression."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_HALF_EVEN, Decimal

from ctx_magic.evidence import expressions
from ctx_magic.evidence.bindings import Span
from ctx_magic.evidence.expressions import Refused
from ctx_magic.evidence.numbers import Figure, all_readings
from ctx_magic.journal.events import Binding

_RELATION = re.compile(r"([<>≤≥]|\\[lg]eq?)(=?)[\s*$€£]*\Z")
_TAG = re.compile(r'</?[a-z]+(?: [\w-]+="[^"]*")*>\Z')
_TOLERANCE = Decimal("1e-12")  # of a value, for the error of binary fractions


class OutOfReach(Refused):
    """The variables are where they cannot be read, through no fault of the model."""


@dataclass(frozen=True)
class Scope:
    """The variables that bindings may read."""

    evaluate: Callable[[ast.expr], float]
    reassigned: Container[str] = ()  # those that several steps have assigned


def worked_out(
    text: str, spans: Sequence[Span], scope: Scope, *, may_mend: bool = False
) -> tuple[str, list[Binding]]:
    """Return the text and the verdict on each bound number in it.

    With `may_mend`, a number whose last digit is off by one gets the right one. It keeps its place.
    """
    runs = list(all_readings(text)) if spans else []
    bindings = []
    for span in spans:
        index = bisect_right(runs, span.start, key=lambda ways: ways[0][-1].end)
        ways = runs[index] if index < len(runs) else []
        # Where digits run on beyond the braces, the reader sees another number than was bound.
        found = [f for way in ways for f in way if span.start < f.end <= span.end]
        if not found:
            shown, problem = text[span.start : span.end], "it runs into the text beside it"
            bindings.append(
                Binding(start=span.start, text=shown, expression=span.expression, problem=problem)
            )
            continue
        binding = _judged(text, span, found, scope, may_mend)
        text = text[: binding.start] + binding.text + text[binding.start + len(binding.text) :]
        bindings.append(binding)
    return text, bindings


def _judged(text: str, span: Span, found: list[Figure], scope: Scope, may_mend: bool) -> Binding:
    figure = found[0]
    binding = Binding(start=figure.start, text=figure.text, expression=span.expression)
    try:
        tree = expressions.parse(span.expression)
        names, literals = expressions.names_in(tree), list(expressions.literals_in(tree))
        binding = binding.replace(variables=tuple(names), literals=tuple(map(repr, literals)))
        value = scope.evaluate(tree)
    except Refused as reason:
        verdict = "unchecked" if isinstance(reason, OutOfReach) else "wrong"
        return binding.replace(verdict=verdict, problem=f"it cannot be worked out: {reason}")
    binding = binding.replace(value=f"{value:.12g}")

    # Per cent is scaled once: by the expression, or else by us. One reading alone earns the mark.
    is_inside = "%" in text[span.start : span.end].replace("％", "%")
    is_open = figure.is_percent and 100 not in literals
    scale = 100 if is_open and (is_inside or abs(value) <= 1) else 1
    amount = Decimal(value) * scale
    relation = relation_before(text, figure)
    low, high = _bounds(figure, relation[1] if relation and amount != figure.value else "")
    if may_mend and not relation and not _holds(low, high, amount):
        figure = _mended(figure, amount)
        low, high = _bounds(figure, "")
    if _holds(low, high, amount):
        if None in (low, high) and (several := [n for n in names if n in scope.reassigned]):
            problem = f"several steps assigned {several[0]}, so it may be about another"
            return binding.replace(verdict="unchecked", problem=problem)
        limits = [None if end is None else float(end / scale) for end in (low, high)]
        return binding.replace(verdict="computed", text=figure.text, limits=tuple(limits))

    others = [amount]
    if is_open and (abs(value) > 1 or not is_inside):
        others.append(Decimal(value) * (100 // scale))
    if not relation and any(f.may_be_rounding_of(other) for f in found for other in others):
        problem = f"it agrees with {value:.6g} only if it is rounded further, or read another way"
        return binding.replace(verdict="unchecked", problem=problem)
    return binding.replace(problem=f"its expression gives {amount:.6g}{'%' * figure.is_percent}")


def relation_before(text: str, figure: Figure) -> re.Match[str] | None:
    """Return the sign, such as <, that makes a figure a limit."""
    found = _RELATION.search(text, max(0, figure.start - 8), figure.start)
    ends_tag = found and _TAG.search(text, max(0, found.start() - 80), found.end(1))
    return None if ends_tag else found


def agrees(figure: Figure, amount: Decimal, relation: str = "") -> bool:
    """Whether the amount rounds to the figure, or is on the side of it that the relation gives."""
    return _holds(*_bounds(figure, relation), amount)


def still_holds(binding: Binding, value: float) -> bool:
    """Whether a number that was computed also agrees with this new value of its expression."""
    low, high = (None if end is None else Decimal(end) for end in binding.limits)
    return _holds(low, high, Decimal(value))


def _bounds(figure: Figure, relation: str) -> tuple[Decimal | None, Decimal | None]:
    """Return the least and the greatest value that agree with the figure. None is no limit."""
    if relation:
        is_below = relation in ("<", "≤") or relation.startswith("\\l")
        return (None, figure.value) if is_below else (figure.value, None)
    return figure.value - figure.step / 2, figure.value + figure.step / 2


def _holds(low: Decimal | None, high: Decimal | None, amount: Decimal) -> bool:
    error = abs(amount) * _TOLERANCE
    return (low is None or low - error <= amount) and (high is None or amount <= high + error)


def _mended(figure: Figure, amount: Decimal) -> Figure:
    """Return the figure with the amount's digits, if they differ by one in the last place."""
    if abs(amount - figure.value) > figure.step * Decimal("1.5"):
        return figure
    right = amount.quantize(figure.step, ROUND_HALF_EVEN) if len(figure.digits) < 20 else amount
    digits = list(map(str, right.as_tuple().digits))
    if len(digits) != len(figure.digits) or right.is_signed() != figure.value.is_signed():
        return figure
    first = re.search(r"[1-9]|0(?![.,]?\d)", figure.text)
    start = first.start() if first else 0
    rest = re.sub(r"\d", lambda _: digits.pop(0), figure.text[start:], count=len(digits))
    return replace(figure, text=figure.text[:start] + rest, value=right)
