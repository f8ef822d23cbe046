"""Workbooks as CSV, with each cell as its number format shows it.

anydoc applies the formats, and leaves out whatever is hidden. calamine gives the bare values of all
cells, and so shows what was left out.
"""

from __future__ import annotations

import datetime
import io
import re

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ctx_magic.sources.documents.blocks import Writer
from ctx_magic.sources.documents.formatting_as_text import spelled_out, with_marks
from ctx_magic.sources.documents.office import load, margins
from ctx_magic.sources.documents.office_xml import packed, unpacked
from ctx_magic.sources.documents.remarks import HIDDEN_CELLS, remark
from ctx_magic.sources.documents.tables import as_csv
from ctx_magic.workspace.text import counted

MAX_FORMATTED = 1_000_000  # cells in a workbook
BARE = remark("These are bare values, without their currency or percent formats.")
UNCHECKED = remark("Any hidden sheets, rows and columns are left out.")
DRAWINGS = remark("This workbook has charts or pictures, which are not in the text.")
STRUCK = remark("Some cells may be struck out, which this text does not show. Check with Python.")
_STRIKE = re.compile(rb'<strike(?: val="(?:1|true)")? ?/>|text-line-through-style="solid"')

Rows = list[list[str]]


def zipped(data: bytes) -> str:
    """Return the text of an Excel or OpenDocument workbook."""
    parts = spelled_out(unpacked(data))
    lines = [sheets(packed(parts)), *margins(parts)]
    if any(re.match(r"xl/(charts|media)/|Pictures/|Object \d+/", name) for name in parts):
        lines.append(DRAWINGS)
    if any(map(_STRIKE.search, parts.values())):
        lines.append(STRUCK)
    return "\n".join(lines).rstrip("\n") + "\n"


def sheets(data: bytes) -> str:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        listed = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        values = {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
            for sheet in listed
        }
    except CalamineError:  # anydoc is the more forgiving of the two
        tables = (f"[sheet {name or 1}]\n{as_csv(rows)}" for name, rows in _as_shown(data).items())
        return "\n\n".join([*tables, UNCHECKED])
    is_large = sum(len(row) for rows in values.values() for row in rows) > MAX_FORMATTED
    shown = {} if is_large else _as_shown(data)
    texts = []
    for sheet in listed:
        is_visible = sheet.visible == SheetVisibleEnum.Visible
        bare = values[sheet.name]
        filled = sum(bool(str(cell).strip()) for row in bare for cell in row)
        rows = shown.get(sheet.name) or (shown.pop("", None) if is_visible and filled else None)
        lines = [f"[sheet {sheet.name}{'' if is_visible else ', hidden'}]"]
        if rows:
            lines.append(as_csv([list(map(cell_text, row)) for row in rows]))
            if (missing := filled - sum(map(bool, (cell for row in rows for cell in row)))) > 0:
                lines.append(remark(f"{counted(missing, 'cell')} {HIDDEN_CELLS}"))
        elif filled:
            lines += [as_csv([list(map(cell_text, row)) for row in bare]), BARE]
        else:
            lines.append("(empty)")
        texts.append("\n".join(lines) + "\n")
    return "\n".join(texts)


def _as_shown(data: bytes) -> dict[str, Rows]:
    """Return each sheet's visible cells as they are formatted, by the sheet's name.

    If there is only one sheet, anydoc gives no name, so its key is "".
    """
    document = load(data)
    writer, name, tables = Writer(document), "", {}
    for block in document.blocks:
        if block.kind == "heading":
            name = writer.inlines(block.content)
        elif table := block.table:
            tables[name] = writer.rows(table)
    return tables


def cell_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, float):
        return f"{value:.15g}"  # as many digits as Excel keeps
    text = with_marks(str(value))
    return re.sub(r"_x000D_\s?|_x000A_", "\n", text) if "_x" in text else text
