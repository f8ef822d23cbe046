"""A report as one HTML file, with no script and nothing to fetch."""

from __future__ import annotations

import base64
import re
from pathlib import Path

from markdown_it.token import Token
from markupsafe import Markup, escape

from ctx_magic.evidence.marking import MARK
from ctx_magic.export.report.document import (
    UNVERIFIED,
    Document,
    Footnote,
    Item,
    Picture,
    failure_label,
    formula_and_marks,
    is_web_link,
    parser,
    printable,
)
from ctx_magic.export.report.formulas import as_mathml
from ctx_magic.workspace.files import REPORT

PAGE = Markup("""<!doctype html>
<html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" \
content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
{body}
{notes}
{appendix}
</html>
""")


def render(document: Document) -> bytes:
    items = [
        Markup('<li id="note-{0}">{1} <a href="#to-{0}">↩</a></li>').format(note.number, note.text)
        for note in document.footnotes
    ]
    notes = Markup('<h2>Notes</h2><ol class="notes">{}</ol>').format(Markup("\n").join(items))
    return (
        PAGE.format(
            title=printable(document.title),
            style=Markup(Path(__file__).with_name("page.css").read_text()),
            body=Markup(document.marks.draw(_html(document.body), _drawn)),
            notes=notes if items else "",
            appendix=Markup(_html(document.appendix)),
        ).encode()
        + REPORT
        + b"\n"
    )


def _html(markdown: str) -> str:
    tokens = parser().parse(markdown)
    for token in (*tokens, *(child for block in tokens for child in block.children or ())):
        if token.type.startswith("math_"):
            token.type, token.content = "html_inline", _formula(token)
        elif token.type == "image":
            token.type, token.content = "text", f"[image: {token.content}]"
        elif token.type == "link_open" and not is_web_link(token.attrs["href"]):
            token.attrs.clear()
    html = str(parser().renderer.render(tokens, parser().options, {}))
    return re.sub(r"<[^>]*>", lambda found: MARK.sub("", found[0]), html)


def _formula(token: Token) -> str:
    tex, marks = formula_and_marks(token.content)
    html = as_mathml(tex, token.type != "math_inline") or f"<code>{escape(tex)}</code>"
    return f"<p>{html}{marks}</p>" if token.type == "math_block" else html + marks


def _drawn(before: str, item: Item) -> str:
    if isinstance(item, Footnote):
        link = Markup('<sup><a id="to-{0}" href="#note-{0}" title="{1}">{0}</a></sup>')
        warning = "" if item.citation.verified else f" <mark>{UNVERIFIED}</mark>"
        return before + str(link.format(item.number, item.text)) + warning
    if isinstance(item, Picture):
        figure = Markup(
            '<figure><img alt="{0}" src="data:image/png;base64,{1}">'
            "<figcaption>{0}</figcaption></figure>"
        )
        return before + str(figure.format(item.caption, base64.b64encode(item.png).decode()))
    if item.has_failed:
        mark = Markup(' <mark title="{}">{}</mark>')
        return before + str(mark.format(item.problem, failure_label(item, before)))
    if not (item.traced and before.endswith(item.text)):
        return before
    title = printable(f"From {item.source}: {''.join(item.excerpt)}")
    number = Markup('<span class="traced" title="{}">{}</span>').format(title, item.text)
    return before.removesuffix(item.text) + str(number)
