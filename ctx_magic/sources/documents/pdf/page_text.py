"""Reads the words of a PDF's page with their positions, spelled as a person sees them.

PDFium gives characters in the order in which they are drawn. Only their positions show that the 5
in 105 is raised, or that an accent stands over the next letter.
"""

from __future__ import annotations

import ctypes
import math
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator

import pypdfium2
from pypdfium2 import raw

from ctx_magic.sources.documents.pdf.scripts import LOWERED, RAISED, mark_scripts
from ctx_magic.sources.documents.pdf.words import BREAK_HYPHEN, Box, Word
from ctx_magic.sources.documents.symbol_fonts import UNNAMED, symbol_of

UNKNOWN = "\ufffd"  # for a glyph whose font does not say which character it is
SAMPLED = 7  # One in so many characters is asked for its direction.
ACCENTS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_SIGNS = f"−–+-±×{UNKNOWN}"
_ALONE = rf"\d{''.join(ACCENTS)}{BREAK_HYPHEN}−–+-"
_PIECE = re.compile(rf"(\s*)([{_ALONE}]|[^\s{_ALONE}]+)")
_CONTROL = re.compile(rf"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f{BREAK_HYPHEN}]")
_SURROGATE = re.compile("[\ud800-\udfff]")  # PDFium gives a rare character as two halves
# What may be a sign of a symbol font: a private character, or one that stands alone.
_MAY_BE_SYMBOL = re.compile(r"[\uf020-\uf0ff]|[opqrxPRST£¨ûüýþ](?<!\S.)(?!\S)")
_SYMBOL_FONT = re.compile(r"(Wingdings)\W?(\d?)|Symbol")
_LEADER = re.compile(r"\.{5,}|(?:\. ){4,}\.?|…{3,}")
_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")


class PageText:
    """Reads the words of one page. Boxes are turned so that most of the text is upright.

    The text that runs in the directions `without` is left out. These count in quarter turns.
    """

    def __init__(self, page: pypdfium2.PdfPage, without: Collection[int] = ()) -> None:
        self.handle = page.get_textpage()
        self._raw, self._bounds, self._rect = self.handle.raw, page.get_bbox(), raw.FS_RECTF()
        count = self.handle.count_chars()
        text = self.handle.get_text_range()
        if len(text) != count:
            # That text omits some unmapped glyphs. Here, each position is a character's index.
            codes = (raw.FPDFText_GetUnicode(self._raw, index) for index in range(count))
            text = "".join(chr(code) if code <= sys.maxunicode else UNKNOWN for code in codes)
        if without:
            text = re.sub(
                r"\S", lambda c: " " if self._turn_of(c.start()) in without else c[0], text
            )
        sample = (index for index in range(0, count, SAMPLED) if not text[index].isspace())
        self.turns = Counter(map(self._turn_of, sample))
        self._turn = max(self.turns, key=self.turns.__getitem__, default=0)
        text = _CONTROL.sub(lambda found: self._by_shape(found.start()), text)
        self._text = _MAY_BE_SYMBOL.sub(self._by_font, text)

    def words(self) -> list[Word]:
        runs = _with_accents(list(self._runs()), self._box)
        mark_scripts(runs, self._shift)
        words: list[Word] = []
        for run in runs:
            if words and words[-1].text.endswith(BREAK_HYPHEN):
                run.before = "\n"
            if words and not run.before:
                words[-1].extend(run)
            else:
                words.append(run)
        if _SURROGATE.search(self._text):
            for word in words:
                word.text = word.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return words

    def upright(self, rect: raw.FS_RECTF) -> Box:
        """Convert a rectangle in the PDF's coordinates to a box on the page as it is read."""
        x0, y0, x1, y1 = self._bounds
        if self._turn == 0:
            return rect.left - x0, y1 - rect.top, rect.right - x0, y1 - rect.bottom
        if self._turn == 1:
            return y1 - rect.top, x1 - rect.right, y1 - rect.bottom, x1 - rect.left
        if self._turn == 2:
            return x1 - rect.right, rect.bottom - y0, x1 - rect.left, rect.top - y0
        return rect.bottom - y0, rect.left - x0, rect.top - y0, rect.right - x0

    def _turn_of(self, index: int) -> int:
        return round(float(raw.FPDFText_GetCharAngle(self._raw, index)) / (math.pi / 2)) % 4

    def _by_shape(self, index: int) -> str:
        """Guess from its shape whether a control code is a hyphen, a space or a minus sign.

        Journals' maths fonts often encode a minus this way. Any other shape gives `UNKNOWN`.
        """
        if raw.FPDFText_IsHyphen(self._raw, index) == 1:
            return BREAK_HYPHEN
        left, bottom, right, top = self.handle.get_charbox(index)
        thickness, length = sorted((right - left, top - bottom))
        if thickness < 0.05:
            return " "
        is_along_line = (right - left > top - bottom) == (self._turn % 2 == 0)
        return "−" if is_along_line and length > 5 * thickness else UNKNOWN

    def _by_font(self, found: re.Match[str]) -> str:
        """Return the character as its font shows it, since an "o" in Wingdings is an empty box."""
        name = ctypes.create_string_buffer(128)
        raw.FPDFText_GetFontInfo(self._raw, found.start(), name, len(name), None)
        if not (font := _SYMBOL_FONT.search(name.value.decode("latin-1"))):
            return found[0]
        shown = symbol_of(found[0], f"{font[1]} {font[2]}".strip() if font[1] else "Symbol")
        return found[0] if shown == UNNAMED else shown

    def _runs(self) -> Iterator[Word]:
        """Yield the stretches of a word that are set at one size and height."""
        text = _LEADER.sub(lambda found: " " * len(found[0]), self._text)
        text = _ALEF_LAM.sub(self._in_reading_order, text)
        run: Word | None = None
        for word in self._pieces(text):
            if run and not word.before:
                word.before = _parting(run, word)
            elif run and word.before == "\n" and _is_further_along(run, word):
                word.before = " "  # PDFium can break a line before a cell of one character.
            if run and not word.before and _continues(run, word) and not self._is_step(run, word):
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
            before, index = "\n" if "\n" in space else space and " ", found.start(2)
            left, top, right, bottom = self._box(index)
            if len(piece) > 1:
                last = self._box(end := found.end() - 1)
                is_stacked = last[1] > bottom > top and piece.isascii()  # letters of several lines
                if is_stacked or (
                    last[3] != bottom and self._is_step(*map(self._char, (index, end)))
                ):
                    for index in range(*found.span(2)):
                        yield Word(text[index], *self._box(index), before, index)
                        before = ""
                    continue
                left, right = min(left, last[0]), max(right, last[2])
            elif piece in _SIGNS and (beside := self._beside(index)) is not None:
                # A maths font claims the depth of its largest sign for all of them.
                _, top, _, bottom = self._box(beside)
            yield Word(piece, left, top, right, bottom, before, index)

    def _in_reading_order(self, found: re.Match[str]) -> str:
        """Return an Arabic alef and lam, swapped if they are drawn as one glyph.

        PDFium reverses Arabic letter by letter, which wrongly reverses the two letters of that
        glyph.
        """
        origins = set(map(self._origin, range(*found.span())))
        return found[0][::-1] if len(origins) == 1 else found[0]

    def _beside(self, index: int) -> int | None:
        """Return the next character's index, if it stands on the same baseline."""
        if not (found := _PIECE.match(self._text, index + 1)):
            return None
        is_level = abs(self._origin(index)[1] - self._origin(found.start(2))[1]) < 0.1
        return found.start(2) if is_level else None

    def _char(self, index: int) -> Word:
        return Word(self._text[index], *self._box(index), index=index)

    def _is_step(self, first: Word, second: Word) -> bool:
        """Whether a script begins or ends between two stretches of a word."""
        return bool(self._shift(second, first) or self._shift(first, second))

    def _shift(self, run: Word, base: Word) -> str:
        """Return `RAISED` or `LOWERED` if a run is smaller than `base` and off its baseline."""
        if run.bottom == base.bottom or base.text == "√":  # A root sign hangs from its baseline.
            return ""
        is_smaller = run.size < 0.9 * base.size or self._em(run.index) < 0.9 * self._em(base.index)
        rise = self._origin(base.index)[1] - self._origin(run.index)[1]
        if not (is_smaller and -0.4 * base.size < rise < 0.8 * base.size):
            return ""
        return RAISED if rise > 0.12 * base.size else LOWERED if rise < -0.05 * base.size else ""

    def _em(self, index: int) -> float:
        """Return the size of a character's font on the page."""
        raw.FPDFText_GetMatrix(self._raw, index, matrix := raw.FS_MATRIX())
        return float(raw.FPDFText_GetFontSize(self._raw, index)) * math.hypot(matrix.c, matrix.d)

    def _origin(self, index: int) -> tuple[float, float]:
        """Return where a character stands on its baseline."""
        raw.FPDFText_GetCharOrigin(self._raw, index, x := ctypes.c_double(), y := ctypes.c_double())
        return self.upright(raw.FS_RECTF(x.value, y.value, x.value, y.value))[:2]

    def _box(self, index: int) -> Box:
        raw.FPDFText_GetLooseCharBox(self._raw, index, self._rect)
        return self.upright(self._rect)


def _parting(run: Word, piece: Word) -> str:
    """Return the newline, space or "" that belongs between two pieces that PDFium ran together.

    PDFium does that to short cells that are drawn one under another.
    """
    size = max(run.size, piece.size)
    if not (run.size and piece.size and (run.text + piece.text).isascii()):
        return ""
    if abs(run.middle - piece.middle) > 0.8 * size:
        return "\n"
    return " " if piece.left - run.right > size else ""


def _is_further_along(run: Word, piece: Word) -> bool:
    return piece.left > run.right and abs(run.bottom - piece.bottom) < 0.1 * run.size


def _continues(run: Word, piece: Word) -> bool:
    if run.text in ACCENTS or piece.text in ACCENTS or run.text.endswith(BREAK_HYPHEN):
        return False
    return abs(run.bottom - piece.bottom) < 0.15 * run.size


def _with_accents(runs: list[Word], box_of: Callable[[int], Box]) -> list[Word]:
    """Join each accent that is drawn by itself, as TeX does, to the letter that it stands over."""
    kept: list[Word] = []
    for run, following in zip(runs, [*runs[1:], None], strict=False):
        if (accent := ACCENTS.get(run.text)) is None:
            kept.append(run)
        elif following and following.text[0].isalpha() and _is_over(run, following):
            following.text = _accented(following.text[0], accent) + following.text[1:]
            is_touching = kept and abs(following.left - kept[-1].right) < 0.1 * following.size
            following.before = "" if is_touching else run.before
        elif kept and (position := _letter_under(run, kept[-1], box_of)) is not None:
            text = kept[-1].text
            letter = _accented(text[position], accent)
            kept[-1].text = text[:position] + letter + text[position + 1 :]
        else:
            kept.append(run)
    return kept


def _letter_under(accent: Word, word: Word, box_of: Callable[[int], Box]) -> int | None:
    """Return the position in a word of the letter that an accent stands over, if there is one."""
    for position, letter in enumerate(word.text):
        if letter.isalpha() and _is_over(accent, Word(letter, *box_of(word.index + position))):
            return position
    return None


def _is_over(accent: Word, word: Word) -> bool:
    return accent.is_in((word.left, word.top - word.size / 2, word.right, word.bottom))


def _accented(letter: str, accent: str) -> str:
    return unicodedata.normalize("NFC", letter.replace("ı", "i") + accent)
