"""Sub-agents run in threads, and reach the user through the one thread that began the run."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from ctx_magic.errors import Cancelled
from ctx_magic.execution.output import Output
from ctx_magic.execution.python.base import Execution, Python
from ctx_magic.execution.tracing.python import Tracer
from ctx_magic.journal.events import Event, Note, Plan
from ctx_magic.tools.host import Action, Decision, Host

T = TypeVar("T")
POLL = 0.05  # seconds


class Relay:
    """Runs callbacks one at a time, in order, in the thread that calls `serve`.

    An agent and all the sub-agents under it share one relay.
    """

    def __init__(self, host: Host, stop: threading.Event) -> None:
        self.host, self._stop = host, stop
        self._callbacks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

    @property
    def is_idle(self) -> bool:
        return self._callbacks.empty()

    def serve(self) -> None:
        """Run the next callback, if one comes soon."""
        with suppress(queue.Empty):
            self._callbacks.get(timeout=POLL)()

    def post(self, callback: Callable[[], object]) -> None:
        """Queue a callback without waiting for it."""
        self._callbacks.put(callback)

    def call(self, callback: Callable[[], T]) -> T:
        """Queue a callback, and wait for what it returns or raises."""
        answer: Future[T] = Future()

        def run() -> None:
            try:
                if not self._stop.is_set():
                    answer.set_result(callback())
            except Exception as error:
                answer.set_exception(error)

        self.post(run)
        while not wait([answer], POLL).done:
            if self._stop.is_set():
                raise Cancelled
        return answer.result()


class RelayedPython:
    """Runs a sub-agent's code in the user's Python, in the thread that gets signals."""

    def __init__(self, relay: Relay) -> None:
        self._relay, self._python = relay, relay.host.python
        self.made, self.touched = self._python.made, self._python.touched

    def run(self, code: str, seconds: float, output: Output, tracer: Tracer) -> Execution:
        return self._relay.call(partial(self._python.run, code, seconds, output, tracer))

    def variables(self) -> dict[str, object]:
        return self._python.variables()

    def notes(self, recent_cells: int) -> list[str]:
        return []


@dataclass(frozen=True)
class ChildHost:
    """A sub-agent's host, which passes everything to the user's host through the relay."""

    relay: Relay
    call: str  # the call of the topmost agent that this one works for
    name: str
    python: Python

    def show(self, event: Event) -> None:
        self.show_child(self.call, self.name, event)

    def show_child(self, call: str, child: str, event: Event) -> None:
        self.relay.post(partial(self.relay.host.show_child, self.call, child, event))

    def progress(self, label: str, done: float, total: float, detail: str = "") -> None:
        label = f"{label} ({self.name})"
        self.relay.post(partial(self.relay.host.progress, label, done, total, detail))

    def watch(self, output: Output) -> None:
        pass

    def stream(self, text: str) -> None:
        pass

    def notify(self, message: str) -> None:
        self.relay.post(partial(self.relay.host.notify, message))

    def steering(self) -> list[Note | Plan]:
        return []

    def approve(self, action: Action) -> Decision:
        named = replace(action, title=f"{action.title}, for sub-agent {self.name}")
        return self.relay.call(partial(self.relay.host.approve, named))

    def ask(self, question: str) -> str:
        return self.relay.call(partial(self.relay.host.ask, f"Sub-agent {self.name}: {question}"))

    def confirm(self, question: str) -> bool:
        """Decline, since only the topmost agent may ask the user to raise a limit."""
        return False
