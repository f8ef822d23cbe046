"""Finds the tables of a PDF's page, and puts the page's own words into their cells.

LiteParse proposes grids, from ruled lines and from alignment. It gives only the geometry, so no
word is lost or changed, and a grid that contradicts the page's lines is refused. Then, and where it
finds none, columns are taken from the white space that runs through the lines. If that fails too,
the lines stay as they are, with a remark.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise, takewhile
from statistics import median
from typing import Any

from ctx_magic.sources.documents.pdf import grids
from ctx_magic.sources.documents.pdf.grids import Cell, Grid, cells_of, is_value, text_of
from ctx_magic.sources.documents.pdf.headings import headings_above
from ctx_magic.sources.documents.pdf.words import Box, Word, visual_lines
from ctx_magic.sources.documents.remarks import remark

UNSURE = remark("The columns of this table are unclear, and blanks are lost. Look at the page.")
PROSE = 6  # words in a stretch of running text
_BULLET = re.compile(r"\W|o|[(\[]?(\d{1,3}|[a-z]|[ivx]+)[.)\]]|\d+(\.\d+)+\.")
_YEAR = re.compile(r"(19|20)\d\d")

Line = list[Word]


def with_tables(words: list[Word], proposals: Callable[[], list[Any]]) -> list[Word]:
    """Return a page's words, with all the words of each table replaced by one that holds its text.

    `proposals` returns the tables that LiteParse sees. It is called only if the page may have one.
    """
    drawn = _drawn_lines(words)
    if sum(_is_row(line) or is_value(line) for line in drawn) < 2:
        return words
    tables: dict[Word, int] = {}  # for each word of a table, its place in `found`
    found: list[tuple[list[Line], Grid | None]] = []

    def add(lines: list[Line], grid: Grid | None) -> None:
        tables.update(dict.fromkeys((word for line in lines for word in line), len(found)))
        found.append((lines, grid))

    refused: list[list[Word]] = []
    for block in proposals():
        free = [word for word in words if word not in tables]
        lines = visual_lines([word for word in free if block.bbox and word.is_in(_box(block.bbox))])
        if _is_prose(lines):
            continue
        if labels := _labels_outside(lines, free):
            # The grid cannot hold the wider lines, so their columns come from the white space.
            area = (min(word.left for word in labels), *_box(block.bbox)[1:])
            lines = visual_lines([word for word in free if word.is_in(area)])
        above, below = _rows_around(lines, free)
        if _labels_outside(below, free):
            continue  # These are only the headings of a wider table, which is found by its rows.
        if grid := _extended(_proposed(block, lines), above, below):
            add([*above, *lines, *below], grid)
        else:
            refused.append([word for line in lines for word in line])
            for run in _runs_of_rows([*above, *lines, *below]):
                add(run, grids.aligned(run))
    # In the order of drawing, a column of text beside a table stays out of it.
    for lines in _runs_of_rows(_drawn_lines([word for word in words if word not in tables])):
        add(lines, grids.aligned(lines))
    # A table that is drawn column by column has rows only on the page.
    for lines in _runs_of_rows(visual_lines([word for word in words if word not in tables])):
        if _has_values(lines) and all(len(cell) < PROSE for row in lines for cell in cells_of(row)):
            add(lines, grids.aligned(lines))
    texts, bodies = [], set(tables)
    for number, (lines, grid) in enumerate(found):
        if grid:
            head = headings_above(grid := grids.compact(grid), words, tables)
            tables.update((word, number) for row in head for cell in row for word in cell)
            texts.append(grids.markdown([*head, *grid]))
        else:
            plain = ("  ".join(map(text_of, cells_of(line))) for line in lines)
            texts.append("\n".join([UNSURE, *plain]))
    unread = [set(area) for area in refused if tables.keys().isdisjoint(area)]
    doubts = {next(filter(area.__contains__, words)) for area in unread if _has_rows(area, drawn)}
    result, shown = [], set()
    for word in words:
        if word in doubts:
            result.append(replace(word, text=UNSURE, before="\n"))
            word.before = "\n"
        if (table := tables.get(word)) is None:
            result.append(word)
        elif word in bodies and table not in shown:
            shown.add(table)
            result.append(replace(word, text=f"\n{texts[table]}\n\n", before="\n"))
    return result


def _box(rect: Any) -> Box:
    return rect.x - 1, rect.y - 1, rect.x + rect.width + 1, rect.y + rect.height + 1


def _proposed(block: Any, lines: list[Line]) -> Grid | None:
    """Put the words into the cells of a table that LiteParse proposed, and return the grid.

    Return None if a word falls in no cell, or if the grid contradicts the layout of the lines.
    """
    rows = [row for row in (block.header, *(block.rows or ())) if row]
    grid: Grid = [[[] for _ in range(max(map(len, rows)))] for _ in rows]
    boxes = [
        (_box(cell.bbox), grid[r][c])
        for r, row in enumerate(rows)
        for c, cell in enumerate(row)
        if cell.bbox and cell.text
    ]
    cut = 0  # phrases that a column's edge runs through, as it does through a section's heading
    for line in lines:
        last: Cell = []
        for word in line:
            if (cell := next((cell for box, cell in boxes if word.is_in(box)), None)) is None:
                return None
            if last and cell is not last and _is_phrase(last[-1], word) and not _is_row(line):
                cell, cut = last, cut + 1
            cell.append(word)
            last = cell
    if cut > (0 if _has_values(lines) else len(lines) / 10):
        return None  # Numbers find their columns better by the white space between them.
    grid = [grid[0], *(part for row in grid[1:] for part in _unmerged(row))]
    grid = [part for row in grid for part in _unstacked(row)]
    return grid if _agrees(grid, lines) else None


def _is_phrase(word: Word, following: Word) -> bool:
    return following.left - word.right < 0.3 * word.size


def _unmerged(row: list[Cell]) -> Grid:
    """Split a proposed row into one row for each of its lines, if it is really several rows.

    It is if all its filled cells have the same number of lines, and the first is not wrapped text.
    """
    stacks = [visual_lines(cell) for cell in row if cell]
    if len(stacks) < 2 or len(stacks[0]) < 2 or len(set(map(len, stacks))) > 1:
        return [row]
    edge = min(line[0].left for line in stacks[1])
    for upper, lower in pairwise(stacks[0]):
        would_fit = upper[-1].right + lower[0].right - lower[0].left + 2 * lower[0].size < edge
        if not (would_fit and (lower[0].text[0].isupper() or upper[0].text[0].islower())):
            return [row]
    columns = [visual_lines(cell) or [[]] * len(stacks[0]) for cell in row]
    return [list(cells) for cells in zip(*columns, strict=True)]


def _unstacked(row: list[Cell]) -> Grid:
    """Split a proposed row whose cells hold several numbers, with a new row at each line of them.

    A heading with one line of years under it is left as one row.
    """
    stacks = (parts for parts in map(grids.parts_of, row) if len(parts) > 1)
    values = [text_of(part) for parts in stacks for part in parts if is_value(part)]
    words = [word for cell in row for word in cell]
    lines = visual_lines(words)
    starts = [n for n, line in enumerate(lines) if any(map(is_value, cells_of(line)))]
    if len(values) < 2 or (len(starts) < 2 and all(map(_YEAR.fullmatch, values))):
        return [row]
    bands = (lines[a:b] for a, b in pairwise([0, *starts, len(lines)]) if a < b)
    members = ({word for line in band for word in line} for band in bands)
    return [[[word for word in cell if word in band] for cell in row] for band in members]


def _agrees(grid: Grid, lines: list[Line]) -> bool:
    """Whether a proposed grid is consistent with the lines as they stand on the page.

    It is not if it puts the numbers of one line in different rows, separates them from their label,
    splits a phrase between columns, or puts two numbers in one cell.
    """
    cell_of = {w: (r, c) for r, row in enumerate(grid) for c, ws in enumerate(row) for w in ws}
    for line in lines:
        cells = cells_of(line)
        if len(rows := {cell_of[cell[0]][0] for cell in cells if is_value(cell)}) > 1:
            return False
        is_labelled = not all(map(is_value, cells))
        if is_labelled and any(all(map(is_value, filter(None, grid[row]))) for row in rows):
            return False
        for a, b in pairwise(line):
            if cell_of[a][1] != cell_of[b][1] and _is_phrase(a, b):
                return False
    return all(sum(map(is_value, grids.parts_of(cell))) < 2 for row in grid for cell in row)


def _rows_around(lines: list[Line], free: list[Word]) -> tuple[list[Line], list[Line]]:
    """Return the rows of numbers right above and below a table, such as its years and totals."""
    inside = {word for line in lines for word in line}
    left, right = grids.span_of(list(inside))
    others = visual_lines(
        [w for w in free if w not in inside and left < w.right and w.left < right]
    )

    def adjoining(edge: Line, candidates: list[Line]) -> Iterator[Line]:
        for line in candidates:
            is_near = abs(line[0].middle - edge[0].middle) < 2 * line[0].size
            if not (is_near and sum(map(is_value, cells_of(line))) > 1):
                return
            yield (edge := line)

    above = [line for line in others if line[0].middle < lines[0][0].top]
    below = [line for line in others if line[0].middle > lines[-1][0].bottom]
    return list(adjoining(lines[0], above[::-1]))[::-1], list(adjoining(lines[-1], below))


def _extended(grid: Grid | None, above: list[Line], below: list[Line]) -> Grid | None:
    """Add lines to a grid, or return None if they do not fit its columns."""
    if grid is None or not (above or below):
        return grid
    columns = [column for column in zip(*grid, strict=True) if any(column)]
    spans = [grids.span_of([word for cell in column for word in cell]) for column in columns]
    added = [row for line in above + below if (row := grids.placed(cells_of(line), spans))]
    if len(added) < len(above + below):
        return None
    return [*added[: len(above)], *map(list, zip(*columns, strict=True)), *added[len(above) :]]


def _is_prose(lines: list[Line]) -> bool:
    """Whether these are columns of running text, and not a table."""
    cells = [c for line in lines for c in cells_of(line) if not _BULLET.fullmatch(text_of(c))]
    return not cells or median(map(len, cells)) >= PROSE


def _labels_outside(lines: list[Line], free: list[Word]) -> list[Word]:
    """Return the first word of each row label that lies to the left of a proposed table.

    The result is empty unless at least half of the rows that start with a number have such a label.
    Labels that were drawn apart from their rows count only if they are not a column of prose.
    """
    inside = {word for line in lines for word in line}
    starts = {line[0] for line in lines if is_value(line[:1])}
    for candidates, may_be_prose in ((_drawn_lines(free), True), (visual_lines(free), False)):
        rows = (line for line in candidates if line[0] not in inside and starts.intersection(line))
        labels = [list(takewhile(lambda word: word not in inside, row)) for row in rows]
        if 2 * len(labels) >= max(len(starts), 3) and (may_be_prose or not _is_prose(labels)):
            return [label[0] for label in labels]
    return []


def _has_rows(area: set[Word], drawn: list[Line]) -> bool:
    return sum(line[0] in area and _is_row(line) for line in drawn) >= 3


def _has_values(lines: list[Line]) -> bool:
    return sum(any(map(is_value, cells_of(line)[1:])) for line in lines) >= 2


def _is_lone_row(lines: list[Line]) -> bool:
    """Whether these are headings over one row of values, and not a number among loose lines."""
    return len(lines) > 1 and all(map(_is_row, lines)) and any(map(is_value, cells_of(lines[-1])))


def _is_row(line: Line) -> bool:
    cells = cells_of(line)
    return len(cells) > 2 or (len(cells) == 2 and not _BULLET.fullmatch(text_of(cells[0])))


def _drawn_lines(words: list[Word]) -> list[Line]:
    lines: list[Line] = []
    for word in words:
        if not lines or word.before == "\n":
            lines.append([])
        lines[-1].append(word)
    return lines


def _runs_of_rows(candidates: list[Line]) -> Iterator[list[Line]]:
    """Yield the runs of lines that have several cells, some of them numbers."""
    run: list[Line] = []
    pending: list[Line] = []  # lines of one cell, which belong to the run if it goes on
    for line in [*candidates, []]:
        is_row = bool(line) and _is_row(line)
        last = (pending or run or [line])[-1]
        is_far = not line or abs(line[0].middle - last[0].middle) > 4 * last[0].size
        if run and (is_far or (not is_row and (len(pending) > 3 or _runs_across(line, run[-1])))):
            lines = visual_lines([word for row in run for word in row])
            if _has_values(lines) or _is_lone_row(lines):
                yield lines
            run, pending = [], []
        if is_row:
            run, pending = [*run, *pending, line], []
        elif run:
            pending.append(line)


def _runs_across(line: Line, row: Line) -> bool:
    """Whether this is a sentence or a caption that runs from a row's label over its next cell."""
    second = cells_of(row)[1][0]
    return len(line) >= PROSE and line[0].left < second.left < line[-1].right
