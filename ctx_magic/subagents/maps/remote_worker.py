"""Runs one item of a map on an executor's worker, in a temporary folder."""

from __future__ import annotations

import re
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Protocol

from ctx_magic.errors import AgentError
from ctx_magic.execution.python.namespace import NamespacePython
from ctx_magic.journal.events import Json, Trace
from ctx_magic.journal.steps import changes_in
from ctx_magic.journal.store import Store
from ctx_magic.loop.budget import Budget
from ctx_magic.loop.console import Console
from ctx_magic.loop.conversation import Conversation
from ctx_magic.loop.run import Run
from ctx_magic.models import Connection
from ctx_magic.settings import AgentSettings
from ctx_magic.subagents.maps.items import MapItem
from ctx_magic.subagents.maps.worker import assignment_for, work_on
from ctx_magic.subagents.pool import Pool
from ctx_magic.subagents.relay import POLL
from ctx_magic.subagents.report import SubagentReport
from ctx_magic.subagents.schemas import Packed
from ctx_magic.tools.approvals import Approvals
from ctx_magic.tools.host import Action, Decision, NobodyToAsk
from ctx_magic.workspace.files import digest, write_atomically
from ctx_magic.workspace.paths import STORE, Workspace, walk

WATCH = 1  # seconds in one wait for the stop signal
PATIENCE = 5  # seconds in which the spending counter must be read


class Signal(Protocol):
    def set(self) -> object: ...

    def is_set(self) -> bool: ...

    def wait(self, timeout: float) -> bool: ...


class SpendingCounter(Protocol):
    """An upper bound on what an item has cost so far, which survives if its worker dies."""

    def get(self, timeout: float) -> float: ...

    def set(self, dollars: float, /) -> object: ...


@dataclass(frozen=True)
class FileSignal:
    """A stop signal that reaches the workers of any executor on this machine."""

    path: Path

    def set(self) -> None:
        self.path.touch()

    def is_set(self) -> bool:
        return self.path.exists()

    def wait(self, timeout: float) -> bool:
        time.sleep(min(timeout, POLL))
        return self.is_set()


@dataclass(frozen=True)
class WorkRequest:
    """Everything that a worker needs for one item, except the API key."""

    name: str
    prompt: str
    schema: Packed
    tools: tuple[str, ...]
    item: MapItem
    files: dict[str, bytes]
    settings: Json
    store: str
    dollars: float
    stop: Signal
    # This is set for an executor that gives a dead worker's items to another worker.
    spending: SpendingCounter | None = None


@dataclass(frozen=True)
class WorkResult:
    """The report and the files that a worker sends back."""

    report: SubagentReport
    files: dict[str, bytes] = field(default_factory=dict)  # new or changed, with journals
    originals: dict[str, str] = field(default_factory=dict)  # hashes from before the changes
    was_throttled: bool = False
    lost: float = 0  # the most that was spent by workers that did not report


def run_item(request: WorkRequest) -> WorkResult:
    """Run one item, counting what earlier attempts spent against its allowance."""
    if (spending := request.spending) is None:
        return _run_in_folder(request, Budget(request.dollars))
    lost = spending.get(PATIENCE)
    budget = Budget(request.dollars - lost, lambda dollars: spending.set(lost + dollars))
    return replace(_run_in_folder(request, budget), lost=lost)


def _run_in_folder(request: WorkRequest, budget: Budget) -> WorkResult:
    if request.stop.is_set():
        return WorkResult(SubagentReport.unrun(request.name, "interrupted", "Interrupted."))
    with tempfile.TemporaryDirectory(prefix="ctx-magic-") as folder:
        root = Path(folder).resolve()
        given = {_name_on_worker(name): data for name, data in request.files.items()}
        for name, data in given.items():
            write_atomically(root / name, data)
        try:
            pool = Pool(_parent_run(request, root, budget))
        except AgentError as error:
            return WorkResult(
                SubagentReport.unrun(request.name, "failed", f"On the worker: {error}")
            )
        report = _work(pool, request)
        written = (root / change.path for change in changes_in([report.child]))  # hidden ones too
        written = (path for path in written if path.resolve().is_relative_to(root))
        paths = (*(root / STORE / request.store / "agents").rglob("*"), *walk(root), *written)
        found = {
            path.relative_to(root).as_posix(): path.read_bytes()
            for path in paths
            if path.is_file() and not path.is_symlink()
        }
    changed = {name: data for name, data in found.items() if given.get(name) != data}
    originals = {name: digest(given[name]) for name in changed.keys() & given.keys()}
    # Its steps saw this folder and no other, so all that they can depend on is what travelled.
    reads = {name: digest(data) for name, data in request.files.items()}
    steps = tuple(step.model_copy(update={"trace": Trace()}) for step in report.child.steps)
    report = report.replace(steps=steps, trace=Trace(reads=reads))
    return WorkResult(report, changed, originals, pool.concurrency_limit.narrowings > 0)


def _work(pool: Pool, request: WorkRequest) -> SubagentReport:
    assignment = assignment_for(request.prompt, request.schema.unpack(), request.tools)
    assignment, item = replace(assignment, name=request.name), request.item
    if name := _name_on_worker(item.name):
        item = MapItem(file=pool.run.workspace.root / name, name=name)
    reports = [SubagentReport.unrun(request.name, "interrupted", "Interrupted.")]
    over = threading.Event()
    threading.Thread(target=_watch, args=(request.stop, pool.run.stop, over), daemon=True).start()
    try:
        with suppress(KeyboardInterrupt):
            pool.work(lambda item: reports.append(work_on(pool, assignment, item, "")), [item])
    finally:
        over.set()
    return reports[-1]


class _WorkerHost(Console):
    def notify(self, message: str) -> None:
        pass

    def approve(self, action: Action) -> Decision:
        raise NobodyToAsk


@cache
def _connection() -> Connection:
    """Return this process's connection, which takes the key from the worker's environment."""
    return Connection()


def _parent_run(request: WorkRequest, root: Path, budget: Budget) -> Run:
    """Build a run that takes the parent's place on the worker."""
    settings = AgentSettings().replace(**request.settings | {"workspace": root})
    host = _WorkerHost(NamespacePython({}), root)
    return Run(
        conversation=Conversation(Store(root, request.store)),
        workspace=Workspace(root),
        settings=settings,
        host=host,
        model=_connection().to(settings, host),
        budget=budget,
        approvals=Approvals(settings.approve, host, set()),
    )


def _watch(signal: Signal, stop: threading.Event, over: threading.Event) -> None:
    """Wait for the signal or for `over`, and then set `stop`.

    `stop` is also set if the signal cannot be read because the cluster is gone.
    """
    with suppress(Exception):
        while not (over.is_set() or signal.wait(WATCH)):
            pass
    stop.set()


def _name_on_worker(name: str) -> str:
    """Return a file's path in the worker's folder. An absolute path keeps only its last part."""
    return name.rpartition("/")[2] if re.match(r"/|\w:/", name) else name
