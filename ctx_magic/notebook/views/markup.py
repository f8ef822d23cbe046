"""Small pieces of HTML and wording that every view shares.

Styles are inline and in plain colours that suit a light and a dark page, since an untrusted
notebook loses style sheets, SVG and CSS variables.
"""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal

from markupsafe import Markup, escape

from ctx_magic.context.statistics import Totals
from ctx_magic.journal.events import Json, PlanItem
from ctx_magic.notebook.views.escaping import EMPTY, join, tag, unbroken
from ctx_magic.workspace.text import counted

LINE = "1px solid rgba(128,128,128,0.35)"
QUIET = "opacity:0.75;font-size:0.92em"
FAILURE = "color:#e0533f"
WARNING = "border:1px solid #d99a1f;background-color:rgba(240,179,78,0.35);font-weight:600"
PREFORMATTED = "margin:4px 0;padding-left:8px;white-space:pre-wrap"
DIFF_STYLES = {
    "-": "background-color:rgba(224,83,63,0.25)",
    "+": "background-color:rgba(46,160,67,0.25)",
}
BOXES = {"todo": ("○", "to do"), "doing": ("►", "in progress"), "done": ("✓", "done")}
MAX_ITEMS = 100


def quiet(text: str) -> Markup:
    """Return a line in smaller, fainter type."""
    return tag("div", text, style=QUIET)


def heading(text: str) -> Markup:
    return tag("div", text, class_="ctx-heading", style="font-weight:600;margin-bottom:4px")


def badge(text: str, is_warning: bool = False) -> Markup:
    colours = WARNING if is_warning else f"border:{LINE}"
    return tag("span", text, style=f"{colours};border-radius:9px;padding:0 7px;font-size:0.85em")


def folded(title: str, body: str, is_open: bool = False) -> Markup:
    """Return a title that unfolds to show the body."""
    summary = tag("summary", title, style="cursor:pointer")
    content = tag("div", body, style="margin:2px 0 6px 1em")
    return tag("details", summary, content, open="" if is_open else None)


def verbatim(text: str, kind: str = "text") -> Markup:
    """Show text exactly, in a box that scrolls. The kind "code" gets a bar at its side."""
    style = f"{PREFORMATTED};max-height:22em;overflow:auto"
    if kind == "code":
        style = f"border-left:3px solid rgba(128,128,128,0.5);{style}"
    if text.startswith("\n"):
        text = "\n" + text  # A browser drops the first newline.
    return tag("pre", escape(text), class_=f"ctx-{kind}", style=style)


def card(*parts: str) -> Markup:
    style = f"border:{LINE};border-radius:6px;padding:8px 12px;max-width:960px"
    return tag("div", *parts, class_="ctx-record", style=style)


def columns(*parts: str) -> Markup:
    """Lay the parts out side by side, or one below the other in a narrow window."""
    cells = [tag("div", part, style="flex:1 1 280px;min-width:0") for part in parts if part]
    return tag("div", *cells, style="display:flex;flex-wrap:wrap;gap:8px 28px;margin-bottom:6px")


def plan(items: tuple[PlanItem, ...]) -> Markup:
    if not items:
        return EMPTY
    rows = [heading("Plan")]
    for item in items[:MAX_ITEMS]:
        symbol, meaning = BOXES[item.status]
        box = tag("span", symbol, style="flex:0 0 1.5em", title=meaning)
        style = "display:flex;font-weight:600" if item.status == "doing" else "display:flex"
        rows.append(tag("div", box, tag("span", item.text[:300], style="min-width:0"), style=style))
    if len(items) > MAX_ITEMS:
        rows.append(quiet(f"and {len(items) - MAX_ITEMS} more"))
    return join(rows)


def footer(summed: Totals) -> str:
    """Return one line with the cost, the turns, the cache share and the savings."""
    cost = "cost unknown" if summed.dollars is None else dollars(summed.dollars)
    parts = [f"{cost} (estimated)" if summed.estimated and summed.dollars else cost]
    if summed.turns:
        parts.append(counted(summed.turns, "turn"))
    if summed.turns or summed.hit_rate is not None:
        share = "unknown" if summed.hit_rate is None else f"{summed.hit_rate:.0%}"
        parts.append(f"cache share {share}")
    if summed.saved and summed.saved > 0:
        parts.append(f"{dollars(summed.saved)} saved")
    return " · ".join(parts)


def dollars(amount: float) -> str:
    if 0 < amount < 0.001:
        return f"${Decimal(f'{amount:.2g}'):f}"
    return f"${amount:.3f}" if 0 < amount < 0.1 else f"${amount:.2f}"


def thousands(tokens: float) -> str:
    """Format a count briefly, such as "950" or "12.5k"."""
    return f"{tokens:.0f}" if tokens < 1000 else f"{tokens / 1000:.1f}".removesuffix(".0") + "k"


def table(header: list[str], rows: list[list[str]], texts: int, above: Iterable[str] = ()) -> Json:
    """Return a table as HTML and plain text, below the lines in `above`.

    The last `texts` columns are aligned to the left, and the others to the right.
    """
    lines, first_text = list(above), len(header) - texts
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def plain(row: list[str]) -> str:
        pads = [str.rjust] * first_text + [str.ljust] * texts
        return "  ".join(pad(c, w) for pad, c, w in zip(pads, row, widths, strict=True)).rstrip()

    def html(name: str, row: list[str]) -> Markup:
        styles = [None] * first_text + ["text-align:left"] * texts
        return tag("tr", *(tag(name, c, style=s) for s, c in zip(styles, row, strict=True)))

    body = tag("tbody", *(html("td", row) for row in rows))
    style = "max-height:60em;overflow:auto" if len(rows) > 50 else "overflow:auto"
    frame = tag("div", tag("table", tag("thead", html("th", header)), body), style=style)
    return {
        "text/html": unbroken(join(tag("div", line) for line in lines) + frame),
        "text/plain": "\n".join([*lines, *map(plain, [header, *rows])]),
    }


def diff(text: str) -> Markup:
    """Show a title and the diff below it in full, with removed lines red and added lines green."""
    title, *lines = text.split("\n")
    rows = [tag("span", escape(line), style=DIFF_STYLES.get(line[:1])) for line in lines]
    return tag("pre", Markup("\n").join([title, *rows]), style=PREFORMATTED)
