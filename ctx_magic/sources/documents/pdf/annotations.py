"""What is drawn over a PDF's page and is not in its text: form values, comments and strikes."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import pypdfium2
from pypdfium2 import raw

from ctx_magic.sources.documents.pdf.page_text import PageText
from ctx_magic.sources.documents.pdf.words import Box, Word, enclose, insert_beside
from ctx_magic.sources.documents.remarks import remark

_TICKS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_WITHOUT_TEXT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW


def annotate(
    page: pypdfium2.PdfPage, text: PageText, words: list[Word]
) -> tuple[list[str], list[Box]]:
    """Insert a page's form values into `words`, and mark the words that are struck out.

    Return the comments on the page, and the boxes of its form fields.
    """
    remarks, fields = [], []
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, rect = raw.FPDFPage_GetAnnot(page, number), raw.FS_RECTF()
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind not in _WITHOUT_TEXT and not raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
            raw.FPDFAnnot_GetRect(annotation, rect)
            if kind == raw.FPDF_ANNOT_WIDGET:
                fields.append(text.upright(rect))
                _add_field(page.formenv, annotation, fields[-1], words)
            elif comment := _string(partial(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")):
                remarks.append(f"{remark('Written on the page:')} {comment}")
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                _strike(annotation, text, words)
        raw.FPDFPage_CloseAnnot(annotation)
    return remarks, fields


def _strike(annotation: Any, text: PageText, words: list[Word]) -> None:
    for number in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, number, quad := raw.FS_QUADPOINTSF())
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        box = text.upright(raw.FS_RECTF(min(xs), max(ys), max(xs), min(ys)))
        if struck := [word for word in words if word.is_in(box)]:
            enclose(struck, "~~", "~~")


def _add_field(form: Any, annotation: Any, box: Box, words: list[Word]) -> None:
    """Insert a form field's value into `words`, on the line where it stands.

    If that line has no words, the value gets a line of its own, with the field's name.
    """
    if not form:
        value = _string(partial(raw.FPDFAnnot_GetStringValue, annotation, b"V"))
    elif raw.FPDFAnnot_GetFormFieldType(form, annotation) in _TICKS:
        value = "☒" if raw.FPDFAnnot_IsChecked(form, annotation) else "☐"
    else:
        value = _string(partial(raw.FPDFAnnot_GetFormFieldValue, form, annotation))
    if not value:
        return
    field = Word(value, *box)
    if not insert_beside(field, words):
        name = _string(partial(raw.FPDFAnnot_GetFormFieldName, form, annotation)) if form else ""
        field.text, field.before = f"{remark(f'Form field {name}:')} {value}", "\n"
        above = [number for number, word in enumerate(words) if word.middle < field.top]
        words.insert(max(above, default=-1) + 1, field)


def _string(read: Callable[[Any, int], int]) -> str:
    """Call a PDFium function that first gives a string's size and then fills a buffer with it."""
    buffer = ctypes.create_string_buffer(size := read(None, 0))
    read(ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())
