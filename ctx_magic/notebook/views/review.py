"""A map's table, and the passage behind one of its values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from markupsafe import Markup

from ctx_magic.journal.events import Json
from ctx_magic.notebook.views.escaping import file_address, join, tag, unbroken
from ctx_magic.notebook.views.markup import FAILURE, LINE, folded, quiet
from ctx_magic.subagents.maps.rows import FieldValue, Row, as_text
from ctx_magic.workspace.text import clip

SAVED_ROWS = 20
MAX_SHOWN = 80  # characters of a value in the table
WARNINGS = ("unsupported", "recheck", "disputed")
CAVEAT = "✓ means that the words are in the item and hold the value's numbers, and no more."
FILTERS: dict[str, Callable[[Row], object]] = {
    "all": lambda row: True,
    "unsupported": lambda row: row.fields("unsupported"),
    "failed": lambda row: row.status != "done",
    "disputed": lambda row: row.disputed,
    "recheck": lambda row: row.fields("recheck"),
}
_CELL = f"text-align:left;vertical-align:top;padding:2px 8px;border-bottom:{LINE}"


def table(
    rows: Sequence[tuple[int, Row]], fields: Sequence[str], picked: tuple[int, int] | None = None
) -> Markup:
    """Render rows of a map as an HTML table. Each row is given with its position in the map.

    `picked` is the position and column of the selected cell.
    """
    lines = [tag("tr", *(tag("th", name, style=_CELL) for name in ["item", *fields, "status"]))]
    for position, row in rows:
        cells = [
            tag(
                "td",
                _value(row, name),
                style=_CELL,
                data_row=position,
                data_column=column,
                aria_selected="true" if picked == (position, column) else None,
            )
            for column, name in enumerate(fields)
        ]
        label = tag("th", clip(str(row.label), MAX_SHOWN), style=_CELL)
        lines.append(tag("tr", label, *cells, tag("td", _status(row), style=_CELL)))
    return tag("table", *lines, style="border-collapse:collapse;table-layout:auto;margin:4px 0")


def passage(row: Row, field: str, root: Path | None) -> Markup:
    """Return a value in full, with its words marked in their passage, and a link to the source."""
    cell = row.cells.get(field) or FieldValue(None, None)
    parts = [tag("div", tag("b", f"{row.label} · {field}: "), clip(as_text(cell.value), 2000))]
    if citation := cell.citation:
        text, quote = clip(citation.passage, 3000), " ".join(citation.quote.split())
        before, found, after = text.partition(quote) if quote else (text, "", "")
        if quote and not found:
            parts.append(tag("div", f"“{clip(quote, 1000)}”"))
        if text:
            style = f"border-left:{LINE};padding-left:8px;white-space:pre-line"
            parts.append(tag("div", before, tag("mark", found), after, style=style))
        where = ", ".join(filter(None, [citation.source, citation.place]))
        if citation.path and root:
            parts.append(tag("a", where, href=file_address(root / citation.path), target="_blank"))
        elif citation.place:
            parts.append(quiet(where))
    return join([*parts, *map(quiet, filter(None, [cell.note, row.message]))])


def saved(rows: Sequence[Row], fields: Sequence[str], root: Path | None) -> Json:
    """Return the static table and evidence that the notebook saves, as HTML and plain text.

    It holds at most `SAVED_ROWS` rows, in their own order. Rows that need a look are chosen first.
    """
    placed = sorted(enumerate(rows), key=lambda pair: not _needs_look(pair[1]))
    shown = sorted(placed[:SAVED_ROWS], key=lambda pair: pair[0])
    counts = {name: sum(bool(keeps(row)) for row in rows) for name, keeps in FILTERS.items()}
    said = [f"{len(shown):,} of {counts.pop('all'):,} rows"]
    caption = " · ".join(said + [f"{n:,} {name}" for name, n in counts.items() if n])
    passages = [
        tag("div", passage(row, name, root), style="margin:6px 0")
        for _, row in shown
        for name, cell in row.cells.items()
        if cell.citation or cell.note
    ]
    html = table(shown, fields) + quiet(caption)
    if passages:
        html += folded("Evidence", join([quiet(CAVEAT), *passages]))
    lines = [["item", *fields, "status"]]
    lines += [
        [str(row.label), *(" ".join(filter(None, _marked(row, n))) for n in fields), _status(row)]
        for _, row in shown
    ]
    plain = [f"| {' | '.join(line)} |" for line in lines]
    return {"text/html": unbroken(tag("div", html)), "text/plain": "\n".join([*plain, caption])}


def _needs_look(row: Row) -> bool:
    return any(keeps(row) for name, keeps in FILTERS.items() if name != "all")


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
    return join([text, " ", tag("small", mark, style=style)] if mark else [text])


def _status(row: Row) -> str:
    if row.status != "done":
        return clip(f"{row.status}: {row.message}", 3 * MAX_SHOWN)
    return "done" if row.duplicate_of is None else f"duplicate of {row.duplicate_of}"
