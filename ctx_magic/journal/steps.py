"""The steps of a run, in one form whether the agent or a sub-agent took them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from ctx_magic.journal.events import (
    Begun,
    Call,
    Child,
    End,
    Event,
    FileChange,
    Observation,
    Reply,
    StepRecord,
    Trace,
)
from ctx_magic.workspace.paths import STORE

NO_OUTPUT = "(no output)"
CODE = ("python_run", "shell_run")  # the tools that run code
_NO_TRACE = Trace()


def whole_text(observation: Observation, root: Path) -> str:
    """Return a tool's full output, reading it from the store if it was saved to a file."""
    path = (root / observation.saved).resolve() if observation.saved else None
    if path and path.is_relative_to(root / STORE) and path.is_file():
        return path.read_bytes().decode(errors="replace")
    return "" if observation.text == NO_OUTPUT else observation.text


def calls_in(events: Iterable[Event]) -> dict[str, Call]:
    """Return each call by its id, as it was run: with a person's code, if they edited it."""
    calls: dict[str, Call] = {}
    for event in events:
        if isinstance(event, Reply):
            calls |= {call.id: call for call in event.calls}
        elif isinstance(event, Begun) and event.call in calls:
            calls[event.call] = as_begun(calls[event.call], event)
    return calls


def as_begun(call: Call, begun: Begun) -> Call:
    if begun.edited is None:
        return call
    return call.model_copy(update={"input": call.input | {"code": begun.edited}, "is_edited": True})


def steps_in(events: list[Event], root: Path) -> Iterator[tuple[Event, StepRecord]]:
    """Yield each step in order, with the event that holds it."""
    calls = calls_in(events)
    for event in events:
        if isinstance(event, Observation) and event.call in calls:
            step = StepRecord(
                tool=event.tool,
                input=calls[event.call].input | event.details.get("unbound", {}),
                is_edited=calls[event.call].is_edited,
                result=whole_text(event, root),
                failed=event.failed,
                refreshed=event.refreshed,
                time=event.time,
                trace=event.trace,
            )
            yield event, step
        elif isinstance(event, Child):
            yield from ((event, step) for step in steps_of(event))
        elif isinstance(event, End) and event.trace != _NO_TRACE:
            yield event, StepRecord(tool="", time=event.time, trace=event.trace)


def steps_of(child: Child) -> list[StepRecord]:
    """Return a sub-agent's steps.

    If it has reads or changes that belong to no step, an extra step comes first and holds them.
    That step's `tool` is "".
    """
    if child.trace == _NO_TRACE:
        return list(child.steps)
    return [StepRecord(tool="", process=child.name, trace=child.trace), *child.steps]


def traces_in(events: Iterable[Event]) -> Iterator[tuple[Event, Trace]]:
    """Yield each trace, including those of sub-agents' steps, with the event that holds it."""
    for event in events:
        if isinstance(event, Observation | Child | End):
            yield event, event.trace
        if isinstance(event, Child):
            yield from ((event, step.trace) for step in event.steps)


def changes_in(events: Iterable[Event]) -> Iterator[FileChange]:
    """Yield each change that the steps made to a file, in order."""
    return (change for _, trace in traces_in(events) for change in trace.changes)
