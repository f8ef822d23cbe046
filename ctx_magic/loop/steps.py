"""Answering the calls of one reply. Every call gets a result, however the run ends."""

from __future__ import annotations

from functools import partial
from itertools import takewhile

from ctx_magic.context import noise, repetition
from ctx_magic.context.exchange import tokens
from ctx_magic.execution.python.base import Execution, Interrupted, last_frames
from ctx_magic.execution.tracing.states import has_state
from ctx_magic.journal.events import Begun, Call, Note, Observation, Trace
from ctx_magic.loop.binding import as_written
from ctx_magic.loop.conversation import Conversation
from ctx_magic.loop.run import Run
from ctx_magic.loop.web_search import provider_search
from ctx_magic.settings import listed
from ctx_magic.tools.base import Outcome, Spawner, Step
from ctx_magic.tools.dispatch import dispatch
from ctx_magic.tools.offload import observation

MIN_PAGE = 500
CHARACTERS_A_TOKEN = 4
DENSE_CHARACTERS_A_TOKEN = 3  # Text with fewer is counted by its tokens.
CUT_SHORT = "This was cut short after it had started, so it may have had effects."
NOT_RUN = "This was not run: the run stopped first."
NO_ROOM = (
    "The results of one turn hold about {:,} characters in all, so the last ones may be cut short."
)
AFTER_DENIAL = "This was not run: the user declined an earlier call in the same reply."


def answer_calls(run: Run) -> None:
    """Run the open calls in order. Together, their results fit one turn's share of the window."""
    room = run.limits.turn
    while calls := run.view.exchanges[-1].unanswered:
        run.check_stop()
        delegations = list(takewhile(lambda call: call.name == "agent_delegate", calls))
        if len(delegations) > 1 and run.spawner:
            room = _answer_together(run, run.spawner, delegations, room)
            continue
        step = step_for(run, call := calls[0], room)
        run.host.watch(step.output)
        try:
            outcome = dispatch(step, run.view.mask)
        except KeyboardInterrupt as interrupt:
            run.conversation.recover()
            if step.output.text() or step.trace.action:
                observe(run, call, _interrupted(step, interrupt), room)
            raise
        room -= _size(observe(run, call, outcome, room))
        if outcome.declined:  # The later calls were written on the assumption that this one ran.
            for later in calls[1:]:
                observe(run, later, Outcome(AFTER_DENIAL, failed=True, declined=True), room)
    if room < MIN_PAGE:
        run.record(Note(topic="loop", text=NO_ROOM.format(run.limits.turn)))


def _interrupted(step: Step, interrupt: KeyboardInterrupt) -> Outcome:
    """Return what a step had printed and shown when an interrupt ended it."""
    done = interrupt.execution if isinstance(interrupt, Interrupted) else Execution()
    so_far = last_frames(step.output.text())
    return Outcome(
        f"{CUT_SHORT} Output so far:\n{so_far}" if so_far else CUT_SHORT,
        failed=True,
        cut_short=True,
        images=tuple(done.images),
        trace=step.trace,
        details=done.details,
    )


def _answer_together(run: Run, spawner: Spawner, calls: list[Call], room: int) -> int:
    """Run delegations in parallel, and return how many characters are left for results.

    Answers that came before an interrupt are kept.
    """
    outcomes: dict[str, Outcome] = {}
    mask = run.view.mask

    def work(step: Step) -> None:
        outcomes[step.call.id] = dispatch(step, mask)

    try:
        spawner.together([step_for(run, call, room) for call in calls], work)
    finally:
        for call in calls:
            if call.id in outcomes:
                room -= _size(observe(run, call, outcomes[call.id], room))
    return room


def _size(result: Observation) -> int:
    """Return the room that a result takes, in characters. Numbers and CJK text take more."""
    text = max(len(result.text), DENSE_CHARACTERS_A_TOKEN * tokens(result.text))
    return text + CHARACTERS_A_TOKEN * sum(image.tokens for image in result.images)


def step_for(run: Run, call: Call, room: int) -> Step:
    """Return all that a tool needs to run a call whose result may fill `room` characters."""
    return Step(
        call=call,
        workspace=run.workspace,
        store=run.conversation.store,
        settings=run.settings,
        host=run.host,
        python=run.host.python,
        approvals=run.approvals,
        record=run.record,
        stop=run.stop,
        page=max(MIN_PAGE, min(room, run.limits.page)),
        schema=run.schema,
        search=partial(provider_search, run),
        as_written=partial(as_written, run),
        spawner=run.spawner,
        notebook=run.notebook,
        branch=run.conversation.branch,
        is_alone=run.is_alone,
    )


def observe(run: Run, call: Call, outcome: Outcome, room: int) -> Observation:
    """Record the outcome of a call as its result."""
    return run.record(wrapped(run, call, outcome, room))


def wrapped(run: Run, call: Call, outcome: Outcome, room: int) -> Observation:
    """Return the result of a call, offloaded if it is long, with its opening and closing text."""
    settings, view = run.settings, run.view
    result = observation(call, outcome, run.conversation.store, min(room, run.limits.inline))
    level = noise.raised(settings.noise, repetition.repeats(view, call, result.text))
    seed = f"{settings.seed}:{view.observed}"
    opening, closing = noise.wrapper(
        call.name, result.facts, level, seed, listed(settings.templates)
    )
    return result.model_copy(update={"opening": opening, "closing": closing})


def close_calls(conversation: Conversation) -> list[Observation]:
    """Give a result to each call that an interrupt or a kill left without one."""
    conversation.recover()
    if not (calls := conversation.view.exchanges[-1].unanswered):
        return []
    begun = {event.call: event for event in conversation.branch() if isinstance(event, Begun)}
    return [
        conversation.record(
            Observation(
                call=call.id,
                tool=call.name,
                text=CUT_SHORT if call.id in begun else NOT_RUN,
                failed=True,
                cut_short=call.id in begun,
                trace=_cut_short(begun[call.id], conversation) if call.id in begun else Trace(),
            )
        )
        for call in calls
    ]


def _cut_short(begun: Begun, conversation: Conversation) -> Trace:
    """Of the changes that a file tool had announced, keep those that reached the disk."""
    root = conversation.store.root
    made = tuple(c for c in begun.changes if has_state(root / c.path, c.after))
    return Trace(action="it was cut short", once=True, changes=made)
