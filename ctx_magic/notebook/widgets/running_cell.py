"""The widget of a running cell: what it shows, and what its controls do."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ctx_magic.agent.agent import Task
from ctx_magic.errors import Cancelled
from ctx_magic.journal.events import Json
from ctx_magic.loop.conversation import Conversation
from ctx_magic.notebook.display_slot import CellOutputs
from ctx_magic.notebook.placeholder import NOTHING
from ctx_magic.notebook.widgets import clicks
from ctx_magic.notebook.widgets.adjustments import Inbox, adjust
from ctx_magic.notebook.widgets.base import HANDLERS, LiveWidget
from ctx_magic.notebook.widgets.connection import ClientLink
from ctx_magic.notebook.widgets.dashboard import Dashboard
from ctx_magic.notebook.widgets.mirror import output_mirror
from ctx_magic.notebook.widgets.questions import Question
from ctx_magic.subagents.maps.job import MapJob

WHEN = "on the next turn"


class RunningCell:
    """The widget of one run. `work` returns the parts that show its steps and status."""

    def __init__(
        self,
        kernel: Any,
        outputs: CellOutputs,
        conversation: Conversation,
        task: Task,
        inbox: Inbox,
        work: Callable[[Dashboard], Json],
    ) -> None:
        self.task, self.inbox, self._work = task, inbox, work
        self.question: Question | None = None
        self._dashboard = Dashboard(conversation, has_budget=True)
        self._can_stop, self._stopping = True, threading.Lock()
        self._slot = outputs.slot(kernel)
        self.connection = ClientLink(self._slot.request)
        self._open = ExitStack()
        self._open.enter_context(clicks.delivered(kernel, HANDLERS))
        self.widget = LiveWidget("cell", self._parts, self._hear, self._mount)
        if (
            self._slot.request.is_jupyterlab
            and self._slot.request.client in output_mirror().clients
        ):
            self.connection.confirm()
        self.widget.show_in(self._slot)

    def ask(self, question: Question, changed: Callable[[], None]) -> Json | None:
        """Show the question and wait for the answer. Return None if no browser connects."""
        self.question = question
        changed()
        try:
            while not question.answered.wait(0.02):
                if self.task.stop.is_set():
                    raise Cancelled
                if self.connection.is_missing:
                    return None
        finally:
            self.question = None
            changed()
        return question.answer

    def steer(self, action: Json) -> None:
        """Apply an action from this widget or from the panel to the run."""
        self.inbox.hear(action)
        adjust(self.task.settings, action)
        if question := self.question:
            question.hear(action)
        if action["do"] == "stop":
            self._stop()

    def allow_stop(self, is_allowed: bool) -> None:
        """Turn Stop on or off. After a run, its signal would hit the clean-up or the next cell."""
        with self._stopping:
            self._can_stop = is_allowed

    def close(self) -> None:
        self._open.close()
        self.widget.retire(may_be_loading=bool(self._slot.request.cell))
        self._slot.show(NOTHING)

    def _mount(self) -> None:
        self._slot.show({"text/html": self.widget.mount(), "text/plain": ""})

    def _parts(self) -> Json:
        question = self.question
        return {
            **self._work(self._dashboard),
            **self._dashboard.steering(self.task.settings, self.inbox, WHEN),
            "question": question.part() if question else None,
            "is_map": isinstance(self.task.work, MapJob),
        }

    def _hear(self, action: Json) -> None:
        self.connection.confirm()
        self._dashboard.hear(action)
        self.steer(action)

    def _stop(self) -> None:
        """Stop the run with both a signal and a flag.

        The signal ends a blocked read. The flag reaches other threads, and code that catches the
        interrupt.
        """
        with self._stopping:
            if not self._can_stop:
                return
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)  # It also wakes the main thread from a sleep.
            else:
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            self.task.stop.set()
