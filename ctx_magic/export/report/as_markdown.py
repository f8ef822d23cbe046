"""A report as one Markdown file, with its figures inside it."""

from __future__ import annotations

import base64
from collections.abc import Callable

from ctx_magic.export.report.document import (
    UNTRACED,
    UNVERIFIED,
    Document,
    Footnote,
    Item,
    Picture,
    plain,
)


def render(document: Document, made_safe: Callable[[str], str]) -> bytes:
    """`made_safe` disables the raw HTML and the remote images in a model's Markdown."""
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
        return before if item.traced else f"{before} {plain(UNTRACED)}"

    body = document.marks.draw(made_safe(document.body), drawn)
    notes = [f"[^{note.number}]: {plain(note.text)}" for note in document.footnotes]
    return ("\n\n".join([body, *notes, document.appendix, *pictures]) + "\n").encode()
