"""Runs one sub-agent from start to end."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Child, End, Event, Observation, Reply
from ctx_magic.journal.steps import changes_in
from ctx_magic.journal.store import Store
from ctx_magic.loop.citations import checked
from ctx_magic.loop.conversation import Conversation
from ctx_magic.loop.prompts import check_length, new_prompt
from ctx_magic.loop.run import Run, ending
from ctx_magic.loop.steps import close_calls
from ctx_magic.loop.turns import loop
from ctx_magic.settings import AgentSettings
from ctx_magic.subagents.report import SubagentReport
from ctx_magic.tools.host import NobodyToAsk

HANDED_OVER = "This call is with a sub-agent."


@dataclass(frozen=True)
class Assignment:
    """A sub-agent's task, and the tools and history that it gets for it."""

    name: str
    task: str
    role: str  # The instructions that come before the task.
    tools: tuple[str, ...]
    schema: TypeAdapter[Any] | None = None
    is_shared: bool = False  # it begins with the parent's whole history
    reply_tokens: int = 8000  # modest, since the dollars for them are reserved
    is_common: bool = False  # others have the same task
    setup: Callable[[Run], None] = field(default=lambda run: None)  # called before its first turn


def child_settings(settings: AgentSettings, assignment: Assignment) -> AgentSettings:
    """Return a sub-agent's settings.

    One that shares its parent's history must not compact to save money, since that would give up
    the parent's cache.
    """
    own = {"compaction": "full"} if assignment.is_shared else {}
    return settings.replace(tools=assignment.tools or "none", plan="none", **own)


def run_child(
    parent: Run, assignment: Assignment, history: list[Event], **own: Any
) -> SubagentReport:
    """Run a sub-agent and return its report.

    `own` holds the fields of its `Run` that differ from the parent's, such as its host.
    """
    home = parent.conversation.store
    slug = re.sub(r"\W", "-", assignment.name)
    store = Store(home.root, f"{home.name}/agents/{slug}-{secrets.token_hex(3)}")
    run = replace(
        parent,
        conversation=Conversation(store),
        approvals=parent.approvals.through(own["host"]),
        schema=assignment.schema,
        usual_reply=assignment.reply_tokens,
        turns=0,
        spawner=None,
        **own,
    )
    conversation, needed_user = run.conversation, False
    _inherit(conversation, history)
    with conversation.writing():
        for call in conversation.view.exchanges[-1].unanswered:
            conversation.record(Observation(call=call.id, tool=call.name, text=HANDED_OVER))
        origin = len(conversation.journal.events)
        try:
            _begin(run, assignment)
            text = loop(run)
            end = End(status="done", text=text, citations=checked(run, text))
        except (AgentError, KeyboardInterrupt) as error:
            end, needed_user = ending(error), isinstance(error, NobodyToAsk)
        for observation in close_calls(conversation):
            run.host.show(observation)
        message = end.message.partition(" %agent continue")[0]  # that is for the topmost agent
        run.record(end.model_copy(update={"message": message}))
    report = SubagentReport.of(assignment.name, run, conversation.journal.events[origin:])
    for change in changes_in([report.child]):  # for the parent's undo and replay
        for version in (change.before or "", change.after):
            if store.has_version(version) and not home.has_version(version):
                home.keep_version(store.version(version), change.path)
    return replace(report, needed_user=needed_user)


def own_events(branch: list[Event]) -> list[Event]:
    """Return a history without the records of sub-agents, which the model never sees."""
    return [e for e in branch if not (isinstance(e, Child) or (isinstance(e, Reply) and e.agent))]


def _inherit(conversation: Conversation, history: list[Event]) -> None:
    if history:
        conversation.store.create()
        with conversation.journal.locked():
            head = None
            for event in history:
                head = conversation.journal.copy_in(event, head, trusted=False).id


def _begin(run: Run, assignment: Assignment) -> None:
    check_length(run, assignment.task)
    run.note_setup()
    prompt = new_prompt(run, assignment.task, [assignment.role])
    run.record(prompt.model_copy(update={"is_common": assignment.is_common}))
    assignment.setup(run)
