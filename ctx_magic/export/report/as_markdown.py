"""A report as one Markdown file, with its figures inside it."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable

from ctx_magic.export.report.document import (
    UNVERIFIED,
    Document,
    Footnote,
    Item,
    Picture,
    failure_label,
    formula_and_marks,
    plain,
)
from ctx_magic.workspace.files import REPORT

_CODE_OR_FORMULA = re.compile(r"(`+)[\s\S]*?\1|\\.|(?P<formula>\$\$[\s\S]*?\$\$|\$[^$\n]+\$)")


def render(document: Document, made_safe: Callable[[str], str]) -> bytes:
    """Return the report as the bytes of a Markdown file.

    `made_safe` disables the raw HTML and the remote images in a model's Markdown.
    """
    pictures: list[str] = []

    def drawn(before: str, item: Item) -> str:
        if isinstance(item, Footnote):
            warning = "" if item.citation.verified else f" {plain(UNVERIFIED)}"
            return f"{before}[^{item.number}]{warning}"
        if isinstance(item, Picture):
            name, caption = f"figure-{len(pictures) + 1}", plain(item.caption)
            pictures.append(
                f"[{name}]: data:image/png;base64,{base64.b64encode(item.png).decode()}"
            )
            return f"{before}![Figure {len(pictures)}][{name}]\n\n*{caption}*"
        return before if not item.has_failed else f"{before} {plain(failure_label(item, before))}"

    # A mark inside a formula would break its TeX, so it moves to the formula's end.
    body = _CODE_OR_FORMULA.sub(_with_marks_after, made_safe(document.body))
    body = document.marks.draw(body, drawn)
    notes = [f"[^{note.number}]: {plain(note.text)}" for note in document.footnotes]
    text = "\n\n".join([body, *notes, document.appendix, *pictures, REPORT.decode()])
    return f"{text}\n".encode()


def _with_marks_after(found: re.Match[str]) -> str:
    if not found["formula"]:
        return found[0]
    formula, marks = formula_and_marks(found[0])
    # Nothing may follow the dollars that close a formula of several lines.
    return f"{formula}\n{marks}" if marks and "\n" in formula else formula + marks
