"""One row of a map as people see it: each field with its evidence and any correction."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pydantic_core import to_jsonable_python

from ctx_magic.journal.events import Citation
from ctx_magic.subagents.maps.agreement import category
from ctx_magic.subagents.maps.corrections import Correction
from ctx_magic.subagents.maps.items import MapItem

WARNINGS = ("unsupported", "failed", "disputed", "recheck")  # kinds of row that need a look
KINDS = ("all", "unreviewed", "corrected", *WARNINGS, "not reported", "absent", "duplicate")
SILENT = "The worker says that the item does not report this, which no quotation can show."
READ_AS_ZERO = "The worker read these words as none. They hold no 0."


@dataclass(frozen=True)
class FieldValue:
    """One field of one item."""

    value: Any  # a person's, if there is a correction
    model_value: Any
    citation: Citation | None = None
    derived: str = ""  # the arithmetic that gives its number from those of its quotation
    lacks_evidence: bool = False
    is_absent: bool = False  # it rests on the item's silence, or is a zero that words express
    other: tuple[Any] | None = None  # the worker model's value, if the main model's differs
    correction: Correction | None = None
    is_outdated: bool = False  # the item has changed since the correction
    overlooked: tuple[Correction, str] | None = None  # one that is not applied, and why not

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
        if self.is_absent:
            return "absent" if self.citation else "not reported"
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
            if self.correction.reason:
                notes.append(f"Reason: {self.correction.reason.rstrip('.')}.")
            notes.append(f"The model gave {as_text(self.model_value) or 'nothing'}.")
        if self.is_outdated:
            notes.append("The item has changed since then.")
        if self.overlooked:
            correction, why = self.overlooked
            value = as_text(correction.value) or "nothing"
            notes.append(f"{why.capitalize()}, a person set this to {value}.")
        if self.lacks_evidence:
            problem = self.citation.problem if self.citation else "none was recorded"
            notes.append(f"No verified evidence: {problem}.")
        if self.is_absent:
            notes.append(READ_AS_ZERO if self.citation else SILENT)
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
    duplicate_of: int | None = None  # the position of the record that stands for this one
    item: MapItem = field(default_factory=MapItem)
    duplicate_reason: str = ""
    caption: str = ""  # as in `Child`

    @property
    def name(self) -> str:
        """Its label, with its record's first author, year and title."""
        return " · ".join(filter(None, [str(self.label), self.caption or self.item.caption]))

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Those of `KINDS` by which a filter lists it."""
        if self.duplicate_of is not None:  # It is reviewed in the record that stands for it.
            return frozenset(["all", "duplicate"])
        holds = {
            "all": True,
            "unreviewed": not any(cell.correction for cell in self.cells.values()),
            "failed": self.status != "done",
            "disputed": self.disputed,
        }
        states = [cell.state for cell in self.cells.values()]
        return frozenset([*states, *(kind for kind, is_so in holds.items() if is_so)])

    @cached_property
    def texts(self) -> dict[str, str]:
        """Each field's value as it is shown."""
        return {name: as_text(cell.value) for name, cell in self.cells.items()}

    @cached_property
    def words(self) -> str:
        """All that a search looks through, without case."""
        reasons = [cell.correction.reason for cell in self.cells.values() if cell.correction]
        parts = [str(self.label), self.item.text, self.message, *self.texts.values(), *reasons]
        return "\n".join(parts).casefold()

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
