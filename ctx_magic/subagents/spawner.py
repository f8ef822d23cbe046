"""Carries out the `agent_` tools: delegating, mapping, planning and remembering."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.context.recitation import checklist
from ctx_magic.errors import AgentError
from ctx_magic.execution.tracing.fingerprints import fingerprints
from ctx_magic.execution.tracing.mentions import expand
from ctx_magic.journal.events import Child, Json, Note, Plan, PlanItem, Trace
from ctx_magic.loop.run import Run
from ctx_magic.loop.turns import loop
from ctx_magic.subagents import knowledge
from ctx_magic.subagents.child import Assignment
from ctx_magic.subagents.maps.items import MapItems
from ctx_magic.subagents.maps.scheduler import MapRun
from ctx_magic.subagents.pool import Pool, open_tools
from ctx_magic.subagents.schemas import adapter_for
from ctx_magic.tools.answers import validated
from ctx_magic.tools.base import Outcome, Step
from ctx_magic.tools.host import Action

ISOLATED = (
    "You are a sub-agent. The agent that wrote this task sees only your final answer, so make it "
    "whole and brief, with its sources."
)
SHARED = (
    "You are now a sub-agent with a copy of the history above. Do the task below and nothing "
    "else. The agent that wrote it sees only your final answer, so make it whole and brief."
)
APART = " Your Python is a process of its own: the user gets its files, not its variables or plots."
PLANNER = (
    "You are now the planner, and do none of the work. Submit the whole plan for the user's "
    "latest request in a few short items. Mark as done only what the history shows to be done."
)
HAS_PLANNER = (
    "A planner keeps the plan, so do not call plan_update. Call agent_plan if the plan is wrong."
)
REPLAN_AFTER = 5  # turns


def lead(run: Run) -> str:
    """Run the loop for an agent that may start sub-agents, and return its answer.

    If a planner keeps the plan and some item is still open at the end, the planner revises it.
    """
    run.spawner = spawner = SubagentSpawner(run)
    text = loop(run)
    if run.settings.plan == "planner" and any(item.status != "done" for item in run.view.plan):
        spawner.replan()  # so that the plan which stays on show is true
    return text


@dataclass
class SubagentSpawner:
    """Starts one agent's sub-agents. It implements the `Spawner` protocol."""

    run: Run
    lineage: tuple[int, ...] = ()  # (2, 1) for the first sub-agent of the second
    numbers: Iterator[int] = field(default_factory=lambda: count(1))
    slot: tuple[Pool, int] | None = None  # Its pool and number, if it is one of several calls.
    planned: int | None = None  # the turn before which the planner last ran

    def delegate(self, step: Step, task: str, shared: bool, schema: Json | None) -> Outcome:
        lineage = (*self.lineage, self.slot[1] if self.slot else next(self.numbers))
        closed = ["agent_"] if len(lineage) >= self.run.settings.max_depth else []
        role = SHARED if shared else f"{self.run.view.standing}\n\n{ISOLATED}".strip()
        if self.slot:
            role += APART
        assignment = Assignment(
            name=".".join(map(str, lineage)),
            task=task,
            role=role,
            tools=open_tools(self.run, *closed),
            schema=adapter_for(schema),
            is_shared=shared,
            setup=lambda run: setattr(run, "spawner", SubagentSpawner(run, lineage)),
        )
        step.begin()
        child = self._send(assignment, step.call.id)
        text = child.text
        if child.status != "done":
            text = f"The sub-agent did not finish. {child.message}\n{text}".strip()
        elif assignment.schema:
            text = json.dumps(validated(assignment.schema, child.value), ensure_ascii=False)
        return Outcome(text, failed=child.status != "done")

    def together(self, steps: list[Step], work: Callable[[Step], None]) -> None:
        pool = Pool(self.run)
        pooled_steps = [
            replace(step, record=pool.record, spawner=replace(self, slot=(pool, number)))
            for step, number in zip(steps, self.numbers, strict=False)
        ]
        pool.work(work, pooled_steps)

    def map(self, step: Step, prompt: str, over: str, schema: Json | None) -> Outcome:
        values = self.run.host.python.variables()
        if over in values:  # the model is told only the shapes of variables, unless the user agrees
            step.approvals.require(
                Action(f"map {over}", f"Send the values in {over} to workers", prompt)
            )
        batch = MapItems.of(values.get(over, over), step.workspace, is_users=False)
        prefix = ".".join(map(str, (*self.lineage, next(self.numbers))))
        mapping = MapRun(self.run, prompt, batch, adapter_for(schema), step.call.id, f"{prefix}, ")
        if over in values:
            step.trace = Trace(variables=fingerprints({over: values[over]}))
        else:
            pattern = f"{over.rstrip('/')}/**" if step.workspace.resolve(over).is_dir() else over
            names = sorted(expand(pattern, step.workspace.root))
            step.trace = Trace(
                patterns={pattern: tuple(names)}, reads=batch.exports, searches=batch.searches
            )
        step.begin()
        mapping.run_all()
        return Outcome(mapping.digest()[1], failed=mapping.halt is not None)

    def plan(self, step: Step, note: str) -> Outcome:
        step.begin()
        self._revise(note, step.call.id)
        return Outcome(checklist(self.run.view.plan) or "The plan is empty.")

    def remember(self, step: Step, note: str) -> Outcome:
        role = "\n\n".join([knowledge.ROLE, knowledge.index(self.run)]).strip()
        tools = tuple(name for name in open_tools(self.run) if name == "file_read")
        step.begin()
        memories = self._consult("knowledge", role, note, knowledge.schema(), step.call.id, tools)
        return Outcome("\n".join(knowledge.save(self.run, memories)) or "Nothing was kept.")

    def prepare(self) -> None:
        run = self.run
        if not self.lineage and run.view.last_turn is None:
            self._say_once(knowledge.index(run))
        is_due = self.planned is None or run.turns >= self.planned + REPLAN_AFTER
        if run.settings.plan == "planner" and is_due:
            if self.planned is None:
                self._say_once(HAS_PLANNER)
            self.replan()

    def replan(self) -> None:
        """Have the planner revise the plan. If that fails, tell the user and go on."""
        try:
            self._revise("")
        except AgentError as error:  # the work can go on without a plan
            self.run.host.notify(str(error))

    def _say_once(self, text: str) -> None:
        if text and all(said.text != text for said in self.run.view.exchanges[-1].texts):
            self.run.record(Note(topic="loop", text=text))

    def _revise(self, note: str, call: str = "") -> None:
        self.planned, plan = self.run.turns, self.run.view.plan
        task = f"Revise the plan:\n{checklist(plan)}" if plan else "Write the plan."
        schema = TypeAdapter(tuple[PlanItem, ...])
        items = self._consult("planner", PLANNER, f"{task}\n{note}".strip(), schema, call)
        if items != plan:
            self.run.record(Plan(items=items, author="planner"))

    def _consult(
        self,
        name: str,
        role: str,
        task: str,
        schema: TypeAdapter[Any],
        call: str,
        tools: tuple[str, ...] = (),
    ) -> Any:
        """Run a sub-agent on a copy of this history, and return the value that it submits.

        Sharing the history lets it read the parent's cache. Raise `AgentError` if it does not
        finish.
        """
        child = self._send(Assignment(name, task, role, tools, schema, is_shared=True), call)
        if child.status != "done":
            raise AgentError(f"The {name} sub-agent did not finish. {child.message}")
        return validated(schema, child.value)

    def _send(self, assignment: Assignment, call: str) -> Child:
        pool = self.slot[0] if self.slot else Pool(self.run, is_lone=True)
        children = []

        def job(assignment: Assignment) -> None:
            pool.file(report := pool.start(assignment, call), call)
            children.append(report.child)

        if self.slot:
            job(assignment)
        else:
            pool.work(job, [assignment])
        return children[0]
