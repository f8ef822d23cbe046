"""Watching what one step does to files, to other programs and to the network.

There are three sources. The audit hook tells exactly what Python opens. The paths that the code
names stand in for what compiled code opens. A listing of the workspace, before and after, shows
the changes that both of those miss.

A change is the step's own only if the hook heard it, or the code names the file as a destination.
Any other may be another program's, so the trace says only that there was one.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from ctx_magic.execution.tracing import audit
from ctx_magic.execution.tracing.backups import Backups
from ctx_magic.execution.tracing.guard import Forbidden, Guard
from ctx_magic.execution.tracing.handles import DATABASE_LOGS
from ctx_magic.execution.tracing.mentions import Mentions, expand, matches, name_of
from ctx_magic.execution.tracing.ownership import is_outside, is_users
from ctx_magic.execution.tracing.states import Hasher, known_state, signature
from ctx_magic.execution.tracing.threads import users_threads
from ctx_magic.journal.events import Effect, FileChange, Trace
from ctx_magic.provenance.kinds import REASONS
from ctx_magic.workspace import files
from ctx_magic.workspace.files import Signature
from ctx_magic.workspace.paths import STORE

MAX_READS = 2000  # files in one trace
MAX_PATTERNS = 200
CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time may lag the clock


class FileTracer:
    """Traces the files of one step, and backs up those that it is about to change.

    A `guard` is given if a replay repeats the step. Other agents may be at work in the folder
    unless the step `is_alone`.
    """

    def __init__(
        self,
        root: Path,
        mentions: Mentions,
        backups: Backups,
        is_alone: bool,
        guard: Guard | None = None,
    ) -> None:
        self._root, self._mentions, self._backups = root, mentions, backups
        self._is_alone, self._guard = is_alone, guard
        self._hasher = Hasher(is_thorough=mentions.could_write)
        self._reads: dict[str, str] = {}  # the reads that the audit hook reported
        self._patterns: dict[str, tuple[str, ...]] = {}
        self._listed: set[str] = set()  # the patterns that Python was heard to look for
        self._before: dict[str, tuple[Signature | None, str]] = {}
        self._heard: dict[str, audit.Access] = {}  # how each file was first changed
        self._others: set[str] = set()  # the files that the user's own threads wrote
        self._folders: list[str] = []  # that did not exist, and that the step may make
        self._effects: dict[Effect, None] = {}
        self._gaps: set[str] = set()
        self._listing: files.Listing | None = None
        self.refusal = ""  # why the guard stopped the step
        self.trace = Trace()

    @contextmanager
    def watching(self, *, is_python: bool) -> Iterator[None]:
        mentions = self._mentions
        self._began, self._strangers = time.time_ns() - CLOCK_TICK, users_threads()
        for pattern in mentions.patterns:
            self._match(pattern)
        if not is_python:
            self._listed.update(mentions.patterns)
        for name in [*mentions.files, *(n for names in self._patterns.values() for n in names)]:
            self._note(name)
        if mentions.is_compiled or (mentions.could_write and not self._guard):
            self._watch_unheard_changes()
        try:
            with ExitStack() as stack:
                if is_python:
                    stack.enter_context(audit.heard_by(self._hear))
                yield
        finally:
            self.trace = self._finish()

    def note_effect(self, effect: Effect, reason: str = "") -> None:
        """Record something that makes the step an action. Under a guard, stop the step instead."""
        if self._guard:
            self.refusal = reason or REASONS[effect]
            raise Forbidden(self.refusal)
        self._effects[effect] = None

    def _watch_unheard_changes(self) -> None:
        """Start to look for changes that the audit hook misses, and back up the likely files."""
        if self._listing is not None:
            return
        self._listing = files.listing(self._root) if self._is_alone else {}
        if len(self._listing) >= files.MAX_LISTED:
            self._gaps.add(f"changes beyond the workspace's first {files.MAX_LISTED:,} files")
        destinations = self._mentions.destinations
        self._folders += [name for name in destinations if not os.path.lexists(self._root / name)]
        likely = (name for name in self._before if self._mentions.is_destination(name))
        self._backups.keep_smallest(self._root / name for name in likely)

    def _hear(self, access: audit.Access, path: str) -> None:
        is_stranger = threading.current_thread() in self._strangers
        if access == "program" or access == "network":
            if not is_stranger:
                self.note_effect(access)
            if access == "program" and not is_stranger:
                self._gaps.add("what a child process read, apart from the files that it names")
                self._watch_unheard_changes()
        elif is_users(absolute := os.path.abspath(path), self._root):
            name = name_of(path, self._root)
            if is_stranger and access in ("write", "edit", "remove"):
                self._others.add(name)
            elif not is_stranger and self._counts(name, access):
                self._access(access, name, absolute)

    def _counts(self, name: str, access: audit.Access) -> bool:
        """Whether this access belongs in the trace.

        In the store, only reads do. Hidden files outside the workspace do not unless the code names
        them, since they are the settings and caches of libraries.
        """
        if name.startswith(f"{STORE}/"):
            return access == "read"
        is_elsewhere = name.startswith("../") or os.path.isabs(name)
        is_hidden = any(part.startswith(".") and part != ".." for part in name.split("/"))
        return not (is_elsewhere and is_hidden) or name in self._before

    def _access(self, access: audit.Access, name: str, absolute: str) -> None:
        if access == "match":
            self._match(name)
            self._listed.add(name)
        elif access == "mkdir":
            if not os.path.lexists(absolute):
                self._folders.append(name)
        elif access == "read":
            if name not in self._heard and not os.path.isdir(absolute):
                self._read(name)
        elif access == "database":
            if os.path.isfile(absolute):
                self._read(name)
            if not self._guard:
                self._watch_unheard_changes()
        elif not os.path.isdir(absolute) or os.path.islink(absolute):
            self._before_change(access, name)
        elif access == "remove":
            for parent, _, inside in os.walk(absolute):
                for path in (os.path.join(parent, entry) for entry in inside):
                    self._before_change(access, name_of(path, self._root))

    def _before_change(self, access: audit.Access, name: str) -> None:
        if name in self._heard:
            return
        has_existed = bool(self._note(name))
        if self._reads.get(name) and access == "write":
            access = "edit"
        if self._guard and has_existed and not self._guard.allows(access, name):
            self.note_effect("edit", f"it would change {name}")
        if is_outside(name, self._root):
            self.note_effect("outside", f"it would write {name}, outside the workspace")
        if has_existed:
            self._backups.keep(self._root / name)
        if access != "touch":
            self._heard[name] = access
        elif has_existed:
            self.note_effect("edit")

    def _read(self, name: str) -> None:
        if name in self._reads or len(self._reads) < MAX_READS:
            self._reads.setdefault(name, self._note(name))
        else:
            self._gaps.add(f"the files that a step read after its first {MAX_READS:,}")

    def _match(self, pattern: str) -> None:
        if pattern in self._patterns:
            return
        names = list(islice(expand(pattern, self._root), MAX_READS + 1))
        if len(names) > MAX_READS or len(self._patterns) >= MAX_PATTERNS:
            self._gaps.add(f"the many files that match {pattern}")
        else:
            self._patterns[pattern] = tuple(
                sorted(n for n in names if files.is_data(f"{self._root / n}"))
            )

    def _note(self, name: str) -> str:
        """Return the file's state when the step first used it, recording it on the first call."""
        if name not in self._before:
            path = os.path.join(self._root, name)
            self._before[name] = (signature(path), self._hasher.state(path))
        return self._before[name][1]

    def _unheard(self) -> Iterator[str]:
        """Yield the files that changed during the step, without the hook's hearing of it."""
        if self._listing is None:
            return
        after = files.listing(self._root) if self._is_alone else {}
        below = (f"{name}/**" for name in self._mentions.destinations)
        wanted = [*self._mentions.destinations, *below]
        named = {n for each in wanted for n in islice(expand(each, self._root), files.MAX_LISTED)}
        for name in sorted({*self._listing, *after, *self._before, *named} - self._heard.keys()):
            was = self._before[name][0] if name in self._before else self._listing.get(name)
            now = after.get(name) or signature(self._root / name)
            is_recent = name in self._before or (now is not None and max(now[1:3]) >= self._began)
            if was != now and (was or is_recent) and files.is_data(f"{self._root / name}"):
                self._before.setdefault(name, (was, known_state(was)))
                yield name

    def _changes(self) -> list[FileChange]:
        """Return the step's own changes, and note whether there were others."""
        changes: dict[str, FileChange] = {}  # by the real path, since a file may have two names
        for name in [*self._heard, *self._unheard()]:
            real, change = os.path.realpath(self._root / name), self._change(name)
            is_log = name.endswith(DATABASE_LOGS)  # Reading a database may make one too.
            if real in changes or (is_log and not self._mentions.writes_sql):
                continue
            if change is None:
                if self._heard.get(name) == "edit" and self._before[name][1]:
                    self._effects["edit"] = None
            elif name in self._heard or is_log or self._is_named(name):
                changes[real] = change
                if is_outside(name, self._root):
                    self._effects["outside"] = None
            elif self._is_alone or self._mentions.is_compiled:
                self._effects["others"] = None
        if any(not is_outside(name, self._root) and STORE not in name for name in self._others):
            self._effects["others"] = None
        if self._mentions.calls_writer and not (changes or self._heard or self._guard):
            self._effects["unseen"] = None
        return list(changes.values())

    def _is_named(self, name: str) -> bool:
        """Whether it is a destination. Beside other agents, its folder's name is not enough."""
        mentions = self._mentions
        is_named = (
            mentions.is_destination(name) if self._is_alone else name in mentions.destinations
        )
        return is_named and name not in self._others

    def _change(self, name: str) -> FileChange | None:
        (was, before), heard = self._before[name], self._heard.get(name)
        now = signature(path := os.path.join(self._root, name))
        after = self._hasher.state(path)
        is_untouched = heard != "write" and (now and now[1]) == (was and was[1])
        if after == before and (is_untouched or not after):
            return None
        if heard is None:
            return FileChange(path=name, before=before, after=after, how="unknown")
        is_whole = heard == "write" and bool(after)
        return FileChange(
            path=name, before=before, after=after, how="write" if is_whole else "edit"
        )

    def _finish(self) -> Trace:
        changes, mentions = self._changes(), self._mentions
        changed = {change.path for change in changes}
        # A wildcard in the code is only a guess, so what Python was heard to use overrules it.
        heard = self._heard.keys() | self._reads.keys()
        patterns = {
            pattern: names
            for pattern, names in self._patterns.items()
            if pattern in self._listed or not any(matches(name, pattern) for name in heard)
        }
        guessed = [n for p, names in patterns.items() if p in mentions.patterns for n in names]
        named = [name for name in [*mentions.files, *guessed] if name not in changed]
        reads = {name: self._note(name) for name in named if not (self._root / name).is_dir()}
        # Compiled code that changed a file may have read it first.
        edited = (c for c in changes if c.how == "unknown" and c.after and c.before != c.after)
        reads |= {c.path: c.before for c in edited if c.before}
        return Trace(
            reads={n: was for n, was in reads.items() if n not in mentions.targets} | self._reads,
            patterns=patterns,
            changes=tuple(changes),
            folders=tuple(n for n in dict.fromkeys(self._folders) if (self._root / n).is_dir()),
            effects=tuple(self._effects),
            gaps=tuple(sorted(self._gaps)),
        )
