"""The rows of a CSV file or a workbook, as records by the names in its header."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

from ctx_magic.journal.events import Json
from ctx_magic.sources.records.reference import names_references
from ctx_magic.workspace.text import some

MAX_FIELD = 10_000_000  # characters
TOP = 30  # rows, among which the header is looked for
MIN_NUMBERS = 3  # in a column that is taken to hold only numbers
_NUMBER = re.compile(r"[-+]?[\d.,]*\d%?")
_MISSING = re.compile(r"(?i)n\W?[ad]\W?|nan|null|none|-?inf|#.*|\W*")
_RULE = re.compile(r"[-=_`\s]*")
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")

Rows = dict[int, list[str]]  # by the number of the line on which each begins


def text_rows(text: str) -> Rows:
    """Return the rows of a table whose cells are separated by commas, semicolons or tabs."""
    delimiter = max(",;\t", key=lambda each: _likeness(_top(text, each)))
    lines = _filled(enumerate((line.split("\t") for line in text.split("\n")), 1))
    widths = {len(row) for row in islice(lines.values(), 1, None)}
    is_one_row_a_line = delimiter == "\t" and len(widths) == 1
    try:
        rows = _filled(_parsed(text, delimiter, is_strict=True))
    except ValueError:
        if not is_one_row_a_line:
            raise
        rows = {}
    # Databases put no quotes around the cells of such a file, so a quote there is part of the text.
    return lines if is_one_row_a_line and len(rows) < len(lines) else rows


def sheet_rows(path: Path) -> Rows:
    """Return the rows of a workbook's only sheet, or of the only one that lists references."""
    from python_calamine import CalamineError, CalamineWorkbook

    from ctx_magic.sources.documents.workbooks import cell_text

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            cells = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise ValueError(f"it is damaged or locked ({error})") from None
    sheets = {
        name: _filled(enumerate(([cell_text(cell) for cell in row] for row in rows), 1))
        for name, rows in cells.items()
    }
    sheets = {name: rows for name, rows in sheets.items() if rows}
    listing = {name: rows for name, rows in sheets.items() if has_references(rows.values())}
    if len(listing or sheets) > 1:
        raise ValueError(f"it has several sheets ({some(listing or sheets)}), and a map takes one")
    return next(iter((listing or sheets).values()), {})


def has_references(rows: Iterable[list[str]]) -> bool:
    return any(map(names_references, islice(rows, TOP)))


def begins_with_references(text: str) -> bool:
    return any(has_references(_top(text, delimiter)) for delimiter in ",;\t")


def records_of(rows: Rows) -> Iterator[Json]:
    """Yield each row below the header. A name that repeats gets a number, such as "Notes (2)"."""
    if not rows:
        return
    top = _header_line(rows)
    header = [name.strip() for name in rows[top]]
    seen: Counter[str] = Counter()
    names = []
    for name in header:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    # Exports that were joined into one file each bring their header.
    is_data = {line: len(row) == 1 or row != rows[top] for line, row in rows.items()}
    body = {line: row for line, row in rows.items() if line > top and is_data[line]}
    _refuse_other_rows(body, len(header))
    for row in body.values():
        cells = zip_longest(header, names, row[: len(header)])
        yield {name: cell for given, name, cell in cells if given or cell}


def _parsed(text: str, delimiter: str, is_strict: bool) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(MAX_FIELD, csv.field_size_limit()))
    line = 1
    try:
        lines = io.StringIO(_without_comments(text, delimiter), newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=is_strict)
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise ValueError(
            f"a quotation mark in the row on line {line:,} is not closed at the end of its cell"
        ) from None


def _without_comments(text: str, delimiter: str) -> str:
    """Blank the comments above a table. The last may be its header, such as "# of eggs,site"."""
    found = re.match(r"(#(?: .*)?\r?\n)+", text)
    if not found:
        return text
    last, rest = found[1], io.StringIO(text[found.end() :], newline="")
    width = len(next(csv.reader(rest, delimiter=delimiter), []))
    is_header = last.count(delimiter) + 1 == width > 1 and f"{delimiter} " not in last
    end = found.start(1) if is_header else found.end()
    return "\n" * text.count("\n", 0, end) + text[end:]


def _top(text: str, delimiter: str) -> list[list[str]]:
    with suppress(ValueError):
        return [row for _, row in islice(_parsed(text, delimiter, False), TOP) if row]
    return []


def _likeness(rows: list[list[str]]) -> tuple[bool, int, int]:
    """Rate how much these look like a table's rows, by how many are equally wide."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return has_references(rows), count, width


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Rows:
    """Return the rows that are neither empty nor a mere rule, such as "-----"."""
    return {line: row for line, row in rows if not all(map(_RULE.fullmatch, row))}


def _header_line(rows: Rows) -> int:
    """Return the line of the header, which may stand below a title or a database's query."""
    top = dict(islice(rows.items(), TOP))
    for line, row in top.items():
        if names_references(row):
            return line
    filled = {line: sum(bool(cell.strip()) for cell in row) for line, row in top.items()}
    widest = max(filled.values())
    for line, row in top.items():
        is_bare_pair = (len(row), widest) == (1, 2)  # It may be one column, with commas in it.
        is_title = filled[line] <= widest / 2 and (row[0].strip() or widest > 2)
        if (is_bare_pair or not is_title) and not row[0].startswith("sep="):
            return line
    return min(rows)


def _refuse_other_rows(body: Rows, width: int) -> None:
    """Raise `ValueError` for a row that is no record, since it would be counted and paid for."""
    for line, row in body.items():
        if any(map(str.strip, row[width:])):
            raise ValueError(
                f"line {line:,} has more cells than the header, unless that is a title"
            )
    if len(body) < 2:
        return
    first, last = min(body), max(body)
    label, *others = [cell.strip() for cell in body[last] if cell.strip()]
    if _TOTAL.fullmatch(label) and all(map(_NUMBER.fullmatch, others)):
        raise ValueError(f"line {last:,} seems to be a total and not a record")
    columns = zip_longest(*body.values(), fillvalue="")
    above_numbers = [cell.strip() for cell, *below in columns if _are_numbers(below)]
    stated = [cell for cell in above_numbers if not _MISSING.fullmatch(cell)]
    if stated and not any(re.match(r"\W*\d", cell) for cell in stated):
        raise ValueError(
            f"line {first:,} seems to hold units or a second header, since it has "
            f"{stated[0]!r:.40} above a column of numbers"
        )


def _are_numbers(cells: list[str]) -> bool:
    count = 0
    for cell in map(str.strip, cells):
        if _NUMBER.fullmatch(cell):
            count += 1
        elif not _MISSING.fullmatch(cell):
            return False
    return count >= MIN_NUMBERS
