"""What each run of a conversation did to the disk, on whichever branch the run lies."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from textwrap import shorten
from typing import TypeGuard

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import (
    Begun,
    Child,
    End,
    Event,
    FileChange,
    Observation,
    Prompt,
    Refresh,
    is_leaf,
)
from ctx_magic.journal.file import Journal
from ctx_magic.journal.steps import CODE
from ctx_magic.journal.store import Store


@dataclass(frozen=True)
class Written:
    """One change to a file, with when it was made and whether on another machine."""

    change: FileChange
    time: float
    store: Store  # This store holds the file's versions.
    is_foreign: bool


@dataclass
class RunChanges:
    """The effects of one run, or of one refresh that needed no model."""

    store: Store
    title: str
    began: float
    # This is the run that stopped early, if this one continues it.
    continues: RunChanges | None = None
    events: list[int] = field(default_factory=list)  # These are the ids of the run's events.
    writes: list[Written] = field(default_factory=list)
    variables: set[str] = field(default_factory=set)
    last_effect: float = 0  # This is a time, or 0 if the run had no effect.
    has_run_code: bool = False
    is_cut_short: bool = False  # Whether a step ended before its changes were recorded.

    def parts(self) -> list[RunChanges]:
        """Return this run and those that it continued, the latest first."""
        return [self, *self.continues.parts()] if self.continues else [self]


def journal_of(store: Store) -> Journal:
    return Journal(store.folder / "journal.jsonl")


def runs_in(store: Store) -> list[RunChanges]:
    """Return the conversation's runs in the order in which they began."""
    journal = journal_of(store)
    journal.read()
    events, runs, finished = journal.events, [], _finished_calls(journal.events)
    run_of: dict[int | None, RunChanges] = {}
    for event in events:
        run = run_of.get(event.parent)
        if isinstance(event, Prompt):
            earlier = run if event.continues else None
            title = earlier.title if earlier else f'the run of "{_gist(event.text)}"'
            runs.append(run := RunChanges(store, title, event.time, earlier))
        elif run and isinstance(event, Refresh) and is_leaf(event, events):
            runs.append(run := RunChanges(store, f"a refresh of {run.title}", event.time))
        if run:
            run_of[event.id] = run
            run.events.append(event.id)
            _add(run, event, store, event.id in journal.foreign, finished)
    _add_unreported(runs, store, events)
    return runs


def _add(run: RunChanges, event: Event, store: Store, is_foreign: bool, finished: set[str]) -> None:
    if event.copied or (isinstance(event, Child) and event.reused):
        return
    writes = [Written(c, time, store, is_foreign) for time, c in _changes(event, finished)]
    run.writes += writes
    has_child_code = isinstance(event, Child) and any(s.tool in CODE for s in event.steps)
    if writes or has_child_code or isinstance(event, Begun):
        run.last_effect = max(run.last_effect, event.time)
    run.has_run_code |= has_child_code
    if isinstance(event, Begun):
        run.is_cut_short |= event.call not in finished and not event.changes
    elif isinstance(event, Observation):
        run.has_run_code |= event.tool in CODE and not event.declined
        run.is_cut_short |= event.tool in CODE and event.cut_short and not writes
        if store is run.store:
            run.variables |= event.trace.assigned.keys()
    elif isinstance(event, End) and store is run.store:
        run.variables |= event.variables.keys()


def _changes(event: Event, finished: set[str]) -> Iterator[tuple[float, FileChange]]:
    """Yield each change to a file that the event records, with its time.

    If a sub-agent worked on copies, its own trace lists the files that were copied back, and the
    changes of its steps are left out.
    """
    changes: Iterable[FileChange] = ()
    if isinstance(event, Child) and not event.trace.changes:
        yield from ((step.time, change) for step in event.steps for change in step.trace.changes)
    elif isinstance(event, Observation | Child | End):
        changes = event.trace.changes
    elif isinstance(event, Refresh) or (isinstance(event, Begun) and event.call not in finished):
        changes = event.changes
    yield from ((event.time, change) for change in changes)


def _add_unreported(runs: list[RunChanges], store: Store, events: list[Event]) -> None:
    """Add the changes of sub-agents that were killed, which only their own journals record."""
    reported = {event.journal.split("/")[-2] for event in events if _has_journal(event)}
    folder = store.folder / "agents"
    if not folder.is_dir():
        return
    for name in sorted(set(os.listdir(folder)) - reported):
        inner = Store(store.root, f"{store.name}/agents/{name}")
        with suppress(AgentError, OSError):
            journal = journal_of(inner)
            journal.read()
            # The events before its own prompt are a copy of its parent's history.
            start = max((e.id for e in journal.events if isinstance(e, Prompt)), default=0)
            own = journal.events[start:]
            if run := next((r for r in reversed(runs) if own and r.began <= own[0].time), None):
                finished = _finished_calls(own)
                for event in own:
                    _add(run, event, inner, event.id in journal.foreign, finished)
                _add_unreported([run], inner, own)


def _has_journal(event: Event) -> TypeGuard[Child]:
    return isinstance(event, Child) and "/" in event.journal


def _finished_calls(events: list[Event]) -> set[str]:
    return {event.call for event in events if isinstance(event, Observation) and not event.copied}


def _gist(text: str) -> str:
    return shorten(text, 60, placeholder="...")
