"""The changes that the agent made to files during and after the steps that are being replayed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ctx_magic.execution.tracing.states import has_state, signature, state
from ctx_magic.journal.events import FileChange


class FileHistory:
    """The agent's changes to files, by which a replay tells its own later work from new data.

    A map's workers write at the same time, so their changes are not `ordered`.
    """

    def __init__(self, root: Path, changes: Iterable[FileChange], *, ordered: bool = True) -> None:
        self._root, self._ordered = root, ordered
        self._changes: dict[str, list[FileChange]] = defaultdict(list)
        for change in changes:
            self._changes[change.path].append(change)
        self.created = {n for n, all_ in self._changes.items() if any(c.before == "" for c in all_)}
        self._afters = {name: {c.after for c in all_} for name, all_ in self._changes.items()}
        self._befores = {name: {c.before for c in all_} for name, all_ in self._changes.items()}

    def of(self, name: str) -> list[FileChange]:
        return self._changes.get(name, [])

    def leads_here(self, name: str, old: str) -> bool:
        """Whether the agent's changes took the file from the state `old` to its present state."""
        if name not in self._changes:
            return False
        if self._ordered:
            reached = self._reached(name, old)
        else:
            is_known = old in self._befores[name] or old in self._afters[name]
            reached = self._afters[name] if is_known else set()
        return not reached.isdisjoint(self._forms(name))

    def latest(self, name: str, old: str) -> str:
        """Return the last state to which the agent's changes took the file from the state `old`."""
        reached = self._reached(name, old)
        return next((c.after for c in reversed(self.of(name)) if c.after in reached), old)

    def original(self, name: str) -> str:
        """Return the file's state before the agent's changes that led to its present state.

        If no recorded change led there, return the present state.
        """
        forms, found = self._forms(name), state(self._root / name, float("inf"))
        for change in reversed(self.of(name)):
            if change.after in forms and change.before is not None:
                forms, found = {change.before}, change.before
        return found

    def is_undone(self, name: str) -> bool:
        """Whether a file of the user's that the agent changed is back as the agent found it."""
        changes = self.of(name)
        befores = {c.before for c in changes if c.before} - self._afters.get(name, set())
        return any(has_state(self._root / name, before) for before in befores)

    def _reached(self, name: str, old: str) -> set[str]:
        reached = {old}
        for change in self.of(name):
            if change.before in reached:
                reached.add(change.after)
        return reached

    def _forms(self, name: str) -> set[str]:
        """Return the file's present state in both recorded forms: a hash, and a size and time."""
        found = signature(path := self._root / name)
        return {state(path), f"{found[0]}:{found[1]}"} if found else {""}
