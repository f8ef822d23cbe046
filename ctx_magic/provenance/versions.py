"""The versions through which the agent has taken each file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable

from ctx_magic.journal.events import FileChange


class Versions:
    """The agent's changes to files, by which its own later work is told from new data.

    A method's `now` holds each state that describes the file as it is, since a hash and a size and
    time may both do so. A map's workers write at the same time, so their changes are not `ordered`.
    """

    def __init__(self, changes: Iterable[FileChange], *, ordered: bool = True) -> None:
        self.is_ordered = ordered
        self._changes: dict[str, list[FileChange]] = defaultdict(list)
        for change in changes:
            self._changes[change.path].append(change)

    def of(self, name: str) -> list[FileChange]:
        return self._changes.get(name, [])

    def is_created(self, name: str) -> bool:
        """Whether the agent made the file where there was none."""
        return any(change.before == "" for change in self.of(name))

    def after(self, name: str, old: str) -> list[FileChange]:
        """Return the changes that took the file on from the state `old`."""
        changes = self.of(name)
        if not self.is_ordered:
            is_known = any(old in (change.before, change.after) for change in changes)
            return changes if is_known else []
        reached, found = {old}, []
        for change in changes:
            if change.before in reached:
                reached.add(change.after)
                found.append(change)
        return found

    def leads_to(self, name: str, old: str, now: Container[str]) -> bool:
        """Whether the agent's changes took the file from the state `old` to its present one."""
        return any(change.after in now for change in self.after(name, old))

    def trail(self, name: str, now: Container[str]) -> list[FileChange]:
        """Return the changes that led to the file's present state, the latest first.

        They are linked by their states, since workers may record them out of order. The list ends
        where somebody else changed the file.
        """
        by_result: dict[str | None, list[FileChange]] = defaultdict(list)
        for change in self.of(name):
            by_result[change.after].append(change)
        afters = dict.fromkeys(change.after for change in reversed(self.of(name)))
        reached = next((after for after in afters if after in now), None)
        trail = []
        while by_result[reached]:
            trail.append(by_result[reached].pop())
            reached = trail[-1].before
        return trail

    def original(self, name: str, now: Container[str]) -> str | None:
        """Return the file's state before the agent's changes that led here, or None if none did."""
        trail = self.trail(name, now)
        return trail[-1].before if trail else None
