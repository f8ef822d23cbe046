"""What a cell shows with no widget, and what its notebook keeps: bundles that need no kernel."""

from __future__ import annotations

import json

from ctx_magic.context.recitation import checklist
from ctx_magic.context.statistics import totals
from ctx_magic.journal.events import Json
from ctx_magic.loop.conversation import Conversation
from ctx_magic.notebook.views import markup
from ctx_magic.notebook.views.cell_state import CellState
from ctx_magic.notebook.views.chart import chart
from ctx_magic.notebook.views.escaping import as_html, as_markdown, unbroken
from ctx_magic.notebook.views.markup import (
    QUIET,
    badge,
    card,
    columns,
    counted,
    folded,
    footer,
    quiet,
)
from ctx_magic.notebook.views.steps import step_html
from ctx_magic.workspace.text import some

LIVE_STEPS = 6
ROOM = 320_000  # bytes of JSON for the steps of a saved cell
# Characters for Python and for other text, and the most steps; tried in turn until they fit.
SHARES = [
    (20_000, 4000, 1000),
    (20_000, 1200, 1000),
    (20_000, 400, 1000),
    (4000, 160, 1000),
    (600, 160, 1000),
    (160, 80, 500),
    (80, 80, 150),
    (80, 80, 30),
]


def in_progress(record: CellState, status: str, below: str) -> Json:
    """Of constant size, however long the run."""
    steps = "".join(step_html(step, 1500, 1500, False) for step in record.steps[-LIVE_STEPS:])
    line = f"{status} · {record.cost}"
    html = card(markup.plan(record.plan) + steps + below + quiet(line))
    return {"text/html": unbroken(html), "text/plain": line}


def work(record: CellState) -> Json:
    """The plan, the chart and the steps. With no plan, all of it folds into one line."""
    calls = record.calls
    failures = sum(r.failed and not r.declined for step in calls if (r := step.result))
    counts = [counted(len(calls), "step")] * bool(calls) + [f"{failures} failed"] * bool(failures)
    title = ", ".join(counts + [counted(record.children, "sub-agent")] * bool(record.children))
    picture = chart(record.requests, record.totals) if record.requests else ""
    above = columns(markup.plan(record.plan), picture)
    html = ""
    if record.plan:
        html = card(above + folded(title or "Remarks", _steps(record)) * bool(record.steps))
    elif record.requests or record.steps:
        inside = " · ".join([title] * bool(title) + ["cache chart"] * bool(picture))
        html = folded(f'<span style="{QUIET}">{inside}</span>', card(above + _steps(record)))
    notices = [*record.verdict, *_refreshed(record), *list(record.notices)[-5:]]
    moved = record.refresh.moved if record.refresh else ()
    if moved:
        diffs = "".join(map(markup.verbatim, moved))
        html = folded(f"{counted(len(moved), 'result')} moved", diffs) + html
    label = f'<div style="margin-bottom:4px">{badge(record.label)}</div>' * bool(record.label)
    lines = [record.label, *notices, checklist(record.plan), title]
    bundle = _bundle(label + "".join(map(quiet, notices)) + html, lines)
    return bundle | {"text/plain": "\n".join([bundle["text/plain"], *moved])}


def _refreshed(record: CellState) -> list[str]:
    if not (refresh := record.refresh):
        return []
    lines = [f"Before the refresh, {some(refresh.causes)}."] if refresh.causes else []
    if not refresh.causes and refresh.moved:
        lines.append("Some results have moved, though no input that could be traced has changed.")
    if refresh.changes:
        names = some(dict.fromkeys(change.path for change in refresh.changes))
        lines.append(f"The refresh wrote {names}. %agent undo takes that back.")
    return lines


def overview(conversation: Conversation) -> Json:
    events, items = conversation.branch(), conversation.view.plan
    summed = totals(events)
    html = columns(markup.plan(items), chart(events, summed, has_budget=False))
    html = card(f"{html}<div>{as_html(footer(summed))}</div>")
    return _bundle(html, [checklist(items), footer(summed)])


def _bundle(html: str, lines: list[str]) -> Json:
    said = [line for line in lines if line]
    return {
        "text/html": unbroken(html),
        "text/markdown": as_markdown("\n\n".join(said)),
        "text/plain": "\n".join(said),
    }


def _steps(record: CellState) -> str:
    for code_room, room, most in SHARES:
        html = "".join(step_html(step, code_room, room, True) for step in record.steps[-most:])
        if len(json.dumps(unbroken(html))) + 10 * html.count("\n") <= ROOM:
            break
    hidden = len(record.steps) - most
    return quiet(f"{hidden:,} earlier steps are in the journal.") * (hidden > 0) + html
