"""One row of a map as people see it: each field with its evidence and any correction."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_jsonable_python

from ctx_magic.journal.events import Citation
from ctx_magic.subagents.maps.agreement import category
from ctx_magic.subagents.maps.corrections import Correction


@dataclass(frozen=True)
class FieldValue:
    """One field of one item."""

    value: Any  # a person's, if there is a correction
    model_value: Any
    citation: Citation | None = None
    derived: str = ""  # the arithmetic that gives its number from those of its quotation
    lacks_evidence: bool = False
    other: tuple[Any] | None = None  # the worker model's value, if the main model's differs
    correction: Correction | None = None
    is_outdated: bool = False  # the item has changed since the correction
    overlooked: Correction | None = None  # a differing correction for an earlier prompt

    @property
    def state(self) -> str:
        """The one word by which the cell is marked and filtered."""
        if self.overlooked or (self.correction and self.is_outdated):
            return "recheck"
        if self.correction:
            is_same = category(self.value) == category(self.model_value)
            return "accepted" if is_same else "corrected"
        if self.lacks_evidence:
            return "unsupported"
        if self.derived:
            return "derived"
        return "verified" if self.citation else ""

    @property
    def note(self) -> str:
        """What a reader should know beside the value and its quotation."""
        notes = []
        if self.correction:
            when = datetime.fromtimestamp(self.correction.time, UTC)
            notes.append(f"A person set this on {when:%Y-%m-%d at %H:%M} UTC.")
            notes.append(f"The model gave {as_text(self.model_value) or 'nothing'}.")
        if self.is_outdated:
            notes.append("The item has changed since then.")
        if self.overlooked:
            value = as_text(self.overlooked.value) or "nothing"
            notes.append(f"Under an earlier wording of the prompt, a person set this to {value}.")
        if self.lacks_evidence:
            problem = self.citation.problem if self.citation else "none was recorded"
            notes.append(f"No verified evidence: {problem}.")
        if self.derived:
            notes.append(f"Derived: {self.derived}")
        if self.other:
            notes.append(f"The worker model gave {as_text(self.other[0]) or 'nothing'}.")
        return " ".join(notes)


@dataclass(frozen=True)
class Row:
    """One item with its fields."""

    label: Any
    status: str
    message: str
    cells: dict[str, FieldValue]
    duplicate_of: int | None = None  # the position of an earlier record of the same work

    def fields(self, *states: str) -> list[str]:
        """Return the names of the fields that are in one of these states."""
        return [name for name, cell in self.cells.items() if cell.state in states]

    @property
    def corrected(self) -> list[str]:
        """The fields that hold a person's value in place of the model's."""
        return [name for name in self.fields("corrected", "recheck") if self.cells[name].correction]

    @property
    def disputed(self) -> list[str]:
        """The fields on which two models differ, and which no person has settled."""
        return [name for name, cell in self.cells.items() if cell.other and not cell.correction]


def as_text(value: Any) -> str:
    """Return a value as it is shown: text as it is, nothing for None, and otherwise JSON."""
    plain = to_jsonable_python(value, fallback=str)
    if plain is None or isinstance(plain, str):
        return plain or ""
    return json.dumps(plain, ensure_ascii=False)
