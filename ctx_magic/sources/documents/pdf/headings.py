"""Finds the column headings of a PDF's table that was recognised only by its rows of numbers."""

from __future__ import annotations

from collections.abc import Container

from ctx_magic.sources.documents.pdf.grids import (
    Cell,
    Grid,
    Span,
    cells_of,
    is_value,
    placed,
    span_of,
)
from ctx_magic.sources.documents.pdf.words import Word, visual_lines

MAX_STEP = 2.5  # in heights of a line, from one line of headings to the next
MAX_SUBHEADINGS = 3  # lines, such as "Assets", between the headings and the first row


def headings_above(grid: Grid, words: list[Word], taken: Container[Word]) -> Grid:
    """Return the lines right above a table as its rows, as far up as they keep to its columns."""
    if not any(is_value(cell) for row in grid for cell in row[1:]):
        return []
    spans = [_span(column) for column in zip(*grid, strict=True)]
    left, right = span_of([word for row in grid for cell in row for word in cell])
    edge = min((word for cell in grid[0] for word in cell), key=lambda word: word.middle)
    above = [w for w in words if w.middle < edge.top and left < w.right and w.left < right]
    rows: Grid = []
    kept = 0
    for line in reversed(visual_lines(above)):
        is_far = edge.middle - line[0].middle > MAX_STEP * edge.size
        if is_far or any(word in taken for word in line) or len(rows) - kept > MAX_SUBHEADINGS:
            break
        if (row := _within_columns(line, spans)) is None:
            break
        rows.append(row)
        edge = line[0]
        if any(row[1:]):
            kept = len(rows)
        elif kept:
            break  # This is the table's title.
    return [] if not kept or _is_torn(rows[kept - 1], words) else rows[:kept][::-1]


def _is_torn(top: list[Cell], words: list[Word]) -> bool:
    """Whether a heading of this row was drawn right after a line above it, with which it began."""
    for cell in list(filter(None, top))[1:]:
        before = words[words.index(first := cell[0]) - 1]
        is_over = before.left < cell[-1].right and first.left < before.right
        if is_over and first.size / 2 < first.middle - before.middle < 1.5 * first.size:
            return True
    return False


def _span(column: tuple[Cell, ...]) -> Span:
    """Return the edges of a column's numbers or, if it has none, of its words."""
    cells = [cell for cell in column if is_value(cell)] or column
    return span_of([word for cell in cells for word in cell])


def _within_columns(line: list[Word], spans: list[Span]) -> list[Cell] | None:
    """Return a line as a row, or None unless each of its cells clearly has a column to itself."""
    cells = cells_of(line)
    for start, end in map(span_of, cells):
        nearest, second, *_ = sorted(max(0, left - end, start - right) for left, right in spans)
        if second <= 2 * nearest:
            return None
    row = placed(cells, spans)
    return row if row and sum(map(bool, row)) == len(cells) else None
