"""Words as cells, and cells as a grid whose columns come from the white space between them."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import pairwise

from ctx_magic.sources.documents.pdf.words import Word, joined, visual_lines
from ctx_magic.sources.documents.tables import as_markdown

CELL_GAP = 0.7  # in heights of a line: words that are further apart are in different cells
NUMBER_GAP = 0.35  # the same between two numbers
_NUMBER = re.compile(r"[-−–+(<>$€£¥]*\.?\d[\d.,]*[%)*∗]*(\^\S+\^)?(~\S+~)?")
_SIGNS = ("$", "€", "£", "¥")

Cell = list[Word]
Grid = list[list[Cell]]
Span = tuple[float, float]  # left and right


def is_value(cell: Cell) -> bool:
    fits = (_NUMBER.fullmatch(word.text) or word.text in (*_SIGNS, "%") for word in cell)
    return bool(cell) and all(fits)


def text_of(cell: Cell) -> str:
    return joined([replace(word, before=" ") for word in cell])


def cells_of(line: list[Word]) -> list[Cell]:
    """Split a line at its wide gaps. A currency or percent sign stays with its number."""
    cells = [[line[0]]]
    for last, word in pairwise(line):
        if not (last.text[0].isdigit() or word.left - last.right > NUMBER_GAP * word.size):
            cells[-1].append(word)  # as nearly all words of running text are
            continue
        gap = (word.left - last.right) / max(word.size, last.size, 1)
        are_values = is_value([last, word]) and not last.text.endswith(",")
        is_apart = gap > (NUMBER_GAP if are_values else CELL_GAP)
        if word.text in _SIGNS and is_value([last]):
            is_apart = is_apart or (gap > 0 and cells[-1][0].text in _SIGNS)
        elif is_value([last, word]) and word.text == "%":
            is_apart = is_apart and not last.text[-1].isdigit()
        elif len(cells[-1]) == 1 and last.text in _SIGNS and word.text not in _SIGNS:
            is_apart = False
        if is_apart:
            cells.append([])
        cells[-1].append(word)
    return cells


def aligned(lines: list[list[Word]]) -> Grid | None:
    """Return the lines as a grid, or None if their numbers do not line up."""
    rows = list(map(cells_of, lines))
    columns = _columns(rows)
    grid: Grid = []
    for cells in rows:
        if (row := placed(cells, columns)) is None:
            return None
        if grid and _is_one_row(grid[-1], row, columns):
            row = [upper + lower for upper, lower in zip(grid.pop(), row, strict=True)]
        grid.append(row)
    return grid


def placed(cells: list[Cell], columns: list[Span]) -> list[Cell] | None:
    """Return one row, with each cell in the column that is nearest to it.

    Return None if two numbers would fall in the same column.
    """
    row: list[Cell] = [[] for _ in columns]
    for cell in cells:
        gaps = [max(0, left - cell[-1].right, cell[0].left - right) for left, right in columns]
        target = row[gaps.index(min(gaps))]
        if is_value(target) and is_value(cell):
            return None
        target += cell
    return row


def _columns(rows: list[list[Cell]]) -> list[Span]:
    """Return the left and right edge of each column, from left to right.

    The rows with the most numbers are taken first. A cell that overlaps no column starts one, and a
    cell that overlaps exactly one widens it.
    """
    columns: list[Span] = []
    for row in sorted(rows, key=lambda row: (sum(map(is_value, row)), len(row)), reverse=True):
        for left, right in map(span_of, row):
            met = [column for column in columns if column[0] < right and left < column[1]]
            if not met:
                columns.append((left, right))
            elif len(met) == 1:
                columns[columns.index(met[0])] = min(left, met[0][0]), max(right, met[0][1])
    return sorted(columns)


def _with_whole_headings(grid: Grid) -> Grid:
    """Join the lines of column headings that wrap. A heading over several columns stays above."""
    rows = list(grid)
    has_numbers = [any(is_value(cell[:1]) for cell in row) for row in rows]
    last = next((n for n, row in enumerate(rows) if row[0] or has_numbers[n]), 0)
    if has_numbers[last] or last == 1:  # Under one line of headings, a labelled row may be data.
        last -= 1
    for number in range(last, 0, -1):
        pairs = list(zip(rows[number - 1], rows[number], strict=True))
        if all(_wraps_to(upper, lower) for upper, lower in pairs if upper):
            rows[number - 1 : number + 1] = [[upper + lower for upper, lower in pairs]]
    return rows


def _wraps_to(upper: Cell, lower: Cell) -> bool:
    """Whether a cell stands right above another, with the same left edge, right edge or centre."""
    if not lower or lower[0].middle - upper[-1].middle > 1.5 * lower[0].size:
        return False
    (left, right), (start, end) = span_of(upper), span_of(visual_lines(lower)[0])
    offsets = (left - start, right - end, (left + right - start - end) / 2)
    return min(map(abs, offsets)) < 0.3 * lower[0].size


def span_of(words: list[Word]) -> Span:
    return min(word.left for word in words), max(word.right for word in words)


def _is_one_row(upper: list[Cell], lower: list[Cell], columns: list[Span]) -> bool:
    """Whether one of two lines is only the rest of a label that wraps."""
    if any(map(is_value, upper)) and any(map(is_value, lower)):
        return False
    above, below = ([word for cell in row for word in cell] for row in (upper, lower))
    distance = (below[0].middle - max(word.middle for word in above)) / max(below[0].size, 1)
    if distance < 0.75:  # numbers that are centred beside the label's lines
        return True
    if not (upper[0] and lower[0]) or (any(upper[1:]) and any(lower[1:])) or distance > 1.5:
        return False
    first = lower[0][0]
    would_not_fit = upper[0][-1].right + first.right - first.left > columns[0][1] - first.size
    return would_not_fit and (first.text[0].islower() or first.text[0] == "(")


def compact(grid: Grid) -> Grid:
    """Return the grid without its empty rows and columns.

    Two neighbouring columns are merged if no row fills both and at most one holds numbers, as when
    a heading is set to one side of its numbers.
    """
    columns: Grid = []
    for column in (list(c) for c in zip(*filter(any, grid), strict=True) if any(c)):
        pairs = list(zip(columns[-1], column, strict=True)) if columns else []
        have_values = bool(pairs) and any(map(is_value, column)) and any(map(is_value, columns[-1]))
        if pairs and not have_values and not any(map(all, pairs)):
            columns[-1] = [left + right for left, right in pairs]
        else:
            columns.append(column)
    return [list(row) for row in zip(*columns, strict=True)]


def markdown(rows: Grid) -> str:
    """Return the grid as a Markdown table, with wrapped headings joined."""
    if any(is_value(cell) for row in rows for cell in row):
        rows = _with_whole_headings(rows)
    return as_markdown([list(map(text_of, row)) for row in rows])


def parts_of(cell: Cell) -> list[Cell]:
    """Return the stretches of a cell that stand apart, on one line or on several."""
    return [part for line in visual_lines(cell) for part in cells_of(line)]
