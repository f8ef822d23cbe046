"""The numbers that a run stated: in its answer, its structured value and the reports it wrote.

Bindings are recorded with their values. All else is worked out from the journal each time, so an
old answer has its kinds too.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from ctx_magic.evidence.numbers import figures, figures_of
from ctx_magic.evidence.report_files import MAX_REPORT, reports_in, with_written
from ctx_magic.evidence.shown import Shown, computed_in, is_map, of_last_run, shown_in
from ctx_magic.evidence.tracing import Number
from ctx_magic.evidence.verdicts import Judge
from ctx_magic.journal.events import End, Event, Observation
from ctx_magic.journal.store import Store

MAX_VALUES = 2000  # numbers of one structured value
# This stands for the numbers that were not looked for, so that they do not pass for checked.
TOO_LONG = Number(
    "every number", problem="there is too much to check", kind="missing", is_minor=True
)


def stated(
    branch: list[Event], store: Store, end: End, *, shown: list[Shown] | None = None
) -> list[Number]:
    """Judge the numbers of the answer that ends a branch, then of its value, then of its reports.

    They are looked for in `shown`, which by default is all that the branch showed the model.
    """
    events = of_last_run(branch)
    if is_map(events):
        return []
    values, reports = delivered(events), dict(reports_in(events, store))
    prose = "" if is_only_value(end.text, values) else end.text
    if not (values or reports or figures(prose) or end.bindings):
        return []
    shown = shown_in(branch, store.root) if shown is None else shown
    judge = Judge([*with_written(shown, reports, store), computed_in(end)], end.citations)

    def in_text(text: str, key: str = "", report: str = "") -> list[Number]:
        bindings = [b for b in end.bindings or () if (b.key, b.report) == (key, report)]
        return [replace(n, key=key, report=report) for n in judge.in_text(text, bindings)]

    numbers = in_text(prose)
    parts = list(leaves(values[0])) if values else []
    for key, leaf in parts[:MAX_VALUES]:
        if isinstance(leaf, str):
            numbers += in_text(leaf, key)
        elif isinstance(leaf, int | float) and not isinstance(leaf, bool):
            numbers += [replace(judge.unbound(f, text=f.text), key=key) for f in figures_of(leaf)]
    if any(re.search(r"\d", str(leaf)) for _, leaf in parts[MAX_VALUES:]):
        numbers.append(replace(TOO_LONG, text="every later number", key=parts[MAX_VALUES][0]))
    for name, text in reports.items():
        if len(text.strip()) <= MAX_REPORT:
            numbers += in_text(text, report=name)
        elif re.search(r"\d", text):
            numbers.append(replace(TOO_LONG, report=name))
    return numbers


def delivered(events: list[Event]) -> list[object]:
    """Return the last value that was delivered, in a list that is empty if there was none."""
    results = (e for e in events if isinstance(e, Observation) and e.tool == "result_submit")
    return [result.details["value"] for result in results if not result.failed][-1:]


def is_only_value(answer: str, values: list[object]) -> bool:
    """Whether the answer is just the submitted value, as text or as JSON, with no prose."""
    return any(answer in (f"{value}", json.dumps(value, ensure_ascii=False)) for value in values)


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
