"""The cache chart: a stacked bar for each request, in HTML that needs no script or style sheet."""

from __future__ import annotations

from html import escape

from ctx_magic.context.statistics import Totals, turns
from ctx_magic.journal.events import Event, Json, Reply
from ctx_magic.notebook.views.escaping import as_html
from ctx_magic.notebook.views.markup import LINE, QUIET, dollars, heading, quiet, thousands

HEIGHT = 72  # pixels
MAX_BARS = 300
MAX_NOTES = 3
READ, WRITTEN, UNCACHED = "#3b82c4", "#f0b34e", "#c2c7cf"
# The three differ in lightness, in their order, and by the stripes, as well as in hue.
STRIPED = (
    f"background-color:{WRITTEN};background-size:4px 4px;"
    "background-image:linear-gradient(#0005 25%,#0000 25%)"
)


def chart(events: list[Event], summed: Totals, has_budget: bool = True) -> str:
    """The bars are the requests for this history. `summed` also holds searches and sub-agents."""
    own = {event.id: event for event in events if isinstance(event, Reply) and event.sizes}
    if not (records := [record for record in turns(events) if record["event"] in own]):
        return heading("Cache") + quiet("No request yet.")
    last = own[records[-1]["event"]]
    shown, limit = records[-MAX_BARS:], last.prompt_limit
    tallest = max(1, *(record["prompt"] for record in shown))
    top = max(limit, tallest) if limit <= 2.5 * tallest else tallest
    size = f"Prompt {thousands(last.usage.prompt)}" + f" of {thousands(limit)}" * bool(limit)
    meters = _meter(f"{size} tokens", last.usage.prompt, limit)
    if summed.dollars is not None:
        budget = (last.budget or 0) * has_budget
        spent = f"Cost {dollars(summed.dollars)}" + f" of {dollars(budget)}" * bool(budget)
        saved = (
            f", {dollars(summed.saved)} saved" if (summed.saved or 0) > 0 and summed.saved else ""
        )
        meters += _meter(spent + saved, summed.dollars, budget)
    return (
        _legend()
        + _plot(shown, top, "limit " * (top == limit) + thousands(top))
        + f'<div style="display:flex;flex-wrap:wrap;gap:0 14px;margin:4px 0">{meters}</div>'
        + "".join(map(quiet, _notes(records)))
    )


def described(record: Json) -> str:
    """One request in words, for a tooltip or a screen reader."""
    kinds = [f"{record[k]:,} {k}" for k in ("read", "written", "uncached") if record[k] is not None]
    cost = "" if record["dollars"] is None else f"; {dollars(record['dollars'])}"
    return f"Request {record['request']}: {', '.join(kinds)}{cost}. {remarks(record)}".strip()


def remarks(record: Json) -> str:
    purpose = (
        "" if record["purpose"] == "turn" else f"{record['purpose']} {record['agent']}".strip()
    )
    freed = record["reduction"] and f"{record['reduction']} freed {record['freed']:,} tokens"
    return "; ".join(filter(None, (purpose, record["miss"], freed)))


def _legend() -> str:
    paints = {
        "read": f"background:{READ}",
        "written": STRIPED,
        "uncached": f"background:{UNCACHED}",
    }
    keys = "".join(
        '<span style="margin-left:10px;white-space:nowrap">'
        f'<span style="display:inline-block;width:9px;height:9px;{paint}"></span> '
        f'<span style="{QUIET}">{name}</span></span>'
        for name, paint in paints.items()
    )
    style = "display:flex;justify-content:space-between"
    return f'<div style="{style}">{heading("Cache")}<div>{keys}</div></div>'


def _plot(records: list[Json], top: int, label: str) -> str:
    gap = 3 if len(records) <= 30 else int(len(records) <= 100)
    bars = "".join(_bar(record, HEIGHT / top, gap) for record in records)
    rule = (
        f'<div style="position:absolute;left:0;right:0;bottom:{HEIGHT}px;text-align:right;'
        f'font-size:10px;line-height:13px;opacity:0.75;border-bottom:1px dashed #888">{label}</div>'
    )
    frame = f"position:relative;display:flex;height:{HEIGHT + 14}px;border-bottom:{LINE}"
    return f'<div class="ctx-bars" style="{frame};padding-right:44px">{rule}{bars}</div>'


def _bar(record: Json, scale: float, gap: int) -> str:
    read, written, uncached = (
        round((record[kind] or 0) * scale) for kind in ("read", "written", "uncached")
    )
    paint = f"border-bottom:{read}px solid {READ};"
    paint += f"border-top:{uncached}px solid {UNCACHED};" * bool(uncached)
    paint += f"height:{max(1, written)}px;{STRIPED}" * bool(record["written"])
    mark = (
        _mark(record)
        and f'<b style="align-self:center;font-size:12px;line-height:14px">{_mark(record)}</b>'
    )
    column = "flex:1;min-width:0;max-width:34px;display:flex;flex-direction:column-reverse"
    return (
        f'<div data-event="{record["event"]}" title="{escape(described(record))}" '
        f'style="{column}{f";margin-right:{gap}px" * bool(gap)}">'
        f'<div style="box-sizing:content-box;{paint}"></div>{mark}</div>'
    )


def _mark(record: Json) -> str:
    is_miss = record["miss"] not in ("", "first request")
    return "▼" if record["reduction"] else "×" * is_miss


def _notes(records: list[Json]) -> list[str]:
    marked = [record for record in records if _mark(record)]
    notes = [f"{_mark(r)} {r['request']}: {_cause(r)}" for r in marked[-MAX_NOTES:]]
    if len(marked) > MAX_NOTES or len(records) > MAX_BARS:
        notes.append("Earlier ones are in %agent stats.")
    return notes


def _cause(record: Json) -> str:
    if not record["reduction"]:
        return f"missed: {record['miss']}"
    why = f" ({record['miss'].replace('compacted on purpose: ', '')})" * bool(record["miss"])
    return f"{record['reduction']} freed {thousands(record['freed'])}{why}"


def _meter(label: str, value: float, most: float) -> str:
    share = min(100, max(1, 100 * value / most)) if most else 0
    fill = f'<div style="height:3px;width:{share:.0f}%;background:{READ}"></div>'
    track = f'<div style="background:rgba(128,128,128,0.25)">{fill}</div>' * bool(most)
    return f'<div style="flex:1 1 auto"><div style="{QUIET}">{as_html(label)}</div>{track}</div>'
