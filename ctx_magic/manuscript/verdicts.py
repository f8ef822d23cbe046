"""The verdict on each number of a manuscript, and the outcome of a whole check."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Literal

from ctx_magic.evidence import expressions
from ctx_magic.evidence.computed import agrees, relation_before
from ctx_magic.evidence.expressions import Refused
from ctx_magic.evidence.numbers import Figure
from ctx_magic.journal.events import Status
from ctx_magic.manuscript import restyling
from ctx_magic.manuscript.masking import Slot, Statement
from ctx_magic.manuscript.restyling import Change
from ctx_magic.manuscript.stored import Answer
from ctx_magic.manuscript.values import Values
from ctx_magic.workspace.text import counted

ABOUT = Decimal("0.05")  # "About 75" holds within this share of it.
_SYMBOLS = {"above": ">", "below": "<"}


@dataclass(frozen=True)
class CheckedNumber:
    """A number of a manuscript, and what the notebook says of it."""

    text: str
    sentence: str  # or its table's cell
    start: int = field(repr=False)  # in the sentence
    place: str
    kind: Literal["computed", "wrong", "unchecked", "given"] = "unchecked"
    expression: str = ""
    value: float | None = None
    now: str = ""  # the value in the author's style, if the number differs from it
    problem: str = ""
    code: str = field(default="", repr=False)  # what the model wrote to compute it
    was_masked: bool = field(default=True, repr=False)
    changes: tuple[Change, ...] = field(default=(), repr=False)  # which would update the sentence

    @property
    def needs_binding(self) -> bool:
        return self.kind == "unchecked" or (self.kind == "wrong" and self.value is None)


@dataclass(frozen=True)
class Check:
    """The outcome of checking a manuscript."""

    path: str
    all: list[CheckedNumber] = field(repr=False)  # in their order
    status: Status = "done"
    message: str = ""  # why the model stopped before it had bound everything
    cost: float | None = field(default=0.0, repr=False)
    requests: int = field(default=0, repr=False)
    copy: Path | None = field(default=None, repr=False)  # the Word copy or the diff
    diff: str = field(default="", repr=False)
    notices: list[str] = field(default_factory=list, repr=False)

    @property
    def numbers(self) -> list[CheckedNumber]:
        """Its results, which are all the numbers but those that the model took for givens."""
        return [number for number in self.all if number.kind != "given"]

    @property
    def given(self) -> list[CheckedNumber]:
        return [number for number in self.all if number.kind == "given"]

    @property
    def differences(self) -> list[CheckedNumber]:
        return [number for number in self.numbers if number.kind == "wrong"]

    @property
    def unchecked(self) -> list[CheckedNumber]:
        return [number for number in self.numbers if number.kind == "unchecked"]

    @property
    def agreeing(self) -> list[CheckedNumber]:
        return [number for number in self.numbers if number.kind == "computed"]

    @property
    def summary(self) -> str:
        return (
            f"{self.path}: {counted(len(self.differences), 'difference')}, "
            f"{len(self.unchecked):,} unchecked, {len(self.agreeing):,} in agreement"
        )

    def __str__(self) -> str:
        lines = [self.summary, self.message, *self.notices]
        lines += (f"- {n.problem} ({n.place}): {n.sentence}" for n in self.differences)
        lines += (f"- {n.text} is unchecked ({n.place}): {n.problem}" for n in self.unchecked)
        return "\n".join(filter(None, lines))


def judged(
    statement: Statement, slot: Slot, answer: Answer | None, code: str, values: Values
) -> CheckedNumber:
    """Hold a number against each of its expressions, and return the best verdict."""
    figure = slot.figure
    number = CheckedNumber(
        figure.text, statement.text.value, figure.start, statement.place, was_masked=slot.is_masked
    )
    if answer is None:
        return replace(number, problem="its sentence is not bound yet")
    if not answer.expressions:
        return replace(number, kind="given" if answer.given else "unchecked", problem=answer.reason)
    verdicts = []
    for expression in answer.expressions:
        bound = replace(number, expression=expression, code=code)
        try:
            verdicts.append(_compared(bound, figure, values.of(expression, code), answer.relation))
        except Refused as reason:
            # It could be when it was bound. A script that tests for differences must now fail,
            # and no other expression's value may be proposed in its place.
            problem = f"{plain(figure.text)} cannot be worked out: {reason}"
            verdicts.insert(0, replace(bound, kind="wrong", problem=problem))
    return min(verdicts, key=lambda found: ("computed", "unchecked", "wrong").index(found.kind))


def _compared(number: CheckedNumber, figure: Figure, value: float, relation: str) -> CheckedNumber:
    if figure.is_percent and abs(value) <= 1 < abs(figure.value):
        is_scaled = 100 in expressions.literals_in(expressions.parse(number.expression))
        value = value if is_scaled or number.code else 100 * value
    number, amount = replace(number, value=value), Decimal(repr(value))
    printed = relation_before(number.sentence, figure)
    symbol = printed[1] if printed else _SYMBOLS.get(relation, "")
    is_rough = relation == "about" and not symbol
    is_near = abs(amount - figure.value) <= ABOUT * abs(figure.value)
    if agrees(figure, amount, symbol) or (is_rough and is_near):
        return replace(number, kind="computed")
    if not symbol and figure.may_be_rounding_of(amount):
        if is_rough:
            return replace(number, kind="computed")
        if not value.is_integer():  # A count is exact, but 3,700 g may be rounded.
            return replace(number, problem=f"it agrees with {value:.6g} only if rounded further")
    text, old = number.sentence, figure.text
    changes = restyling.changes(text, figure, amount, is_rough=is_rough)
    start = min([figure.start, *(change.start for change in changes)])
    now = restyling.applied(text[: figure.end], changes)[start:] if changes else f"{value:.4g}"
    now = plain(now).removeprefix("=").lstrip()
    if printed:
        old = text[printed.start() : figure.end]
    elif symbol:  # Only the author can choose new words.
        old, changes = f"{relation} {old}", []
    unit = "%" * figure.is_percent
    problem = f"{plain(old)}{unit} is now {now}{unit}"
    return replace(number, kind="wrong", now=now, problem=problem, changes=tuple(changes))


def plain(written: str) -> str:
    """Return a text without the markup that its format has in and around numbers."""
    for markup, sign in (("<sup>", "^"), ("</sup>", ""), ("{,}", ","), ("\\times", "×")):
        written = written.replace(markup, sign)
    return written
