"""The outputs that a notebook saves, which need neither a widget nor a kernel."""

from __future__ import annotations

import json
from collections.abc import Callable

from markupsafe import Markup

from ctx_magic.context.recitation import checklist
from ctx_magic.context.statistics import totals
from ctx_magic.journal.events import Event, Json, Refresh
from ctx_magic.loop.conversation import Conversation
from ctx_magic.notebook.views import markup
from ctx_magic.notebook.views.cell_state import CellState, Remark
from ctx_magic.notebook.views.chart import chart
from ctx_magic.notebook.views.escaping import (
    EMPTY,
    as_markdown,
    join,
    markdown_as_html,
    tag,
    unbroken,
)
from ctx_magic.notebook.views.markup import QUIET, badge, card, columns, folded, footer, quiet
from ctx_magic.notebook.views.steps import step_html
from ctx_magic.workspace.text import counted, some

UNFINISHED = "Unfinished when last seen"
LIVE_STEPS = 6
MAX_STEPS_BYTES = 320_000  # bytes of JSON for the steps of a saved cell
# Limits on characters of Python, characters of other text, and steps. The first that fits is used.
SIZE_LIMITS = [
    (20_000, 4000, 1000),
    (20_000, 1200, 1000),
    (20_000, 400, 1000),
    (4000, 160, 1000),
    (600, 160, 1000),
    (160, 80, 500),
    (80, 80, 150),
    (80, 80, 30),
]


def in_progress(state: CellState, status: str | None, below: Markup) -> Json:
    """Return the output of a running cell. Its size does not grow with the length of the run.

    With no `status`, it is worded for a page that has lost contact, and knows only what was so.
    """
    steps = join(step_html(step, 1500, 1500, False) for step in state.steps[-LIVE_STEPS:])
    if status:
        line = f"{status} · {state.cost}"
    else:  # A first request may have been billed since.
        line = f"{UNFINISHED} · by then {state.cost}" if state.paid.prompt else UNFINISHED
    html = card(markup.plan(state.plan) + steps + below + quiet(line))
    return {"text/html": unbroken(html), "text/plain": line}


def work(state: CellState, mount: Callable[[Markup], Markup] = Markup) -> Json:
    """Return a finished cell's steps, plan and chart. With no plan, they fold into one line.

    `mount` wraps the chart in the element that makes its bars clickable.
    """
    title = _counts(state)
    picture = mount(chart(state.requests, state.totals)) if state.requests else EMPTY
    below = columns(markup.plan(state.plan), picture)
    # A replay shows the refresh that gave its answer too, but that one is no news.
    is_past = bool(state.replaying and state.refresh and not state.refresh.holds)
    refresh = None if is_past else state.refresh
    notices = [*state.verdict, *_refreshed(refresh), *list(state.notices)[-5:]]
    html = label(state) + join(map(quiet, notices))
    moved = refresh.moved if refresh else ()
    if moved:
        diffs = join(map(markup.diff, moved))
        html += folded(f"{counted(len(moved), 'result')} moved", diffs, is_open=True)
    if state.refresh and is_past:
        html += _past_refresh(state.refresh)
    if state.plan:
        html += card(folded(title or "Remarks", _steps(state)) if state.steps else EMPTY, below)
    elif state.requests or state.steps:
        contents = " · ".join(filter(None, [title, "cache chart" if picture else ""]))
        html += folded(tag("span", contents, style=QUIET), card(_steps(state), below))
    bundle = _bundle(html, [state.label, *notices, checklist(state.plan), title])
    return bundle | {"text/plain": "\n".join([bundle["text/plain"], *moved])}


def earlier_answer(remark: Remark) -> Json:
    """Return the output for an answer after which the model went on."""
    html = tag("div", markdown_as_html(remark.text), style=f"border-bottom:{markup.LINE}")
    return _bundle(html, [remark.text])


def _past_refresh(refresh: Refresh) -> Markup:
    causes = quiet(f"At that time: {some(refresh.causes)}.") if refresh.causes else EMPTY
    title = tag("span", "This answer came from a refresh", style=QUIET)
    return folded(title, causes + join(map(markup.diff, refresh.moved)))


def _refreshed(refresh: Refresh | None) -> list[str]:
    """Return sentences that say why the cell was refreshed and which files that wrote."""
    if not refresh:
        return []
    lines = [f"Why: {some(refresh.causes)}."] if refresh.causes else []
    if not refresh.causes and refresh.moved:
        lines.append("Some results have moved, though no input that could be traced has changed.")
    if refresh.changes:
        names = some(dict.fromkeys(change.path for change in refresh.changes))
        lines.append(f"The refresh wrote {names}. %agent undo takes that back.")
    return lines


def overview(conversation: Conversation, events: list[Event]) -> Json:
    """Return the conversation's plan, and the chart and cost of these events."""
    items = conversation.view.plan
    summed = totals(events)
    html = columns(markup.plan(items), chart(events, summed, has_budget=False))
    html = card(html, tag("div", footer(summed)))
    return _bundle(html, [checklist(items), footer(summed)])


def _bundle(html: Markup, lines: list[str]) -> Json:
    filled = [line for line in lines if line]
    return {
        "text/html": unbroken(html),
        "text/markdown": as_markdown("\n\n".join(filled)),
        "text/plain": "\n".join(filled),
    }


def _steps(state: CellState) -> Markup:
    """Render the steps, shortened as far as needed to keep the notebook small."""
    steps = [step for step in state.steps if not (isinstance(step, Remark) and step.is_answer)]
    for max_code, max_text, max_steps in SIZE_LIMITS:
        html = join(step_html(step, max_code, max_text, True) for step in steps[-max_steps:])
        if len(json.dumps(unbroken(html))) + 10 * html.count("\n") <= MAX_STEPS_BYTES:
            break
    if (hidden := len(steps) - max_steps) > 0:
        return quiet(f"{hidden:,} earlier steps are in the journal.") + html
    return html


def label(state: CellState) -> Markup:
    """Return the cell's label as a badge. A kept answer may be out of date, so its badge warns."""
    if not state.label:
        return EMPTY
    return tag("div", badge(state.label, is_warning=state.is_stale), style="margin-bottom:4px")


def _counts(state: CellState) -> str:
    """Return a title such as "3 steps, 1 failed, 2 sub-agents"."""
    counts = []
    if state.calls:
        counts.append(counted(len(state.calls), "step"))
    for mishap in ("failed", "stopped"):
        if number := sum(step.mishap == mishap for step in state.calls):
            counts.append(f"{number} {mishap}")
    if state.children:
        counts.append(counted(state.children, "sub-agent"))
    return ", ".join(counts)
