"""Rows of cells as Markdown or as CSV."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable


def as_markdown(rows: list[list[str]]) -> str:
    """Return a table whose first row is its header. Blank cells are kept."""
    lines = [f"| {' | '.join(map(_one_line, row))} |" for row in rows]
    rule = f"|{'|'.join('---' for _ in rows[0])}|"
    return "\n".join([lines[0], rule, *lines[1:]])


def _one_line(cell: str) -> str:
    """Join a cell's lines, so that a 12 above a 345 does not read as the one number 12 345."""
    return " ".join(re.sub(r"(?<=\d) *\n\s*(?=\d)", "; ", cell).split()).replace("|", r"\|")


def as_csv(rows: Iterable[list[str]]) -> str:
    """Return the rows as CSV, without those that are empty."""
    csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(filter(any, rows))
    return buffer.getvalue().rstrip("\n")
