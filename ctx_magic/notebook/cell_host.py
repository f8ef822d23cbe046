"""Show a run in a notebook cell, and put its questions to the user.

The cell's outputs are, in order, the steps, the widget, the plots and the answer. The steps are
kept up to date even while the widget hides them, so that a notebook saved mid-run holds them.
Events only note that something changed. One thread draws, at most ten times a second.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from IPython.display import display

from ctx_magic.agent.agent import Agent, Task
from ctx_magic.execution.python import current_shell
from ctx_magic.journal.events import End, Event, Json, Note, Observation, Plan, Prompt, Reply
from ctx_magic.loop.console import Console, has_user
from ctx_magic.notebook import placeholder
from ctx_magic.notebook.display_slot import DisplaySlot
from ctx_magic.notebook.views import static
from ctx_magic.notebook.views.activity import Activity
from ctx_magic.notebook.views.answer import answer
from ctx_magic.notebook.views.cell_state import CellState
from ctx_magic.notebook.views.escaping import EMPTY
from ctx_magic.notebook.widgets import clicks, stars
from ctx_magic.notebook.widgets.dashboard import Dashboard
from ctx_magic.notebook.widgets.panel import Panel
from ctx_magic.notebook.widgets.questions import Question
from ctx_magic.notebook.widgets.running_cell import RunningCell
from ctx_magic.notebook.widgets.steering import Inbox
from ctx_magic.tools.host import Action, Decision
from ctx_magic.workspace.secrets import redact

BETWEEN_DRAWS = 0.1  # seconds
BETWEEN_HIDDEN_DRAWS = 1.0


class CellHost(Console):
    """A host that draws in the cell. Where no widget works, it asks as the console does."""

    def __init__(self, agent: Agent, task: Task) -> None:
        super().__init__(agent.python, agent.workspace.root)
        self._agent, self._task = agent, task
        self._kernel = getattr(current_shell(), "kernel", None)  # a terminal has none
        plan = agent.conversation.view.plan  # a finished one belongs to an earlier cell
        self._state = CellState(plan if any(item.status != "done" for item in plan) else ())
        self._activity = Activity(self._state)
        self._panel = Panel.current
        self._inbox = self._panel.inbox if self._panel else Inbox()
        self._slot: DisplaySlot | None = None
        self._live: RunningCell | None = None
        self._lock = threading.RLock()  # It guards the state and the activity.
        # This is not a threading.Event, whose lock an interrupt could leave held.
        self._is_changed = False
        self._over = threading.Event()
        self._draw_thread = threading.Thread(
            target=self._draw_loop, name="ctx-magic cell", daemon=True
        )

    def __enter__(self) -> Self:
        if self._kernel is None:
            return self
        self._slot = DisplaySlot(self._kernel, placeholder.claim())
        if has_user() and clicks.can_arrive(self._kernel):
            conversation = self._agent.conversation
            self._live = RunningCell(
                self._kernel, conversation, self._task, self._inbox, self._parts
            )
        if self._panel:
            self._panel.follow(self._live)
        self._draw_thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.allow_stop(False)
        self._over.set()
        try:
            if self._draw_thread.is_alive():
                self._draw_thread.join()
        finally:
            if self._live:
                self._live.close()
            self._show_outcome()
            if self._panel:
                self._panel.follow(None)

    def show(self, event: Event) -> None:
        if isinstance(event, Prompt | End) and self._live:
            self._live.allow_stop(isinstance(event, Prompt))
        with self._changing():
            self._state.add(event)
            if isinstance(event, Reply):
                self._activity.streamed = self._activity.notice = ""
        if isinstance(event, Observation):
            self.show_figures(event)

    def show_child(self, call: str, child: str, event: Event) -> None:
        with self._changing():
            self._state.add_of_child(call, child, event)

    def replaying(self, label: str, lines: Sequence[str] = ()) -> None:
        with self._changing():
            self._state.replaying, self._state.verdict = label, list(lines)

    def stream(self, text: str) -> None:
        with self._changing():
            self._activity.streamed += text

    def notify(self, message: str) -> None:
        with self._changing():
            self._activity.notice = redact(message)
            self._state.notices[self._activity.notice] = None

    def progress(self, label: str, done: float, total: float, detail: str = "") -> None:
        if self._kernel is None:
            return super().progress(label, done, total, detail)
        with self._changing():
            return self._activity.progress(label, done, total, detail)

    def steering(self) -> list[Note | Plan]:
        return self._inbox.take(self._agent.conversation.view.plan)

    def approve(self, action: Action) -> Decision:
        if (response := self._click(Question.about(action) if self._live else None)) is None:
            return super().approve(action)
        return Decision(response["choice"], response["text"].strip())

    def ask(self, question: str) -> str:
        response = self._click(Question("ask", question))
        return super().ask(question) if response is None else str(response["text"])

    def confirm(self, question: str) -> bool:
        response = self._click(Question("confirm", question))
        return super().confirm(question) if response is None else response["choice"] == "yes"

    def choose(self, question: str, choices: dict[str, str]) -> str:
        response = self._click(Question("choose", question, choices=choices))
        if response is None:
            return super().choose(question, choices)
        return response["choice"] if response["choice"] in choices else ""

    def _click(self, question: Question | None) -> Json | None:
        """Ask through the widget and return the response, or None if no widget can be used."""
        return self._live.ask(question, self._mark_changed) if self._live and question else None

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
        self._mark_changed()

    def _mark_changed(self) -> None:
        self._is_changed = True

    def _parts(self, dashboard: Dashboard) -> Json:
        with self._lock:
            parts = self._activity.parts(self._status())
            requests, summed = list(self._state.requests), self._state.totals
        return parts | dashboard.cache(requests, summed)

    def _status(self) -> str:
        if self._task.stop.is_set():
            return "Stopping"
        return "Waiting for you" if self._live and self._live.question else self._activity.status()

    def _draw_loop(self) -> None:
        is_stale, drawn = True, 0.0
        while not self._over.is_set():
            if self._is_changed:
                self._is_changed, is_stale = False, True
                for widget in (view.widget for view in (self._live, self._panel) if view):
                    widget.push()
            is_hidden = self._live is not None and self._live.widget.is_heard
            interval = BETWEEN_HIDDEN_DRAWS if is_hidden else 0
            if is_stale and time.monotonic() - drawn > interval:
                is_stale, drawn = False, time.monotonic()
                self._show_progress()
            self._over.wait(BETWEEN_DRAWS)

    def _show_progress(self) -> None:
        with self._lock:
            bundle = self._activity.bundle(self._status())
        if self._live:
            bundle["text/html"] = self._live.widget.hiding(bundle["text/html"])
        self._show_work(bundle)

    def _show_work(self, bundle: Json) -> None:
        """Show the steps, with the cost as metadata for the JupyterLab status bar to add up."""
        paid = self._state.paid
        metadata = {
            "ctx_magic": {"dollars": paid.dollars, "read": paid.read, "prompt": paid.prompt}
        }
        if self._slot:
            self._slot.show(bundle, metadata)
        else:
            display(bundle, raw=True)

    def _show_outcome(self) -> None:
        state, conversation = self._state, self._agent.conversation
        if not self._panel:  # An open panel keeps unsent notes for the next cell.
            unheard = [*self._inbox.notes, *map(str, self._inbox.edits)]
            state.notices |= {redact(f"The run ended before it heard: {u}"): None for u in unheard}
        self._show_work(static.work(state))
        if state.end and (state.requests or state.steps):
            can_rate = self._live and state.end.id  # a run that could not start is not journalled
            mount = stars.mount(conversation, state.end.id) if can_rate else EMPTY
            display(answer(state, state.end, self.root, mount), raw=True)
