"""Show a run in a notebook cell, and put its questions to the user.

The cell's outputs are, in order, the steps, the widget, what the steps displayed, and the answer.
The steps are kept up to date while the widget hides them, so that a save in mid-run holds them.
Events only note that something changed. One thread draws, at most ten times a second.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from markupsafe import Markup

from ctx_magic.agent.agent import Agent, Task
from ctx_magic.execution.output import Output
from ctx_magic.execution.python import current_shell
from ctx_magic.journal.events import (
    End,
    Event,
    Json,
    Note,
    Observation,
    Plan,
    PlanItem,
    Prompt,
    Reply,
)
from ctx_magic.journal.steps import CODE
from ctx_magic.loop.console import Console, has_user, plots, visible
from ctx_magic.loop.result import numbers_of
from ctx_magic.notebook import placeholder
from ctx_magic.notebook.display_slot import CellOutputs, DisplaySlot
from ctx_magic.notebook.views import static
from ctx_magic.notebook.views.activity import Activity
from ctx_magic.notebook.views.answer import answer
from ctx_magic.notebook.views.cell_state import CellState
from ctx_magic.notebook.views.displays import safe_display
from ctx_magic.notebook.views.escaping import EMPTY
from ctx_magic.notebook.views.proposals import offer
from ctx_magic.notebook.widgets import clicks, stars
from ctx_magic.notebook.widgets.adjustments import Inbox
from ctx_magic.notebook.widgets.bars import finished_charts
from ctx_magic.notebook.widgets.dashboard import Dashboard
from ctx_magic.notebook.widgets.mirror import output_mirror
from ctx_magic.notebook.widgets.panel import Panel
from ctx_magic.notebook.widgets.questions import Question
from ctx_magic.notebook.widgets.review import Review
from ctx_magic.notebook.widgets.running_cell import RunningCell
from ctx_magic.replay.recordings import opens_run
from ctx_magic.subagents.maps.job import MapJob
from ctx_magic.tools import proposals
from ctx_magic.tools.host import Action, Decision
from ctx_magic.workspace.secrets import redact

BETWEEN_DRAWS = 0.1  # seconds
BETWEEN_HIDDEN_DRAWS = 1.0
TURN = Markup('<button class="ctx-turn" hidden>Turn into code</button>')  # The extension shows it.

# The notes and edits that came too late, by the time of the prompt whose run stopped early.
_unheard: dict[float, Inbox] = {}


class CellHost(Console):
    """A host that draws in the cell. Where no widget works, it asks as the console does."""

    def __init__(self, agent: Agent, task: Task) -> None:
        super().__init__(agent.python, agent.workspace.root)
        self._agent, self._task = agent, task
        self._kernel = getattr(current_shell(), "kernel", None)  # a terminal has none
        self._state = CellState(_open_plan(agent, task))
        self._activity = Activity(self._state)
        self._panel = Panel.current
        self._inbox = self._panel.inbox if self._panel else Inbox()
        self._outputs = CellOutputs()
        self._slot: DisplaySlot | None = None
        self._is_mirrored = False  # Whether pages can be given a copy of the outputs.
        self._typed_question: Question | None = None  # the one that waits on `input()`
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
        self._slot = self._outputs.slot(self._kernel, placeholder.claim())
        if has_user() and clicks.can_arrive(self._kernel):
            conversation = self._agent.conversation
            self._live = RunningCell(
                self._kernel, self._outputs, conversation, self._task, self._inbox, self._parts
            )
            if self._slot.request.is_jupyterlab:
                self._is_mirrored = True
                output_mirror().begin(self._slot.request, self._outputs)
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
            self._keep_unheard()
            self._show_outcome()
            if self._is_mirrored:
                output_mirror().end(self._outputs.key)
            if self._panel:
                self._panel.follow(None)

    def show(self, event: Event) -> None:
        if isinstance(event, Prompt | End) and self._live:
            self._live.allow_stop(isinstance(event, Prompt))
        with self._changing():
            self._state.add(event)
            if isinstance(event, Prompt) and event.continues:
                self._state.number_after(self._agent.conversation.journal.branch(event.parent))
            if isinstance(event, Reply):
                self._activity.streamed = self._activity.notice = ""
            elif isinstance(event, Observation):
                self._activity.output = None
                self._activity.poll()
        if isinstance(event, Observation) and event.tool == "python_run":
            self._show_displays(event)

    def show_review(self, review: Review) -> None:
        """Add a map's table below the outputs of the run, which has ended."""
        review.show(self._outputs)
        if self._is_mirrored:
            output_mirror().widget.push()

    def watch(self, output: Output) -> None:
        with self._changing():
            self._activity.output = output

    def show_child(self, call: str, child: str, event: Event) -> None:
        with self._changing():
            self._state.add_of_child(call, child, event)

    def replaying(self, label: str, lines: Sequence[str] = (), *, is_stale: bool = False) -> None:
        with self._changing():
            self._state.replaying, self._state.verdict = label, list(lines)
            self._state.is_stale = is_stale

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
        if _unheard:
            self._inbox.adopt(_unheard.pop(self._asked_at(), Inbox()))
        return self._inbox.take(self._agent.conversation.view.plan)

    def approve(self, action: Action) -> Decision:
        question = Question.about(action)
        if self._click(question):
            return question.decision()
        if self._slot and self._slot.request.cell:  # VS Code's input box would flatten the code.
            action = replace(action, detail="")
        with self._typing(question):
            return super().approve(action)

    def ask(self, question: str) -> str:
        if response := self._click(asked := Question("ask", question)):
            return str(response["text"])
        with self._typing(asked):
            return super().ask(question)

    def confirm(self, question: str) -> bool:
        if response := self._click(asked := Question("confirm", question)):
            return bool(response["choice"] == "yes")
        with self._typing(asked):
            return super().confirm(question)

    def choose(self, question: str, choices: dict[str, str]) -> str:
        if response := self._click(asked := Question("choose", question, choices=choices)):
            return response["choice"] if response["choice"] in choices else ""
        with self._typing(asked):
            return super().choose(question, choices)

    def _click(self, question: Question) -> Json | None:
        """Ask through the widget and return the response, or None if no widget can be used."""
        return self._live.ask(question, self._mark_changed) if self._live else None

    @contextmanager
    def _typing(self, question: Question) -> Iterator[None]:
        """Show the question in the cell while its answer is typed."""
        self._typed_question = question
        try:
            if self._slot and has_user():
                self._poll()
                self._show_progress()
            yield
        finally:
            self._typed_question = None
            self._mark_changed()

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
        is_asking = self._typed_question or (self._live and self._live.question)
        return "Waiting for you" if is_asking else self._activity.status()

    @property
    def _is_hidden(self) -> bool:
        """Whether the widget hides the plain output, which then shows only if contact is lost."""
        return bool(self._live and self._live.widget.is_heard and not self._typed_question)

    def _draw_loop(self) -> None:
        is_stale, was_hidden, drawn = True, False, 0.0
        while not self._over.is_set():
            self._poll()
            if self._is_changed:
                self._is_changed, is_stale = False, True
                for widget in (view.widget for view in (self._live, self._panel) if view):
                    widget.push()
            is_hidden = self._is_hidden
            interval = BETWEEN_HIDDEN_DRAWS if is_hidden else 0
            if is_hidden != was_hidden or (is_stale and time.monotonic() - drawn > interval):
                is_stale, was_hidden, drawn = False, is_hidden, time.monotonic()
                self._show_progress()
            if self._is_mirrored:
                output_mirror().widget.push()
            self._over.wait(BETWEEN_DRAWS)

    def _poll(self) -> None:
        """Look for the changes that no event announces."""
        advice = self._live.connection.advice() if self._live else ""
        with self._lock:
            if self._activity.poll() or advice != self._activity.advice:
                self._activity.advice = advice
                self._mark_changed()

    def _show_progress(self) -> None:
        with self._lock:
            question = self._typed_question
            status = None if self._is_hidden else self._status()
            bundle = self._activity.bundle(status, question.static_html() if question else EMPTY)
            if self._live and not question:
                bundle["text/html"] = self._live.widget.hiding(bundle["text/html"])
            self._show_work(bundle)

    def _show_displays(self, observation: Observation) -> None:
        is_foreign = observation.id in self._agent.conversation.journal.foreign
        for bundle in plots(observation, self.root):
            self._outputs.display(bundle)
        for bundle in observation.details.get("displays", ()):
            self._outputs.display(safe_display(bundle, is_foreign=is_foreign))

    def _show_work(self, bundle: Json) -> None:
        """Show the steps, with the cost as metadata for the JupyterLab status bar to add up."""
        paid = self._state.paid
        cost = {"dollars": paid.dollars, "read": paid.read, "prompt": paid.prompt}
        metadata = {"ctx_magic": {"run": self._outputs.key, **cost}}
        if self._slot:
            self._slot.show(bundle, metadata)
        else:
            self._outputs.display(bundle)

    def _asked_at(self) -> float:
        """Return the time of the run's prompt, which the runs that continue it share."""
        prompts = filter(opens_run, reversed(self._agent.conversation.branch()))
        return next((prompt.time for prompt in prompts), 0)

    def _keep_unheard(self) -> None:
        """Show what the user typed too late for the run, and keep it for the run's continuation.

        An open panel's inbox outlasts the run, and goes to whichever cell is next.
        """
        inbox, state = self._inbox, self._state
        waiting = [] if self._panel else [*inbox.notes, *map(str, inbox.edits)]
        unsent, inbox.draft = [inbox.draft] if inbox.draft else [], ""
        if waiting and state.end and state.end.status != "done":
            inbox.adopt(_unheard.get(self._asked_at(), Inbox()))
            _unheard[self._asked_at()] = inbox
            self.notify(f"To be sent when this run goes on: {'; '.join(waiting)}")
        else:
            unsent[:0] = waiting
        if unsent:
            self.notify(f"The run ended before this was sent: {'; '.join(unsent)}")

    def _show_outcome(self) -> None:
        state, conversation = self._state, self._agent.conversation
        if self._activity.advice:
            state.notices[self._activity.advice] = None
        self._show_work(static.work(state, self._pickable))
        for remark in state.answers:
            self._outputs.display(static.earlier_answer(remark))
        if state.end and (state.requests or state.steps):
            can_rate = self._live and state.end.id  # a run that could not start is not journalled
            mount = stars.mount(conversation, state.end.id) if can_rate else EMPTY
            mount += self._turn_button()
            end = state.end.model_copy(update={"variables": state.listed(state.end.variables)})
            numbers = numbers_of(conversation, end) if end.id else []
            self._outputs.display(answer(state, end, self.root, mount, numbers))
        self._offer_proposals()
        if state.end and state.end.status != "done":
            self._outputs.note_error(state.end.message)

    def _turn_button(self) -> Markup:
        page, state = self._task.notebook, self._state
        is_agent_cell = page and page.cells and page.cells[page.index].agent_parts()
        has_code = any(step.call.name in CODE for step in state.calls)
        is_done = state.end and state.end.status == "done"
        return TURN if is_agent_cell and has_code and is_done else EMPTY

    def _offer_proposals(self) -> None:
        """Without the extension, a front end can take one text as a new cell, which is not run."""
        made = proposals.made_in(step.result for step in self._state.calls if step.result)
        if not made:
            return
        self._outputs.display(offer(made))
        has_extension = self._task.notebook and self._task.notebook.origin == "browser"
        is_live = not self._state.label
        if is_live and not has_extension and [proposal.kind for proposal in made] == ["code"]:
            current_shell().set_next_input(visible(made[0].after))

    def _pickable(self, chart: Markup) -> Markup:
        if not self._is_mirrored or isinstance(self._task.work, MapJob):
            return chart
        state = self._state
        return finished_charts().mount(
            self._agent.conversation, state.requests, state.totals, chart
        )


def _open_plan(agent: Agent, task: Task) -> tuple[PlanItem, ...]:
    """Return the unfinished plan that the run takes over, if any. A map takes over none."""
    plan = agent.conversation.view.plan
    is_open = any(item.status != "done" for item in plan)
    return plan if is_open and not isinstance(task.work, MapJob) else ()
