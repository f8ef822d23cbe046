"""Saves a map's rows with their evidence as CSV or Excel, or its records as RIS."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from ctx_magic.errors import AgentError
from ctx_magic.sources.records.reference import Reference
from ctx_magic.subagents.maps.rows import Row, as_text

FORMULA_STARTS = ("=", "+", "-", "@")
MAX_CELL = 32_767  # characters that Excel holds in a cell
MAX_EXACT = 10**15  # Excel rounds whole numbers from here on
PARTS = ("check", "evidence", "place", "note")
NAMING = ("title", "abstract", "authors", "year", "journal", "doi", "duplicate_of")


def as_csv(rows: Sequence[Row], fields: Sequence[str]) -> bytes:
    """Return CSV in UTF-8. Text that a spreadsheet would run gets an apostrophe before it."""

    def inert(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS)
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, line) for line in _lines(rows, fields))
    return text.getvalue().encode("utf-8-sig")


def as_excel(rows: Sequence[Row], fields: Sequence[str]) -> bytes:
    """Return a workbook in which every text cell has the type of text."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = Workbook()
    sheet = book.active
    sheet.title, sheet.freeze_panes = "results", "B2"
    for row, line in enumerate(_lines(rows, fields), 1):
        for column, value in enumerate(line, 1):
            if isinstance(value, int) and abs(value) >= MAX_EXACT:
                value = str(value)
            if not isinstance(value, str):
                sheet.cell(row, column, value)
            elif len(value) > MAX_CELL:
                raise AgentError(f"Row {row} has text too long for Excel's cells. Save as .csv.")
            elif value:
                sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value)).data_type = "s"
    book.save(data := io.BytesIO())
    return data.getvalue()


def as_ris(references: Sequence[Reference]) -> bytes:
    """Return the records for a reference manager."""
    if references and not any(reference.title or reference.doi for reference in references):
        raise AgentError("These items have no titles or DOIs. Save them as .csv or .xlsx.")
    return "".join(reference.as_ris() for reference in references).encode()


def _lines(rows: Sequence[Row], fields: Sequence[str]) -> Iterator[list[Any]]:
    def own(name: str) -> str:
        return f"run_{name}" if name in fields else name

    details = [f"{name} ({part})" for name in fields for part in PARTS]
    naming = NAMING if any(row.item.reference.title for row in rows) else ()
    named = [f"{part} (record)" if part in fields else part for part in naming]
    yield [own("item"), *fields, *named, *map(own, ("status", "message", "unsupported")), *details]
    for row in rows:
        cells = [row.cells.get(name) for name in fields]
        line = [_plain(row.label), *(_plain(cell and cell.value) for cell in cells)]
        line += _naming(row, rows) if naming else []
        line += [row.status, row.message, ", ".join(row.fields("unsupported"))]
        for cell in cells:
            citation = cell.citation if cell else None
            line.append(cell.state if cell else "")
            line += [citation.quote, citation.place] if citation else ["", ""]
            line.append(cell.note if cell else "")
        yield line


def _naming(row: Row, rows: Sequence[Row]) -> list[Any]:
    """Return a row's cells for the columns of `NAMING`."""
    work = row.item.reference
    first = "" if row.duplicate_of is None else _plain(rows[row.duplicate_of].label)
    parts = work.title, work.abstract, "; ".join(work.authors), work.year, work.journal, work.doi
    return [*(part[:MAX_CELL] for part in parts), first]


def _plain(value: Any) -> Any:
    plain = to_jsonable_python(value, fallback=str)
    is_number = isinstance(plain, int) or (isinstance(plain, float) and math.isfinite(plain))
    return plain if is_number else as_text(plain)
