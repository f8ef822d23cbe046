"""What a page's lines, shapes and colours tell a person: ticks, strikes, white text and charts."""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, groupby, pairwise
from typing import Any

import pypdfium2
from pypdfium2 import raw

from ctx_magic.sources.documents.pdf.page_text import PageText
from ctx_magic.sources.documents.pdf.words import Box, Word, enclose, insert_beside

MAX_STRIKE = 2.5  # points of thickness
MIN_BOX, MAX_BOX = 5, 18  # points on the side of a check box
MIN_CHART = 30  # points across a curve
MIN_MARKS = 4  # bars or sloping lines in a chart
MAX_SEGMENTS = 60  # of one path, which are looked at for slopes
WHITE = 250  # of 255, in each channel


@dataclass(slots=True, eq=False)
class Shape:
    """A path that is drawn on the page."""

    handle: Any
    box: Box
    is_stroked: bool
    is_coloured: bool  # whether it is filled, and not with white

    @property
    def width(self) -> float:
        return self.box[2] - self.box[0]

    @property
    def height(self) -> float:
        return self.box[3] - self.box[1]


class Drawings:
    """The objects of one page, with boxes in the same frame as its words."""

    def __init__(self, page: pypdfium2.PdfPage, text: PageText) -> None:
        self._text = text
        self._channels = [ctypes.c_uint() for _ in "rgba"]
        self._shapes: list[Shape] = []
        self._backgrounds: list[Box] = []
        self._invisible: set[int] = set()  # addresses of text objects
        self._white: set[int] = set()
        self.pictures: list[float] = []  # the share of the page that each covers
        area = page.get_width() * page.get_height()
        objects = (raw.FPDFPage_GetObject(page, n) for n in range(raw.FPDFPage_CountObjects(page)))
        for handle, kind, matrix in _flattened(objects, None):
            if kind == raw.FPDF_PAGEOBJ_TEXT:
                self._add_text(handle)
            elif kind == raw.FPDF_PAGEOBJ_PATH:
                self._add_shape(handle, self._box(handle, matrix))
            else:
                self._backgrounds.append(box := self._box(handle, matrix))
                if kind == raw.FPDF_PAGEOBJ_IMAGE:
                    self.pictures.append((box[2] - box[0]) * (box[3] - box[1]) / area)

    def has_invisible(self, words: list[Word]) -> bool:
        return bool(self._invisible) and any(self._owner(w) in self._invisible for w in words)

    def has_chart(self) -> bool:
        """Whether there are sloping lines, or bars of one width and several heights on one axis."""
        heights = defaultdict(set)
        for shape in self._shapes:
            if shape.is_coloured and shape.width > MAX_STRIKE < shape.height:
                heights[round(shape.box[3]), round(shape.width)].add(round(shape.height))
        large = (s for s in self._shapes if max(s.width, s.height) > MIN_CHART and s.height > 3)
        counts = chain(map(len, heights.values()), accumulate(map(_slopes, large)))
        return any(count >= MIN_MARKS for count in counts)

    def mark(self, words: list[Word], fields: list[Box]) -> None:
        """Mark the words that are white on white or struck out, and add the check boxes.

        A box that is drawn under one of the form's `fields` is left to that field.
        """
        if self._white:
            for is_hidden, group in groupby(words, self._is_hidden):
                if is_hidden:
                    enclose(list(group), "[hidden: ", "]")
        rules = [s for s in self._shapes if s.height < MAX_STRIKE and s.width > 2 * MAX_STRIKE]
        squares = list(filter(_is_square, self._shapes))
        if not (rules or squares):
            return
        rows = defaultdict(list)  # the words by the height of their middle, in whole points
        for word in words:
            rows[round(word.middle)].append(word)

        def level_with(box: Box) -> list[Word]:
            return [w for y in range(round(box[1]) - 4, round(box[3]) + 5) for w in rows.get(y, ())]

        crossed = ((rule, _struck(rule, level_with(rule.box))) for rule in rules)
        struck = {w for rule, found in crossed if found and self._is_seen(rule) for w in found}
        if struck:
            for is_struck, group in groupby(words, struck.__contains__):
                if is_struck:
                    enclose(list(group), "~~", "~~")
        for box in dict.fromkeys(square.box for square in squares):
            tick = Word("☐", *box)
            if _is_labelled_and_empty(box, level_with(box)) and not any(map(tick.is_in, fields)):
                tick.text = self._state(box)
                insert_beside(tick, words)

    def _is_seen(self, shape: Shape) -> bool:
        """Whether no filled area is drawn over the shape later."""
        later = self._shapes[self._shapes.index(shape) + 1 :]
        covers = (other.box for other in later if other.is_coloured and other.height > MAX_STRIKE)
        return not any(map(Word("", *shape.box).is_in, covers))

    def _state(self, box: Box) -> str:
        """Return ☒ for a check box with a stroke or a dot in it, ■ for a filled one, or else ☐."""
        side = box[2] - box[0]

        def is_within(other: Box) -> bool:
            return all(abs(a - b) < 0.6 * side for a, b in zip(box, other, strict=True))

        widths = [fill[2] - fill[0] for fill in self._backgrounds if is_within(fill)]
        strokes = (shape for shape in self._shapes if is_within(shape.box))
        if any(map(_slopes, strokes)) or any(width < 0.75 * side for width in widths):
            return "☒"
        return "■" if widths else "☐"

    def _is_hidden(self, word: Word) -> bool:
        return self._owner(word) in self._white and not any(map(word.is_in, self._backgrounds))

    def _owner(self, word: Word) -> int:
        return _address(raw.FPDFText_GetTextObject(self._text.handle.raw, word.index))

    def _add_text(self, handle: Any) -> None:
        mode = raw.FPDFTextObj_GetTextRenderMode(handle)
        if mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
            self._invisible.add(_address(handle))
        elif mode == raw.FPDF_TEXTRENDERMODE_FILL and self._is_white(handle):
            self._white.add(_address(handle))

    def _add_shape(self, handle: Any, box: Box) -> None:
        raw.FPDFPath_GetDrawMode(handle, fill := ctypes.c_int(), stroke := ctypes.c_int())
        is_coloured = bool(fill.value) and not self._is_white(handle)
        if is_coloured or stroke.value:
            self._shapes.append(Shape(handle, box, bool(stroke.value), is_coloured))
        if is_coloured:
            self._backgrounds.append(box)

    def _is_white(self, handle: Any) -> bool:
        red, green, blue, alpha = self._channels
        is_known = raw.FPDFPageObj_GetFillColor(handle, red, green, blue, alpha)
        return bool(is_known) and min(red.value, green.value, blue.value) >= WHITE

    def _box(self, handle: Any, matrix: Any) -> Box:
        sides = [ctypes.c_float() for _ in range(4)]
        raw.FPDFPageObj_GetBounds(handle, *sides)
        bounds = [side.value for side in sides]
        left, bottom, right, top = matrix.on_rect(*bounds) if matrix else bounds
        return self._text.upright(raw.FS_RECTF(left, top, right, bottom))


def _flattened(objects: Iterator[Any], matrix: Any) -> Iterator[tuple[Any, int, Any]]:
    """Yield each object with its type and the matrix of the groups that it is nested in, if any."""
    for handle in objects:
        if (kind := raw.FPDFPageObj_GetType(handle)) != raw.FPDF_PAGEOBJ_FORM:
            yield handle, kind, matrix
            continue
        raw.FPDFPageObj_GetMatrix(handle, own := raw.FS_MATRIX())
        inner = pypdfium2.PdfMatrix.from_raw(own)
        count = raw.FPDFFormObj_CountObjects(handle)
        members = (raw.FPDFFormObj_GetObject(handle, n) for n in range(count))
        yield from _flattened(members, inner.multiply(matrix) if matrix else inner)


def _address(handle: Any) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0


def _struck(rule: Shape, near: list[Word]) -> list[Word]:
    """Return the words that a line strikes out, or none if the line reaches well beyond them."""
    left, top, right, bottom = rule.box
    y = (top + bottom) / 2
    crossed = [
        word
        for word in near
        if left < (word.left + word.right) / 2 < right
        and 0.35 < (y - word.top) / (word.size or 1) < 0.68
    ]
    if not any(map(str.isalnum, "".join(word.text for word in crossed))):
        return []
    overhang = max(min(w.left for w in crossed) - left, right - max(w.right for w in crossed))
    return crossed if overhang < 0.6 * crossed[0].size else []


def _is_square(shape: Shape) -> bool:
    is_outline = shape.is_stroked and not shape.is_coloured
    is_small = MIN_BOX < shape.width < MAX_BOX and abs(shape.width - shape.height) < 1.5
    if not (is_outline and is_small):
        return False
    # The outline of a large letter has more segments, and a diamond has slopes.
    return raw.FPDFPath_CountSegments(shape.handle) in (4, 5, 6) and _sides(shape) >= 3


def _is_labelled_and_empty(box: Box, near: list[Word]) -> bool:
    """Whether a box has a word beside it and none inside it.

    A box that holds a character, such as an X, already reads as that character.
    """
    reach = 2 * (box[2] - box[0])
    is_labelled = any(word.left - reach < box[2] and box[0] < word.right + reach for word in near)
    return is_labelled and not any(word.is_in(box) for word in near)


def _steps(shape: Shape) -> Iterator[tuple[float, float]]:
    """Yield how far each straight segment of a path goes across and down."""
    points = []
    for number in range(min(raw.FPDFPath_CountSegments(shape.handle), MAX_SEGMENTS)):
        segment = raw.FPDFPath_GetPathSegment(shape.handle, number)
        raw.FPDFPathSegment_GetPoint(segment, x := ctypes.c_float(), y := ctypes.c_float())
        points.append((x.value, y.value, raw.FPDFPathSegment_GetType(segment)))
    for (x0, y0, _), (x1, y1, kind) in pairwise(points):
        if kind == raw.FPDF_SEGMENT_LINETO and (x0, y0) != (x1, y1):
            yield abs(x1 - x0), abs(y1 - y0)


def _slopes(shape: Shape) -> int:
    return sum(min(step) > 0.05 * max(step) for step in _steps(shape))


def _sides(shape: Shape) -> int:
    return sum(min(step) <= 0.05 * max(step) for step in _steps(shape))
