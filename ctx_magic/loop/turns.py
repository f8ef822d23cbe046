"""The loop: make room, ask the model, run its calls, and again."""

from __future__ import annotations

import time

from ctx_magic.context import compaction, masking, repetition
from ctx_magic.context.projection import project
from ctx_magic.context.recitation import recitation, recited
from ctx_magic.context.request import Request
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Compaction, Note, Plan, Reply
from ctx_magic.loop.answer import answer_in
from ctx_magic.loop.budget import BudgetSpent
from ctx_magic.loop.checks import correction_request
from ctx_magic.loop.keepalive import cache_kept
from ctx_magic.loop.reduction import make_room
from ctx_magic.loop.requests import ask, worst_case
from ctx_magic.loop.run import ROOMY_REPLY, Run, Stopped
from ctx_magic.loop.run_limits import approaching_limit, stopped_at, user_extends
from ctx_magic.loop.steps import answer_calls
from ctx_magic.models.base import UNREADABLE, FeatureDropped, ThinkingRefused, TooLong
from ctx_magic.models.capabilities import other_model
from ctx_magic.settings import listed

TRIES = 5  # the most attempts to get one usable reply
MAX_DROPPED = 12  # the most features that a server may refuse meanwhile, which use up no attempt
REMINDERS = 3  # the most times that the model is reminded to answer
PLAN_TOOLS = {"self": "plan_update", "planner": "agent_plan"}  # by who keeps the plan
LAST_TURN = "This is your last turn before a limit. Say what you have found and what is left to do."
LAST_DELIVERY = "This is your last turn before a limit. Call result_submit if you have the value."


def loop(run: Run) -> str:
    """Take turns until there is an answer, and return it. Raise `Stopped` if there can be none.

    The history comes from the journal, so a later run can go on where this one stopped.
    """
    reminders, allowed_turns = 0, run.settings.max_turns
    while True:
        if (limit := approaching_limit(run, allowed_turns)) and user_extends(run, limit):
            allowed_turns, limit = run.turns + run.settings.max_turns, None
        try:
            request, reply = _next_reply(run, is_last=limit is not None)
        except BudgetSpent:
            raise stopped_at(run, "budget") from None
        run.turns += 1
        with cache_kept(run, request, reply.sent):
            answer_calls(run)
        answer = answer_in(run, reply)
        if answer and limit and run.schema:  # A valid value counts, even on the last turn.
            return answer
        if answer and not limit and not _is_sent_back(run, answer, allowed_turns):
            return answer
        if limit:
            raise stopped_at(run, limit, answer or reply.text)
        if not answer and not reply.calls:
            reminders += 1
            if reminders > REMINDERS:
                owed = "value for the schema" if run.schema else "answer"
                raise Stopped("failed", f"The model gave no {owed}.", reply.text)
            _tell(run, "Now call result_submit with the value." if run.schema else "Go on.")
        if run.turns >= allowed_turns:
            raise stopped_at(run, "max_turns", reply.text)


def _is_sent_back(run: Run, answer: str, allowed_turns: int) -> bool:
    """Whether the answer needs another turn, because the user has spoken or a check has failed."""
    if _record_steering(run):
        return True
    request = correction_request(run, answer)
    if not request or approaching_limit(run, allowed_turns):
        return False
    run.record(request)
    return True


def _next_reply(run: Run, is_last: bool) -> tuple[Request, Reply]:
    """Ask until a reply can enter the history, correcting for each kind of failure."""
    max_tokens, trouble, tries = 0, "", 0
    for _ in range(TRIES + MAX_DROPPED):
        if (tries := tries + 1) > TRIES:
            break
        try:
            _prepare(run, is_last)
            request = project(run.view, time.time())
            max_tokens = max(max_tokens, _reply_cap(run, request))
            reply = ask(run, request, max_tokens)
        except FeatureDropped as dropped:
            run.host.notify(trouble := str(dropped))
            tries -= 1
            continue
        except ThinkingRefused as refusal:
            trouble = str(refusal)
            run.record(Compaction(cut=run.view.compacted, reason="earlier thinking was refused"))
            continue
        except TooLong as refusal:
            trouble = str(refusal)
            _lower_ceiling(run)
            continue
        if reply.purpose == "turn":
            return request, reply
        trouble = f"it stopped with {reply.stop}"
        if reply.stop == "refusal":
            raise _refusal(run, reply)
        if reply.stop == UNREADABLE:
            raise AgentError(reply.stop_detail)
        if reply.stop == "model_context_window_exceeded":
            _lower_ceiling(run)
        elif reply.stop == "max_tokens" and max_tokens < run.limits.reply:
            run.usual_reply = max_tokens = min(2 * max_tokens, run.limits.reply)
        elif reply.stop == "max_tokens":
            _tell(run, "Your reply was too long, and was dropped. Work in smaller pieces.")
        else:
            _tell(run, "Your reply was empty or unusable. Go on, or give your answer.")
    raise AgentError(f"The model gave no usable reply in {TRIES} tries: {trouble}.")


def _reply_cap(run: Run, request: Request) -> int:
    """Return the most tokens for a reply: as many as each agent's share of the budget allows.

    The dollars for them are reserved, so a high cap for all would make sub-agents wait in turn.
    """
    prompt, token = worst_case(run, request.tokens)
    share = run.budget.left / run.settings.concurrency - prompt
    affordable = int(min(ROOMY_REPLY, share / token)) if token else 0
    return min(max(run.usual_reply, affordable), run.limits.reply)


def _refusal(run: Run, reply: Reply) -> Stopped:
    other = other_model(run.model.name)
    sentences = (
        "The model declined.",
        reply.stop_detail,
        "Harmless work can set this off, in biology and security above all.",
        f"Reword the request, or try another model{f': --model {other}' if other else ''}.",
    )
    return Stopped("refused", " ".join(filter(None, sentences)))


def _prepare(run: Run, is_last: bool) -> None:
    """Append all that the model should see before its next turn, and make it fit."""
    run.note_setup()
    _record_steering(run)
    if run.spawner and not is_last:
        run.spawner.prepare()
    idle = [name for owner, name in PLAN_TOOLS.items() if owner != run.settings.plan]
    names = [tool["name"] for tool in run.view.start.tools if tool["name"] not in idle]
    phase = masking.PHASES[run.schema is not None, is_last]
    mask = masking.mask_for(phase, names, listed(run.settings.tools))
    if masking.differs(run.view.mask, mask):
        last_words = LAST_DELIVERY if run.schema else LAST_TURN
        _tell(run, last_words if is_last else masking.announcement(run.view.mask, mask))
        run.record(mask)
    _tell(run, repetition.warning(run.view))
    make_room(run)
    _tell(run, compaction.warning(run.view, run.limits))
    if run.settings.plan != "none" and (note := recitation(run.view)):
        run.record(note)


def _record_steering(run: Run) -> bool:
    """Record what the user has said or changed meanwhile, and return whether there was any."""
    events = run.host.steering()
    for event in events:
        run.record(event)
    if any(isinstance(event, Plan) for event in events):
        run.record(recited(run.view.plan, "The user has edited the plan"))
    return bool(events)


def _tell(run: Run, text: str) -> None:
    """Add a note for the model, unless it is empty or the latest exchange already has it."""
    if text and all(text != said.text for said in run.view.exchanges[-1].texts):
        run.record(Note(topic="loop", text=text))


def _lower_ceiling(run: Run) -> None:
    run.ceiling = round(0.8 * min(run.limits.prompt, run.view.sizes().total() * run.view.scale))
