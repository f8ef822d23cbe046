"""PDF pages as text and as pictures."""

from __future__ import annotations

import io
import re
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import pypdfium2
from pypdfium2 import raw

from ctx_magic.sources.documents import ocr
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.marks import NO_TEXT, ONLY_IMAGE, page_mark
from ctx_magic.sources.documents.pdf.annotations import annotate
from ctx_magic.sources.documents.pdf.drawings import Drawings
from ctx_magic.sources.documents.pdf.margins import line_numbers
from ctx_magic.sources.documents.pdf.page_text import UNKNOWN, PageText
from ctx_magic.sources.documents.pdf.tables import PROSE, with_tables
from ctx_magic.sources.documents.pdf.words import Word, joined, visual_lines
from ctx_magic.sources.documents.remarks import NO_MAP, remark
from ctx_magic.workspace.text import counted

PICTURE_SIDE = 1500  # pixels
OCR_SIDE = 3000
MAX_SCAN_TEXT = 100  # characters: a scan may still bear a stamp or a page number
MIN_SIDEWAYS = 3  # sampled characters, from which a direction may be read by itself
MIN_FIGURE = 0.05  # of the page's area: a smaller picture is taken for a logo
BY_OCR = remark(
    "This page was read by OCR, which misreads and skips things. Check by looking at it."
)
INVISIBLE = remark("Some text here is invisible on the page, as the OCR layer of a scan is.")
FIGURE = remark("This page has a picture, whose content is not in the text.")
CHART = remark("This page has a chart or a drawing. Only its labels are in the text.")
LINE_NUMBERS = remark("Line numbers in the margin are left out.")


def text(data: bytes) -> str:
    """Return the text of a PDF, with a mark before each page."""
    reader, pages = _Reader(data), []
    for number, page in enumerate(_open(data), 1):
        body = re.sub(r"\n\n[ \n]+", "\n\n", reader.read(page, number)).strip()
        pages.append(f"{page_mark(number)}\n{body or NO_TEXT}\n")
        page.close()
    return "\n".join(pages)


class _Reader:
    """Reads the pages of one document, and counts those that it gives to OCR."""

    def __init__(self, data: bytes) -> None:
        self._data, self._scans = data, 0

    def read(self, page: pypdfium2.PdfPage, number: int) -> str:
        source = PageText(page)
        sideways = _sideways(page, source)
        if sideways:
            source = PageText(page, without=sideways)
        words, handle = source.words(), source.handle.raw
        unmapped = sum(
            UNKNOWN in word.text or raw.FPDFText_HasUnicodeMapError(handle, word.index) == 1
            for word in words
        )
        drawings = Drawings(page, source)
        pictures = drawings.pictures
        is_scan = bool(pictures) and sum(len(word.text) + 1 for word in words) < MAX_SCAN_TEXT
        remarks = []
        if unmapped:
            remarks.append(remark(f"{counted(unmapped, 'word')} {NO_MAP}"))
        if drawings.has_invisible(words):
            remarks.append(INVISIBLE)
        if numbers := line_numbers(words):
            words = _without(words, numbers)
            remarks.append(LINE_NUMBERS)
        comments, fields = annotate(page, source, words)
        drawings.mark(words, fields)
        body = joined(with_tables(words, partial(_proposals, self._data, number)))
        body = "\n\n".join([body, *sideways.values()])
        if unmapped > len(words) / 2 and (seen := self._ocr(page)):
            return "\n".join([BY_OCR, seen, *comments])
        if is_scan and len(seen := self._ocr(page)) > len(body):
            return "\n".join([body, BY_OCR, seen, *comments])
        if is_scan:
            remarks.append(ONLY_IMAGE)
        elif any(share > MIN_FIGURE for share in pictures):
            remarks.append(FIGURE)
        elif drawings.has_chart():
            remarks.append(CHART)
        return "\n".join([body, *comments, *remarks])

    def _ocr(self, page: pypdfium2.PdfPage) -> str:
        self._scans += 1
        if not ocr.program() or self._scans > ocr.MAX_PAGES:
            return ""
        return ocr.read(_rendered(page, OCR_SIDE, "ppm"))


def _sideways(page: pypdfium2.PdfPage, source: PageText) -> dict[int, str]:
    """Return the text of each direction but the main one that has a table or running text.

    Other turned text, such as the headings of an upright table, stays where it stands.
    """
    found = {}
    for turn, count in source.turns.most_common()[1:]:
        if count >= MIN_SIDEWAYS:
            words = PageText(page, without={0, 1, 2, 3} - {turn}).words()
            arranged = with_tables(words, list)
            has_prose = any(len(line) >= PROSE for line in visual_lines(words))
            if has_prose or len(arranged) < len(words):
                found[turn] = joined(arranged)
    return found


def _proposals(data: bytes, number: int) -> list[Any]:
    """Return the tables that LiteParse sees on a page. Its OCR is off, so it downloads nothing."""
    import liteparse

    parser = liteparse.LiteParse(
        ocr_enabled=False,
        quiet=True,
        extract_blocks=True,
        keep_headers_footers=True,
        target_pages=str(number),
        max_pages=number,
        num_workers=1,
    )
    with suppress(liteparse.ParseError):  # columns can still be found from the white space
        blocks = (block for page in parser.parse(data).pages for block in page.blocks or ())
        return [block for block in blocks if block.kind == "table"]
    return []


def _without(words: list[Word], dropped: set[Word]) -> list[Word]:
    for word, following in pairwise(words):
        if word in dropped and word.before != " ":
            following.before = "\n"
    return [word for word in words if word not in dropped]


def bookmarks(data: bytes) -> str:
    """Return the top two levels of the bookmarks, one to a line."""
    lines = []
    for entry in _open(data).get_toc(max_depth=2):
        if (target := entry.get_dest()) and (index := target.get_index()) is not None:
            title = " ".join(entry.get_title().split())
            lines.append(f"page {index + 1}: {'  ' * entry.level}{title}")
    return "\n".join(lines)


def picture(data: bytes, number: int) -> bytes:
    """Return one page as a PNG image. Pages count from 1."""
    document = _open(data)
    if number > len(document):
        raise Unreadable(f"ends at page {len(document)}.")
    return _rendered(document[number - 1], PICTURE_SIDE, "png")


def _rendered(page: pypdfium2.PdfPage, side: int, image_format: str) -> bytes:
    page.render(scale=side / max(page.get_size())).to_pil().save(out := io.BytesIO(), image_format)
    return out.getvalue()


def _open(data: bytes) -> pypdfium2.PdfDocument:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable("is locked with a password. An unlocked copy is needed.") from None
        raise
    document.init_forms()  # or a filled form is blank
    return document
