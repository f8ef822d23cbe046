"""What became of a cell's files and traces after it was recorded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import TypeVar

from ctx_magic.journal.events import (
    Child,
    End,
    Event,
    FileChange,
    Observation,
    Refresh,
    StepRecord,
    Trace,
)
from ctx_magic.provenance.owners import Owners
from ctx_magic.provenance.versions import Versions

Step = TypeVar("Step", Observation, StepRecord)
Timed = tuple[float, Trace]  # A step is known by its time, which its copies and repeats keep.


class FileHistory(Versions):
    """The changes that a cell's steps and later ones made. `rivals` are its other recordings'."""

    def __init__(
        self, steps: Iterable[Timed], rivals: Iterable[Timed] = (), *, ordered: bool = True
    ) -> None:
        steps, rivals = list(steps), list(rivals)
        super().__init__((c for _, trace in steps for c in trace.changes), ordered=ordered)
        self._once = {c for _, trace in steps if not trace.repeatable for c in trace.changes}
        self.rivals = Owners(change for _, trace in rivals for change in trace.changes)
        self._by_step: dict[float, list[FileChange]] = defaultdict(list)
        for time, trace in (*steps, *rivals):
            self._by_step[time] += trace.changes if time else ()

    def made_by(self, step: StepRecord) -> list[FileChange]:
        """Return the changes of every run of this step, as a dataset's parts get new names."""
        return [*step.trace.changes, *self._by_step.get(step.time, ())]

    def was_worked_on(self, change: FileChange, now: Container[str]) -> bool:
        """Whether the file holds later work of the agent's that no replay would do again."""
        later = self.after(change.path, change.after)
        is_later = change.after not in now and any(each.after in now for each in later)
        return is_later and not self._once.isdisjoint(later)


def timed_traces(events: Iterable[Event]) -> Iterator[Timed]:
    for event in events:
        if isinstance(event, Observation | Child | End):
            yield event.time, event.trace
        if isinstance(event, Child | Refresh):
            yield from ((step.time, step.trace) for step in event.steps)
        if isinstance(event, Refresh) and not event.steps:
            yield 0, Trace(changes=tuple(c for c in event.changes if c.how != "write"))


def amendments(events: list[Event], journal: list[Event]) -> list[Refresh]:
    """Return the refreshes that gave these events' steps new traces, and left their answers."""
    ends = {event.time for event in events if isinstance(event, End)}
    refreshes = (event for event in journal if isinstance(event, Refresh) and event.holds)
    return [event for event in refreshes if journal[event.parent or 0].time in ends]


def amended(events: list[Event], refreshes: Iterable[Refresh]) -> list[Event]:
    """Return the events with the latest trace that these refreshes have for each step."""
    traces = {step.time: step.trace for refresh in refreshes for step in refresh.steps}
    return [with_traces(event, traces) for event in events] if traces else events


def with_traces(event: Event, traces: dict[float, Trace]) -> Event:
    def renewed(step: Step) -> Step:
        is_known = step.time and step.time in traces
        return step.model_copy(update={"trace": traces[step.time]}) if is_known else step

    if isinstance(event, Child):
        return event.model_copy(update={"steps": tuple(map(renewed, event.steps))})
    return renewed(event) if isinstance(event, Observation) else event
