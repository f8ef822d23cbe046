"""Putting the files that come back from an executor in the workspace, without losing any."""

from __future__ import annotations

import threading

from ctx_magic.errors import AgentError
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.states import state
from ctx_magic.journal.events import FileChange
from ctx_magic.subagents.maps.remote_worker import WorkResult
from ctx_magic.subagents.pool import Pool
from ctx_magic.subagents.relay import ChildHost
from ctx_magic.subagents.report import SubagentReport
from ctx_magic.tools.host import Action
from ctx_magic.workspace.files import digest, write_atomically

OWN_FILE = "Give each item a file of its own, or have workers return rows as their answers."


class ReturnedFiles:
    """Writes workers' files to the workspace.

    A file replaces only the version that its worker began from. If one of an item's files clashes,
    none of them is written, and they are set aside in the store.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool, self._workspace = pool, pool.run.workspace
        self._store = pool.run.conversation.store
        self._writing = threading.Lock()
        self._writers: dict[str, str] = {}  # path -> the last item whose version landed

    def unpack(self, report: SubagentReport, result: WorkResult) -> SubagentReport:
        """Write one item's files, and return its report with the changes or the failure."""
        item, journals = report.child.name, (self._store.folder / "agents").resolve()
        files: dict[str, bytes] = {}
        writes: list[FileChange] = []
        try:
            for name, data in result.files.items():
                if (path := self._workspace.resolve(name)).is_relative_to(journals):
                    write_atomically(path, data)
                else:
                    files[name] = data
            for name in files:
                self._approve(name, item)
            with self._writing:
                for name, data in files.items():
                    self._check(name, data, result.originals.get(name, ""))
                for name, data in files.items():
                    writes.append(self._write(name, data, item))
        except (AgentError, OSError) as error:
            report = report.replace(
                status="failed", message=f"{error} {self._set_aside(files, item)}"
            )
        return report.replace(trace=report.child.trace.replace(changes=tuple(writes)))

    def _approve(self, name: str, item: str) -> None:
        """Ask for approval if the same write by a file tool would need it."""
        run = self._pool.run
        if risk := self._workspace.write_risk(self._workspace.resolve(name)):
            host = ChildHost(self._pool.relay, "", item, run.host.python)
            run.approvals.through(host).require(Action(f"write {name}", f"Write {name} ({risk})"))

    def _check(self, name: str, data: bytes, original: str) -> None:
        """Raise if writing the file would lose another's change.

        Equal files from two items clash too, since each may have added the same row.
        """
        now = state(self._workspace.resolve(name), float("inf"))
        if now == original or (now == digest(data) and name not in self._writers):
            return
        if name in self._writers:
            cause, mend = f"{self._writers[name]} wrote it too", OWN_FILE
        elif original:
            cause, mend = "it changed here while the worker had a copy", "Run the map again."
        else:
            cause, mend = "the worker had no copy of it", f"Move it away first. {OWN_FILE}"
        raise AgentError(f"{name} was not replaced, since {cause}. {mend}")

    def _write(self, name: str, data: bytes, item: str) -> FileChange:
        path, keep = self._workspace.resolve(name), self._store.keep_version
        before = keep(path.read_bytes(), name) if path.is_file() else ""
        write = FileChange(path=name, before=before, after=keep(data, name))
        outputs_of(self._workspace.root).add([write])
        write_atomically(path, data)
        self._writers[name] = item
        return write

    def _set_aside(self, files: dict[str, bytes], item: str) -> str:
        folder = f"returned/{item.replace(' ', '-')}"
        top = (self._store.folder / folder).resolve()
        try:
            for name, data in files.items():
                if (path := (top / name).resolve()).is_relative_to(top):
                    write_atomically(path, data)
        except OSError as error:
            return f"The worker's files could not be kept: {error.strerror}."
        return f"The worker's files are in {self._store.address(folder)}/." if files else ""
