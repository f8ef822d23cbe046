"""Tracing the user's own cells, for an export. Nothing is hashed, copied or guarded."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ctx_magic.execution.tracing import audit, mentions
from ctx_magic.execution.tracing.ownership import is_users
from ctx_magic.execution.tracing.states import signature
from ctx_magic.workspace.files import Signature

MAX_FILES = 20_000  # in the trace of one cell


@dataclass
class CellTrace:
    """The files and new variables of one of the user's cells.

    Paths are relative to `folder`. A signature is None where there was no file.
    """

    began: int  # nanoseconds, or 0 if it ran before the tracer existed
    folder: Path = field(default_factory=Path.cwd)
    ended: int = 0
    read: dict[str, Signature | None] = field(default_factory=dict)  # as they were found
    written: dict[str, Signature | None] = field(default_factory=dict)  # as they were left
    named: dict[str, Signature | None] = field(default_factory=dict)  # as they were left
    patterns: list[str] = field(default_factory=list)  # not expanded, since that can be slow
    variables: set[str] = field(default_factory=set)  # those that are new


class CellTracer:
    def __init__(self) -> None:
        self.traces: dict[int, CellTrace] = {}  # by the cell's place in the history
        self._trace: CellTrace | None = None
        self._listening, self._is_paused = ExitStack(), False
        self._variables: set[str] = set()

    def begin(self) -> None:
        self._listening.close()
        with suppress(OSError):  # the kernel's folder may have been removed
            self._trace = CellTrace(time.time_ns())
            self._listening.enter_context(audit.heard_by(self._hear))

    def end(self, history: list[str], values: Mapping[str, object]) -> None:
        """Stop tracing, and store a trace for each cell in `history` that has none yet.

        A cell that ran before the tracer existed is traced only by the files that its code names.
        """
        self._listening.close()
        for count in range(max(self.traces, default=0) + 1, len(history)):
            with suppress(Exception):  # a variable may raise anything when it is looked at
                is_heard = count == len(history) - 1
                trace = self._trace if self._trace and is_heard else CellTrace(began=0)
                self.traces[count], trace.ended = trace, time.time_ns()
                new, self._variables = values.keys() - self._variables, set(values)
                trace.variables = {name for name in new if trace.began and name[0] != "_"}
                trace.written = {name: signature(trace.folder / name) for name in trace.written}
                if not history[count].lstrip().startswith("%%agent"):
                    code = re.sub(r"(?m)^[ \t]*%agent\b.*", "", history[count])
                    named = mentions.in_python(code, values, trace.folder)
                    trace.named = {name: signature(trace.folder / name) for name in named.files}
                    trace.patterns = named.patterns
        self._trace = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Ignore file accesses during the block, as the agent's steps have traces of their own."""
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    def _hear(self, access: audit.Access, path: str) -> None:
        if self._is_paused or not (trace := self._trace):
            return
        is_use = access in ("read", "database", "edit", "write", "remove")
        has_room = len(trace.read) + len(trace.written) < MAX_FILES
        if is_use and has_room and is_users(os.path.abspath(path), trace.folder):
            name = mentions.name_of(path, trace.folder)
            if access != "write" and name not in trace.written:
                trace.read.setdefault(name, signature(path))
            if access in ("edit", "write", "remove"):
                trace.written[name] = None
