"""Watching what one step does to files.

There are three sources. The audit hook tells exactly what Python opens. The paths that the code
names stand in for what compiled code opens. A listing of the workspace, before and after, shows
the changes that both of those miss.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

from ctx_magic.execution.tracing import audit
from ctx_magic.execution.tracing.backups import Backups, Unguarded
from ctx_magic.execution.tracing.mentions import Mentions, expand, in_file, name_of
from ctx_magic.execution.tracing.ownership import is_users
from ctx_magic.execution.tracing.states import Hasher, known_state, signature
from ctx_magic.execution.tracing.threads import users_threads
from ctx_magic.journal.events import FileChange, Trace
from ctx_magic.workspace import files
from ctx_magic.workspace.files import Signature
from ctx_magic.workspace.paths import STORE

MAX_READS = 2000  # files in one trace
MAX_PATTERNS = 200
MAX_GUARDED = 200_000  # files that one step could reach
CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time may lag the clock
DATABASE_LOGS = ("-wal", "-journal", ".wal")


class FileTracer:
    """Traces the files of one step, and backs up those that it is about to change.

    `expected` are the changes that the step made when it was recorded, if it is a repeat.

    A step that `is_alone` is taken to have made every change in the workspace while it ran.
    """

    def __init__(
        self,
        root: Path,
        backups: Backups,
        expected: Iterable[FileChange],
        is_alone: bool,
        own_folders: Iterable[str] = (),
    ) -> None:
        self._root, self._backups, self._is_alone = root, backups, is_alone
        self._expected = list(expected)
        self._own_folders = set(own_folders)  # the folders that the recorded step made
        self._folders: list[str] = []
        self._hasher, self._guards = Hasher(), ExitStack()
        self._reads: dict[str, str] = {}  # the reads that the audit hook reported
        self._patterns: dict[str, tuple[str, ...]] = {}
        self._before: dict[str, tuple[Signature | None, str]] = {}
        self._heard: dict[str, audit.Access] = {}  # how each file was first changed
        self._listed: set[str] = set()  # the patterns that Python was heard to look for
        self._others: set[str] = set()  # the files that the user's own threads wrote
        self._foreign: set[str] = set()  # the real paths of the files that other programs wrote
        self._protected: set[str] = set()  # real paths
        self._gaps: set[str] = set()
        self._listing: files.Listing | None = None
        self._has_spawned = False
        self._is_wary = False  # it is a repeat in which compiled code may write
        self.refusal = ""  # why the step was stopped before it could do harm
        self.trace = Trace()

    @contextmanager
    def watching(self, mentions: Mentions, *, is_python: bool) -> Iterator[None]:
        self._began = time.time_ns() - CLOCK_TICK
        if mentions.could_write or any(change.how == "unknown" for change in self._expected):
            self._watch_unheard_changes()
        self._strangers = users_threads()
        for pattern in mentions.patterns:
            self._match(pattern)
        self._listed.update(() if is_python else mentions.patterns)
        matched = [name for names in self._patterns.values() for name in names]
        for name in [*mentions.files, *(change.path for change in self._expected), *matched]:
            self._note(name)
        try:
            with self._guards:
                self._guard(mentions)
                if is_python:
                    self._guards.enter_context(audit.heard_by(self._hear))
                yield
        finally:
            self.trace = self._finish(mentions)

    def _watch_unheard_changes(self) -> None:
        """Start to look for changes that the audit hook misses, by listing the workspace.

        Until this is called, such changes are taken to be someone else's. A step that runs beside
        others gets no listing, and only the files that it names are compared.
        """
        if self._listing is None:
            self._listing = files.listing(self._root) if self._is_alone else {}
            if len(self._listing) >= files.MAX_LISTED:
                self._gaps.add(f"changes beyond the workspace's first {files.MAX_LISTED:,} files")

    def _guard(self, mentions: Mentions) -> None:
        """Back up the files that the step is expected to change, or that compiled code could write.

        Python's own writes need no backup in advance, since the audit hook reports them in time.
        """
        unheard = [change.path for change in self._expected if change.how == "unknown"]
        self._protect(change.path for change in self._expected)
        if mentions.may_write or unheard:
            names = [name + end for name in mentions.files for end in ("", *DATABASE_LOGS)]
            names += self._before
            if self._backups.strict:
                siblings = [Path(name).with_name(f"*{Path(name).suffix}") for name in unheard]
                names += self._reach([*mentions.patterns, *mentions.bases, *map(str, siblings)])
                self._is_wary = True
            self._protect(names, is_shared=True)
        if self._is_wary:
            with suppress(Unguarded):  # these are only a precaution against a computed name
                alike = (name for name in self._listing or () if name.endswith(mentions.suffixes))
                self._protect(alike, is_shared=True)

    def _reach(self, patterns: list[str]) -> list[str]:
        found = (name for pattern in set(patterns) for name in expand(pattern, self._root))
        if len(names := list(islice(filter(files.is_data, found), MAX_GUARDED + 1))) > MAX_GUARDED:
            raise Unguarded(f"it could change over {MAX_GUARDED:,} files")
        return names

    def _protect(self, names: Iterable[str], *, is_shared: bool = False) -> None:
        """Keep these files backed up until the step ends.

        `is_shared` says that other programs may write them too, and that such writes must stay.
        """
        if paths := {self._real(name) for name in names} - self._protected:
            foreign = self._foreign if is_shared else None
            self._guards.enter_context(self._backups.guarding(paths, foreign))
            self._protected |= paths

    def _hear(self, access: audit.Access, path: str) -> None:
        try:
            if access == "spawn":
                self._spawn()
            elif is_users(absolute := os.path.abspath(path), self._root):
                name = name_of(path, self._root)
                if threading.current_thread() in self._strangers:
                    if access in ("write", "edit", "remove"):
                        self._others.add(name)
                elif self._counts(name, access):
                    self._access(access, name, absolute)
        except Unguarded as reason:
            self.refusal = str(reason)
            raise

    def _counts(self, name: str, access: audit.Access) -> bool:
        """Whether this access belongs in the trace.

        In the store, only reads do. Hidden files outside the workspace do not unless the code names
        them, since they are the settings and caches of libraries.
        """
        if name.startswith(f"{STORE}/"):
            return access == "read"
        is_outside = name.startswith("../") or os.path.isabs(name)
        is_hidden = any(part.startswith(".") and part != ".." for part in name.split("/"))
        return not (is_outside and is_hidden) or name in self._before

    def _spawn(self) -> None:
        if self._has_spawned or threading.current_thread() in self._strangers:
            return
        self._has_spawned = True
        self._watch_unheard_changes()
        self._gaps.add("what a child process read, apart from the files that the code names")
        everything = self._reach(["**"] if self._backups.strict else [])
        self._protect([*self._before, *everything], is_shared=True)

    def _access(self, access: audit.Access, name: str, absolute: str) -> None:
        if access == "match":
            self._match(name)
            self._listed.add(name)
            self._protect(self._reach([name]) if self._is_wary else [])
        elif access == "mkdir":
            self._clear_own_folder(name, absolute)
            self._folders += [] if os.path.lexists(absolute) else [name]
        elif access == "remove":
            self._remove(name, absolute)
        elif access == "read":
            if name not in self._heard and not os.path.isdir(absolute):
                self._read(name)
                self._protect(in_file(absolute, self._root) if self._is_wary else [])
        elif access == "database":
            if os.path.isfile(absolute):
                self._read(name)
                self._protect([name + end for end in ("", *DATABASE_LOGS)] if self._is_wary else [])
            self._watch_unheard_changes()
        else:
            self._note(name)
            if signature(absolute):
                self._backups.keep(self._real(name))
            if access != "touch":
                self._heard.setdefault(name, "edit" if self._reads.get(name) else access)

    def _read(self, name: str) -> None:
        if name in self._reads or len(self._reads) < MAX_READS:
            self._reads.setdefault(name, self._note(name))
        else:
            self._gaps.add(f"the files that a step read after its first {MAX_READS:,}")

    def _remove(self, name: str, absolute: str) -> None:
        """Back up and note a path that is about to be removed.

        A link is backed up as a link, and a folder with all that it holds.
        """
        top = os.path.join(os.path.realpath(os.path.dirname(absolute)), os.path.basename(absolute))
        paths = [top]
        for parent, folders, names in () if os.path.islink(top) else os.walk(top):
            paths += [os.path.join(parent, entry) for entry in folders + names]
        for path in paths:
            inner = name + path.removeprefix(top).replace(os.sep, "/")
            if inner in self._heard and not self._note(inner):
                continue  # the step made it
            self._note(inner)
            self._heard.setdefault(inner, "remove")
            if os.path.lexists(path):
                self._backups.keep(path)

    def _clear_own_folder(self, name: str, absolute: str) -> None:
        """Move a folder into the backups if a repeated step is about to create it again.

        The step made the folder when it was recorded, and its `mkdir` would now fail.
        """
        # Format 1 recorded no folders, but only the files in them.
        is_own = name in self._own_folders or any(
            c.path.startswith(f"{name}/") and c.how == "unknown" for c in self._expected
        )
        if is_own and self._backups.strict and not os.path.islink(absolute):
            for parent, _, names in os.walk(os.path.realpath(absolute), topdown=False):
                for path in (os.path.join(parent, entry) for entry in names):
                    self._backups.keep(path, move=True)
                    with suppress(FileNotFoundError):
                        os.remove(path)
                    self._before[name_of(path, self._root)] = (None, "")
                self._backups.keep(parent)
                os.rmdir(parent)

    def _match(self, pattern: str) -> None:
        if pattern in self._patterns:
            return
        names = list(islice(expand(pattern, self._root), MAX_READS + 1))
        if len(names) > MAX_READS or len(self._patterns) >= MAX_PATTERNS:
            self._gaps.add(f"the many files that match {pattern}")
        else:
            self._patterns[pattern] = tuple(sorted(filter(files.is_data, names)))

    def _note(self, name: str) -> str:
        """Return the file's state when the step first used it, recording it on the first call."""
        if name not in self._before:
            path = os.path.join(self._root, name)
            self._before[name] = (signature(path), self._hasher.state(path))
        return self._before[name][1]

    def _real(self, name: str) -> str:
        return os.path.realpath(os.path.join(self._root, name))

    def _candidates(self, mentions: Mentions) -> dict[str, tuple[Signature | None, str]]:
        """Return the files that the step may have changed, each as it was before."""
        if (listing := self._listing) is None:
            return {name: self._before[name] for name in self._heard}
        if not self._is_alone:
            own = {*self._heard, *mentions.files, *(change.path for change in self._expected)}
            return {name: self._before[name] for name in self._before if name in own}
        before = dict(self._before)
        matched = (islice(expand(pattern, self._root), MAX_READS) for pattern in self._patterns)
        after = files.listing(self._root)
        for name in sorted({*listing, *after, *chain(*matched)} - before.keys()):
            was, now = listing.get(name), after.get(name) or signature(self._root / name)
            is_new = now is not None and now[2] >= self._began and files.is_data(name)
            if was != now and (was or is_new):
                before[name] = (was, known_state(was))
        return before

    def _finish(self, mentions: Mentions) -> Trace:
        changes: dict[str, FileChange] = {}  # by the real path, since a file may have two names
        for name, was in self._candidates(mentions).items():
            is_foreign = name not in self._heard and self._real(name) in self._foreign
            if is_foreign or name in self._others:
                continue
            if change := self._change(name, *was):
                changes.setdefault(self._real(name), change)
        changed = {change.path for change in changes.values()}
        # A wildcard in the code is only a guess. It is dropped if a match was read or changed.
        known = changed | self._reads.keys()
        guesses = {p: names for p, names in self._patterns.items() if known.isdisjoint(names)}
        patterns = {p: names for p, names in self._patterns.items() if p in self._listed} | guesses
        matched = (name for names in guesses.values() for name in names)
        named = [n for n in mentions.files if n not in changed] + [
            n for n in matched if n in self._before
        ]
        reads = {
            name: self._before[name][1] for name in named if not os.path.isdir(self._root / name)
        }
        edited = (c for c in changes.values() if c.how == "unknown" and c.before and c.after)
        reads |= {c.path: c.before or "" for c in edited if c.before != c.after}
        return Trace(
            reads={n: was for n, was in reads.items() if n not in mentions.targets} | self._reads,
            patterns=patterns,
            changes=tuple(changes.values()),
            folders=tuple(self._folders),
            gaps=tuple(sorted(self._gaps)),
        )

    def _change(self, name: str, was: Signature | None, before: str) -> FileChange | None:
        now, heard = signature(path := os.path.join(self._root, name)), self._heard.get(name)
        if now == was and (heard is None or was is None):
            return None
        after = self._hasher.state(path)
        if after == before and (heard != "write" and (now and now[1]) == (was and was[1])):
            return None
        if heard is None:
            return FileChange(path=name, before=before, after=after, how="unknown")
        how = "edit" if heard == "edit" or (heard == "write" and not after) else "write"
        return FileChange(path=name, before=before, after=after, how=how)  # type: ignore[arg-type]
