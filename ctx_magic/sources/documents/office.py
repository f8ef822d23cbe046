"""Word, Excel and PowerPoint files as text."""

from __future__ import annotations

import csv
import datetime
import io
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from ctx_magic.sources.documents.ooxml import make_explicit


def word(data: bytes) -> str:
    import mammoth

    from ctx_magic.sources.documents.markup import whole_page

    without_pixels = mammoth.images.img_element(lambda image: {})
    return whole_page(
        mammoth.convert_to_html(make_explicit(data), convert_image=without_pixels).value
    )


def excel(data: bytes) -> str:
    import openpyxl

    archive = make_explicit(data)

    @cache
    def book(values: bool) -> Any:
        return openpyxl.load_workbook(
            io.BytesIO(archive.getvalue()), read_only=True, data_only=values
        )

    def rows(title: str, values: bool) -> Any:
        sheet = book(values)[title]
        sheet.reset_dimensions()  # some programs declare a wrong size, which would cut rows off
        return sheet.iter_rows(values_only=not values)

    sheets = []
    for title in (sheet.title for sheet in book(False).worksheets):
        table = [list(map(_cell, row)) for row in rows(title, False)]
        if any(cell.startswith("=") for row in table for cell in row):
            # A formula shows as its last result, if the program that saved it worked one out.
            table = [
                [_result(cell, formula) for cell, formula in zip(cells, row, strict=True)]
                for cells, row in zip(rows(title, True), table, strict=True)
            ]
        sheets.append(f"[sheet {title}]\n{_csv(table) or '(empty)'}\n")
    return "\n".join(sheets)


def _result(cell: Any, formula: str) -> str:
    """Return a formula's saved result, or the formula itself if none was saved."""
    return _cell(cell.value) or ("" if cell.data_type == "str" else formula)  # "str": empty text


def _cell(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    if isinstance(value, float):
        return f"{value:.15g}"  # as many digits as Excel keeps
    text = "" if value is None else str(getattr(value, "text", value))  # an array formula has text
    return re.sub(r"_x000D_\n?|_x000A_", "\n", text) if "_x" in text else text


def _csv(rows: Iterable[list[str]]) -> str:
    csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(filter(any, rows))
    return buffer.getvalue().rstrip("\n")


def powerpoint(data: bytes) -> str:
    import pptx

    slides = []
    for number, slide in enumerate(pptx.Presentation(make_explicit(data)).slides, 1):
        lines = [f"[slide {number}]", *_shapes(slide.shapes)]
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and notes.text.strip():
            lines.append(f"Notes: {notes.text}")
        slides.append("\n".join(filter(None, lines)).replace("\v", "\n") + "\n")
    return "\n".join(slides)


def _shapes(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes)
        elif shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield _csv([cell.text for cell in row.cells] for row in shape.table.rows)
        else:
            yield f"[not text: {shape.name}]"
