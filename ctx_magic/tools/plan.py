"""The tool with which the model keeps its plan."""

from __future__ import annotations

from ctx_magic.journal.events import Plan, PlanItem
from ctx_magic.tools.base import Outcome, Step, tool


@tool()
def plan_update(step: Step, items: list[PlanItem]) -> Outcome:
    """Replace the plan, which the user sees."""
    step.record(Plan(items=tuple(items)))
    return Outcome("The plan is saved.")
