"""The reports that a run wrote, such as Markdown and Word files, as its steps left them."""

from __future__ import annotations

import io
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.evidence.bindings import Span, shifts
from ctx_magic.evidence.shown import CODE_TOOLS, Shown
from ctx_magic.journal.events import Binding, Event, FileChange, Observation
from ctx_magic.journal.steps import changes_in
from ctx_magic.journal.store import Store
from ctx_magic.sources.documents.converter import Converter
from ctx_magic.sources.documents.file_types import identify
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.text import encoding_of

REPORT_SUFFIXES = (".md", ".txt", ".rst", ".tex", ".qmd", ".rmd", ".html", ".docx")
MAX_REPORT = 100_000  # characters. The numbers of a longer file are not traced.
MAX_FILE = 20_000_000  # bytes, since a Word file may hold pictures


def reports_in(events: list[Event], store: Store) -> Iterator[tuple[str, str]]:
    """Yield the name of each report that these events wrote, and the text that they added to it.

    A file with no words, or a plain text file that code made, is data and not a report.
    """
    results = (e for e in events if isinstance(e, Observation) and e.tool.startswith("file_"))
    by_hand = {change.path for change in changes_in(results)}
    changes = list(changes_in(events))
    first = {change.path: change for change in reversed(changes)}
    for name, state in {change.path: change.after for change in changes}.items():
        suffix = Path(name).suffix.lower()
        if suffix in REPORT_SUFFIXES and (suffix != ".txt" or name in by_hand):
            text = _added(store, first[name].model_copy(update={"after": state}))
            if any(map(str.isalpha, text)):
                yield name, text


def with_written(shown: list[Shown], reports: Container[str], store: Store) -> list[Shown]:
    """Return `shown`, plus the text that each step's code wrote into one of these reports.

    Such text counts as the step's output, so that a figure which the code computed can be traced.
    """
    sources = []
    for step in shown:
        if step.tool in CODE_TOOLS:
            for change in step.trace.changes:
                if change.path in reports:
                    name, text = f"{step.name}, which wrote {change.path}", _added(store, change)
                    sources.append(replace(step, name=name, text=text[:MAX_REPORT]))
        sources.append(step)
    return sources


def bound_in(name: str, text: str, events: list[Event], store: Store) -> list[Span]:
    """Return the numbers that these events bound in a file, at their places in its text now."""
    spans: list[Span] = []
    before = ""
    for result in (event for event in events if isinstance(event, Observation)):
        for change in (c for c in result.trace.changes if c.path == name):
            if spans or "spans" in result.details:
                data = version(store, name, change.after) or b""
                after = data.decode(encoding_of(data) or "utf-8", "replace")
                new = [Span(*span) for span in result.details.get("spans", ())]
                kept = [] if change.how == "write" else _moved(spans, before, after)
                spans, before = [*(s for s in kept if not _overlaps(s, new)), *new], after
    return sorted(_moved(spans, before, text))


def bindings_in(name: str, text: str, branch: list[Event], store: Store) -> list[Binding]:
    """Return the verdicts that the runs of a branch gave a file, at their places in its text."""
    found: dict[int, Binding] = {}
    states: dict[str, str] = {}
    for event in branch:
        states |= {change.path: change.after for change in changes_in([event])}
        own = [b for b in getattr(event, "bindings", None) or () if b.report == name]
        if own:
            places = [(binding.start, binding.start + len(binding.text)) for binding in own]
            moves = shifts(places, text_of(store, name, states.get(name, "")), text)
            for binding, by in zip(own, moves, strict=True):
                if by is not None:
                    found[binding.start + by] = binding.replace(start=binding.start + by)
    return list(found.values())


def _overlaps(span: Span, others: list[Span]) -> bool:
    return any(span.start < other.end and other.start < span.end for other in others)


def _moved(spans: list[Span], old: str, new: str) -> list[Span]:
    moves = zip(spans, shifts([span[:2] for span in spans], old, new), strict=True)
    return [Span(s.start + by, s.end + by, s.expression) for s, by in moves if by is not None]


def version(store: Store, name: str, state: str) -> bytes | None:
    """Return a file as a step left it, from the store or the disk, or None if that is lost."""
    with suppress(AgentError, OSError):
        if store.has_version(state):
            return store.version(state)
        path = store.root / name
        if path.is_file() and path.stat().st_size <= MAX_FILE:
            return data if digest(data := path.read_bytes()) == state else None
    return None


def _added(store: Store, change: FileChange) -> str:
    """Return the file's text after the change, with spaces for the lines that an edit kept.

    Those lines are the user's, or were checked when they were written.
    """
    text = text_of(store, change.path, change.after)
    before = change.before if change.how == "edit" else ""
    old = set(text_of(store, change.path, before or "").splitlines())
    return "\n".join(" " * len(line) if line in old else line for line in text.split("\n"))


def text_of(store: Store, name: str, state: str) -> str:
    """Return the text of one version of a file, or "" if it is lost or cannot be read."""
    if state and (data := version(store, name, state)):
        with suppress(AgentError, OSError), Converter(store.root) as converter:
            return converter.text(data, identify(io.BytesIO(data), Path(name).suffix))
    return ""
