"""The workspace's index of the agent's outputs, from which `provenance.owners` answers.

It is kept for the whole workspace, since one conversation may write over another's output.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ctx_magic.execution.tracing.states import OnDisk, signature
from ctx_magic.journal.events import FileChange
from ctx_magic.provenance.owners import Owner, Owners
from ctx_magic.workspace.paths import STORE

MAX_REPORTED = 200  # Only this many of the newest outputs are checked for edits.


class Outputs:
    """Each line of `ctx_store/outputs.jsonl` is a path and a state in which the agent left it."""

    def __init__(self, root: Path) -> None:
        self._root, self._path = root, root / STORE / "outputs.jsonl"
        self._owners = Owners()
        self._read = 0  # bytes of the file
        self._lock = threading.RLock()

    def __contains__(self, name: str) -> bool:
        return name in self._owners.states

    def is_own(self, name: str, found: str | None = None) -> bool:
        """Whether the file, now or in the given state, holds only what the agent put there."""
        now = OnDisk(self._root / name) if found is None else {found}
        return self._owners.owner(name, now) is Owner.AGENT

    def is_edited(self, name: str) -> bool:
        return self._owners.owner(name, OnDisk(self._root / name)) is Owner.EDITED

    def edited(self) -> list[str]:
        return sorted(filter(self.is_edited, list(self._owners.states)[-MAX_REPORTED:]))

    def add(self, changes: Iterable[FileChange], *, is_whole: bool = False) -> None:
        """Record the changes in memory and on disk. `Owners.add` explains `is_whole`."""
        with self._lock:
            new = [change for change in changes if self._owners.add(change, is_whole=is_whole)]
            lines = "".join(f"\n{json.dumps([change.path, change.after])}" for change in new)
            if lines:
                with suppress(OSError), self._path.open("a") as file:  # a folder may be read-only
                    file.write(lines + "\n")

    def catch_up(self) -> None:
        """Read what other processes have added."""
        with self._lock:
            size = found[0] if (found := signature(self._path)) else 0
            if size < self._read:  # the store was deleted
                self._owners, self._read = Owners(), 0
            if size > self._read:
                with self._path.open("rb") as file:
                    file.seek(self._read)
                    data = file.read(size - self._read)
                self._read = size
                for line in filter(None, data.splitlines()):
                    with suppress(ValueError, TypeError):  # A kill left the line half written.
                        name, left = json.loads(line)
                        self._owners.add(FileChange(path=name, before="", after=left))


def outputs_of(root: Path) -> Outputs:
    outputs = _outputs(root)
    outputs.catch_up()
    return outputs


@cache
def _outputs(root: Path) -> Outputs:
    return Outputs(root)
