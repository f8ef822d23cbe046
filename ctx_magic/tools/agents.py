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
    """Give a task to a sub-agent, and get back only its answer, or a value that fits a JSON schema.
    isolated sees the task alone; shared also sees this history. Calls in one turn run at once, each
    with its own Python and copies of the `variables` that it names."""
    return _spawner(step).delegate(step, task, mode == "shared", output_schema)


@tool(prompt=2000)
def agent_map(step: Step, prompt: Words, over: Words, output_schema: Json | None = None) -> Outcome:
    """Run a prompt on each item in a fresh context. `over` is a file glob, or the name of a list or
    DataFrame. Results go to a file. A second call redoes only unfinished or changed items."""
    return _spawner(step).map(step, prompt, over, output_schema)


@tool()
def agent_plan(step: Step, note: str = "") -> Outcome:
    """Have the planner revise the plan. Open only when the harness says that there is one."""
    return _spawner(step).plan(step, note)


@tool()
def agent_remember(step: Step, note: Words) -> Outcome:
    """Keep a lasting finding or a preference of the user's for later conversations."""
    return _spawner(step).remember(step, note)


def _spawner(step: Step) -> Spawner:
    if step.spawner is None:
        raise AgentError("This agent cannot start sub-agents. Do the work yourself.")
    return step.spawner
