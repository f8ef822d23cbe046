"""Workers on an executor, which may share no disk with us: files travel out and back."""

from __future__ import annotations

import secrets
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from ctx_magic.journal.events import Reply
from ctx_magic.models.base import Profile
from ctx_magic.subagents.child import Assignment
from ctx_magic.subagents.items import MapItem, named_files
from ctx_magic.subagents.pool import GRACE, Pool, worker_settings
from ctx_magic.subagents.relay import POLL
from ctx_magic.subagents.remote_worker import (
    PATIENCE,
    FileSignal,
    Signal,
    SpendingCounter,
    WorkRequest,
    WorkResult,
    run_item,
)
from ctx_magic.subagents.report import SubagentReport
from ctx_magic.subagents.returned_files import ReturnedFiles
from ctx_magic.subagents.schemas import Packed, misfit

SMALLEST_ALLOWANCE = 0.25  # dollars: the most that a worker's request may cost, and some to spend


@dataclass
class RemoteModel:
    """Stands in for the model on our side, where no key is needed and no request is made."""

    name: str
    endpoint: str = "executor"
    profile: Profile = field(default=Profile(window=1_000_000, max_output=64_000))

    def _absent(self, *_: object, **__: object) -> NoReturn:
        raise AssertionError("Only an executor's workers have the model.")

    prices = dollars = send = _absent


class ExecutorClient:
    """Our side. A thread of the crew stands for each item that is away, and holds its allowance."""

    def __init__(self, pool: Pool, executor: Any, assignment: Assignment) -> None:
        self._pool, self._run = pool, pool.run
        self._schema = Packed.of(assignment.schema)
        self._named = named_files(assignment.task, self._run.workspace)
        self._settings = worker_settings(self._run.settings).as_dict()
        self._landing = ReturnedFiles(pool)
        name = f"ctx-magic-stop-{secrets.token_hex(8)}"
        self._stop: Signal = FileSignal(Path(tempfile.gettempdir(), name))
        self._submit = executor.submit
        self._dask = None if isinstance(executor, Executor) else executor
        if self._dask:
            from distributed import Event

            self._stop, self._submit = Event(name, executor), partial(executor.submit, pure=False)

    def work_on(self, assignment: Assignment, piece: MapItem) -> SubagentReport:
        """An item that outgrows its allowance starts again with a larger one, if there is one."""
        run, gate = self._run, self._pool.gate
        share = run.budget.left / (run.settings.concurrency + 1)
        wanted, earlier = (
            max(SMALLEST_ALLOWANCE, share),
            SubagentReport.unrun(assignment.name, "failed", ""),
        )
        while True:
            with gate.passage(run.stop) as ticket, run.budget.allowance(wanted, run.stop) as given:
                delivery = self._send(assignment, piece, given)
                run.budget.spend(delivery.report.dollars + delivery.lost)
                if delivery.was_throttled:
                    gate.narrow(ticket)
            lost = (self._lost(assignment.name, delivery.lost),) if delivery.lost else ()
            requests = (*earlier.requests, *lost, *delivery.report.requests)
            report = replace(delivery.report, requests=requests)
            if report.child.status != "budget" or given < wanted or run.stop.is_set():
                break
            wanted, earlier = 4 * wanted, report
        if report.child.status == "done" and (why := misfit(assignment.schema, report.child.value)):
            report = report.replace(status="failed", message=why)
        return self._landing.unpack(report, delivery)

    def _send(self, assignment: Assignment, piece: MapItem, dollars: float) -> WorkResult:
        run, name = self._run, assignment.name
        try:
            order = WorkRequest(
                name=name,
                prompt=assignment.task,
                schema=self._schema,
                tools=assignment.tools,
                piece=replace(piece, file=None),
                files={p.name: p.file.read_bytes() for p in (piece, *self._named) if p.file},
                settings=self._settings,
                store=run.conversation.store.name,
                dollars=dollars,
                stop=self._stop,
            )
            with self._stake() as stake:
                return self._delivered(replace(order, stake=stake))
        except Exception as error:  # a closed pool or cluster: each executor has its own
            return WorkResult(_failure(name, error))

    def _delivered(self, order: WorkRequest) -> WorkResult:
        future, is_done = self._submit(run_item, order), threading.Event()
        try:
            future.add_done_callback(lambda _: is_done.set())
            while not is_done.wait(POLL):
                if self._run.stop.is_set():
                    self._stop.set()
                    if not is_done.wait(GRACE / 2):
                        report = SubagentReport.unrun(order.name, "interrupted", "Interrupted.")
                        return _undelivered(order, report)
            delivery: WorkResult = future.result()
            return delivery
        except Exception as error:  # such as a worker that died
            return _undelivered(order, _failure(order.name, error))
        finally:
            future.cancel()  # Dask would compute it again, and pay again, if its worker died later

    @contextmanager
    def _stake(self) -> Iterator[SpendingCounter | None]:
        if self._dask is None:
            yield None
            return
        from distributed import Variable

        (stake := Variable(client=self._dask)).set(0)
        try:
            yield stake
        finally:
            stake.delete()

    def _lost(self, name: str, dollars: float) -> Reply:
        """It stands in the accounts for requests of which no record came back."""
        return Reply(
            purpose="lost",
            agent=name,
            model=self._settings["model"],
            endpoint=RemoteModel.endpoint,
            dollars=dollars,
            dollars_uncached=dollars,
        )


def _failure(name: str, error: Exception) -> SubagentReport:
    return SubagentReport.unrun(name, "failed", f"The executor failed: {error!r:.300}")


def _undelivered(order: WorkRequest, report: SubagentReport) -> WorkResult:
    with suppress(Exception):  # the cluster may be gone
        if order.stake:
            return WorkResult(report, lost=order.stake.get(PATIENCE))
    return WorkResult(report)
