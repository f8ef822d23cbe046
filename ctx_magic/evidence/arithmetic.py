"""Working out again the simple arithmetic that a text does on its own traced figures."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise, permutations, product
from typing import NamedTuple

from ctx_magic.evidence.numbers import Figure

Traced = dict[Figure, Decimal]  # each traced figure, with its value before it was rounded

MAX_NEIGHBOURS = 6
CUE = 40  # characters on each side of a figure
MAX_EXPRESSION = 200  # characters
CONSTANTS = (1, 2, 100, 1000)  # These need no source, as in (a + b) / 2 * 100.
_OPERATORS: dict[type, Callable[[Decimal, Decimal], Decimal]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_SIGNS = str.maketrans("×÷−–", "*/--", "$€£")
_UNIT = re.compile(r"\*\*|%|(?<=@) ?[A-Za-z]{1,8}\b(?= ?[-+*/)=≈])")
_BEFORE = re.compile(r"([-+*/()@ ]+)[=≈] ?@\Z")
_AFTER = re.compile(r"@ ?[A-Za-z]* ?(?:=([-+*/()@ ]+)|(\([-+*/()@ ]+\)))")
_CHANGE = (
    r"^\||\b(?:gap|differ\w*|more|less|fewer|than|up|down|by|rise|rose|fell|fall|drop\w*|gr[eo]w\w*"
    r"|(?:in|de)creas\w*|chang\w*|remain\w*|other|rest|le(?:ft|aving)|exclud\w*|missing|\w{2,}er)\b"
)


class _Relation(NamedTuple):
    """A formula that may give a figure from two others, and the words that suggest it."""

    formula: str
    cue: str  # Such words must stand near the figure, since bare numbers often fit by chance.
    value: Callable[[Decimal, Decimal], Decimal]
    is_percentage: bool | None = None  # None if the result is of the same kind as its operands

    def fits(self, figure: Figure, operand: Figure) -> bool:
        expected = operand.power < 0 if self.is_percentage is None else self.is_percentage
        return (figure.power < 0) == expected


_RELATIONS = (
    _Relation("{a} − {b}", _CHANGE, operator.sub),
    _Relation("{a} + {b}", r"\b(?:total\w*|sum|together|combined|in all)\b", operator.add),
    _Relation(
        "{a} / {b}", r"^\||\d\** (?:out )?of\b|%\** of\b|\d/\d|share", operator.truediv, True
    ),
    _Relation("{a} / {b}", r"\btimes\b|\d[x×]|fold\b|\bratio\b", operator.truediv, False),
    _Relation("({a} − {b}) / {b}", _CHANGE, lambda a, b: (a - b) / b, True),
)


def derivation(text: str, figure: Figure, line: list[Figure], traced: Traced) -> str:
    """Return the arithmetic that gives the figure from traced ones on its line, or ""."""
    for formula, value in _spelled_out(text, figure, line, traced):
        if _gives(figure, value, (0, -figure.power)):
            return formula
    if len(figure.digits) < 2:
        return ""  # Some difference or ratio would give a single digit by chance.
    context = text[text.rfind("\n", 0, figure.start) + 1 : figure.end + CUE].partition("\n")[0]
    context = context[:1] + context[1:][-2 * CUE :]
    relations = [r for r in _RELATIONS if re.search(r.cue, context, re.IGNORECASE)]
    others = [other for other in traced if len(other.digits) > 1]
    others.sort(key=lambda other: abs(other.start - figure.start))
    written = {other: other.value for other in others}
    pairs = permutations(others[:MAX_NEIGHBOURS], 2)
    for relation, (a, b), values in product(relations, pairs, (written, traced)):
        if a.power == b.power and values[b] and relation.fits(figure, a):
            value = relation.value(values[a].scaleb(a.power), values[b].scaleb(b.power))
            if _gives(figure, value, (-figure.power,)):
                formula = relation.formula.format(a=a.text, b=b.text)
                return formula if values is written else f"{formula}, before rounding,"
    return ""


def rounding(figure: Figure, traced: Traced) -> str:
    """Return the traced figure that this one restates, as "$4.6 billion" does "$4,625 million"."""
    if figure.power <= 0 or len(figure.digits) < 2:
        return ""
    for other, amount in traced.items():
        if other.power > 0 and _gives(figure, amount, (other.power - figure.power,)):
            return f"{other.text}, rounded,"
    return ""


def _gives(figure: Figure, value: Decimal, shifts: tuple[int, ...]) -> bool:
    has_sign = value < 0 if figure.value < 0 else value >= 0 or not figure.has_plus
    return has_sign and any(figure.is_rounding_of(value.scaleb(shift)) for shift in shifts)


def _spelled_out(
    text: str, figure: Figure, line: list[Figure], traced: Traced
) -> Iterator[tuple[str, Decimal]]:
    """Yield each formula that the text writes out for this figure, with the formula's value.

    It may come before the figure, as in "3 + 4 = 7", or after it, as in "7 (3 + 4)".
    """
    near = [other for other in line if abs(other.start - figure.start) < MAX_EXPRESSION]
    before, after = near[: near.index(figure) + 1], near[near.index(figure) :]
    if found := _BEFORE.search(_skeleton(text, before)):
        formula = _last_formula(found[1])
        yield from _evaluated(formula, before[-1 - formula.count("@") : -1], traced)
    if found := _AFTER.match(_skeleton(text, after) + "".join(_closing(text, after[-1].end))):
        formula = found[1] or found[2]
        yield from _evaluated(formula, after[1 : 1 + formula.count("@")], traced)


def _last_formula(skeleton: str) -> str:
    """Return what follows the last bracket that is still open, as in "7 (3 + 4 = 7)"."""
    depth = 0
    for index in reversed(range(len(skeleton))):
        depth += {")": 1, "(": -1}.get(skeleton[index], 0)
        if depth < 0:
            return skeleton[index + 1 :]
    return skeleton


def _skeleton(text: str, run: list[Figure]) -> str:
    """Return the text of these figures and of what is between them, with @ for each figure."""
    gaps = [text[a.end : b.start] for a, b in pairwise(run)]
    opening = re.findall(r"[($€£]*\Z", text[max(0, run[0].start - 4) : run[0].start])[0]
    joined = "@".join([opening, *(gap.replace("@", "?") for gap in gaps), ""])
    return _UNIT.sub("", joined.translate(_SIGNS).replace(" x ", " * "))


def _closing(text: str, end: int) -> list[str]:
    return re.findall(r"\)", text[end : end + 3])


def _evaluated(
    formula: str, operands: list[Figure], traced: Traced
) -> Iterator[tuple[str, Decimal]]:
    free = (*CONSTANTS, len(operands) - 1)  # The last is the count by which a mean divides.
    if len(operands) < 2 or not all(one in traced or one.value in free for one in operands):
        return
    formula = formula.strip()
    values = iter(operands)

    def value(node: ast.expr) -> Decimal:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        if isinstance(node, ast.Name):
            return next(values).value
        raise ValueError

    try:
        result = value(ast.parse(formula.replace("@", "n"), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, ArithmeticError):
        return
    written = formula.replace("*", "×").replace("-", "−").replace("@", "{}")
    yield written.format(*(one.text for one in operands)), result
