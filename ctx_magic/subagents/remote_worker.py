"""What runs on an executor's worker: one item, in a folder of its own."""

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
from ctx_magic.subagents.items import MapItem
from ctx_magic.subagents.map_worker import assignment_for, work_on
from ctx_magic.subagents.pool import Pool
from ctx_magic.subagents.relay import POLL
from ctx_magic.subagents.report import SubagentReport
from ctx_magic.subagents.schemas import Packed
from ctx_magic.tools.approvals import Approvals
from ctx_magic.tools.host import Action, Decision, NobodyToAsk
from ctx_magic.workspace.files import digest, write_atomically
from ctx_magic.workspace.paths import STORE, Workspace, walk

WATCH = 1  # seconds in one wait for the stop signal
PATIENCE = 5  # seconds in which a stake must be read


class Signal(Protocol):
    def set(self) -> object: ...

    def is_set(self) -> bool: ...

    def wait(self, timeout: float) -> bool: ...


class SpendingCounter(Protocol):
    """The most that an order has cost so far. It is kept where it outlives the worker."""

    def get(self, timeout: float) -> float: ...

    def set(self, dollars: float, /) -> object: ...


@dataclass(frozen=True)
class FileSignal:
    """A stop that reaches the workers of any executor on this machine."""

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
    """All that a worker needs, but for the key."""

    name: str
    prompt: str
    schema: Packed
    tools: tuple[str, ...]
    piece: MapItem
    files: dict[str, bytes]
    settings: Json
    store: str
    dollars: float
    stop: Signal
    stake: SpendingCounter | None = (
        None  # for an executor that gives a dead worker's orders to another
    )


@dataclass(frozen=True)
class WorkResult:
    report: SubagentReport
    files: dict[str, bytes] = field(default_factory=dict)  # new and changed, and its store
    originals: dict[str, str] = field(default_factory=dict)  # the hashes of those it was given
    was_throttled: bool = False
    lost: float = 0  # the most that was spent by workers that did not report


def run_item(order: WorkRequest) -> WorkResult:
    if (stake := order.stake) is None:
        return _fulfil(order, Budget(order.dollars))
    lost = stake.get(PATIENCE)
    budget = Budget(order.dollars - lost, lambda dollars: stake.set(lost + dollars))
    return replace(_fulfil(order, budget), lost=lost)


def _fulfil(order: WorkRequest, budget: Budget) -> WorkResult:
    if order.stop.is_set():
        return WorkResult(SubagentReport.unrun(order.name, "interrupted", "Interrupted."))
    with tempfile.TemporaryDirectory(prefix="ctx-magic-") as folder:
        root = Path(folder).resolve()
        given = {_travelling_name(name): data for name, data in order.files.items()}
        for name, data in given.items():
            write_atomically(root / name, data)
        try:
            pool = Pool(_stand_in(order, root, budget))
        except AgentError as error:
            return WorkResult(SubagentReport.unrun(order.name, "failed", f"On the worker: {error}"))
        report = _work(pool, order)
        written = (root / change.path for change in changes_in([report.child]))  # hidden ones too
        written = (path for path in written if path.resolve().is_relative_to(root))
        paths = (*(root / STORE / order.store / "agents").rglob("*"), *walk(root), *written)
        found = {
            path.relative_to(root).as_posix(): path.read_bytes()
            for path in paths
            if path.is_file() and not path.is_symlink()
        }
    changed = {name: data for name, data in found.items() if given.get(name) != data}
    originals = {name: digest(given[name]) for name in changed.keys() & given.keys()}
    # Its steps saw this folder and no other, so all that they can depend on is what travelled.
    reads = {name: digest(data) for name, data in order.files.items()}
    steps = tuple(step.model_copy(update={"trace": Trace()}) for step in report.child.steps)
    report = report.replace(steps=steps, trace=Trace(reads=reads))
    return WorkResult(report, changed, originals, pool.gate.narrowings > 0)


def _work(pool: Pool, order: WorkRequest) -> SubagentReport:
    assignment = assignment_for(order.prompt, order.schema.unpack(), order.tools)
    assignment, piece = replace(assignment, name=order.name), order.piece
    if name := _travelling_name(piece.name):
        piece = MapItem(file=pool.run.workspace.root / name, name=name)
    reports = [SubagentReport.unrun(order.name, "interrupted", "Interrupted.")]
    over = threading.Event()
    threading.Thread(target=_watch, args=(order.stop, pool.run.stop, over), daemon=True).start()
    try:
        with suppress(KeyboardInterrupt):
            pool.work(lambda piece: reports.append(work_on(pool, assignment, piece, "")), [piece])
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
    """One for the worker's process, with the key from its own environment."""
    return Connection()


def _stand_in(order: WorkRequest, root: Path, budget: Budget) -> Run:
    """The parent, as far as a worker needs one."""
    settings = AgentSettings().replace(**order.settings | {"workspace": root})
    host = _WorkerHost(NamespacePython({}), root)
    return Run(
        conversation=Conversation(Store(root, order.store)),
        workspace=Workspace(root),
        settings=settings,
        host=host,
        model=_connection().to(settings, host),
        budget=budget,
        approvals=Approvals(settings.approve, host, set()),
    )


def _watch(signal: Signal, stop: threading.Event, over: threading.Event) -> None:
    """A signal that cannot be read means that the cluster is gone, which is a stop too."""
    with suppress(Exception):
        while not (over.is_set() or signal.wait(WATCH)):
            pass
    stop.set()


def _travelling_name(name: str) -> str:
    """A file from outside the workspace lands at the top of the worker's."""
    return name.rpartition("/")[2] if re.match(r"/|\w:/", name) else name
