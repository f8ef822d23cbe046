"""Tracing one step of Python, in the process that runs it."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ctx_magic.execution.tracing import handles, mentions
from ctx_magic.execution.tracing.backups import Backups
from ctx_magic.execution.tracing.files import FileTracer
from ctx_magic.execution.tracing.fingerprints import PARTIAL, differs, fingerprints, is_sample
from ctx_magic.execution.tracing.guard import Forbidden, Guard
from ctx_magic.execution.tracing.mentions import SQL_WRITE, Mentions
from ctx_magic.execution.tracing.names import assigned_into, variables_in
from ctx_magic.journal.events import Effect, Trace

SLOW = 10  # Python that takes more seconds is not run again while the kernel has its results.
_CONNECTS = re.compile(r"(?i)\b(?:\w*connect\w*|create_engine)\((\)|['\"]:memory:)?|\battach\b")


@dataclass
class Tracer:
    """Traces the files and variables of one step. `trace` is set even if it is interrupted.

    The other fields are passed on to `FileTracer`.
    """

    root: Path
    backups: Backups
    guard: Guard | None = None
    is_alone: bool = True
    trace: Trace = field(default_factory=Trace)

    @contextmanager
    def watching(self, code: str, variables: Callable[[], Mapping[str, object]]) -> Iterator[None]:
        needed, bound = variables_in(code)
        values = variables()
        identities = {name: id(value) for name, value in values.items()}
        named = (self.guard and self.guard.mentions) or mentions.in_python(code, values, self.root)
        touched = {name: values[name] for name in sorted((needed | bound) & values.keys())}
        before = fingerprints(touched, whole=named.could_write)
        used = {name: mark for name, mark in before.items() if name in needed}
        effect = self._foreseen(code, {name: values[name] for name in used}, used, named)
        del values, touched  # so that the step can free what it deletes
        named.could_write |= bool(effect) or any(map(_is_opaque, used.values()))
        # A database's own library may write to it through any call.
        named.could_write |= any(handles.is_database(self.root / name) for name in named.files)
        files = FileTracer(self.root, named, self.backups, self.is_alone, self.guard)
        if effect:
            files.note_effect(effect)
        began = time.monotonic()
        try:
            with files.watching(is_python=True), (self.guard or Guard()).sparing_folders(self.root):
                yield
        finally:
            trace = files.trace.replace(seconds=round(time.monotonic() - began, 3))
            if not self.guard and self._leaves_open(trace):
                trace = trace.replace(effects=(*trace.effects, "handle"))
            # A step that will not simply be run again is judged by its inputs, so those must count.
            is_whole = bool(trace.changes or trace.effects) or trace.seconds > SLOW
            assigned, after = _assigned(code, identities, before, variables(), whole=is_whole)
            unchanged = (n for n in used if is_sample(used[n]) and n not in assigned)
            used |= {name: after[name] for name in unchanged}
            self.trace = trace.replace(variables=used, assigned=assigned)
        if files.refusal:  # the code has caught it
            raise Forbidden(files.refusal)

    def _foreseen(
        self, code: str, values: dict[str, object], marks: dict[str, str], named: Mentions
    ) -> Effect | None:
        """Return what makes the step an action before it has run, if anything does.

        The files behind its connections are added to `named`.
        """
        databases = {name: handles.database_files(value) for name, value in values.items()}
        if "duckdb" in code:  # The module has a connection of its own.
            databases["duckdb"] = handles.database_files(sys.modules.get("duckdb"))
        paths = [path for files in databases.values() for path in files or ()]
        unknown = [name for name in values if _is_opaque(marks[name]) and databases[name] is None]
        held = handles.open_for_writing(self.root) if unknown else []
        names = [mentions.name_of(path, self.root) for path in paths]
        names += [name for name in held if handles.is_database(self.root / name)]
        named.files += [name for name in names if not name.endswith(handles.DATABASE_LOGS)]
        named.targets += (name for name in held if name not in names)
        if named.writes_sql:
            named.destinations += names
            opens = [bool(found[1]) for found in _CONNECTS.finditer(code)]
            has_database = bool(opens) or "duckdb.sql" in code or [] in databases.values()
            if names or unknown or not (has_database and all(opens) and SQL_WRITE.search(code)):
                return "sql"  # Only a database that is surely in memory is like a variable.
        if paths and any(map(handles.has_pending_writes, values.values())):
            return "sql"  # Even `with connection:` would commit them.
        if named.is_remote:
            return "network"
        return handles.effect_through(values.values()) or ("handle" if {*held} - {*names} else None)

    def _leaves_open(self, trace: Trace) -> bool:
        changed = {change.path for change in trace.changes}
        return bool(changed) and not changed.isdisjoint(handles.open_for_writing(self.root))


def _is_opaque(mark: str) -> bool:
    return mark.endswith(PARTIAL) and not is_sample(mark)


def _assigned(
    code: str,
    identities: dict[str, int],
    before: dict[str, str],
    values: Mapping[str, object],
    *,
    whole: bool,
) -> tuple[dict[str, tuple[str, str]], dict[str, str]]:
    """Return the variables that were bound, changed or deleted, with fingerprints before and after.

    If the fingerprints cannot tell whether a variable changed, the code's syntax decides. Also
    return the present fingerprints of all the variables that the step touched.
    """
    rebound = {name for name, value in values.items() if identities.get(name) != id(value)}
    rebound |= variables_in(code)[1] & values.keys()
    touched = sorted(rebound | before.keys() & values)
    after = fingerprints({name: values[name] for name in touched}, whole=whole)
    suspects = before.keys() if SQL_WRITE.search(code) else assigned_into(code)
    assigned = {name: (before.get(name, PARTIAL), "") for name in identities.keys() - values.keys()}
    for name, now in after.items():
        was = before.get(name, PARTIAL if name in identities else "")
        is_changed = name in rebound or differs(was, now)
        if is_changed or (is_changed is None and name in suspects):
            assigned[name] = (was, now)
    return assigned, after
