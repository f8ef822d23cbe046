"""Writes anydoc's model of a document as Markdown, with marks for what is not text.

anydoc's own Markdown escapes punctuation, which would hide it from a search, and drops pictures
without a trace.
"""

from __future__ import annotations

import textwrap
from itertools import groupby

from anydoc import Block, Document, Inline, List, Table

from ctx_magic.sources.documents.formatting_as_text import with_marks
from ctx_magic.sources.documents.tables import as_markdown

_ROMAN = dict(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"),
        strict=True,
    )
)


class Writer:
    """Writes the blocks of one document. `quote` begins each line of a block quotation."""

    def __init__(self, document: Document, quote: str = "> ") -> None:
        self._document, self._quote = document, quote
        self._notes = {note.id: number for number, note in enumerate(document.notes, 1)}

    def text(self) -> str:
        notes = (f"[^{self._notes[n.id]}]: {self._blocks(n.blocks)}" for n in self._document.notes)
        return with_marks("\n\n".join([self._blocks(self._document.blocks), *notes]))

    def rows(self, table: Table) -> list[list[str]]:
        """Return the cells. A merged cell's text stands in its first cell."""
        width = max(map(len, table.grid), default=0)
        cells = ([slot.cell for slot in row] + [None] * (width - len(row)) for row in table.grid)
        return [[self._cell(cell.blocks) if cell else "" for cell in row] for row in cells]

    def _cell(self, blocks: list[Block]) -> str:
        parts = []
        for block in blocks:
            if table := block.table:
                inner = "; ".join(" / ".join(row) for row in self.rows(table))
                parts.append(f"[inner table: {inner}]")
            else:
                parts.append(self._block(block))
        return with_marks("\n".join(filter(None, parts)))

    def _blocks(self, blocks: list[Block], between: str = "\n\n") -> str:
        return between.join(filter(None, map(self._block, blocks)))

    def _block(self, block: Block) -> str:
        match block.kind:
            case "paragraph":
                return self.inlines(block.content)
            case "heading":
                return f"{'#' * (block.level or 1)} {self.inlines(block.content)}"
            case "list" if items := block.list:
                return self._list(items)
            case "table" if (table := block.table) and (rows := self.rows(table)):
                return rows[0][0] if len(rows) == len(rows[0]) == 1 else as_markdown(rows)
            case "block_quote":
                return textwrap.indent(self._blocks(block.blocks or []), self._quote)
            case "code_block":
                return f"```\n{block.text}\n```"
            case "math":
                return f"$${block.text}$$"
        return ""

    def _list(self, items: List) -> str:
        lines = []
        for number, item in enumerate(items.items, items.start):
            body = self._blocks(item.blocks, "\n").replace("\n", "\n  ")
            lines.append(f"{item.marker_label or _label(items.marker, number)} {body}")
        return "\n".join(lines)

    def inlines(self, inlines: list[Inline] | None) -> str:
        parts = []
        for is_struck, group in groupby(inlines or (), lambda i: bool((s := i.style) and s.strike)):
            text = "".join(map(self._inline, group))
            parts.append(f"~~{text}~~" if is_struck and text.strip() else text)
        return "".join(parts).strip()

    def _inline(self, inline: Inline) -> str:
        match inline.kind:
            case "link":
                text = "".join(map(self._inline, inline.content or ()))
                target = inline.target
                return f"[{text}]({target.value})" if target and target.kind == "external" else text
            case "image":
                return f"[image: {' '.join(inline.alt.split())}]" if inline.alt else "[image]"
            case "note_ref":
                return f"[^{self._notes.get(inline.note_id or '', '?')}]"
            case "line_break":
                return "\n"
            case "math":
                return f"${inline.text}$"
            case "checkbox":
                return "☒" if inline.checked else "☐"
        return inline.text or ""


def _label(marker: str, number: int) -> str:
    if marker == "bullet":
        return "-"
    label = str(number)
    if marker.endswith("alpha") and 0 < number < 1000:
        label = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif marker.endswith("roman") and 0 < number < 4000:
        label = ""
        for value, letters in _ROMAN.items():
            count, number = divmod(number, value)
            label += letters * count
    return f"{label.upper() if marker.startswith('upper') else label}."
