"""The state of one cell, built up from its events. The views read it and never change it."""

from __future__ import annotations

import json
from collections import deque
from dataclasses import dataclass, field

from ctx_magic.context.statistics import Ledger, Totals, totals
from ctx_magic.evidence.bindings import plain, plain_value
from ctx_magic.evidence.shown import of_last_run
from ctx_magic.journal.events import (
    Begun,
    Call,
    Child,
    Compaction,
    End,
    Event,
    Note,
    Observation,
    Plan,
    PlanItem,
    Prompt,
    Refresh,
    Reply,
    Summary,
)
from ctx_magic.journal.steps import CODE, as_begun
from ctx_magic.loop.steps import AFTER_DENIAL, CUT_SHORT, NOT_RUN
from ctx_magic.notebook.views.markup import dollars, footer
from ctx_magic.notebook.views.variables import worth_listing
from ctx_magic.workspace.paths import without_hashes

MAX_GIST = 64  # characters
MAX_SUBAGENT_STEPS = 6


@dataclass
class SubagentState:
    """A sub-agent's cost, status and latest steps, each as a tool name and a short argument."""

    spending: Totals = field(default_factory=Totals)
    lines: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=MAX_SUBAGENT_STEPS))
    steps: int = 0
    status: str = "running"


@dataclass
class StepState:
    """One tool call, with its result and the sub-agents that it started."""

    call: Call
    number: int = 0  # by which a number names it as its source
    began: float | None = None
    result: Observation | None = None
    children: dict[str, SubagentState] = field(default_factory=dict)

    @property
    def mishap(self) -> str:
        """Why the step has no good result: "declined", "stopped", "not run" or "failed"."""
        if not (self.result and self.result.failed):
            return ""
        if self.result.text in (NOT_RUN, AFTER_DENIAL):
            return "not run"
        if self.result.declined:
            return "declined"
        is_stopped = self.result.cut_short and self.result.text.startswith(CUT_SHORT)
        return "stopped" if is_stopped else "failed"


@dataclass
class Remark:
    """Text between steps, written by the model or by the user."""

    text: str
    is_users: bool = False
    is_answer: bool = False  # It stays whole, and outside the folded steps.


class CellState:
    """The plan, steps, cost and outcome of the run in one cell."""

    def __init__(self, plan: tuple[PlanItem, ...] = ()) -> None:
        self.notices: dict[str, None] = {}
        self.replaying = ""  # the label of the replay, for as long as it lasts
        self.verdict: list[str] = []  # what the replay checked, and what it found
        self.is_stale = False  # The replayed answer may be out of date.
        self.paid = Totals()  # This leaves out replayed requests.
        self._first_plan = plan
        self._begin()

    def _begin(self) -> None:
        self.plan = self._first_plan
        self.steps: list[StepState | Remark] = []
        self.requests: list[Event] = []  # replies, and the reductions between them
        self.items: list[Child] = []  # Only a `--map` cell has items.
        self.end: End | None = None
        self.refresh: Refresh | None = None
        self._ledger = Ledger()  # This includes replayed requests.
        self._by_call: dict[str, StepState] = {}
        self._results = 0
        self._pending_text = ""
        self._since_work: list[Remark] = []  # what the model has written since its last real step
        self._codes: list[str] = []
        self._variables_before: dict[str, str] = {}

    def add(self, event: Event) -> None:
        if isinstance(event, Prompt) and not event.continues and not self.paid.prompt:
            self._begin()  # The run starts over, so drop what was replayed.
        if isinstance(event, Prompt):
            self._ledger.add(event)
        if isinstance(event, Prompt) and not event.continues:
            self._variables_before = event.variables
        if isinstance(event, Reply | Compaction | Summary):
            self.requests.append(event)
        if isinstance(event, Reply):
            self._count(event)
            if event.purpose == "turn":
                self._turn(event)
        elif isinstance(event, Begun) and event.call in self._by_call:
            step = self._by_call[event.call]
            step.call, step.began = as_begun(step.call, event), event.time
        elif isinstance(event, Observation) and event.call in self._by_call:
            self._results += 1
            step = self._by_call[event.call]
            step.result, step.number = event, self._results
        elif isinstance(event, Note) and event.topic == "user":
            self._keep_answers()
            self.steps.append(Remark(event.text, is_users=True))
        elif isinstance(event, Note) and event.topic == "loop" and self._pending_text:
            self.steps.append(Remark(self._pending_text))  # The loop has sent this draft back.
            self._pending_text = ""
        elif isinstance(event, Child):  # A replay sends only this event for a sub-agent.
            if event.duplicate_of is None:
                self.add_of_child(event.call, event.name, event)
        elif isinstance(event, Plan):
            self.plan = event.items
            if event.author == "user":
                self._keep_answers()
        elif isinstance(event, Refresh):
            self.refresh = event
        elif isinstance(event, End):
            self.end = event
            if self._pending_text == event.text or event.bindings is not None:
                self._pending_text = ""
            self._since_work = [r for r in self._since_work if r.text != event.text]
            self._keep_answers()
            if event.bindings is not None:  # Its text holds the earlier answers too.
                for remark in self.answers:
                    remark.is_answer = False

    def number_after(self, history: list[Event]) -> None:
        """Number the steps on from those of the stopped run with which this history ends."""
        self._results = sum(isinstance(event, Observation) for event in of_last_run(history))

    def add_of_child(self, call: str, name: str, event: Event) -> None:
        """Take in an event of the sub-agent `name`, which the tool call `call` started."""
        if call not in self._by_call:  # a planner and the items of `--map` work for no call
            self._add_step(Call(id=call, name="Delegated", input={}))
        child = self._by_call[call].children.setdefault(name, SubagentState())
        if isinstance(event, Reply):
            self._count(event)
            child.spending += totals([event])
            child.lines += [(call.name, gist(call)) for call in event.calls]
            child.steps += len(event.calls)
        elif isinstance(event, End | Child):
            child.status = event.status
        if isinstance(event, Child):
            self._ledger.add(event)
            own = (s for s in event.steps if s.tool == "python_run" and not s.process)
            self._codes += [step.argument for step in own]
        if isinstance(event, Child) and event.position is not None and not call:
            self.items.append(event)
        if isinstance(event, Child) and not child.steps:  # it is replayed, or was done before
            child.lines += [(step.tool, _shortened(step.argument)) for step in event.steps]
            child.steps = len(event.steps)

    @property
    def totals(self) -> Totals:
        return self._ledger.totals

    @property
    def overall(self) -> Totals:
        """The totals of this cell's own requests, whether they were paid now or replayed."""
        return self._ledger.own

    @property
    def label(self) -> str:
        """The label that says how the answer was obtained. It is empty for an ordinary run."""
        if self.replaying:
            return self.replaying
        if self.refresh and self.paid.prompt and self.end and self.end.status == "done":
            return "Refreshed: the steps were run again, and the model revised the answer"
        if self.refresh:
            return "Refreshed: the recorded steps were run again"
        return "Partly replayed" if self.paid.prompt < self.overall.prompt else ""

    @property
    def cost(self) -> str:
        """The footer, which tells what was paid now from what was paid before."""
        line, paid = footer(self.totals), self.paid.dollars
        if self.replaying:
            return f"When recorded: {line}" if self.totals.prompt else "Nothing paid now"
        is_mixed = self.paid.prompt < self.totals.prompt and paid is not None
        return line + (f" · {dollars(paid or 0)} paid now" if is_mixed else "")

    @property
    def answers(self) -> list[Remark]:
        """The texts that the model gave as answers earlier in the run, apart from its final one."""
        return [step for step in self.steps if isinstance(step, Remark) and step.is_answer]

    def listed(self, variables: dict[str, str]) -> dict[str, str]:
        """Return the changed variables without the run's imports and loop counters."""
        return worth_listing(variables, self._codes, self._variables_before)

    @property
    def calls(self) -> list[StepState]:
        return [step for step in self._by_call.values() if step.call.id]

    @property
    def children(self) -> int:
        return sum(len(step.children) for step in self._by_call.values())

    def _count(self, reply: Reply) -> None:
        self._ledger.add(reply)
        if not self.replaying:
            self.paid += totals([reply])

    def _turn(self, reply: Reply) -> None:
        self._flush_pending_text()
        if reply.notes:
            self.steps.append(notes := Remark(plain(reply.notes)))
            if reply.calls:  # Current models send all text beside a call in this form.
                self._since_work.append(notes)
        self._pending_text = plain(reply.text)
        if reply.calls:
            self._flush_pending_text()
        for call in reply.calls:
            shown = call.input if call.name in CODE else plain_value(call.input)
            self._add_step(call.model_copy(update={"input": shown}))
            if call.name == "python_run":
                self._codes.append(str(call.input.get("code", "")))
            if not call.name.startswith("plan_"):
                self._since_work = []

    def _keep_answers(self) -> None:
        """Mark as answers all that the model has written since its last call that did real work.

        This is called when the run ends or the user steps in. Calls to the plan's tools are not
        work.
        """
        self._flush_pending_text()
        for remark in self._since_work:
            remark.is_answer = True
        self._since_work = []

    def _flush_pending_text(self) -> None:
        """Show the last reply's text as a remark, since the run went on after it."""
        if self._pending_text:
            self.steps.append(remark := Remark(self._pending_text))
            self._since_work.append(remark)
        self._pending_text = ""

    def _add_step(self, call: Call) -> None:
        self.steps.append(self._by_call.setdefault(call.id, StepState(call)))


def gist(call: Call) -> str:
    """Return a short form of the call's first argument, for the title of its step."""
    first = next(iter(call.input.values()), "")
    if isinstance(first, list) and call.name == "plan_update":
        done = sum(isinstance(item, dict) and item.get("status") == "done" for item in first)
        return f"{done} of {len(first)} done"
    return _shortened(first if isinstance(first, str) else json.dumps(first, ensure_ascii=False))


def _shortened(text: str) -> str:
    lines = (" ".join(line.split()) for line in without_hashes(text[:400]).splitlines())
    words = " ↵ ".join(filter(None, lines))
    return words[:MAX_GIST] + "…" if len(words) > MAX_GIST else words
