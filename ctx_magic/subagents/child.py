"""Runs one sub-agent from start to end."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Begun, Child, Event, Mask, Note, Observation, Reply
from ctx_magic.journal.steps import changes_in
from ctx_magic.journal.store import Store
from ctx_magic.loop.answer import answer_in
from ctx_magic.loop.checks import checked
from ctx_magic.loop.conversation import Conversation
from ctx_magic.loop.prompts import check_length, new_prompt
from ctx_magic.loop.result import is_delivery
from ctx_magic.loop.run import Run, ending
from ctx_magic.loop.steps import answer_calls, close_calls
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
    prepare: Callable[[Run], None] = field(
        default=lambda run: None
    )  # also called when it is resumed
    # It returns why an answer is sent back, or "". If no better one comes, that answer stands.
    review: Callable[[Run], str] = field(default=lambda run: "")
    store: str = ""  # If it is set, the sub-agent can be paused and resumed from this store.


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

    `own` holds the fields of its `Run` that differ from the parent's, such as its host. The saved
    versions of the files that it changed are copied to the parent's store, for undo and replay.
    """
    home = parent.conversation.store
    store = Store(home.root, assignment.store or store_name(home, assignment.name))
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
    assignment.prepare(run)
    _inherit(conversation, history)
    with conversation.writing():
        if history:
            for call in conversation.view.exchanges[-1].unanswered:
                conversation.record(Observation(call=call.id, tool=call.name, text=HANDED_OVER))
        origin = 1 if assignment.store else len(conversation.journal.events)
        if not (assignment.store and run.view.end):
            needed_user = _work(run, assignment)
    report = SubagentReport.of(assignment.name, run, conversation.since(origin - 1))
    for change in changes_in([report.child]):  # for the parent's undo and replay
        for version in (change.before or "", change.after):
            if store.has_version(version) and not home.has_version(version):
                home.keep_version(store.version(version), change.path)
    return replace(report, needed_user=needed_user)


def store_name(home: Store, name: str) -> str:
    """Return the name of a new store for a sub-agent, inside its parent's."""
    slug = re.sub(r"\W", "-", name)
    return f"{home.name}/agents/{slug}-{secrets.token_hex(3)}"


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


def _work(run: Run, assignment: Assignment) -> bool:
    """Start or resume a sub-agent, run its loop, and record its `End`.

    Return whether it stopped because it needed a user and there was none. A sub-agent that can be
    resumed raises in that case, or on an interrupt, and records no `End`.
    """
    needed_user = False
    try:
        if assignment.store and any(isinstance(e, Mask) for e in run.conversation.branch()):
            # A mask is the last thing recorded before a first request.
            text = _take_up(run)
        else:
            run.conversation.move_to(0 if assignment.store else run.conversation.head)
            _begin(run, assignment)
            text = ""
        text = _reviewed(run, assignment, text)
        end = checked(run, text)
    except (AgentError, KeyboardInterrupt) as error:
        if assignment.store and isinstance(error, KeyboardInterrupt | NobodyToAsk):
            raise  # It stays open, so that what was paid for is not lost.
        end, needed_user = ending(error), isinstance(error, NobodyToAsk)
    for observation in close_calls(run.conversation):
        run.host.show(observation)
    message = end.message.partition(" %agent continue")[0]  # that is for the topmost agent
    run.record(end.model_copy(update={"message": message}))
    return needed_user


def _reviewed(run: Run, assignment: Assignment, answer: str) -> str:
    """Run the loop until the assignment's review accepts an answer, and return that answer.

    A given `answer` is reviewed first. When the turns run out, the latest answer stands. If the
    loop fails after a value was submitted, return that value as JSON.
    """
    try:
        answer = answer or loop(run)
        while run.turns < run.settings.max_turns and (objection := assignment.review(run)):
            run.record(Note(topic="loop", text=objection))
            answer = loop(run)
    except AgentError:
        delivered = [e for e in _own_run(run) if isinstance(e, Observation) and is_delivery(e)]
        if not delivered:
            raise
        return json.dumps(delivered[-1].details["value"], ensure_ascii=False)
    return answer


def _own_run(run: Run) -> list[Event]:
    return run.conversation.since(run.view.prompt.id if run.view.prompt else None)


def _take_up(run: Run) -> str:
    """Resume a sub-agent by running the tool calls that its last turn left open.

    Return its answer if that turn gave one, and otherwise "".
    """
    events = _own_run(run)
    run.turns = sum(isinstance(event, Reply) and event.purpose == "turn" for event in events)
    begun = {event.call for event in events if isinstance(event, Begun)}
    if any(call.id in begun for call in run.view.exchanges[-1].unanswered):
        close_calls(run.conversation)  # What may have had effects is not done again.
    answer_calls(run)
    last = run.view.exchanges[-1]
    return answer_in(run, last.reply) if last.reply and not last.texts else ""


def _begin(run: Run, assignment: Assignment) -> None:
    check_length(run, assignment.task)
    run.note_setup()
    prompt = new_prompt(run, assignment.task, [assignment.role])
    run.record(prompt.model_copy(update={"is_common": assignment.is_common}))
    assignment.setup(run)
