"""Tracing one step of Python, in the process that runs it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ctx_magic.execution.tracing import mentions
from ctx_magic.execution.tracing.backups import Backups, Unguarded
from ctx_magic.execution.tracing.files import FileTracer
from ctx_magic.execution.tracing.fingerprints import PARTIAL, differs, fingerprints
from ctx_magic.execution.tracing.mentions import SQL_WRITE, name_of
from ctx_magic.execution.tracing.names import assigned_into, variables_in
from ctx_magic.execution.tracing.ownership import is_users
from ctx_magic.journal.events import Trace
from ctx_magic.workspace.paths import STORE


@dataclass
class Tracer:
    """Traces the files and variables of one step. `trace` is set even if it is interrupted.

    The other fields are passed on to `FileTracer`.
    """

    root: Path
    backups: Backups
    expected: Trace = field(default_factory=Trace)
    is_alone: bool = True
    trace: Trace = field(default_factory=Trace)

    @contextmanager
    def watching(self, code: str, variables: Callable[[], Mapping[str, object]]) -> Iterator[None]:
        needed, bound = variables_in(code)
        values = variables()
        identities = {name: id(value) for name, value in values.items()}
        before = fingerprints({name: values[name] for name in sorted((needed | bound) & {*values})})
        used = {name: mark for name, mark in before.items() if name in needed}
        named = mentions.in_python(code, values, self.root)
        del values  # so that the step can free what it deletes
        if any(mark.endswith(PARTIAL) for mark in used.values()):  # such as a connection
            # A file that is open only for writing, such as the server's log, is no input.
            named.files += open_files(self.root, except_modes=("r", "w", "a"))
            named.could_write = True
        files = FileTracer(
            self.root, self.backups, self.expected.changes, self.is_alone, self.expected.folders
        )
        began = time.monotonic()
        try:
            with files.watching(named, is_python=True):
                yield
        finally:
            seconds = round(time.monotonic() - began, 3)
            assigned = _assigned(code, identities, before, variables())
            self.trace = files.trace.replace(variables=used, assigned=assigned, seconds=seconds)
            changed = {change.path for change in self.trace.changes}
            if changed and (left_open := changed.intersection(open_files(self.root))):
                self.trace = self.trace.replace(action=f"it keeps {min(left_open)} open")
        if files.refusal:  # the code has caught it
            raise Unguarded(files.refusal)


def open_files(root: Path, except_modes: tuple[str, ...] = ("r",)) -> list[str]:
    """Return the user's files that this process holds open, such as databases.

    Files that are open in one of `except_modes` are left out, as are hidden ones and the store's.
    """
    import psutil

    held = psutil.Process().open_files()
    opened = (file for file in held if getattr(file, "mode", "") not in except_modes)
    names = (name_of(file.path, root) for file in opened if is_users(file.path, root))
    hidden = f"{os.sep}."
    return [n for n in names if not n.startswith(f"{STORE}/") and hidden not in f"{os.sep}{n}"]


def _assigned(
    code: str, identities: dict[str, int], before: dict[str, str], values: Mapping[str, object]
) -> dict[str, tuple[str, str]]:
    """Return the variables that were bound, changed or deleted, with fingerprints before and after.

    If the fingerprints cannot tell whether a variable changed, the code's syntax decides.
    """
    rebound = {name for name, value in values.items() if identities.get(name) != id(value)}
    rebound |= variables_in(code)[1] & values.keys()
    after = fingerprints({name: values[name] for name in sorted(rebound | before.keys() & values)})
    suspects = before.keys() if SQL_WRITE.search(code) else assigned_into(code)
    assigned = {name: (before.get(name, PARTIAL), "") for name in identities.keys() - values.keys()}
    for name, now in after.items():
        was = before.get(name, PARTIAL if name in identities else "")
        is_changed = name in rebound or differs(was, now)
        if is_changed or (is_changed is None and name in suspects):
            assigned[name] = (was, now)
    return assigned
