"""An answer whose numbers unfold to their sources. It needs no script, style sheet or kernel."""

from __future__ import annotations

import re
from collections.abc import Sequence

from markupsafe import Markup, escape

from ctx_magic.evidence.marking import MARK, Marks
from ctx_magic.evidence.tracing import CAVEAT, Number
from ctx_magic.journal.events import Citation
from ctx_magic.notebook.views.escaping import EMPTY, as_html, join, markdown_as_html, tag
from ctx_magic.notebook.views.markup import LINE, PREFORMATTED, WARNING, folded, quiet, verbatim
from ctx_magic.sources.documents.marks import numbered
from ctx_magic.workspace.text import clip

MAX_UNFOLDING = 150  # Later numbers only name their source, to keep the notebook small.
MAX_CODE = 40_000  # characters, shared among the numbers
TRACED = "border-bottom:1px dotted rgba(128,128,128,0.8)"
HIGHLIGHT = "background-color:rgba(240,179,78,0.35)"
UNTRACED = f"{WARNING};border-radius:3px;padding:0 2px"
_TAG_OR_MATH = re.compile(r"<[^>]*>|\\\([^<]*?\\\)|\\\[[^<]*?\\\]")


def marked_html(text: str, citations: Sequence[Citation], numbers: Sequence[Number]) -> Markup:
    """Render an answer, with its citations as numbered notes and its own numbers marked."""
    own = [number for number in numbers if not (number.report or number.key)]
    marks: Marks[tuple[int, Number]] = Marks()
    text = marks.insert(text, [(n.start + len(n.text), (i, n)) for i, n in enumerate(own)])
    html = str(markdown_as_html(numbered(text, citations)))
    if not own:
        return Markup(html)
    max_code = MAX_CODE // min(len(own), MAX_UNFOLDING)

    def drawn(before: str, item: tuple[int, Number]) -> str:
        index, number = item
        if not before.endswith(written := str(as_html(number.text))):
            return before
        return before.removesuffix(written) + str(_inline(number, index < MAX_UNFOLDING, max_code))

    html = _TAG_OR_MATH.sub(lambda found: MARK.sub("", found[0]), html)
    # A browser ends a paragraph where `details` begins, but not a `div`.
    html = html.replace("<p>", '<div style="margin-bottom:1em">').replace("</p>", "</div>")
    return Markup(marks.draw(html, drawn))


def elsewhere(numbers: Sequence[Number]) -> Markup:
    """Render the numbers that are outside the answer's text, in sections that unfold.

    There is one section for the structured value, and one for each report.
    """
    groups: dict[str, list[Number]] = {}
    for number in numbers:
        if number.report or number.key:
            groups.setdefault(number.report or "the value", []).append(number)
    html = EMPTY
    for name, group in groups.items():
        distinct = {(number.key, number.text): number for number in group}.values()
        listed = sorted(distinct, key=lambda number: number.traced)[:MAX_UNFOLDING]
        rows = (
            tag(
                "div", f"{n.key}: " if n.key else "", _inline(n, True, MAX_CODE // 4 // len(listed))
            )
            for n in listed
        )
        style = "display:flex;flex-wrap:wrap;gap:2px 16px"
        html += folded(f"The numbers in {name}", tag("div", *rows, style=style))
    return html


def _inline(number: Number, unfolds: bool, max_code: int) -> Markup:
    if number.traced:
        kind, style, title = "ctx-traced", TRACED, f"From {number.source}"
    else:
        kind, style, title = "ctx-untraced", UNTRACED, f"Untraced: {number.problem}"
    label = tag("span", number.text, class_=kind, style=style, title=title)
    if not unfolds:
        return label
    body = tag("div", f"{title}.")
    if number.traced:
        before, found, after = map(escape, number.excerpt)
        body += tag("pre", before, tag("b", found, style=HIGHLIGHT), after, style=PREFORMATTED)
        if number.code:
            body += verbatim(clip(number.code, max_code), "code")
        body += quiet(CAVEAT)
    box = f"border:{LINE};border-radius:6px;padding:6px 10px;font-weight:normal;text-align:left"
    parts = join(
        [
            tag("summary", label, style="display:inline;cursor:pointer"),
            tag("div", body, style=f"{box};max-width:44em"),
        ]
    )
    style = "display:inline-block;vertical-align:top;margin:0"
    return tag("details", parts, class_="ctx-evidence", style=style)
