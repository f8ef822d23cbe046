"""Rows of cells as Markdown or as CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable


def as_markdown(rows: list[list[str]]) -> str:
    """Return a table whose first row is its header. Blank cells are kept."""
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows)
    lines = [f"| {' | '.join(row)} |" for row in cells]
    rule = f"|{'|'.join('---' for _ in rows[0])}|"
    return "\n".join([lines[0], rule, *lines[1:]])


def as_csv(rows: Iterable[list[str]]) -> str:
    """Return the rows as CSV, without those that are empty."""
    csv.writer(buffer := io.StringIO(), lineterminator="\n").writerows(filter(any, rows))
    return buffer.getvalue().rstrip("\n")
