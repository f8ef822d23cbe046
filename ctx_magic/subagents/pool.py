"""Runs an agent's sub-agents at once, each in a thread, while the agent waits."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from ctx_magic.errors import AgentError, Cancelled
from ctx_magic.execution.python.base import Python
from ctx_magic.execution.python.process import ProcessPython
from ctx_magic.execution.python.variables import named_in
from ctx_magic.journal.events import Event
from ctx_magic.loop.concurrency import ConcurrencyLimit
from ctx_magic.loop.run import Run
from ctx_magic.models import LOCAL, Connection
from ctx_magic.models.base import Model
from ctx_magic.settings import AgentSettings, listed
from ctx_magic.subagents.child import Assignment, child_settings, own_events, run_child
from ctx_magic.subagents.relay import POLL, ChildHost, Relay, RelayedPython
from ctx_magic.subagents.report import SubagentReport
from ctx_magic.tools.host import Action, Host, NobodyToAsk

T = TypeVar("T")
GRACE = 10  # seconds after a stop, in which requests under way can still be counted
_CONNECTIONS: WeakKeyDictionary[Connection, Connection] = WeakKeyDictionary()


def open_tools(run: Run, *closed: str) -> tuple[str, ...]:
    """Return the names of the parent's tools that a sub-agent may use.

    Tools whose names start with a `closed` prefix are left out. So are those for the parent's plan,
    notes, context and result.
    """
    chosen = listed(run.settings.tools) or ("",)
    closed += ("plan_", "agent_plan", "agent_remember", "context_", "result_")
    names = (tool["name"] for tool in run.view.start.tools)
    return tuple(name for name in names if name.startswith(chosen) and not name.startswith(closed))


def worker_settings(settings: AgentSettings) -> AgentSettings:
    """Return the settings with `worker_model` as the model, if one is set."""
    return settings.replace(model=settings.worker_model) if settings.worker_model else settings


def _worker_connection(connection: Connection) -> Connection:
    """Return a second connection, for sub-agents that use another model than their parent.

    It is kept for as long as the parent's connection, since a local model is slow to load.
    """
    return _CONNECTIONS.setdefault(connection, Connection(connection.client))


class Pool:
    """The threads that run one agent's sub-agents.

    An interrupt lands in the waiting thread, so it never cuts short the recording of a report.
    """

    def __init__(self, run: Run, *, is_lone: bool = False, is_cold: bool = False) -> None:
        self.run, self._is_lone = run, is_lone
        self.concurrency_limit = ConcurrencyLimit(run.settings.concurrency, is_cold)
        self._parent_host = run.host if isinstance(run.host, ChildHost) else None
        self.relay = self._parent_host.relay if self._parent_host else Relay(run.host, run.stop)
        self._connecting = threading.Lock()
        self._other_model: Model | AgentError | None = None
        self._journal = threading.RLock()
        self._is_over = False
        self._errors: list[BaseException] = []

    def work(self, job: Callable[[T], None], inputs: Sequence[T]) -> None:
        """Call `job` on each input, in several threads, and wait for all of them.

        The first error sets the run's stop flag, which every agent of the run shares, and is then
        raised here.
        """
        waiting = iter(inputs)
        finished_events = [
            threading.Event() for _ in range(min(len(inputs), self.run.settings.concurrency))
        ]
        started: list[threading.Event] = []
        try:
            for finished in finished_events:
                worker = partial(self._work_through, job, waiting, finished)
                threading.Thread(target=worker, name="ctx-magic sub-agent", daemon=True).start()
                started.append(finished)
            self._wait(started)
        except BaseException:
            self.run.stop.set()
            self._wait(started)
            raise
        finally:
            with self._journal:
                self._is_over = True
        if self._errors:
            raise self._errors[0]
        self.run.check_stop()

    def start(self, assignment: Assignment, call: str) -> SubagentReport:
        """Run one sub-agent to its end in this thread, and return its report.

        The report is not yet in the parent's journal. Pass it to `file` for that.
        """
        run = self.run
        settings = run.settings if assignment.is_shared else worker_settings(run.settings)
        with self._journal:
            history = own_events(run.conversation.branch()) if assignment.is_shared else []
        with self._python(assignment) as python:
            top_call = self._parent_host.call if self._parent_host else call
            host = ChildHost(self.relay, top_call, assignment.name, python)
            if isinstance(model := self._model(settings, host), AgentError):
                report = SubagentReport.unrun(assignment.name, "failed", str(model))
                return replace(report, needed_user=isinstance(model, NobodyToAsk))
            return run_child(
                run,
                assignment,
                history,
                host=host,
                concurrency_limit=self.concurrency_limit,
                is_alone=run.is_alone and self._is_lone,
                model=model,
                settings=child_settings(settings, assignment),
            )

    def worker_model(self) -> Model:
        """Return the model of a map's workers. Call it from the parent's thread."""
        if isinstance(
            model := self._model(worker_settings(self.run.settings), self.run.host), AgentError
        ):
            raise model
        return model

    def file(self, report: SubagentReport, call: str, *, is_unseen: bool = False) -> None:
        """Record a sub-agent's report in the parent's journal, and show it.

        Set `is_unseen` if the host has not yet been shown the sub-agent's requests. If the
        sub-agent stopped for an approval that nobody could give, raise `NobodyToAsk` after
        recording it.
        """
        child = report.replace(call=call).child
        with self._journal:
            recorded = [*map(self._append, report.requests), self._append(child)]
        for event in recorded if is_unseen else recorded[-1:]:
            self.tell(partial(self.run.host.show_child, call, child.name, event))
        if report.needed_user:
            raise NobodyToAsk(child.message)

    def record(self, event: Event) -> None:
        """Record and show an event of the parent's, from any thread."""
        self.tell(partial(self.run.host.show, self._append(event)))

    def tell(self, callback: Callable[[], object]) -> None:
        """Run a callback that uses the parent's host, from any thread.

        The callback is queued on the relay. If the parent is itself a sub-agent, it runs at once,
        since that parent's host already uses the relay.
        """
        if self._parent_host:
            callback()
        else:
            self.relay.post(callback)

    def _append(self, event: Event) -> Event:
        with self._journal:
            if self._is_over:  # the parent gave up waiting, and has gone on
                raise Cancelled
            return self.run.conversation.record(event)

    def _model(self, settings: AgentSettings, host: Host) -> Model | AgentError:
        """Return the sub-agents' model, or the error from opening it.

        A model other than the parent's is opened and approved once for the pool.
        """
        if settings.model == self.run.settings.model:
            return self.run.model
        with self._connecting:
            try:
                self._other_model = self._other_model or self._connect(settings, host)
            except AgentError as error:
                self._other_model = error
            return self._other_model

    def _connect(self, settings: AgentSettings, host: Host) -> Model:
        model = _worker_connection(self.run.connection).to(settings, host)
        old, new = (urlsplit(e).hostname or e for e in (self.run.model.endpoint, model.endpoint))
        if old != new and model.endpoint != LOCAL:
            title = f"Send work from this conversation, so far held with {old}, to {new}"
            self.run.approvals.through(host).require(Action(f"history to {new}", title))
        return model

    @contextmanager
    def _python(self, assignment: Assignment) -> Iterator[Python]:
        """Yield the Python in which a sub-agent's code runs.

        A lone sub-agent uses its parent's. Any other gets a new process, which is closed
        afterwards. That process has copies of the variables that the task names, unless it is a
        map's worker.
        """
        if self._is_lone:
            yield self._parent_host.python if self._parent_host else RelayedPython(self.relay)
            return
        run = self.run
        values = {} if assignment.is_common else run.host.python.variables()
        python = ProcessPython(
            named_in(assignment.task, values), run.stop, run.workspace.sandbox_command or ()
        )
        try:
            yield python
        finally:
            python.close()

    def _work_through(
        self, job: Callable[[T], None], waiting: Iterator[T], finished: threading.Event
    ) -> None:
        try:
            for item in waiting:
                self.run.check_stop()
                job(item)
        except BaseException as error:
            self._errors.append(error)
            self.run.stop.set()
        finally:
            finished.set()
            self.relay.post(lambda: None)  # wake the waiting thread

    def _wait(self, finished_events: list[threading.Event]) -> None:
        deadline = math.inf
        for finished in finished_events:
            while not finished.is_set() and time.monotonic() < deadline:
                if self._parent_host:
                    finished.wait(POLL)
                else:
                    self.relay.serve()
                if self.run.stop.is_set():
                    deadline = min(deadline, time.monotonic() + GRACE)
        while not self._parent_host and not self.relay.is_idle:
            self.relay.serve()
