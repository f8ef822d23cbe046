"""The cache chart: a stacked bar for each request, in HTML that needs no script or style sheet."""

from __future__ import annotations

from markupsafe import Markup

from ctx_magic.context.statistics import Totals, turns
from ctx_magic.journal.events import Event, Json, Reply
from ctx_magic.notebook.views.escaping import EMPTY, join, tag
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


def chart(events: list[Event], summed: Totals, has_budget: bool = True) -> Markup:
    """Draw a bar for each request, sub-agents' included, with meters for size and cost."""
    if not (records := turns(events)):
        return heading("Cache") + quiet("No request yet.")
    replies = [event for event in events if isinstance(event, Reply) and not event.copied]
    last = next((reply for reply in reversed(replies) if reply.sizes), replies[-1])
    shown, limit = records[-MAX_BARS:], last.prompt_limit
    tallest = max(1, *(record["prompt"] for record in shown))
    top = max(limit, tallest) if limit <= 2.5 * tallest else tallest
    size = f"Prompt {thousands(last.usage.prompt)}"
    if limit:
        size += f" of {thousands(limit)}"
    meters = _meter(f"{size} tokens", last.usage.prompt, limit)
    if summed.dollars is not None:
        budget = last.budget if has_budget and last.budget else 0
        spent = f"Cost {dollars(summed.dollars)}"
        if summed.estimated:
            spent += " (estimated)"
        if budget:
            spent += f" of {dollars(budget)}"
        if summed.saved and summed.saved > 0:
            spent += f", {dollars(summed.saved)} saved"
        meters += _meter(spent, summed.dollars, budget)
    return (
        _legend()
        + _plot(shown, top, f"limit {thousands(top)}" if top == limit else thousands(top))
        + tag("div", meters, style="display:flex;flex-wrap:wrap;gap:0 14px;margin:4px 0")
        + join(map(quiet, _notes(records)))
    )


def described(record: Json) -> str:
    """Describe one request in words, for a tooltip or a screen reader."""
    kinds = [f"{record[k]:,} {k}" for k in ("read", "written", "uncached") if record[k] is not None]
    cost = "" if record["dollars"] is None else f"; {dollars(record['dollars'])}"
    return f"Request {record['request']}: {', '.join(kinds)}{cost}. {remarks(record)}".strip()


def remarks(record: Json) -> str:
    """Return what was unusual about a request: its purpose, a cache miss, or tokens freed."""
    purpose = (
        "" if record["purpose"] == "turn" else f"{record['purpose']} {record['agent']}".strip()
    )
    guess = "cost estimated" if record["estimated"] else ""
    freed = record["reduction"] and f"{record['reduction']} freed {record['freed']:,} tokens"
    return "; ".join(filter(None, (purpose, guess, record["miss"], freed)))


def _legend() -> Markup:
    paints = {
        "read": f"background:{READ}",
        "written": STRIPED,
        "uncached": f"background:{UNCACHED}",
    }
    keys = EMPTY
    for name, paint in paints.items():
        swatch = tag("span", style=f"display:inline-block;width:9px;height:9px;{paint}")
        label = tag("span", name, style=QUIET)
        keys += tag("span", swatch, " ", label, style="margin-left:10px;white-space:nowrap")
    style = "display:flex;justify-content:space-between"
    return tag("div", heading("Cache"), tag("div", keys), style=style)


def _plot(records: list[Json], top: int, label: str) -> Markup:
    gap = 3 if len(records) <= 30 else int(len(records) <= 100)
    bars = join(_bar(record, HEIGHT / top, gap) for record in records)
    rule = (
        f"position:absolute;left:0;right:0;bottom:{HEIGHT}px;text-align:right;"
        "font-size:10px;line-height:13px;opacity:0.75;border-bottom:1px dashed #888"
    )
    frame = f"position:relative;display:flex;height:{HEIGHT + 14}px;border-bottom:{LINE}"
    return tag(
        "div",
        tag("div", label, style=rule),
        bars,
        class_="ctx-bars",
        style=f"{frame};padding-right:44px",
    )


def _bar(record: Json, scale: float, gap: int) -> Markup:
    read, written, uncached = (
        round((record[kind] or 0) * scale) for kind in ("read", "written", "uncached")
    )
    paint = f"box-sizing:content-box;border-bottom:{read}px solid {READ};"
    if uncached:
        paint += f"border-top:{uncached}px solid {UNCACHED};"
    if record["written"]:
        paint += f"height:{max(1, written)}px;{STRIPED}"
    bar = tag("div", style=paint)
    if mark := _mark(record):
        bar += tag("b", mark, style="align-self:center;font-size:12px;line-height:14px")
    column = "flex:1;min-width:0;max-width:34px;display:flex;flex-direction:column-reverse"
    if gap:
        column += f";margin-right:{gap}px"
    if record["agent"] or record["purpose"] == "search":  # its prompt is not in this journal
        return tag("div", bar, title=described(record), style=f"{column};opacity:0.6")
    return tag("div", bar, data_event=record["event"], title=described(record), style=column)


def _mark(record: Json) -> str:
    if record["reduction"]:
        return "▼"
    return "" if record["agent"] or record["miss"] in ("", "first request") else "×"


def _notes(records: list[Json]) -> list[str]:
    marked = [record for record in records if _mark(record)]
    notes = [f"{_mark(r)} {r['request']}: {_cause(r)}" for r in marked[-MAX_NOTES:]]
    if len(marked) > MAX_NOTES or len(records) > MAX_BARS:
        notes.append("Earlier ones are in %agent stats.")
    return notes


def _cause(record: Json) -> str:
    if not record["reduction"]:
        return f"missed: {record['miss']}"
    why = f" ({record['miss'].replace('compacted on purpose: ', '')})" if record["miss"] else ""
    return f"{record['reduction']} freed {thousands(record['freed'])}{why}"


def _meter(label: str, value: float, limit: float) -> Markup:
    meter = quiet(label)
    if limit:
        share = min(100, max(1, 100 * value / limit))
        fill = tag("div", style=f"height:3px;width:{share:.0f}%;background:{READ}")
        meter += tag("div", fill, style="background:rgba(128,128,128,0.25)")
    return tag("div", meter, style="flex:1 1 auto")
