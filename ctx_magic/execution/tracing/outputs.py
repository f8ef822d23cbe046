"""Which of the workspace's files are the agent's own outputs, and which the user has edited.

It is kept for the whole workspace, since one conversation may write over another's output.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ctx_magic.execution.tracing.states import signature, state
from ctx_magic.journal.events import FileChange
from ctx_magic.workspace.paths import STORE

MAX_REPORTED = 200  # Only this many of the newest outputs are checked for edits.


class Outputs:
    """The record of the files that the agent wrote, which tells them from the user's edits.

    Each line of `ctx_store/outputs.jsonl` is a path and a state in which the agent left it.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._path = root, root / STORE / "outputs.jsonl"
        self._states: dict[str, set[str]] = {}
        self._read = 0  # bytes of the file
        self._lock = threading.RLock()

    def __contains__(self, name: str) -> bool:
        return name in self._states

    def is_own(self, name: str, found: str | None = None) -> bool:
        """Whether the file, now or in the given state, holds only what the agent put there."""
        if not (states := self._states.get(name)):
            return False
        if found is not None:
            return found in states
        now = signature(path := self._root / name)
        return now is not None and (f"{now[0]}:{now[1]}" in states or state(path) in states)

    def is_edited(self, name: str) -> bool:
        return name in self and (self._root / name).is_file() and not self.is_own(name)

    def edited(self) -> list[str]:
        return sorted(filter(self.is_edited, list(self._states)[-MAX_REPORTED:]))

    def add(self, changes: Iterable[FileChange], *, is_whole: bool = False) -> None:
        """Record, in memory and on disk, the changes that leave only the agent's content in a file.

        `is_whole` says that a write's content is all the agent's, even if the user made the file.
        """
        with self._lock:
            lines = []
            for change in changes:
                name, is_written = change.path, change.how == "write"
                is_own = change.before == "" or self.is_own(name, change.before or "")
                is_own = is_own or (is_written and (is_whole or name in self))
                if is_own and change.after and not self.is_own(name, change.after):
                    self._states.setdefault(name, set()).add(change.after)
                    lines.append(f"\n{json.dumps([name, change.after])}")
            if lines:
                with suppress(OSError), self._path.open("a") as file:  # a folder may be read-only
                    file.write("".join(lines) + "\n")

    def catch_up(self) -> None:
        """Read what other processes have added."""
        with self._lock:
            size = found[0] if (found := signature(self._path)) else 0
            if size < self._read:  # the store was deleted
                self._states, self._read = {}, 0
            if size > self._read:
                with self._path.open("rb") as file:
                    file.seek(self._read)
                    data = file.read(size - self._read)
                self._read = size
                for line in filter(None, data.splitlines()):
                    with suppress(ValueError, TypeError):  # A kill left the line half written.
                        name, left = json.loads(line)
                        self._states.setdefault(name, set()).add(left)


def outputs_of(root: Path) -> Outputs:
    (outputs := _outputs(root)).catch_up()
    return outputs


@cache
def _outputs(root: Path) -> Outputs:
    return Outputs(root)
