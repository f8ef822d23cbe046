"""Whose a file is: the user's, the agent's, or an output that somebody has edited."""

from __future__ import annotations

from collections.abc import Container, Iterable
from enum import Enum, auto

from ctx_magic.journal.events import FileChange


class Owner(Enum):
    USER = auto()
    AGENT = auto()  # It holds only what the agent put there.
    EDITED = auto()  # It was the agent's, and has been changed since.


class Owners:
    """The states in which each file holds only what the agent put there."""

    def __init__(self, changes: Iterable[FileChange] = ()) -> None:
        self.states: dict[str, set[str]] = {}
        for change in changes:
            self.add(change)

    def add(self, change: FileChange, *, is_whole: bool = False) -> bool:
        """Take in a change, and return whether it gives the file a new state of the agent's.

        `is_whole` says that a write's content is all the agent's, even if the user made the file.
        """
        states = self.states.get(change.path, set())
        is_anew = change.how == "write" and (is_whole or bool(states))
        is_own = change.before == "" or change.before in states or is_anew
        if not is_own or not change.after or change.after in states:
            return False
        self.states[change.path] = states | {change.after}
        return True

    def owner(self, name: str, now: Container[str]) -> Owner:
        """Return whose the file is. `now` holds each state that describes it as it is."""
        if name not in self.states or "" in now:
            return Owner.USER
        return Owner.AGENT if any(state in now for state in self.states[name]) else Owner.EDITED
