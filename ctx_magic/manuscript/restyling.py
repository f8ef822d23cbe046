"""Writing a new value as the author wrote the old one, with its rounding, separators and signs."""

from __future__ import annotations

import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

from ctx_magic.evidence.computed import relation_before
from ctx_magic.evidence.notation import DASHES, SEPARATOR
from ctx_magic.evidence.numbers import Figure

_PARTS = re.compile(
    rf"(?P<sign>[{DASHES}] ?)?\D*?(?P<digits>[.,]?\d+(?:(?:{SEPARATOR}| )\d+)*)"
    rf"(?:(?P<times>.*?[eE]|.+?10\D*?)(?P<power>[{DASHES}+]?\d+|[⁺⁻]?[⁰¹²³⁴-⁹]+)\D*)?"
)
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)  # It has room for any float.


class Change(NamedTuple):
    start: int
    end: int
    new: str


def changes(text: str, figure: Figure, amount: Decimal, *, is_rough: bool) -> list[Change]:
    """Return the changes to a sentence that put the amount in the figure's place, if any can.

    The final zeros of a rough whole number, as in "about 3,700", are taken for rounding.
    """
    parts = _PARTS.fullmatch(text, figure.start, figure.end)
    if not parts:
        return []
    found = []
    if parts["power"]:
        places = len(figure.digits) - 1
        amount = Context(prec=places + 1, rounding=ROUND_HALF_UP).plus(amount)
        found.append(Change(*parts.span("power"), _power(parts["power"], amount.adjusted())))
        amount = amount.scaleb(-amount.adjusted())
    else:
        written = figure.value.normalize() if is_rough and figure.step == 1 else figure.value
        places = -int(written.as_tuple().exponent)
        places = max(places, min(0, -amount.adjusted()))
    step = Decimal(1).scaleb(-places)
    rounded = _ROUNDING.quantize(amount, step)
    before = text[: figure.start]
    equals = re.search(r"=(?=[\s$]*\Z)", before)
    limit = ""
    if not rounded and amount > 0 and places > 1 and (equals or text == figure.text):
        rounded, limit = step, "<"  # as for a small p-value
    digits = _digits(parts["digits"], abs(rounded), places)
    plus = re.search(r"(?<![\w)])\+\Z", before)
    if relation := relation_before(text, figure):
        is_equation = re.search(r"(?:\b\w|value)\W*\Z", text[: relation.start()])
        end = relation.end(2)
        found.append(Change(relation.start(), end, "=" if is_equation else ""))
    elif limit and equals:
        found.append(Change(*equals.span(), limit))
    else:
        digits = limit + digits
    if parts["sign"] and rounded >= 0:
        found.append(Change(*parts.span("sign"), ""))
    elif not parts["sign"] and rounded < 0 and plus:
        found.append(Change(*plus.span(), "−"))
    elif not parts["sign"] and rounded < 0:
        digits = f"−{digits}"
    found.append(Change(*parts.span("digits"), digits))
    return sorted(change for change in found if text[change.start : change.end] != change.new)


def applied(text: str, made: list[Change]) -> str:
    for start, end, new in reversed(made):
        text = text[:start] + new + text[end:]
    return text


def _digits(old: str, amount: Decimal, places: int) -> str:
    """Return an amount with the old number's separators, and a leading zero if that had one."""
    marks = re.findall(r"\D+", old)
    point = marks.pop() if places > 0 and marks else "."
    whole, _, fraction = f"{amount:,f}".partition(".")
    whole = "" if whole == "0" and not old[0].isdigit() else whole
    return whole.replace(",", marks[0] if marks else "") + (point + fraction if fraction else "")


def _power(old: str, power: int) -> str:
    if not old[-1].isdecimal():
        return str(power).translate(_RAISED)
    digits = re.sub(r"\D", "", old)
    sign = old.removesuffix(digits)
    width = len(digits) if digits.startswith("0") else 1
    if power < 0:
        return f"{sign.strip('+') or '-'}{-power:0{width}}"
    return f"{'+' * (sign == '+')}{power:0{width}}"
