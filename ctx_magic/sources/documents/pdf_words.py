"""The words of a PDF's page with their positions, spelled as a person reads them.

PDFium gives characters in the order in which they are drawn. Only their positions show that the 5
in 105 is raised, or that an accent stands over the next letter.
"""

from __future__ import annotations

import ctypes
import math
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import pypdfium2
from pypdfium2 import raw

BREAK_HYPHEN = "\ufffe"  # how PDFium gives a hyphen that ended a line
ACCENTS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ALONE = rf"\d{''.join(ACCENTS)}{BREAK_HYPHEN}−–+-"
_PIECE = re.compile(rf"(\s*)([{_ALONE}]|[^\s{_ALONE}]+)")
_LEADER = re.compile(r"\.{5,}|(?:\. ){4,}\.?|…{3,}")
_RAISED = re.compile(r"[-−–+]?\d[\d,.–-]*")
_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")

Box = tuple[float, float, float, float]  # left, top, right and bottom, from the page's top left


@dataclass(slots=True, eq=False)
class Word:
    """Some text, its box, and what parts it from the word before: nothing, a space or a newline."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    before: str = " "
    index: int = -1  # of its first character on the page

    @property
    def size(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def is_in(self, box: Box) -> bool:
        return box[0] <= (self.left + self.right) / 2 <= box[2] and box[1] <= self.middle <= box[3]

    def extend(self, other: Word) -> None:
        self.text += other.text
        self.left, self.right = min(self.left, other.left), max(self.right, other.right)


class PageText:
    """Reads the words of one page. Boxes are turned so that most of the text is upright."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self.handle = page.get_textpage()
        self._raw, self._bounds, self._rect = self.handle.raw, page.get_bbox(), raw.FS_RECTF()
        self._text = self.handle.get_text_range().replace("\x02", BREAK_HYPHEN)
        # PDFium counts a character beyond the basic plane as two.
        self._wide = [found.start() for found in re.finditer("[^\0-\uffff]", self._text)]
        count = self.handle.count_chars()
        self._is_aligned = count == len(self._text) and not self._wide
        angles = (raw.FPDFText_GetCharAngle(self._raw, n) for n in range(0, count, count // 25 + 1))
        turns = Counter(round(angle / (math.pi / 2)) % 4 for angle in angles)
        self._turn = max(turns, key=turns.__getitem__, default=0)

    def words(self) -> list[Word]:
        runs = _with_accents(list(self._runs()))
        _mark_raised(runs)
        words: list[Word] = []
        for run in runs:
            if words and words[-1].text.endswith(BREAK_HYPHEN):
                run.before = "\n"
            if words and not run.before:
                words[-1].extend(run)
            else:
                words.append(run)
        return words

    def upright(self, rect: raw.FS_RECTF) -> Box:
        """Return a rectangle of the PDF as a box."""
        x0, y0, x1, y1 = self._bounds
        if self._turn == 0:
            return rect.left - x0, y1 - rect.top, rect.right - x0, y1 - rect.bottom
        if self._turn == 1:
            return y1 - rect.top, x1 - rect.right, y1 - rect.bottom, x1 - rect.left
        if self._turn == 2:
            return x1 - rect.right, rect.bottom - y0, x1 - rect.left, rect.top - y0
        return rect.bottom - y0, rect.left - x0, rect.top - y0, rect.right - x0

    def _runs(self) -> Iterator[Word]:
        """Yield the stretches of a word that are set at one size and height."""
        text = _LEADER.sub(lambda found: " " * len(found[0]), self._text)
        text = _ALEF_LAM.sub(self._in_reading_order, text)
        run: Word | None = None
        for word in self._pieces(text):
            if run and not word.before:
                word.before = _parting(run, word)
            if run and not word.before and _continues(run, word):
                run.extend(word)
                continue
            if run:
                yield run
            run = word
        if run:
            yield run

    def _pieces(self, text: str) -> Iterator[Word]:
        """Yield each digit, sign and accent, and each stretch of other characters."""
        for found in _PIECE.finditer(text):
            space, piece = found.groups()
            before, index = "\n" if "\n" in space else space and " ", self._index(found.start(2))
            left, top, right, bottom = self._box(index)
            if len(piece) > 1:
                last = self._box(self._index(found.end() - 1))
                left, right = min(left, last[0]), max(right, last[2])
                if last[1] > bottom > top and piece.isascii():  # letters of several lines
                    for position in range(*found.span(2)):
                        index = self._index(position)
                        yield Word(text[position], *self._box(index), before, index)
                        before = ""
                    continue
            yield Word(piece, left, top, right, bottom, before, index)

    def _in_reading_order(self, found: re.Match[str]) -> str:
        """PDFium reverses Arabic letter by letter, also the two letters of one lam-alef glyph."""
        origins = set()
        for position in range(*found.span()):
            x, y = ctypes.c_double(), ctypes.c_double()
            raw.FPDFText_GetCharOrigin(self._raw, self._index(position), x, y)
            origins.add((x.value, y.value))
        return found[0][::-1] if len(origins) == 1 else found[0]

    def _index(self, position: int) -> int:
        if self._is_aligned:
            return position
        position += bisect_left(self._wide, position)
        return int(raw.FPDFText_GetCharIndexFromTextIndex(self._raw, position))

    def _box(self, index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(self._raw, index, self._rect)
        return self.upright(self._rect)


def _parting(run: Word, piece: Word) -> str:
    """PDFium can run cells together when each is short and they are drawn one under another."""
    size = max(run.size, piece.size)
    if not (run.size and piece.size and (run.text + piece.text).isascii()):
        return ""
    if abs(run.middle - piece.middle) > 0.8 * size:
        return "\n"
    return " " if piece.left - run.right > size else ""


def _continues(run: Word, piece: Word) -> bool:
    if run.text in ACCENTS or piece.text in ACCENTS or run.text.endswith(BREAK_HYPHEN):
        return False
    return abs(run.bottom - piece.bottom) < 0.15 * run.size


def _with_accents(runs: list[Word]) -> list[Word]:
    """Join each accent that is drawn by itself, as TeX does, to the letter that it stands over."""
    kept: list[Word] = []
    for run, following in zip(runs, [*runs[1:], None], strict=False):
        if (accent := ACCENTS.get(run.text)) is None:
            kept.append(run)
        elif following and following.text[0].isalpha() and _is_over(run, following):
            following.text = _accented(following.text[0], accent) + following.text[1:]
            is_touching = kept and abs(following.left - kept[-1].right) < 0.1 * following.size
            following.before = "" if is_touching else run.before
        elif kept and kept[-1].text[-1].isalpha() and _is_over(run, kept[-1]):
            kept[-1].text = kept[-1].text[:-1] + _accented(kept[-1].text[-1], accent)
        else:
            kept.append(run)
    return kept


def _is_over(accent: Word, word: Word) -> bool:
    return accent.is_in((word.left, word.top - word.size / 2, word.right, word.bottom))


def _accented(letter: str, accent: str) -> str:
    return unicodedata.normalize("NFC", letter.replace("ı", "i") + accent)


def _mark_raised(runs: list[Word]) -> None:
    """Write a raised number as ^5^, so that it is no digit of the number beside it."""
    for number, run in enumerate(runs):
        if not _RAISED.fullmatch(run.text):
            continue
        previous, following = runs[max(0, number - 1)], runs[min(len(runs) - 1, number + 1)]
        is_after = _is_raised(run, previous, run.left - previous.right)
        is_before = _is_raised(run, following, following.left - run.right)
        if is_after or is_before:
            run.text = f"^{run.text}^"
        if is_after and run.left - previous.right < 0.15 * previous.size:
            run.before = ""
        elif is_after and run.before:
            run.before = " "
        if following.before == "\n" and _is_raised(run, following, 0) and following.left > run.left:
            following.before = " "


def _is_raised(run: Word, base: Word, gap: float) -> bool:
    size = base.size
    is_higher = 0.15 * size < base.bottom - run.bottom < size
    return is_higher and run.size < 0.9 * size and abs(gap) < 0.3 * size


def joined(words: list[Word]) -> str:
    """Return the words as lines. A word that was broken at the end of a line is whole again."""
    text = "".join(word.before + word.text for word in words).strip()
    text = re.sub(rf"(?<=[a-z]){BREAK_HYPHEN}\s(?=[a-z])", "", text)
    return re.sub(rf"{BREAK_HYPHEN}\s?", "-", text)


def visual_lines(words: list[Word]) -> list[list[Word]]:
    """Group words by their height on the page, whatever the order in which they were drawn."""
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.middle):
        if lines and word.middle - lines[-1][0].middle < 0.4 * min(word.size, lines[-1][0].size):
            lines[-1].append(word)
        else:
            lines.append([word])
    return [sorted(line, key=lambda word: word.left) for line in lines]
