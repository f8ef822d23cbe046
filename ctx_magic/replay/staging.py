"""The files as a replayed step should find them, and what becomes of them afterwards.

A step should find what it found when it was recorded, unless the user has changed it since. So
the agent's own later changes are taken back for it, and the changes of earlier steps that were
not run again are put in. All of that happens under the guard, and ends with it.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ctx_magic.execution.tracing.files import DATABASE_LOGS
from ctx_magic.execution.tracing.mentions import expand
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.python import open_files
from ctx_magic.execution.tracing.states import has_state, state
from ctx_magic.journal.events import FileChange, Trace
from ctx_magic.journal.store import Store
from ctx_magic.replay.comparison.text_output import same_content
from ctx_magic.replay.file_history import FileHistory
from ctx_magic.replay.guard import Guard
from ctx_magic.workspace import files
from ctx_magic.workspace.paths import Workspace, walk

MAX_LOADED = 200_000_000  # bytes in a file that is compared by content, or kept for undo
MAX_MATCHES = 200_000


@dataclass
class FileReport:
    """How the files on the disk differ from what the replayed steps made."""

    outdated: list[str] = field(default_factory=list)  # own outputs that a refresh would replace
    edited: list[str] = field(default_factory=list)  # outputs that the user has edited
    left: list[str] = field(default_factory=list)  # files that the steps would change otherwise
    unapplied: list[str] = field(default_factory=list)  # files that lack a recorded change
    missing: list[str] = field(default_factory=list)  # outputs that could not be restored


class Staging:
    """Tracks the files through a replay, and puts them in place for each repeated step.

    `approve` is called before recorded content is written, with the path and the content.
    """

    def __init__(
        self,
        workspace: Workspace,
        store: Store,
        history: FileHistory,
        approve: Callable[[Path, bytes], None],
    ) -> None:
        self._workspace, self._root, self._store = workspace, workspace.root, store
        self._history, self._approve = history, approve
        self.guard, self.outputs = Guard(self._root), outputs_of(self._root)
        self.written: dict[str, str] = {}  # the state in which the steps so far leave each file
        self.added: list[FileChange] = []  # files that were left on the disk, and not as recorded
        self._recorded: dict[str, str] = {}  # the state in which the recorded steps left each file
        self._staged: dict[str, str] = {}  # each file's temporary state, until the rollback
        self._by_action: set[str] = set()
        self._undone: set[str] = set()
        self._displaced: dict[Path, Path] = {}

    @property
    def is_disturbed(self) -> bool:
        """Whether any file on the disk is not as the replay found it."""
        return bool(self._staged)

    def sees(self, name: str, recorded: str) -> bool | None:
        """Whether a step would now find the file in the `recorded` state, or None if unknown."""
        if name in self.written:
            return self.written[name] == recorded
        if name in self._staged:
            return self._staged[name] == recorded
        is_folder = not recorded and (self._root / name).is_dir()
        if is_folder:
            return self.is_own(name)
        if self._history.leads_here(name, recorded) or name.endswith(DATABASE_LOGS):
            return True
        is_same = has_state(path := self._root / name, recorded)
        # A database that the agent has written goes on changing until its connection is closed.
        is_written = any(self._history.of(name + end) for end in ("", *DATABASE_LOGS))
        return None if not is_same and is_written and _is_database(path) else is_same

    def has_lost(self, change: FileChange) -> bool:
        """Whether this recorded edit is gone, because the agent's output was since written anew."""
        name = change.path
        is_own = name not in self.written and self.outputs.is_own(name)
        return is_own and not (
            self.sees(name, change.before or "") or self.sees(name, change.after)
        )

    def strays(self, pattern: str, recorded: tuple[str, ...]) -> dict[str, bool]:
        """Return the paths that have begun or ceased to match the pattern since it was recorded.

        The value is True for a path that is new, and False for one that is gone.
        """
        now = set(filter(files.is_data, islice(expand(pattern, self._root), MAX_MATCHES)))
        names = (name for name in now.symmetric_difference(recorded) if "/." not in f"/{name}")
        return {name: name in now for name in sorted(names) if files.is_data(name)}

    def is_own(self, name: str) -> bool:
        """Whether the agent itself created or removed this path, in these steps or later ones."""
        if name in self._history.created or name in self.written:
            return True
        if (path := self._root / name).is_dir():
            inside = [self._workspace.name(file) for file in islice(walk(path), MAX_MATCHES)]
            is_emptied = any(staged.startswith(f"{name}/") for staged in self._staged)
            ours = (n in self._history.created or not files.is_data(n) for n in inside)
            return (is_emptied or bool(inside)) and all(ours)
        return not path.exists() and any(not change.after for change in self._history.of(name))

    def prepare(self, trace: Trace) -> str:
        """Put the files in the state that a repeated step should find, until the rollback.

        Return the name of a needed file that could not be put in that state, or "".
        """
        for name, wanted, is_needed in list(self._wanted(trace)):
            if not self._put(name, wanted) and is_needed:
                return name
        for change in trace.changes:
            if change.how == "edit" and not has_state(
                self._root / change.path, change.before or ""
            ):
                return change.path
            if not (path := self._workspace.resolve(change.path)).exists():
                self.guard.backups.keep(str(path))
        return ""

    def assume(self, trace: Trace) -> None:
        """Take the recorded changes of a step that is not run again as made."""
        for change in (c for c in trace.changes if not c.path.endswith(DATABASE_LOGS)):
            is_anew = change.after and (change.how == "write" or change.before == "")
            if is_anew or self.sees(change.path, change.before or ""):
                self.written[change.path] = change.after
            elif self._history.is_undone(change.path):
                self._undone.add(change.path)
            self._recorded[change.path] = change.after
            if trace.action or change.how == "edit":
                self._by_action.add(change.path)

    def observe(self, recorded: Trace, fresh: Trace) -> list[str]:
        """Record a repeated step's changes to files, and return those that came out differently."""
        expected = {change.path: change.after for change in recorded.changes}
        self._recorded |= expected
        different = []
        for change in fresh.changes:
            name, was = change.path, expected.get(change.path)
            if name not in expected and change.before == "":
                if fresh.action:  # All that an action did is rolled back.
                    self.guard.backups.note_new(str(self._workspace.resolve(name)))
                else:
                    self.added.append(change)  # a new file is left where it is
                continue
            if was and change.after != was and self._is_equivalent(name, was):
                self.written[name] = self._staged[name] = was
            else:
                self.written[name] = self._staged[name] = change.after
                different += [name] if change.after != was else []
        for name in expected.keys() - {change.path for change in fresh.changes}:
            self._recorded.pop(name)
        return different

    def roll_back(self) -> FileReport:
        """Undo the replay's changes to files, and restore the outputs that are missing.

        Return how the disk then differs from what the steps made.
        """
        self._displaced |= self.guard.roll_back()
        self._staged.clear()
        found = FileReport(unapplied=sorted(self._undone - self.written.keys()))
        for name, made in self.written.items():
            path, is_same = self._root / name, made == self._recorded.get(name)
            if self._history.leads_here(name, made):
                continue
            if not path.exists():
                is_output = name in self._history.created or name in self.outputs
                if made and is_output and not self._restore(name, is_same):
                    found.missing.append(name)
            elif has_state(path, made) or self._is_equivalent(name, made):
                continue
            elif name not in self._recorded or not made:
                (found.unapplied if is_same else found.left).append(name)
            elif self.outputs.is_own(name):
                if name not in self._by_action or self._history.is_undone(name):
                    found.outdated.append(name)
            elif is_same and self._history.is_undone(name):
                found.unapplied.append(name)
            else:
                found.edited += [name] if name in self.outputs else []
                found.left += [] if is_same else [name]
        return found

    def is_as_recorded(self, name: str) -> bool:
        """Whether the steps made this file just as they did when they were recorded."""
        return self.written[name] == self._recorded.get(name)

    def install(self, name: str) -> FileChange | None:
        """Replace an output with what the steps made, keeping the old version for undo."""
        path = self._workspace.resolve(name)
        if (before := state(path)) and not self.outputs.is_own(name):
            return None  # the user has edited it while the question waited
        if before and path.stat().st_size <= MAX_LOADED:
            self._store.keep_version(path.read_bytes(), name)
        if not self._write(name, self.written[name]):
            return None
        return FileChange(path=name, before=before, after=state(path))

    def set_aside(self, name: str) -> str:
        """Store the content that the steps gave a file before it was rolled back.

        Return its path in the store, or "" if it is missing, too large or private.
        """
        if not (aside := self._displaced.get(self._workspace.resolve(name))):
            return ""
        if not aside.is_file() or aside.stat().st_size > MAX_LOADED:
            return ""
        key = self._store.keep_version(aside.read_bytes(), name)
        return self._store.address(f"versions/{key}") if self._store.is_shareable(key) else ""

    def _wanted(self, trace: Trace) -> Iterator[tuple[str, str, bool]]:
        """Yield a path, the state that it should have, and whether the step needs that."""
        used = trace.reads | {c.path: c.before or "" for c in trace.changes if c.how == "edit"}
        for name, made in self.written.items():
            if name in used or name in self._staged or not (self._root / name).exists():
                yield name, made, name in used
        for name, recorded in used.items():
            if name not in self.written and self._history.leads_here(name, recorded):
                yield name, recorded, not name.endswith(DATABASE_LOGS)
        for change in trace.changes:
            is_first = change.before == "" and change.path not in self.written
            if is_first and self.outputs.is_own(change.path):
                yield change.path, "", False
        for pattern, recorded_names in trace.patterns.items():
            for name, is_new in self.strays(pattern, recorded_names).items():
                if name in self.written:
                    yield name, self.written[name], False
                elif self._history.of(name) and self.is_own(name):
                    yield name, "" if is_new else self._history.original(name), False

    def _put(self, name: str, wanted: str) -> bool:
        path = self._workspace.resolve(name)
        if name.endswith(DATABASE_LOGS):
            return False
        if self._staged.get(name) == wanted or has_state(path, wanted):
            return True
        if wanted and not (self._workspace.holds(path) and self._store.has_version(wanted)):
            return False
        if not (wanted or self._workspace.holds(path) or self.outputs.is_own(name)):
            return False
        if self._workspace.in_store(path) or (
            _is_database(path) and name in open_files(self._root)
        ):
            return False
        data = self._store.version(wanted) if wanted else None
        if data is not None:
            self._approve(path, data)
        self.guard.put(path, data)
        self._staged[name] = wanted
        return True

    def _restore(self, name: str, is_same: bool) -> bool:
        """Bring back a missing output, with the changes that the agent made to it later."""
        made = self.written[name]
        latest = self._history.latest(name, made) if is_same else made
        is_restored = not latest or self._write(name, latest) or self._write(name, made)
        if is_restored and not is_same:
            self.added.append(FileChange(path=name, before="", after=made))
        return is_restored

    def _write(self, name: str, wanted: str) -> bool:
        path = self._workspace.resolve(name)
        aside = self._displaced.get(path)
        if self._workspace.holds(path) and self._store.has_version(wanted):
            self._approve(path, data := self._store.version(wanted))
            files.write_atomically(path, data)
        elif aside and aside.is_file() and wanted == self.written[name]:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(aside, path)
        else:
            return False
        self.outputs.add([FileChange(path=name, before="", after=state(path))])
        return True

    def _is_equivalent(self, name: str, other: str) -> bool:
        """Whether the file on the disk differs from another state of it only in dates and ids."""
        path = self._workspace.resolve(name)
        if not (other and path.is_file()) or path.stat().st_size > MAX_LOADED:
            return False
        if self._store.has_version(other):
            return same_content(self._store.version(other), path.read_bytes(), name)
        for copy in (self.guard.backups.copy_of(path), self._displaced.get(path)):
            if copy and has_state(copy, other):
                return same_content(copy.read_bytes(), path.read_bytes(), name)
        return False


def _is_database(path: Path) -> bool:
    """Whether the file is a database, which must not be swapped under an open connection."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"SQLite" in (start := file.read(16)) or b"DUCK" in start or path.suffix == ".wal"
