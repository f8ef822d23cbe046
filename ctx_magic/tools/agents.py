"""The tools that start sub-agents. The spawner does the work, since it needs the loop."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import StringConstraints

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.tools.base import Outcome, Spawner, Step, tool

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


@tool(task=2000)
def agent_delegate(
    step: Step,
    task: Words,
    mode: Literal["isolated", "shared"] = "isolated",
    output_schema: Json | None = None,
) -> Outcome:
    """Get a sub-agent's answer to a task. It sees this history only if shared, and gets copies of
    `variables` named in backticks. Calls run in parallel."""
    return _spawner(step).delegate(step, task, mode == "shared", output_schema)


@tool(prompt=2000)
def agent_map(step: Step, prompt: Words, over: Words, output_schema: Json | None = None) -> Outcome:
    """Run a prompt on each item of a file glob, list or DataFrame, in fresh contexts. Calling again
    skips finished items."""
    return _spawner(step).map(step, prompt, over, output_schema)


@tool()
def agent_plan(step: Step, note: str = "") -> Outcome:
    """Have the planner, if any, revise the plan."""
    return _spawner(step).plan(step, note)


@tool()
def agent_remember(step: Step, note: Words) -> Outcome:
    """Keep a finding or preference for later conversations."""
    return _spawner(step).remember(step, note)


def _spawner(step: Step) -> Spawner:
    if step.spawner is None:
        raise AgentError("This agent cannot start sub-agents. Do the work yourself.")
    return step.spawner
