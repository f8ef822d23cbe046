"""A map's table, and the passage behind one of its values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from ctx_magic.journal.events import Citation, Json
from ctx_magic.notebook.views.answer import source_address
from ctx_magic.notebook.views.escaping import EMPTY, join, tag, unbroken
from ctx_magic.notebook.views.markup import FAILURE, LINE, folded, quiet
from ctx_magic.subagents.maps.corrections import Ledger
from ctx_magic.subagents.maps.rows import WARNINGS, FieldValue, Row, as_text
from ctx_magic.workspace.text import clip, counted, some

SAVED_ROWS = 20
MAX_SHOWN = 80  # characters of a value in the table
MAX_TEXT = 6000  # characters of a record beside it
CAVEAT = "✓ means that the words are in the item and hold the value's numbers, and no more."
HOW_TO_CORRECT = quiet("To change a value, call .correct(label, field, value) on the results.")
_CELL = f"text-align:left;vertical-align:top;padding:2px 8px;border-bottom:{LINE}"


def table(rows: Sequence[tuple[int, Row]], fields: Sequence[str]) -> Markup:
    """Render rows of a map as an HTML table. Each row is given with its position in the map."""
    lines = [tag("tr", *(tag("th", name, style=_CELL) for name in ["item", *fields, "status"]))]
    for position, row in rows:
        cells = [
            tag("td", _value(row, name), style=_CELL, data_column=column)
            for column, name in enumerate(fields)
        ]
        label = tag("th", _name(row), style=f"{_CELL};font-weight:normal")
        status = tag("td", _status(row), style=_CELL)
        lines.append(tag("tr", label, *cells, status, data_row=position))
    return tag("table", *lines, style="border-collapse:collapse;table-layout:auto;margin:4px 0")


def passage(row: Row, field: str, root: Path | None, *, with_item: bool = False) -> Markup:
    """Return a value in full, with its words marked in their passage, and a link to the source.

    `with_item` adds the item's own text. If that has the words, it takes the passage's place.
    """
    cell = row.cells.get(field) or FieldValue(None, None)
    parts = [tag("div", tag("b", f"{row.label} · {field}: "), clip(as_text(cell.value), 2000))]
    parts += map(quiet, filter(None, [cell.note, row.message]))
    heading, text = _item(row) if with_item else (EMPTY, "")
    quote = " ".join(cell.citation.quote.split()) if cell.citation else ""
    if cell.citation and not (quote and quote in text):
        parts += _cited(cell.citation, quote, root)
    return join([*parts, heading, _marking(quote, text, "") if text else ""])


def _cited(citation: Citation, quote: str, root: Path | None) -> Iterator[Markup]:
    text = clip(citation.passage, 3000)
    if quote not in text:
        yield tag("div", f"“{clip(quote, 1000)}”")
    if text:
        yield _marking(quote, text, f"border-left:{LINE};padding-left:8px;")
    if citation.path and root:
        where = ", ".join(filter(None, [citation.source, citation.place]))
        yield tag("a", where, href=source_address(citation, root), target="_blank")


def _marking(quote: str, text: str, style: str) -> Markup:
    """Return the text with each part of the quotation marked."""
    parts = [re.escape(part) for part in quote.split(" … ") if part]
    pieces = re.split(f"({'|'.join(parts)})", text) if parts else [text]
    marked = (tag("mark", piece) if index % 2 else piece for index, piece in enumerate(pieces))
    return tag("div", *marked, style=f"{style}white-space:pre-line")


def _item(row: Row) -> tuple[Markup, str]:
    """Return a record's heading and abstract, or the text of any other item but a file."""
    work = row.item.reference
    if not (work.title and (work.abstract or work.authors)):
        return EMPTY, clip(row.item.text, MAX_TEXT)
    source = " · ".join(filter(None, [some(work.authors), work.year, work.journal, work.doi]))
    title = tag("div", tag("b", clip(work.title, 1000)), style="margin-top:6px")
    return title + quiet(source), clip(work.abstract, MAX_TEXT)


def likeness(row: Row, rows: Sequence[Row]) -> Markup:
    """Return a duplicate beside the record that stands for it, or nothing for any other row."""
    if row.duplicate_of is None:
        return EMPTY
    why = f" ({row.duplicate_reason})" if row.duplicate_reason else ""
    pair = (f"{each.label} · {each.item.reference}" for each in (row, rows[row.duplicate_of]))
    heading = tag("div", tag("b", f"A duplicate{why}. K keeps them apart."))
    return join([heading, *(quiet(clip(line, 1000)) for line in pair)])


def lost(ledger: Ledger) -> str:
    """Return a sentence on the corrections whose items have changed or gone, or ""."""
    if not ledger.lost:
        return ""
    names = some(f"the {each.field} of item {each.label}" for each in ledger.lost.values())
    count = counted(len(ledger.lost), "correction")
    return f"Not applied, since the item has changed or gone: {count} ({names})."


def kinds_in(rows: Sequence[Row]) -> Counter[str]:
    """Count the rows of each kind."""
    alike = Counter([row.kinds for row in rows])
    return sum((Counter(dict.fromkeys(kinds, count)) for kinds, count in alike.items()), Counter())


def saved(rows: Sequence[Row], fields: Sequence[str], ledger: Ledger) -> Json:
    """Return the static table and evidence that the notebook saves, as HTML and plain text.

    It holds at most `SAVED_ROWS` rows, in their own order. Rows that need a look are chosen first.
    """
    doubtful = [position for position, row in enumerate(rows) if not row.kinds.isdisjoint(WARNINGS)]
    first = dict.fromkeys([*doubtful[:SAVED_ROWS], *range(min(SAVED_ROWS, len(rows)))])
    shown = [(position, rows[position]) for position in sorted(list(first)[:SAVED_ROWS])]
    counts = kinds_in(rows)
    said = [f"{len(shown):,} of {len(rows):,} rows"]
    said += [f"{counts[kind]:,} {kind}" for kind in WARNINGS if counts[kind]]
    caption = " · ".join(filter(None, [*said, lost(ledger)]))
    passages = [
        tag("div", passage(row, name, ledger.root), style="margin:6px 0")
        for _, row in shown
        for name, cell in row.cells.items()
        if cell.citation or cell.note
    ]
    html = table(shown, fields) + quiet(caption)
    if passages:
        html += folded("Evidence", join([quiet(CAVEAT), *passages]))
    lines = [["item", *fields, "status"]]
    lines += [
        [_name(row), *(" ".join(filter(None, _marked(row, n))) for n in fields), _status(row)]
        for _, row in shown
    ]
    plain = [f"| {' | '.join(line)} |" for line in lines]
    return {"text/html": unbroken(tag("div", html)), "text/plain": "\n".join([*plain, caption])}


def _name(row: Row) -> str:
    return clip(row.name, 2 * MAX_SHOWN)


def _marked(row: Row, field: str) -> tuple[str, str]:
    """Return a value as short text, and its mark."""
    if (cell := row.cells.get(field)) is None:
        return "", ""
    is_disputed = field in row.disputed and cell.state != "unsupported"
    mark = "disputed" if is_disputed else "✓" if cell.state == "verified" else cell.state
    return clip(" ".join(as_text(cell.value).split()), MAX_SHOWN), mark


def _value(row: Row, field: str) -> Markup:
    text, mark = _marked(row, field)
    style = FAILURE if mark in WARNINGS else "opacity:0.75"
    return join([tag("span", text, class_="ctx-value"), " ", tag("small", mark, style=style)])


def _status(row: Row) -> str:
    if row.status != "done":
        return clip(f"{row.status}: {row.message}", 3 * MAX_SHOWN)
    return "done" if row.duplicate_of is None else f"duplicate of {row.duplicate_of}"
