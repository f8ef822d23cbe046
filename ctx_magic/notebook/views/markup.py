"""Small pieces of HTML and wording that every view shares.

Styles are inline and in plain colours that suit a light and a dark page, since an untrusted
notebook loses style sheets, SVG and CSS variables.
"""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from ctx_magic.context.statistics import Totals
from ctx_magic.journal.events import Json, PlanItem
from ctx_magic.notebook.views.escaping import as_html

LINE = "1px solid rgba(128,128,128,0.35)"
QUIET = "opacity:0.75;font-size:0.92em"
BOXES = {"todo": ("○", "to do"), "doing": ("►", "in progress"), "done": ("✓", "done")}
MAX_ITEMS = 100


def quiet(text: str) -> str:
    return f'<div style="{QUIET}">{as_html(text)}</div>'


def heading(text: str) -> str:
    return f'<div class="ctx-heading" style="font-weight:600;margin-bottom:4px">{text}</div>'


def badge(text: str) -> str:
    style = f"border:{LINE};border-radius:9px;padding:0 7px;font-size:0.85em"
    return f'<span style="{style}">{as_html(text)}</span>'


def folded(title: str, body: str) -> str:
    summary = f'<summary style="cursor:pointer">{title}</summary>'
    return f'<details>{summary}<div style="margin:2px 0 6px 1em">{body}</div></details>'


def verbatim(text: str, kind: str = "") -> str:
    """Code has a bar beside it, which tells it from output."""
    bar = "border-left:3px solid rgba(128,128,128,0.5);" * (kind == "code")
    style = f"{bar}margin:4px 0;padding-left:8px;white-space:pre-wrap;max-height:22em;overflow:auto"
    opening = "\n" * text.startswith("\n")  # a browser drops the first one
    return f'<pre class="ctx-{kind or "text"}" style="{style}">{opening}{escape(text, False)}</pre>'


def card(body: str) -> str:
    style = f"border:{LINE};border-radius:6px;padding:8px 12px;max-width:960px"
    return f'<div class="ctx-record" style="{style}">{body}</div>'


def columns(*parts: str) -> str:
    """Side by side, or one below the other in a narrow window."""
    cells = "".join(f'<div style="flex:1 1 280px;min-width:0">{p}</div>' for p in parts if p)
    return f'<div style="display:flex;flex-wrap:wrap;gap:8px 28px;margin-bottom:6px">{cells}</div>'


def plan(items: tuple[PlanItem, ...]) -> str:
    rows = [
        f'<div style="display:flex;{"font-weight:600" * (item.status == "doing")}">'
        f'<span style="flex:0 0 1.5em" title="{BOXES[item.status][1]}">{BOXES[item.status][0]}'
        f'</span><span style="min-width:0">{as_html(item.text[:300])}</span></div>'
        for item in items[:MAX_ITEMS]
    ]
    rows += [quiet(f"and {len(items) - MAX_ITEMS} more")] * (len(items) > MAX_ITEMS)
    return heading("Plan") + "".join(rows) if items else ""


def footer(summed: Totals) -> str:
    cost = "cost unknown" if summed.dollars is None else dollars(summed.dollars)
    parts = [cost, *[counted(summed.turns, "turn")] * bool(summed.turns)]
    if summed.turns or summed.hit_rate is not None:
        share = "unknown" if summed.hit_rate is None else f"{summed.hit_rate:.0%}"
        parts.append(f"cache share {share}")
    if summed.saved and summed.saved > 0:
        parts.append(f"{dollars(summed.saved)} saved")
    return " · ".join(parts)


def dollars(amount: float) -> str:
    return f"${amount:.3f}" if 0 < amount < 0.1 else f"${amount:.2f}"


def thousands(tokens: float) -> str:
    return f"{tokens:.0f}" if tokens < 1000 else f"{tokens / 1000:.1f}".removesuffix(".0") + "k"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(items: Iterable[str], most: int = 12) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + f" and {len(listed) - most} more" * (len(listed) > most)


def table(header: list[str], rows: list[list[str]], texts: int, above: Iterable[str] = ()) -> Json:
    """A bundle. The last `texts` columns are aligned to the left, and the others to the right."""
    lines, first_text = list(above), len(header) - texts
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def plain(row: list[str]) -> str:
        pads = [str.rjust] * first_text + [str.ljust] * texts
        return "  ".join(pad(c, w) for pad, c, w in zip(pads, row, widths, strict=True)).rstrip()

    def html(tag: str, row: list[str]) -> str:
        sides = [""] * first_text + [' style="text-align:left"'] * texts
        cells = (f"<{tag}{s}>{as_html(c)}</{tag}>" for s, c in zip(sides, row, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    body = (
        f"<thead>{html('th', header)}</thead><tbody>{''.join(html('td', r) for r in rows)}</tbody>"
    )
    height = "max-height:60em;" * (len(rows) > 50)
    return {
        "text/html": "".join(f"<div>{as_html(line)}</div>" for line in lines)
        + f'<div style="{height}overflow:auto"><table>{body}</table></div>',
        "text/plain": "\n".join([*lines, *map(plain, [header, *rows])]),
    }
