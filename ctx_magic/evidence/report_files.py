"""The reports that a run wrote, such as Markdown and Word files, as its steps left them."""

from __future__ import annotations

import io
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.evidence.shown import CODE_TOOLS, Shown
from ctx_magic.journal.events import Event, FileChange, Observation
from ctx_magic.journal.steps import changes_in
from ctx_magic.journal.store import Store
from ctx_magic.sources.documents.converter import Converter
from ctx_magic.sources.documents.file_types import identify
from ctx_magic.workspace.files import digest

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
        for change in step.trace.changes if step.tool in CODE_TOOLS else ():
            if change.path in reports:
                name, text = f"{step.name}, which wrote {change.path}", _added(store, change)
                sources.append(replace(step, name=name, text=text[:MAX_REPORT], file=change.path))
        sources.append(step)
    return sources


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
