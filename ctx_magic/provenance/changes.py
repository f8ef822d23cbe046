"""Whether a step's inputs are as it found them. Unknown is never unchanged."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from ctx_magic.provenance.versions import Versions


class Status(Enum):
    """How a file or a variable compares with a trace. Each value completes a sentence."""

    SAME = "is the same"
    LATER = "has since been changed by the agent"
    CHANGED = "has changed"
    NEW = "is new"
    MISSING = "is missing"
    REMADE = "has been made anew"  # It is an output that lacks a later edit of the agent's.
    EDITED = "has been edited"  # It is an output of an earlier step.
    UNKNOWN = "could not be compared"

    @property
    def is_change(self) -> bool:
        return self in (Status.CHANGED, Status.NEW, Status.MISSING, Status.REMADE)


@dataclass(frozen=True)
class Change:
    """A file or a variable is not, or may not be, as a step found it."""

    name: str
    status: Status
    is_variable: bool = False
    is_input: bool = True  # False if an earlier step made it, so that it is an effect, not a cause

    def __str__(self) -> str:
        return f"{'the variable ' if self.is_variable else ''}{self.name} {self.status.value}"


class Present(Protocol):
    """A file as it is now. It holds each state that surely describes it."""

    def __contains__(self, state: object, /) -> bool: ...

    def matches(self, state: str) -> bool | None:
        """Whether the file is in this state, or None if that cannot be told."""


def file_status(name: str, recorded: str, now: Present, versions: Versions) -> Status:
    is_same = now.matches(recorded)
    if is_same:
        return Status.SAME
    if versions.leads_to(name, recorded, now):
        return Status.LATER
    if is_same is None:
        return Status.UNKNOWN
    if "" in now:
        return Status.MISSING
    return Status.CHANGED if recorded else Status.NEW
