"""The files that an export needs and makes, and where their content is to be had."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.ownership import is_users, source_of
from ctx_magic.execution.tracing.states import OnDisk, state
from ctx_magic.journal.events import FileChange, Trace
from ctx_magic.journal.store import Store
from ctx_magic.provenance.inputs import Inputs, files_needed
from ctx_magic.provenance.versions import Versions
from ctx_magic.replay.comparison.text_output import same_content
from ctx_magic.workspace.files import NOT_DATA
from ctx_magic.workspace.paths import Workspace, is_secret

WHOLE = float("inf")
_LIBRARY_FOLDER_VARIABLE = re.compile(r"CACHE|CONFIG|^(IPYTHON|JUPYTER).*DIR")


class Files:
    """The input and output files of an export, followed cell by cell from an empty folder."""

    def __init__(self, workspace: Workspace, stores: list[Store], versions: Versions) -> None:
        self.workspace, self.versions = workspace, versions
        self._root, self._stores, self._fold = workspace.root, stores, Inputs()
        self.inputs, self.made = self._fold.files, self._fold.made_files
        self.corpora: dict[str, str] = {}  # what a search covered -> one hash of it all
        self._opened: set[str] = set()  # the inputs that were surely read, and not only named
        self._outputs = outputs_of(self._root)
        folders = (v for name, v in os.environ.items() if _LIBRARY_FOLDER_VARIABLE.search(name))
        self._caches = [p for p in map(Path, folders) if not self._root.is_relative_to(p)]

    def mismatches(self, trace: Trace) -> list[str]:
        """Return the files that the step found in a state other than earlier cells leave."""
        return [
            name
            for name, found in self._needed(trace).items()
            if (left := self.made.get(name, self.inputs.get(name))) is not None
            and self._differ(name, left, found)
        ]

    def add(self, trace: Trace, opened: Container[str] = (), *, is_users: bool = False) -> None:
        """Take in a cell or a step that the export runs. It surely read the files in `opened`.

        An old output that was only named, and is now written again, stops being an input.
        """
        self.corpora |= trace.corpus
        reads = {
            name: found
            for name, found in self._needed(trace).items()
            if found and not self.workspace.in_store(self._root / name)
        }
        changes = [
            FileChange(path=change.path, before=None, after=self._hashed(change.path, change.after))
            for change in trace.changes
            if self._is_relevant(change.path)
        ]
        self._fold.add(Trace(reads=reads, changes=tuple(changes)))
        self._opened |= {name for name in reads if name in opened}
        self._opened |= {c.path for c in trace.changes if c.how == "edit" or not c.after}
        for name in {change.path for change in changes} & self.inputs.keys() - self._opened:
            if is_users or self._outputs.is_own(name, self.inputs[name]):
                del self.inputs[name]

    def add_sources(self, trace: Trace) -> None:
        """Count as inputs the user's files that a step read, though the export does not run it."""
        changed = {change.path for change in trace.changes}
        names = (n for n, found in trace.reads.items() if not self._outputs.is_own(n, found))
        reads = {name: trace.reads[name] for name in names if name not in changed}
        self.add(Trace(reads=reads, corpus=trace.corpus))

    def add_modules(self) -> None:
        """Add the user's imported modules, since traces miss those loaded from a cache."""
        for path in filter(None, map(source_of, list(sys.modules.values()))):
            if self.workspace.holds(path) and is_users(str(path), self._root):
                name = self.workspace.name(path)
                original = self.versions.original(name, OnDisk(path))
                self.add(Trace(reads={name: state(path, WHOLE) if original is None else original}))

    def is_on_disk(self, name: str, found: str) -> bool:
        return found in OnDisk(self._root / name)

    def is_private(self, name: str, found: str) -> bool:
        """Whether that version of the file may hold secrets, and so must not be exported."""
        kept = [store for store in self._stores if store.has_version(found)]
        is_withheld = bool(kept) and not any(store.is_shareable(found) for store in kept)
        return is_withheld or is_secret(self.workspace.resolve(name))

    def content(self, name: str, found: str) -> bytes | None:
        """Return that version of the file, from the disk or the store. It may be private."""
        with suppress(OSError):
            if name and self.is_on_disk(name, found):
                return (self._root / name).read_bytes()
        return next((s.version(found) for s in self._stores if s.has_version(found)), None)

    def _needed(self, trace: Trace) -> dict[str, str]:
        needed = files_needed(trace).items()
        return {
            name: self._hashed(name, found) for name, found in needed if self._is_relevant(name)
        }

    def _is_relevant(self, name: str) -> bool:
        """Whether an export tracks this file. Notebooks and libraries' own files are left out."""
        path = Path(os.path.normpath(self._root / name))
        is_hidden = not self.workspace.holds(path) and "/." in name.replace("../", "/")
        is_aside = name.endswith(NOT_DATA) or any(map(path.is_relative_to, self._caches))
        return not is_aside and (not is_hidden or is_secret(path))

    def _hashed(self, name: str, found: str) -> str:
        """Turn a size and time into a hash, if the file on disk still matches them."""
        is_stamp = ":" in found and self.is_on_disk(name, found)
        return state(self._root / name, WHOLE) if is_stamp else found

    def _differ(self, name: str, old: str, new: str) -> bool:
        """Whether two states surely differ. A size and time cannot be compared with a hash."""
        if old == new or not (old and new):
            return old != new
        if (":" in old) != (":" in new):
            return False
        was, now = self.content(name, old), self.content(name, new)
        return was is None or now is None or not same_content(was, now, name)
