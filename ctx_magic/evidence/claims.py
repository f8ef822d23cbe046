"""The numbers that a run stated: in its answer, its structured value and the reports it wrote.

They are worked out from the journal each time, so a replayed or old answer has them too.
"""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.evidence.numbers import figures, figures_of
from ctx_magic.evidence.shown import is_map, of_last_run, shown_in
from ctx_magic.evidence.tracing import Number, NumberTracer
from ctx_magic.journal.events import Citation, End, Event, Observation
from ctx_magic.journal.steps import changes_in
from ctx_magic.journal.store import Store
from ctx_magic.sources.documents.converter import Converter
from ctx_magic.sources.documents.file_types import identify
from ctx_magic.workspace.files import digest

REPORT_SUFFIXES = (".md", ".txt", ".rst", ".tex", ".qmd", ".rmd", ".html", ".docx")
MAX_REPORT = 100_000  # characters. A longer file is data, and its numbers are not traced.
MAX_FILE = 20_000_000  # bytes, since a Word file may hold pictures
MAX_VALUES = 2000  # numbers of one structured value


def numbers_of(branch: list[Event], store: Store) -> list[Number]:
    """Return the numbers of the run with which the branch ends."""
    end = branch[-1] if branch else None
    if not isinstance(end, End) or not end.text:
        return []
    return stated(branch, store, end.text, end.citations)


def stated(
    branch: list[Event],
    store: Store,
    answer: str,
    citations: Sequence[Citation],
    *,
    names_prompts: bool = False,
) -> list[Number]:
    """Trace the numbers of an answer, then of the last run's value, then of its reports."""
    events = of_last_run(branch)
    if is_map(events):
        return []
    values, reports = delivered(events), dict(_reports(events, store))
    prose = "" if is_only_value(answer, values) else answer
    if not (values or reports or figures(prose)):
        return []
    tracer = NumberTracer(shown_in(branch, store.root, names_prompts=names_prompts), citations)
    numbers = tracer.in_text(prose)
    for key, leaf in list(leaves(values[0]) if values else ())[:MAX_VALUES]:
        if isinstance(leaf, str):
            numbers += [replace(number, key=key) for number in tracer.in_text(leaf)]
        elif isinstance(leaf, int | float) and not isinstance(leaf, bool):
            numbers += [replace(tracer.trace(one, key), key=key) for one in figures_of(leaf)]
    for name, text in reports.items():
        numbers += [replace(number, report=name) for number in tracer.in_text(text)]
    return numbers


def delivered(events: list[Event]) -> list[object]:
    """Return the last value that was delivered, in a list that is empty if there was none."""
    results = (e for e in events if isinstance(e, Observation) and e.tool == "result_submit")
    return [result.details["value"] for result in results if not result.failed][-1:]


def is_only_value(answer: str, values: list[object]) -> bool:
    """Whether the answer is only the value's JSON, which stands in when the model wrote no text."""
    return bool(values) and (
        answer.lstrip().startswith(("{", "[", '"')) or answer == f"{values[0]}"
    )


def version(store: Store, name: str, state: str) -> bytes | None:
    """Return a file as a step left it, from the store or the disk, or None if that is lost."""
    with suppress(AgentError, OSError):
        if store.has_version(state):
            return store.version(state)
        path = store.root / name
        if path.is_file() and path.stat().st_size <= MAX_FILE:
            return data if digest(data := path.read_bytes()) == state else None
    return None


def leaves(value: object, key: str = "value") -> Iterator[tuple[str, object]]:
    """Yield each plain value inside a structured one, with a key such as `groups[0].size`."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from leaves(part, f"{key}.{name}".removeprefix("value."))
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from leaves(part, f"{key}[{index}]")
    else:
        yield key, value


def _reports(events: list[Event], store: Store) -> Iterator[tuple[str, str]]:
    """Yield the name and text of each report that the model wrote.

    A file with no words, or a plain text file that code made, is data and not a report.
    """
    results = (e for e in events if isinstance(e, Observation) and e.tool.startswith("file_"))
    by_hand = {change.path for change in changes_in(results)}
    changes = list(changes_in(events))
    first = {change.path: change for change in reversed(changes)}
    for name, state in {change.path: change.after for change in changes}.items():
        suffix = Path(name).suffix.lower()
        is_report = suffix in REPORT_SUFFIXES and (suffix != ".txt" or name in by_hand)
        text = _text(store, name, state) if is_report else ""
        if len(text) <= MAX_REPORT and any(map(str.isalpha, text)):
            # The lines that were there before an edit are the user's, or were checked then.
            before = first[name].before if first[name].how == "edit" else ""
            old = set(_text(store, name, before or "").splitlines())
            lines = text.split("\n")
            yield name, "\n".join(" " * len(line) if line in old else line for line in lines)


def _text(store: Store, name: str, state: str) -> str:
    if state and (data := version(store, name, state)):
        with suppress(AgentError, OSError), Converter(store.root) as converter:
            return converter.text(data, identify(io.BytesIO(data), Path(name).suffix))
    return ""
