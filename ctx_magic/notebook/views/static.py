"""What a cell shows with no widget, and what its notebook keeps: bundles that need no kernel."""

from __future__ import annotations

import json

from markupsafe import Markup

from ctx_magic.context.recitation import checklist
from ctx_magic.context.statistics import totals
from ctx_magic.journal.events import Json
from ctx_magic.loop.conversation import Conversation
from ctx_magic.notebook.views import markup
from ctx_magic.notebook.views.cell_state import CellState
from ctx_magic.notebook.views.chart import chart
from ctx_magic.notebook.views.escaping import EMPTY, as_markdown, join, tag, unbroken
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


def in_progress(record: CellState, status: str, below: Markup) -> Json:
    """Of constant size, however long the run."""
    steps = join(step_html(step, 1500, 1500, False) for step in record.steps[-LIVE_STEPS:])
    line = f"{status} · {record.cost}"
    html = card(markup.plan(record.plan) + steps + below + quiet(line))
    return {"text/html": unbroken(html), "text/plain": line}


def work(record: CellState) -> Json:
    title = _counts(record)
    picture = chart(record.requests, record.totals) if record.requests else EMPTY
    above = columns(markup.plan(record.plan), picture)
    notices = [*record.verdict, *_refreshed(record), *list(record.notices)[-5:]]
    html = label(record) + join(map(quiet, notices))
    moved = record.refresh.moved if record.refresh else ()
    if moved:
        diffs = join(map(markup.diff, moved))
        html += folded(f"{counted(len(moved), 'result')} moved", diffs, is_open=True)
    if record.plan:
        html += card(above, folded(title or "Remarks", _steps(record)) if record.steps else EMPTY)
    elif record.requests or record.steps:
        contents = " · ".join(filter(None, [title, "cache chart" if picture else ""]))
        html += folded(tag("span", contents, style=QUIET), card(above, _steps(record)))
    bundle = _bundle(html, [record.label, *notices, checklist(record.plan), title])
    return bundle | {"text/plain": "\n".join([bundle["text/plain"], *moved])}


def _refreshed(record: CellState) -> list[str]:
    if not (refresh := record.refresh):
        return []
    causes = some(cause.removesuffix(" has changed") for cause in refresh.causes)
    lines = [f"What had changed: {causes}."] if causes else []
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
    html = card(html, tag("div", footer(summed)))
    return _bundle(html, [checklist(items), footer(summed)])


def _bundle(html: Markup, lines: list[str]) -> Json:
    said = [line for line in lines if line]
    return {
        "text/html": unbroken(html),
        "text/markdown": as_markdown("\n\n".join(said)),
        "text/plain": "\n".join(said),
    }


def _steps(record: CellState) -> Markup:
    for code_room, room, most in SHARES:
        html = join(step_html(step, code_room, room, True) for step in record.steps[-most:])
        if len(json.dumps(unbroken(html))) + 10 * html.count("\n") <= ROOM:
            break
    if (hidden := len(record.steps) - most) > 0:
        return quiet(f"{hidden:,} earlier steps are in the journal.") + html
    return html


def label(record: CellState) -> Markup:
    """Return the cell's label as a badge. A kept answer may be out of date, so its badge warns."""
    if not record.label:
        return EMPTY
    is_kept = record.label.startswith("Kept")
    return tag("div", badge(record.label, is_warning=is_kept), style="margin-bottom:4px")


def _counts(record: CellState) -> str:
    """Return a title such as "3 steps, 1 failed, 2 sub-agents"."""
    results = [step.result for step in record.calls if step.result]
    counts = []
    if record.calls:
        counts.append(counted(len(record.calls), "step"))
    if failures := sum(result.failed and not result.declined for result in results):
        counts.append(f"{failures} failed")
    if record.children:
        counts.append(counted(record.children, "sub-agent"))
    return ", ".join(counts)
