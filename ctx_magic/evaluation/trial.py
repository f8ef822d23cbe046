"""One run of one task in one arm, with nobody at hand."""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from ctx_magic.agent.agent import Agent
from ctx_magic.context.statistics import totals
from ctx_magic.errors import AgentError
from ctx_magic.evaluation.failure import Failure
from ctx_magic.evaluation.task_folder import TaskFolder
from ctx_magic.execution.python.process import ProcessPython
from ctx_magic.journal.events import Child, Event, Observation, Reply, StepRecord
from ctx_magic.loop.console import Console
from ctx_magic.loop.result import Result
from ctx_magic.models import Connection
from ctx_magic.models.base import Model, TooLong, User
from ctx_magic.settings import AgentSettings, listed
from ctx_magic.tools import TOOLS
from ctx_magic.tools.host import Action, Decision, NobodyToAsk


class Trial(BaseModel, frozen=True):
    """The record of one attempt at a task.

    It is first saved with no verdict and all its budget spent, in case the process is killed.
    """

    key: str  # This is the hash of all that shapes the run.
    task: str
    kind: str = "own"
    summary: str = ""
    prompts: list[str] = []
    arm: str
    repeat: int
    folder: str
    settings: dict[str, Any]
    dollars: float | None
    passed: bool | None = None  # It is None if the run ended through no fault of the model's.
    status: str = "killed"
    reason: str = ""
    failure: Failure = Failure()
    turns: int = 0  # Those of sub-agents are not counted.
    errors: int = 0  # This many tool calls failed.
    prompt_tokens: int = 0
    cached_tokens: int | None = None


def settings_for(arm: AgentSettings, own: dict[str, Any]) -> AgentSettings:
    """Return the arm's settings, overruled by the task's own, and without the browser tools."""
    settings = arm.replace(**own)
    prefixes = listed(settings.tools) or ("",)
    tools = [n for n in TOOLS if n.startswith(prefixes) and not n.startswith("browser_")]
    return settings.replace(tools=tools or "none")


def attempt(begun: Trial, folder: TaskFolder, settings: AgentSettings, model: Model) -> Trial:
    """Run the task in its folder, and return the trial with its measures and its verdict."""
    settings = settings.replace(workspace=folder.workspace.root)
    python, connection = (
        ProcessPython({}, folder.stop, folder.sandbox_command),
        _WatchedConnection(model),
    )
    agent = Agent.from_parts(settings, folder.workspace, python, connection)
    try:
        result = _converse(agent, folder)
    finally:
        python.close()
    events = agent.conversation.journal.events
    ended = begun.model_copy(update=_measures(events))
    reason = result.message.partition("%agent continue")[0].strip()  # there is no cell to go on
    verdict: dict[str, Any] = {"status": result.status, "reason": reason}
    if result.status == "done":
        try:
            reason = folder.why_it_fails(
                result.text if folder.task.schema is None else result.value
            )
            verdict |= {"passed": not reason, "reason": reason}
        except KeyboardInterrupt:
            verdict |= {"status": "interrupted"}
    elif result.status != "interrupted" and not (result.status == "failed" and connection.is_down):
        verdict |= {"passed": False}
    if verdict.get("passed") is False:
        verdict["failure"] = Failure.of(folder, result, events)
    return ended.model_copy(update=verdict)


def _converse(agent: Agent, folder: TaskFolder) -> Result:
    """Run the task's prompts in order on one budget, and return the last result."""
    host = _UnattendedHost(agent.python, agent.workspace.root)
    prompts, left = folder.task.prompts, agent.settings.budget
    for number, prompt in enumerate(prompts, 1):
        schema = folder.task.schema if number == len(prompts) else None
        task = agent.task(prompt, schema, budget=max(0, left))
        task.stop = folder.stop
        result = agent.perform(task, host)
        left -= result.cost or 0
        if result.status != "done":
            break
    return result


def _measures(events: list[Event]) -> dict[str, Any]:
    summed, usages = totals(events), [e.usage for e in events if isinstance(e, Reply)]
    steps = [step for event in events if isinstance(event, Child) for step in event.steps]
    calls: list[Observation | StepRecord] = [
        *(event for event in events if isinstance(event, Observation)),
        *steps,
    ]
    return {
        "dollars": summed.dollars,
        "turns": sum(isinstance(event, Reply) and event.purpose == "turn" for event in events),
        "errors": sum(call.failed and call.tool != "user_ask" for call in calls),
        "prompt_tokens": sum(usage.prompt for usage in usages),
        "cached_tokens": None if summed.hit_rate is None else sum(u.read or 0 for u in usages),
    }


class _UnattendedHost(Console):
    """The host of a run with no user. It shows no notices, and refuses to raise any limit.

    It approves code, commands, sending the history, and reads and writes inside the task's folder.
    """

    def approve(self, action: Action) -> Decision:
        verb, _, path = action.grant.partition(" ")
        is_inside = verb in ("read", "write") and self.root in Path(path).parents
        if is_inside or verb in ("python", "shell", "history"):
            return Decision("once")
        return Decision("no", "This task keeps to its own folder.")

    def ask(self, question: str) -> str:
        raise NobodyToAsk

    def confirm(self, question: str) -> bool:
        return False

    def notify(self, message: str) -> None:
        pass

    def progress(self, label: str, done: float, total: float, detail: str = "") -> None:
        pass


class _WatchedConnection(Connection):
    """A connection that always gives the study's model, and notes if its last request failed.

    `is_down` lets a trial tell an outage of the endpoint from a failure at the task.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model, self.is_down = model, False

    def to(self, settings: AgentSettings, user: User | None = None) -> Model:
        return cast(Model, self)

    def send(self, *arguments: Any) -> Reply:
        try:
            reply = self._model.send(*arguments)
        except AgentError as error:
            self.is_down = not isinstance(error, TooLong)
            raise
        self.is_down = False
        return reply

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)
