"""A number that the model stated, its kind, and how the kinds are counted.

Stored exports import `Number` from this module.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from ctx_magic.workspace.text import some

Kind = Literal["wrong", "missing", "computed", "quoted", "copied", "unchecked"]
TRACED: tuple[Kind, ...] = ("computed", "quoted", "copied")  # from the strongest to the weakest
FAILED: tuple[Kind, ...] = ("wrong", "missing")
CAVEAT = "A mark says where a number came from, not that it was rightly interpreted."
DOCUMENT_CAVEAT = "Only its digits were found there. Its sign and scale were not checked."


@dataclass(frozen=True)
class Number:
    """A number that the model stated, and where it came from."""

    text: str  # as written, less any unit or scale word
    traced: bool = False  # Its kind is computed, quoted or copied.
    source: str = ""  # such as "step 3" or "paper.pdf, page 12"
    problem: str = ""  # why it is not traced, or what was not checked
    report: str = ""  # the file that states it, or "" for the answer
    key: str = ""  # its field, if it is in a structured value
    kind: Kind = "unchecked"
    expression: str = ""  # to which it is bound
    excerpt: tuple[str, str, str] = field(default=("", "", ""), repr=False)  # before, it, after
    headings: str = field(default="", repr=False)  # of the table whose row the excerpt is
    code: str = field(default="", repr=False)  # of the steps that gave it
    start: int = field(default=0, repr=False)  # its position in the answer or the report
    is_minor: bool = field(default=False, repr=False)  # it is not worth a turn of the model

    @property
    def has_failed(self) -> bool:
        return self.kind in FAILED


def tally(numbers: Sequence[Number]) -> str:
    """Return a count of each kind, such as "1 wrong (44), 12 computed". Failures come first."""
    counts, parts = Counter(number.kind for number in numbers), []
    for kind in filter(counts.get, get_args(Kind)):
        names = f" ({_names([n for n in numbers if n.kind == kind])})" if kind in FAILED else ""
        parts.append(f"{counts[kind]:,} {kind}{names}")
    return ", ".join(parts) or "none"


def evidence_line(numbers: Sequence[Number], coverage: str) -> str:
    """Return the count of the numbers by their kind, and how much was read."""
    return " · ".join(filter(None, [f"Numbers: {tally(numbers)}" if numbers else "", coverage]))


def failure_notice(numbers: Sequence[Number]) -> str:
    """Return a warning for a script, which has no cell to mark the numbers in, or ""."""
    failed = [number for number in numbers if number.has_failed]
    return f"Numbers: {tally(failed)}. The result's .numbers say why." if failed else ""


def _names(numbers: Sequence[Number]) -> str:
    names = (f"{n.text} in {n.report}" if n.report else n.text for n in numbers)
    return some(dict.fromkeys(names), 12)
