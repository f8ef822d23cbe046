"""PDF pages as text and as pictures."""

from __future__ import annotations

import io
import re
from bisect import bisect_left
from functools import cache

import pypdfium2

from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.marks import NO_TEXT, ONLY_IMAGE, page_mark

PICTURE_SIDE = 1500  # pixels
MAX_SCAN_TEXT = 100  # characters: a scan may still bear a stamp or a page number
_BREAK_HYPHEN = "[\x02\ufffe]"  # how PDFium gives a hyphen that ended a line
_AFTER_DIGIT = re.compile(r"(?<=\d)(?=(?:\r\n)?([-−–+]?\d+))")


def text(data: bytes) -> str:
    """Return the text of a PDF, with a mark before each page."""
    pages = []
    for number, page in enumerate(_open(data), 1):
        words = _with_powers(page.get_textpage())
        words = re.sub(rf"(?<=[a-z]){_BREAK_HYPHEN}(?=[a-z])", "", words)
        words = re.sub(_BREAK_HYPHEN, "-", words).strip()
        if len(words) < MAX_SCAN_TEXT and any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])):
            words = f"{words}\n{ONLY_IMAGE}".lstrip()
        pages.append(f"{page_mark(number)}\n{words or NO_TEXT}\n")
        page.close()
    return "\n".join(pages)


def _with_powers(page: pypdfium2.PdfTextPage) -> str:
    """Return the page's text with exponents marked, as in 10^5^.

    PDFium gives 10⁵ as 105, or on two lines. Only the position and size of the 5 show what it is.
    """

    @cache
    def box(position: int) -> tuple[float, ...]:
        index = pypdfium2.raw.FPDFText_GetCharIndexFromTextIndex(page, position)
        return tuple(page.get_charbox(index, loose=True)) if index >= 0 else (0, 0, 0, 0)

    words, pieces, taken = page.get_text_range(), [], 0
    wide = [found.start() for found in re.finditer("[^\0-\uffff]", words)]  # PDFium counts two
    for found in _AFTER_DIGIT.finditer(words):
        shift = bisect_left(wide, found.start())
        _, base, right, top = box(found.start() - 1 + shift)
        left, low, _, high = box(found.start(1) + shift)
        size = top - base
        is_raised = 0.15 * size < low - base < size and high - low < 0.9 * size
        if is_raised and abs(left - right) < 0.3 * size and found.start() >= taken:
            pieces += [words[taken : found.start()], f"^{found[1]}^"]
            taken = found.end(1)
    return "".join([*pieces, words[taken:]])


def picture(data: bytes, number: int) -> bytes:
    """Return one page as a PNG image. Pages count from 1."""
    document = _open(data)
    if number > len(document):
        raise Unreadable(f"ends at page {len(document)}.")
    page = document[number - 1]
    image = page.render(scale=PICTURE_SIDE / max(page.get_size())).to_pil()
    image.save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def _open(data: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise Unreadable("is locked with a password. An unlocked copy is needed.") from None
        raise
