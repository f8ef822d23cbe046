"""Sends a map's items to an executor. Files travel both ways, since it may share no disk."""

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
from ctx_magic.subagents.maps.items import MapItem, named_files
from ctx_magic.subagents.maps.remote_worker import (
    PATIENCE,
    FileSignal,
    Signal,
    SpendingCounter,
    WorkRequest,
    WorkResult,
    run_item,
)
from ctx_magic.subagents.maps.returned_files import ReturnedFiles
from ctx_magic.subagents.pool import GRACE, Pool, worker_settings
from ctx_magic.subagents.relay import POLL
from ctx_magic.subagents.report import SubagentReport
from ctx_magic.subagents.schemas import Packed, misfit

SMALLEST_ALLOWANCE = 0.25  # dollars: the most that a worker's request may cost, and some to spend


@dataclass
class RemoteModel:
    """A placeholder for the model in the process that submits items to an executor.

    Only the executor's workers send requests, so this needs no key, and its methods raise.
    """

    name: str
    endpoint: str = "executor"
    profile: Profile = field(default=Profile(window=1_000_000, max_output=64_000))

    def _absent(self, *_: object, **__: object) -> NoReturn:
        raise AssertionError("Only an executor's workers have the model.")

    prices = dollars = send = _absent


class ExecutorClient:
    """Submits items to an executor.

    One thread of the pool waits for each item, and holds its share of the budget meanwhile.
    """

    def __init__(self, pool: Pool, executor: Any, assignment: Assignment) -> None:
        self._pool, self._run = pool, pool.run
        self._schema = Packed.of(assignment.schema)
        self._named = named_files(assignment.task, self._run.workspace)
        self._settings = worker_settings(self._run.settings).as_dict()
        self._returned_files = ReturnedFiles(pool)
        name = f"ctx-magic-stop-{secrets.token_hex(8)}"
        self._stop: Signal = FileSignal(Path(tempfile.gettempdir(), name))
        self._submit = executor.submit
        self._dask = None if isinstance(executor, Executor) else executor
        if self._dask:
            from distributed import Event

            self._stop, self._submit = Event(name, executor), partial(executor.submit, pure=False)

    def work_on(self, assignment: Assignment, item: MapItem) -> SubagentReport:
        """Run one item on the executor, write the files that come back, and return its report.

        The item gets a share of the budget. If it uses that up, it is restarted with four times as
        much, for as long as the budget permits.
        """
        run, gate = self._run, self._pool.concurrency_limit
        share = run.budget.left / (run.settings.concurrency + 1)
        wanted, earlier = (
            max(SMALLEST_ALLOWANCE, share),
            SubagentReport.unrun(assignment.name, "failed", ""),
        )
        while True:
            with gate.slot(run.stop) as ticket, run.budget.allowance(wanted, run.stop) as given:
                result = self._send(assignment, item, given)
                run.budget.spend(result.report.dollars + result.lost)
                if result.was_throttled:
                    gate.narrow(ticket)
            lost = (self._lost(assignment.name, result.lost),) if result.lost else ()
            requests = (*earlier.requests, *lost, *result.report.requests)
            report = replace(result.report, requests=requests)
            if report.child.status != "budget" or given < wanted or run.stop.is_set():
                break
            wanted, earlier = 4 * wanted, report
        if report.child.status == "done" and (why := misfit(assignment.schema, report.child.value)):
            report = report.replace(status="failed", message=why)
        return self._returned_files.unpack(report, result)

    def _send(self, assignment: Assignment, item: MapItem, dollars: float) -> WorkResult:
        run, name = self._run, assignment.name
        try:
            request = WorkRequest(
                name=name,
                prompt=assignment.task,
                schema=self._schema,
                tools=assignment.tools,
                item=replace(item, file=None),
                files={p.name: p.file.read_bytes() for p in (item, *self._named) if p.file},
                settings=self._settings,
                store=run.conversation.store.name,
                dollars=dollars,
                stop=self._stop,
            )
            with self._spending_counter() as spending:
                return self._submit_and_wait(replace(request, spending=spending))
        except Exception as error:  # a closed pool or cluster: each executor has its own
            return WorkResult(_failure(name, error))

    def _submit_and_wait(self, request: WorkRequest) -> WorkResult:
        future, is_done = self._submit(run_item, request), threading.Event()
        try:
            future.add_done_callback(lambda _: is_done.set())
            while not is_done.wait(POLL):
                if self._run.stop.is_set():
                    self._stop.set()
                    if not is_done.wait(GRACE / 2):
                        report = SubagentReport.unrun(request.name, "interrupted", "Interrupted.")
                        return _missing_result(request, report)
            result: WorkResult = future.result()
            return result
        except Exception as error:  # such as a worker that died
            return _missing_result(request, _failure(request.name, error))
        finally:
            future.cancel()  # Dask would compute it again, and pay again, if its worker died later

    @contextmanager
    def _spending_counter(self) -> Iterator[SpendingCounter | None]:
        if self._dask is None:
            yield None
            return
        from distributed import Variable

        spending = Variable(client=self._dask)
        spending.set(0)
        try:
            yield spending
        finally:
            spending.delete()

    def _lost(self, name: str, dollars: float) -> Reply:
        """Return a reply that accounts for the cost of requests of which no record came back."""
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


def _missing_result(request: WorkRequest, report: SubagentReport) -> WorkResult:
    with suppress(Exception):  # the cluster may be gone
        if request.spending:
            return WorkResult(report, lost=request.spending.get(PATIENCE))
    return WorkResult(report)
