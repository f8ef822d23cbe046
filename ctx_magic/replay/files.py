"""The files of a replay: whether a step's inputs are as they were, and what becomes of its outputs.

Only the agent's own unedited outputs are ever replaced, and what they held is kept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from ctx_magic.execution.tracing.contents import differs_in_line_ends, same_content, stable_digest
from ctx_magic.execution.tracing.handles import DATABASE_LOGS, is_database
from ctx_magic.execution.tracing.mentions import Mentions, expand
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.states import OnDisk, signature, state
from ctx_magic.journal.events import FileChange, StepRecord, Trace
from ctx_magic.journal.store import Store
from ctx_magic.provenance.changes import Change, Status, file_status
from ctx_magic.provenance.history import FileHistory
from ctx_magic.provenance.owners import Owner
from ctx_magic.replay.set_aside import MAX_LOADED
from ctx_magic.workspace.files import digest, is_data, when_free, write_atomically
from ctx_magic.workspace.paths import Workspace, walk

MAX_MATCHES = 200_000
FIGURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".eps", ".gif", ".html")


@dataclass
class FileReport:
    """How the files on the disk differ from what the steps made. Each is an ordered set."""

    edited: dict[str, None] = field(default_factory=dict)  # outputs that the user has edited
    unapplied: dict[str, None] = field(default_factory=dict)  # files that lack a recorded change
    missing: dict[str, None] = field(default_factory=dict)  # outputs that could not be restored
    beside: dict[str, str] = field(default_factory=dict)  # an edited output -> its new version


def beside(name: str) -> str:
    """Return the name under which the new version of an edited output is written."""
    path = PurePosixPath(name)
    return str(path.with_stem(f"{path.stem}.new"))


class ReplayedFiles:
    """Follows the files through the `steps` of one replay.

    `approve` is called before recorded content is written, with the path and the content.
    `unexplained` holds the states that earlier replays gave files for no known cause.
    """

    def __init__(
        self,
        workspace: Workspace,
        store: Store,
        history: FileHistory,
        steps: list[StepRecord],
        approve: Callable[[Path, bytes], None],
        unexplained: dict[str, str],
    ) -> None:
        self._workspace, self._root, self._store = workspace, workspace.root, store
        self._steps, self._approve, self._unexplained = steps, approve, unexplained
        self.history, self.outputs, self.report = history, outputs_of(self._root), FileReport()
        self.written: dict[str, str] = {}  # the state in which the steps so far leave each file
        self._remade: set[str] = set()  # those that a repeated step wrote
        self._on_disk: dict[str, FileChange] = {}

    @property
    def changes(self) -> list[FileChange]:
        """What the replay has done to the disk, apart from bringing back missing outputs."""
        return [change for change in self._on_disk.values() if change.before != change.after]

    @cached_property
    def replaceable(self) -> frozenset[str]:
        """The cell's outputs that hold nothing but what a replay makes again."""
        changes = (c for step in self._steps if step.trace.repeatable for c in step.trace.changes)
        return frozenset(change.path for change in changes if self.is_replaceable(change))

    def is_replaceable(self, change: FileChange, *, is_outdated: bool = False) -> bool:
        """Whether a step may write this file again. Later work on an outdated one is given up."""
        now = self._now(change.path)
        if now.path.is_symlink():
            return False
        if "" in now or change.after in now:
            return True
        is_own = self.outputs.is_own(change.path)
        return is_own and (is_outdated or not self.history.was_worked_on(change, now))

    def own_outputs(self, step: StepRecord) -> list[str]:
        """Return the unedited files that any run of this step has left."""
        names = dict.fromkeys(change.path for change in self.history.made_by(step))
        return [name for name in names if self.outputs.is_own(name)]

    def is_own(self, name: str) -> bool:
        """Whether the agent itself created or removed this path, in these steps or later ones."""
        if self.history.is_created(name) or name in self.written or name in self._unexplained:
            return True
        if (path := self._root / name).is_dir():
            inside = [self._workspace.name(file) for file in islice(walk(path), MAX_MATCHES)]
            is_made = any(name in step.trace.folders for step in self._steps)
            ours = (self.history.is_created(n) or not self.is_data(n) for n in inside)
            return (is_made or bool(inside)) and all(ours)
        return not path.exists() and any(not change.after for change in self.history.of(name))

    def is_data(self, name: str) -> bool:
        return is_data(str(self._root / name))

    def status(self, name: str, recorded: str, content: str = "") -> Status:
        """Compare a file with the state that a step found. `content` is its stable digest."""
        now = self._now(name)
        if name.endswith(DATABASE_LOGS) or (not recorded and now.path.is_dir()):
            return Status.SAME
        status = file_status(name, recorded, now, self.history)
        if status is Status.SAME:
            return Status.UNKNOWN if _has_pending_log(now.path) else status
        if content and content == stable_digest(now.path, state(now.path)):
            return Status.SAME
        if status is Status.CHANGED and differs_in_line_ends(now.path, recorded):
            return Status.SAME
        if self.written.get(name) == recorded and status.is_change:
            return Status.SAME if name in self._remade else Status.EDITED
        if name in self._remade:
            return Status.CHANGED
        # A database that the agent has written goes on changing until its connection is closed.
        is_written = name in self.outputs or any(
            self.history.of(name + e) for e in ("", *DATABASE_LOGS)
        )
        is_open_ended = status is Status.CHANGED and is_written and is_database(now.path)
        return Status.UNKNOWN if is_open_ended else status

    def differences(self, trace: Trace) -> list[Change]:
        """Return each file that a step read or looked for, and that is not surely as it was."""
        found = {
            n: self.status(n, was, trace.contents.get(n, "")) for n, was in trace.reads.items()
        }
        for pattern, names in trace.patterns.items():
            for name, is_new in self.strays(pattern, names).items():
                if not self.is_own(name):
                    found[name] = Status.NEW if is_new else Status.MISSING
        return [
            Change(name, status, is_input=not self._is_derived(name))
            for name, status in found.items()
            if status is not Status.SAME
        ]

    def lost_edits(self, trace: Trace) -> list[Change]:
        """Return the agent's outputs that were made anew since this step edited them."""
        edits = (c for c in trace.changes if c.how != "write" and c.before and c.after)
        return [
            Change(change.path, Status.REMADE)
            for change in edits
            if self.outputs.is_own(change.path)
            and self.status(change.path, change.before or "").is_change
            and self.status(change.path, change.after).is_change
        ]

    def strays(self, pattern: str, recorded: tuple[str, ...]) -> dict[str, bool]:
        """Return the paths that have begun (True) or ceased (False) to match the pattern."""
        now = set(islice(expand(pattern, self._root), MAX_MATCHES))
        names = (name for name in now.symmetric_difference(recorded) if "/." not in f"/{name}")
        return {name: name in now for name in sorted(names) if self.is_data(name)}

    def own_strays(self, step: StepRecord, *, with_folders: bool) -> list[str]:
        """Return the files that the agent has since added to, or taken from, a step's listings."""
        patterns = step.trace.patterns
        wanted = (p for p in patterns if with_folders or not p.endswith("**"))
        strays = {name for pattern in wanted for name in self.strays(pattern, patterns[pattern])}
        return sorted(filter(self.is_own, strays - {*self.own_outputs(step)} if strays else ()))

    def endangered(self, named: Mentions) -> list[str]:
        """Return the files that some code names as destinations, and that are not the agent's."""
        matched = (n for p in named.patterns for n in islice(expand(p, self._root), MAX_MATCHES))
        return [
            name
            for name in dict.fromkeys([*named.files, *matched])
            if named.is_destination(name) and self.is_data(name) and signature(self._root / name)
            if not self.outputs.is_own(name) or (self._root / name).is_symlink()
        ]

    def feeds_itself(self, trace: Trace) -> list[str]:
        """Return the earlier outputs that the step wrote over, and that are still as it left them.

        The user's cells may have loaded such a file since, so writing it again may edit it twice.
        """
        replaced = (c for c in trace.changes if c.before and c.before != c.after)
        tables = (c for c in replaced if not c.path.endswith(FIGURE_SUFFIXES))
        return [c.path for c in tables if c.after in self._now(c.path)]

    def is_same_beside(self, name: str) -> bool:
        """Whether an output's new version is the same as the file beside it. If so, remove it."""
        new = self._root / beside(name)
        made = self._on_disk.get(beside(name))
        if not made or made.before or made.after not in self._now(name):
            return False
        self.outputs.add([FileChange(path=name, before="", after=made.after)])
        del self._on_disk[beside(name)]
        new.unlink()
        return True

    def has_run(self, recorded: Trace, fresh: Trace, on_disk: list[FileChange]) -> list[str]:
        """Take in a repeated step's changes, and return the files that came out differently."""
        expected = {change.path: change.after for change in recorded.changes}
        self.outputs.add(fresh.changes)
        different = []
        for change in fresh.changes:
            name, was = change.path, expected.get(change.path, "")
            is_same = change.after == was or self._is_equivalent(name, was)
            self.written[name] = was if is_same else change.after
            self._remade.add(name)
            different += [] if is_same else [name]
        self._note(change for change in on_disk if not self._is_as_ever(change, expected))
        return different

    def was_skipped(
        self, step: StepRecord, *, is_current: bool, is_foreign: bool, redo: bool
    ) -> None:
        """Bring the outputs of a step that is not run to where it left them, if nothing is lost.

        Unless the step `is_current`, only missing files are written. With `redo`, a file of the
        user's that is as the step found it is changed too.
        """
        for folder in step.trace.folders:
            if self._workspace.holds(path := self._workspace.resolve(folder)):
                with suppress(OSError):
                    path.mkdir(parents=True, exist_ok=True)
        for change in (c for c in step.trace.changes if not c.path.endswith(DATABASE_LOGS)):
            name, now = change.path, self._now(change.path)
            self.written[name] = change.after
            self._remade.discard(name)
            if self._is_done(change):
                self.report.unapplied.pop(name, None)
            elif "" in now:
                is_output = is_foreign or self.history.is_created(name) or name in self.outputs
                if is_output and not self._write(step, change):
                    self.report.missing[name] = None
            elif not self._is_due(change) and any(c.before in now for c in self.history.of(name)):
                self.report.unapplied[name] = None  # It lacks an earlier change too.
            elif self.outputs.is_edited(name) and not self._is_due(change):
                self.report.edited[name] = None
            elif is_current and self._is_due(change):
                is_allowed = redo or self.outputs.is_own(name)
                if not (is_allowed and self._write(step, change)):
                    self.report.unapplied[name] = None

    def _is_as_ever(self, change: FileChange, expected: dict[str, str]) -> bool:
        """Whether a file only goes through its recorded versions, which undo knows already."""
        known = (state for c in self.history.of(change.path) for state in (c.before, c.after))
        return change.after == expected.get(change.path) and change.before in ("", *known)

    def _is_done(self, change: FileChange) -> bool:
        """Whether the file holds this change, or what the agent later made of it."""
        now = self._now(change.path)
        if not self.history.is_ordered and change.before in now and change.after not in now:
            return False
        return not file_status(change.path, change.after, now, self.history).is_change

    def _is_due(self, change: FileChange) -> bool:
        """Whether the file is as the step found it, or as another answer of this cell left it."""
        now = self._now(change.path)
        is_whole = change.how == "write" or change.before == ""
        is_rivals = self.history.rivals.owner(change.path, now) is Owner.AGENT
        return (change.before or "") in now or (is_whole and is_rivals)

    def _write(self, step: StepRecord, change: FileChange) -> bool:
        name, path = change.path, self._workspace.resolve(change.path)
        if not self._workspace.holds(path):
            return False
        if not change.after:
            if is_removable := path.stat().st_size <= MAX_LOADED and not path.is_symlink():
                self._store.keep_version(path.read_bytes(), name)
                when_free(path, path.unlink)
            return is_removable
        if self._store.has_version(change.after):
            data = self._store.version(change.after)
        elif step.tool == "file_edit" and path.is_file():  # The user's own file is never shared.
            old, new = (str(step.input.get(part)).encode() for part in ("old", "new"))
            data = path.read_bytes().replace(old, new)
        else:
            return False
        if digest(data) != change.after:
            return False
        self._approve(path, data)
        if path.exists():
            before = self._store.keep_version(path.read_bytes(), name)
            if before != change.before or not self.outputs.is_own(name):
                self._note([FileChange(path=name, before=before, after=change.after)])
        else:
            self.outputs.add([FileChange(path=name, before="", after=change.after)])
        write_atomically(path, data)
        self.report.missing.pop(name, None)
        return True

    def _note(self, changes: Iterable[FileChange]) -> None:
        for change in changes:
            first = self._on_disk.get(change.path, change)
            self._on_disk[change.path] = change.model_copy(update={"before": first.before})

    def _is_derived(self, name: str) -> bool:
        return name in self._remade or self._unexplained.get(name, "?") in self._now(name)

    def _is_equivalent(self, name: str, other: str) -> bool:
        """Whether the file differs from a stored version only in dates, ids and line ends."""
        found = signature(path := self._root / name)
        if differs_in_line_ends(path, other):
            return True
        if not (found and found[0] <= MAX_LOADED and self._store.has_version(other)):
            return False
        return same_content(self._store.version(other), path.read_bytes(), name)

    def _now(self, name: str) -> OnDisk:
        return OnDisk(self._root / name)


def _has_pending_log(path: Path) -> bool:
    """Whether a database has changes that its own file does not hold yet."""
    logs: Iterator[str] = (f"{path}{end}" for end in ("-wal", ".wal"))
    return any(found and found[0] for found in map(signature, logs))
