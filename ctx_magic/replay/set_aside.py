"""Moving a step's own outputs out of its way, so that it finds the folder as it first did."""

from __future__ import annotations

import os
import secrets
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

from ctx_magic.execution.tracing.contents import same_content
from ctx_magic.execution.tracing.states import state
from ctx_magic.journal.events import FileChange, Trace
from ctx_magic.journal.store import Store
from ctx_magic.workspace.files import when_free
from ctx_magic.workspace.paths import STORE

MAX_LOADED = 200_000_000  # bytes in a file that is compared by content, or kept as a version
WHOLE = float("inf")


class SetAside:
    """The outputs of one step while it runs again. Call `put_back` or `settle` afterwards.

    Each one comes back, becomes a version in the store, or stays under its own name in
    `ctx_store/aside/`, where a kill also leaves it.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._root = store, store.root
        self._folder = store.root / STORE / "aside" / secrets.token_hex(4)
        self.states: dict[str, str] = {}

    def take(self, names: list[str], recorded: Trace) -> None:
        for name in names:
            found, place = state(self._root / name, WHOLE), self._place(name)
            place.parent.mkdir(parents=True, exist_ok=True)
            when_free(self._root / name, partial(shutil.move, self._root / name, place))
            self.states[name] = found
        if any(change.how == "unknown" for change in recorded.changes):
            for folder in recorded.folders:  # A library may refuse a dataset's folder that exists.
                _remove_empty(self._root / folder)

    def put_back(self, fresh: Trace) -> None:
        """Take the place of what a failed step has half written."""
        for name in _new_parts(fresh):
            if name not in self.states:
                self._keep(self._root / name, name)
        for name in self.states:
            self._return(name)
        _remove_empty(self._folder)

    def settle(self, recorded: Trace, fresh: Trace) -> tuple[Trace, list[FileChange]]:
        """Return the step's trace as the disk now is, and how the disk has changed."""
        changes = {change.path: change for change in self._under_recorded_names(recorded, fresh)}
        datasets = {name.partition("/")[0] for name in _new_parts(fresh) if "/" in name}
        datasets &= {name.partition("/")[0] for name in _new_parts(recorded)}
        on_disk = {name: c for name, c in changes.items() if name not in self.states}
        for name, was in self.states.items():
            new = changes.get(name)
            if new and self._is_same(name, was):
                self._return(name)
                changes[name] = new.model_copy(update={"after": was})
            elif new or name.partition("/")[0] in datasets:
                with suppress(OSError):
                    shutil.copymode(self._place(name), self._root / name)
                self._keep(self._place(name), name)
                on_disk[name] = FileChange(path=name, before=was, after=new.after if new else "")
            elif not (self._root / name).exists():
                self._return(name)
        _remove_empty(self._folder)
        return fresh.replace(changes=tuple(changes.values())), list(on_disk.values())

    def _under_recorded_names(self, recorded: Trace, fresh: Trace) -> list[FileChange]:
        """Give each part of a dataset that has a random name the one that its twin had."""

        def likeness(change: FileChange) -> tuple[PurePosixPath, str]:
            return PurePosixPath(change.path).parent, change.after

        absent = (c for c in recorded.changes if not (self._root / c.path).exists())
        twins = {likeness(change): change.path for change in absent if change.how == "unknown"}
        changes = list(fresh.changes)
        for index, change in enumerate(changes):
            if change.before == "" and "/" in change.path and likeness(change) in twins:
                name = twins.pop(likeness(change))
                os.rename(self._root / change.path, self._root / name)
                changes[index] = change.model_copy(update={"path": name})
        return changes

    def _is_same(self, name: str, was: str) -> bool:
        old, new = self._place(name), self._root / name
        if not new.is_file() or state(new, WHOLE) == was:
            return new.is_file()
        is_small = max(old.stat().st_size, new.stat().st_size) <= MAX_LOADED
        return is_small and same_content(old.read_bytes(), new.read_bytes(), name)

    def _return(self, name: str) -> None:
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self._place(name), self._root / name)

    def _keep(self, path: Path, name: str) -> None:
        if path.stat().st_size <= MAX_LOADED:
            self._store.keep_version(path.read_bytes(), name)
            path.unlink()
        elif path != self._place(name):
            self._place(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, self._place(name))

    def _place(self, name: str) -> Path:
        return self._folder / name.replace(":", "").replace("../", "").lstrip("/")


def _new_parts(trace: Trace) -> list[str]:
    """Return the files that compiled code created."""
    return [c.path for c in trace.changes if c.how == "unknown" and c.before == ""]


def _remove_empty(top: Path) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
