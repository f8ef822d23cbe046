"""Works out which files an export needs and makes, from the traces of its cells and steps."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from ctx_magic.execution.tracing.cells import MAX_FILES, CellTrace
from ctx_magic.execution.tracing.files import CLOCK_TICK
from ctx_magic.execution.tracing.mentions import expand, name_of
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.ownership import is_users, source_of
from ctx_magic.execution.tracing.states import has_state, known_state, signature, state
from ctx_magic.journal.events import FileChange, Trace
from ctx_magic.journal.store import Store
from ctx_magic.replay.comparison.text_output import same_content
from ctx_magic.workspace.files import is_data
from ctx_magic.workspace.paths import Workspace, is_secret

WHOLE = float("inf")
_LIBRARY_FOLDER_VARIABLE = re.compile(
    r"CACHE|CONFIG|^(IPYTHON|JUPYTER).*DIR"
)  # environment variables
_READING = r"""(?i)(?:(?:read|load|scan|open|connect|from)\w*[\s(]+|>>\s*|sed -i.*)['"]?[\w./-]*"""
_WRITING = re.compile(r"""\.to_|save|dump|write|['"][wx]b?['"]""")


def _reads(code: str, name: str) -> bool:
    """Whether the code appears to read the named file."""
    return re.search(_READING + re.escape(os.path.basename(name)), code) is not None


class Files:
    """The input and output files of an export, followed cell by cell from an empty folder.

    A file's state is its hash, or "size:time" if it was not hashed, or "" if it is absent.
    """

    def __init__(self, workspace: Workspace, stores: list[Store]) -> None:
        self.workspace, self._root, self._stores = workspace, workspace.root, stores
        self.inputs: dict[str, str] = {}  # path -> its hash before the first cell
        self.made: dict[str, str] = {}  # path -> the state in which the cells so far leave it
        self.corpora: dict[str, str] = {}  # what a search covered -> one hash of it all
        self._only_named: dict[str, bool] = {}  # input not seen read -> is it the agent's output
        self._outputs = outputs_of(self._root)
        folders = (
            path for name, path in os.environ.items() if _LIBRARY_FOLDER_VARIABLE.search(name)
        )
        self._caches = [p for p in map(Path, folders) if not self._root.is_relative_to(p)]

    def trace_of(
        self, cell: CellTrace, code: str, later: dict[str, FileChange]
    ) -> tuple[Trace, set[str]]:
        """Return a user's cell's trace in the form of a step's, and the files that it surely read.

        A file that the cell names counts as written by it if it was modified while the cell ran. If
        the cell's start time is unknown, its code must also look as if it writes the file.
        """
        began = (cell.began or psutil.Process().create_time() * 1e9) - CLOCK_TICK / 4
        named, reads, after = dict(cell.named), dict(cell.read), dict(cell.written)
        for pattern in cell.patterns:
            matches = list(islice(expand(pattern, cell.folder), MAX_FILES))
            if {*cell.read, *cell.written}.isdisjoint(matches):
                named |= {name: signature(cell.folder / name) for name in matches}
        states = {name: known_state(found) for name, found in reads.items()}
        for name, found in named.items():
            if not found or name in after or (name in reads and reads[name] == found):
                continue
            may_write = cell.began or (_WRITING.search(code) and not _reads(code, name))
            if found[1] > cell.ended:
                states[name] = later[name].before or "" if name in later else ""
            elif may_write and found[1] >= began and not self._is_known(name, known_state(found)):
                after[name] = found
            else:
                states.setdefault(name, known_state(found))

        def here(name: str) -> str:
            return (
                name if cell.folder == self._root else name_of(f"{cell.folder / name}", self._root)
            )

        changes = [
            FileChange(path=here(n), before=None, after=known_state(s)) for n, s in after.items()
        ]
        trace = Trace(reads={here(n): s for n, s in states.items()}, changes=tuple(changes))
        return trace, set(map(here, reads))

    def mismatches(self, trace: Trace) -> list[str]:
        """Return the files that the step found in a state other than earlier cells leave."""
        return [
            name
            for name, found in self._needed(trace).items()
            if (left := self.made.get(name, self.inputs.get(name))) is not None
            and self._differ(name, left, found)
        ]

    def read(self, trace: Trace, code: str = "", surely_read: set[str] | None = None) -> None:
        """Record the files that a step needs as inputs, except those that an earlier cell made."""
        self.corpora |= trace.corpus
        for name, found in self._needed(trace).items():
            if not found or name in self.made or self.workspace.in_store(self._root / name):
                continue
            is_new = name not in self.inputs
            self.inputs.setdefault(name, found := self._hashed(name, found))
            is_edit = any(c.path == name and c.how == "edit" for c in trace.changes)
            if is_edit or name in (surely_read or ()) or _reads(code, name):
                self._only_named.pop(name, None)
            elif is_new:
                self._only_named[name] = self._outputs.is_own(name, found)

    def write(self, trace: Trace, *, is_users: bool = False) -> None:
        """Record the files that a step wrote or deleted.

        An old output that the code only named, and now writes again, stops being an input.
        """
        for change in trace.changes:
            if self._is_relevant(name := change.path):
                is_agents = self._only_named.pop(name, None)
                if change.after and (is_agents or (is_users and is_agents is not None)):
                    del self.inputs[name]
                self.made[name] = self._hashed(name, change.after)

    def add_modules(self, first: dict[str, FileChange]) -> None:
        """Add the user's imported modules as inputs, since traces miss those loaded from a cache.

        `first` holds the agent's first change to each file, which gives a module's original state.
        """
        for path in filter(None, map(source_of, list(sys.modules.values()))):
            name = self.workspace.name(path)
            found = first[name].before if name in first else state(path, WHOLE)
            is_inside = self.workspace.holds(path) and is_users(str(path), self._root)
            if found and is_inside and name not in self.made:
                self.inputs.setdefault(name, found)

    def is_on_disk(self, name: str, found: str) -> bool:
        """Whether the file is now in that state."""
        return bool(has_state(self._root / name, found))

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
        """Return the files that the step read, edited or deleted, with their earlier states."""
        edited = {c.path: c.before for c in trace.changes if c.how == "edit" or not c.after}
        needed = {name: found for name, found in edited.items() if found is not None} | trace.reads
        return {name: found for name, found in needed.items() if self._is_relevant(name)}

    def _is_relevant(self, name: str) -> bool:
        """Whether an export tracks this file. Notebooks and libraries' own files are left out."""
        path = Path(os.path.normpath(self._root / name))
        is_hidden = not self.workspace.holds(path) and "/." in name.replace("../", "/")
        is_cache = any(map(path.is_relative_to, self._caches))
        return is_data(name) and not is_cache and (not is_hidden or is_secret(path))

    def _is_known(self, name: str, found: str) -> bool:
        return self._hashed(name, found) == self.made.get(name, self.inputs.get(name))

    def _hashed(self, name: str, found: str) -> str:
        """Turn a size and time into a hash, if the file on disk still matches them."""
        is_stamp = ":" in found and self.is_on_disk(name, found)
        return state(self._root / name, WHOLE) if is_stamp else found

    def _differ(self, name: str, old: str, new: str) -> bool:
        """Whether two states surely differ. A size and time cannot be compared with a hash."""
        if old == (new := self._hashed(name, new)) or not (old and new):
            return old != new
        if (":" in old) != (":" in new):
            return False
        was, now = self.content(name, old), self.content(name, new)
        return was is None or now is None or not same_content(was, now, name)
