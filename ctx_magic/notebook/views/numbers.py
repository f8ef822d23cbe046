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
BOX = (
    f"border:{LINE};border-radius:6px;padding:6px 10px;margin-bottom:1em;max-width:44em;"
    "font-weight:normal;text-align:left"
)
# This splits rendered Markdown into paragraphs, headings and the texts of list items and cells.
_BETWEEN_BLOCKS = re.compile(
    r"(</?(?:blockquote|[ou]l|li|t[dh]|table|hr)\b[^>]*>|(?=<(?:p|h\d|pre)>))"
)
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
        if not before.endswith(written := str(as_html(item[1].text))):
            return before
        return before.removesuffix(written) + str(_label(item[1]))

    def block(part: str) -> Markup:
        items = (item for _, item in marks.split(part) if item and item[0] < MAX_UNFOLDING)
        held = [number for _, number in items if number.kind != "unchecked" or number.expression]
        return _unfolding(Markup(marks.draw(part, drawn)), held, max_code)

    html = _TAG_OR_MATH.sub(lambda found: MARK.sub("", found[0]), html)
    return join(map(block, _BETWEEN_BLOCKS.split(html)))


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
        listed = sorted(distinct, key=lambda number: not number.has_failed)[:MAX_UNFOLDING]
        max_code = MAX_CODE // 4 // len(listed)
        rows = (
            _unfolding(join([f"{n.key}: " if n.key else "", _label(n)]), [n], max_code)
            for n in listed
        )
        style = "display:flex;flex-wrap:wrap;gap:2px 16px"
        html += folded(f"The numbers in {name}", tag("div", *rows, style=style))
    return html


def _label(number: Number) -> Markup:
    kind, style = "ctx-unchecked", ""
    if number.traced or number.has_failed:
        kind, style = ("ctx-traced", TRACED) if number.traced else ("ctx-untraced", UNTRACED)
    style = f"{style};cursor:pointer".lstrip(";")
    return tag("span", number.text, class_=kind, style=style, title=_origin(number))


def _origin(number: Number) -> str:
    source = f" from {number.source}" if number.source and number.traced else ""
    problem = f"{'.' if number.traced else ':'} {number.problem}" if number.problem else ""
    return f"{number.kind.capitalize()}{source}{problem}".rstrip(".")


def _unfolding(html: Markup, numbers: Sequence[Number], max_code: int) -> Markup:
    """Make a block of HTML unfold to the sources of its numbers, which show below it.

    Without a script or a style sheet, what a click unfolds must directly follow what was clicked.
    So the whole block takes the click, since a number's own box would split its sentence.
    """
    if not numbers:
        return html
    by_code: dict[str, list[Markup]] = {}
    for number in numbers:
        by_code.setdefault(number.code, []).append(_source(number))
    body = EMPTY
    for code, sources in by_code.items():
        body += join(dict.fromkeys(sources))
        if code:
            body += verbatim(clip(code, max_code * len(sources)), "code")
    if any(number.traced for number in numbers):
        body += quiet(CAVEAT)
    summary = tag("summary", html, style="display:block;cursor:auto")
    return tag("details", summary, tag("div", body, style=BOX), class_="ctx-evidence")


def _source(number: Number) -> Markup:
    html = tag("div", tag("b", number.text), f" · {_origin(number)}.")
    if any(number.excerpt):
        before, found, after = map(escape, number.excerpt)
        above = f"{number.headings}\n" if number.headings else ""
        marked = tag("b", found, style=HIGHLIGHT)
        html += tag("pre", above, before, marked, after, style=PREFORMATTED)
    return html
