"""The files behind a report: those that the steps and the user's cells read, and their changes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from ctx_magic.execution.tracing.cell_files import as_trace
from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.execution.tracing.states import OnDisk, has_state, state
from ctx_magic.history.cell_answers import Answer
from ctx_magic.journal.events import Child, End, Event, Observation, Prompt, Trace
from ctx_magic.journal.steps import changes_in, traces_in
from ctx_magic.provenance.inputs import Inputs, inputs_of
from ctx_magic.provenance.versions import Versions
from ctx_magic.replay.recordings import runs
from ctx_magic.workspace.paths import STORE


def read_by_cells(traces: Iterable[CellTrace], root: Path) -> dict[str, str]:
    """Return the state of each file that the user's cells read or named, and did not make.

    A cell's trace holds no hash. So the state is "" for a file that has changed since.
    """
    inputs = _outside_store(inputs_of(as_trace(trace, root) for trace in traces))
    return {n: state(root / n) if was in OnDisk(root / n) else "" for n, was in inputs.items()}


def read_by_steps(branch: list[Event]) -> set[tuple[str, str]]:
    """Return each input file with its state. Two runs may have found it in different states."""
    made: dict[str, str] = {}
    found: set[tuple[str, str]] = set()
    for run in runs(branch):
        inputs = inputs_of(_traces(run))
        found |= {(name, was) for name, was in _outside_store(inputs).items() if name not in made}
        made |= inputs.made_files
    return found


def fetched_pages(branch: list[Event]) -> list[dict[str, str]]:
    results = (event for event in branch if isinstance(event, Observation))
    return [result.details["page"] for result in results if "page" in result.details]


def as_last_run(branch: list[Event], answers: Iterable[Answer]) -> list[Event]:
    """Return the branch with the inputs on which this kernel last ran each answer's steps.

    A replay that finds the same results on a changed file leaves nothing in the journal, though the
    answer now holds for that version. A replay that found a difference does not count.
    """
    last = {_end_of(answer.executed): answer for answer in answers if answer.executed}
    ends = {event.time for event in branch if isinstance(event, End)}
    replayed = {
        _identity(event): (event, answer)
        for end, answer in last.items()
        if end in ends and answer.result.replayed and not answer.result.stale
        for event in answer.executed
    }
    return [_with_inputs(e, *found) if (found := replayed.get(_identity(e))) else e for e in branch]


def changed_since(run: list[Event], branch: list[Event], root: Path) -> list[str]:
    """Return the files that a run read and that differ now, other than by the agent's own work."""
    versions = Versions(changes_in(branch))
    inputs = _outside_store(inputs_of(_traces(run)))
    return [
        name
        for name, was in inputs.items()
        if has_state(root / name, was) is False and not versions.trail(name, OnDisk(root / name))
    ]


def _outside_store(inputs: Inputs) -> dict[str, str]:
    return {n: was for n, was in inputs.files.items() if was and not n.startswith(f"{STORE}/")}


def _traces(events: list[Event]) -> Iterator[Trace]:
    """Yield each step's trace, and one for the files from which a map took its records."""
    for event in events:
        if isinstance(event, Prompt):
            yield Trace(reads=event.exports)
        yield from (trace for _, trace in traces_in([event]))


def _end_of(events: list[Event]) -> float | None:
    return next((event.time for event in reversed(events) if isinstance(event, End)), None)


def _identity(event: Event) -> tuple[object, ...]:
    """Return what tells an event from the others of its branch, and is the same in its copies."""
    return event.kind, event.time, getattr(event, "call", ""), getattr(event, "name", "")


def _with_inputs(event: Event, replayed: Event, answer: Answer) -> Event:
    """Return a recorded event with the input files of its replay."""
    if isinstance(event, Prompt) and answer.batch:
        return event.model_copy(update={"exports": answer.batch.exports})
    if isinstance(replayed, Child):
        return event.model_copy(update={"steps": replayed.steps})
    if isinstance(event, Observation) and isinstance(replayed, Observation):
        return event.model_copy(update={"trace": event.trace.replace(reads=replayed.trace.reads)})
    return event
