"""Writes formatting that carries meaning into a document's text, before anydoc reads it.

anydoc passes over formatting, though a raised 5 is a power, and an m in the Symbol font is a μ.
"""

from __future__ import annotations

import re
from copy import copy
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ctx_magic.sources.documents.charts import with_full_series
from ctx_magic.sources.documents.office_xml import attribute, parse, serialize
from ctx_magic.sources.documents.symbol_fonts import SYMBOL_BLOCK, symbol_of

# Each pair of noncharacters encloses formatted text, until `with_marks` joins and writes them.
RAISED, LOWERED, HIDDEN = "\ufdd0\ufdd1", "\ufdd2\ufdd3", "\ufdd4\ufdd5"
_MARKS = str.maketrans(
    dict(zip(RAISED + LOWERED + HIDDEN, [*"^^~~", "[hidden: ", "]"], strict=True))
)
_JOINS = re.compile("|".join(pair[::-1] for pair in (RAISED, LOWERED, HIDDEN)))
_OFFICE_PARTS = re.compile(
    r"(word/(document|footnotes|endnotes)|xl/(sharedStrings|worksheets/)|ppt/(slides|notesSlides)/)"
    r"[^/]*\.xml"
)
_CHART = re.compile(r"(word|ppt)/charts/chart\d*\.xml")
_NEEDS_REWRITE = re.compile(
    rb'="Symbol"|="Wingdings|vertAlign|baseline="-?[1-9]'
    rb"|:(sym|vanish|checkBox|ddList|position|rStyle)\b"
)
_NO_BREAK_HYPHEN = re.compile(rb"<(\w+:)noBreakHyphen ?/>")  # People type it for a minus sign.
_RED_FORMAT = re.compile(rb'(formatCode="[^"]*?;\[Red\])([^"]*)', re.IGNORECASE)
_IS_SHIFTED = re.compile(r"-?([4-9]|\d\d)")  # in half points, of which fewer are only an adjustment
MAX_SHIFTED = 5  # characters: longer text is moved up or down for the layout's sake
_INHERITED = ("vertAlign", "vanish", "rFonts")
# A formula that was saved with no result. Of type "str", an empty value is a result.
_NO_RESULT = re.compile(
    rb'<c ([^>]*?)(?: t="\w+")?>(?:(?<!t="str">)|(?=<f[^<]*</f></c>))'
    rb"<f\b[^>]*>([^<]+)</f>(?:<v ?/>|<v></v>)?</c>"
)
_RTF_SCRIPT = re.compile(
    rb"(\\(super|sub)\b(?:\s|\\(?!nosupersub|plain|par\b|u-?\d)[a-z]++-?\d*+)*+)"
    rb"((?:[^\\{}]|\\'\w\w)+)"
)


def with_marks(text: str) -> str:
    """Turn the `RAISED`, `LOWERED` and `HIDDEN` markers into 10^5^, CO~2~ and [hidden: words]."""
    return text if text.isascii() else _JOINS.sub("", text).translate(_MARKS)


def spelled_out(parts: dict[str, bytes]) -> dict[str, bytes]:
    """Return the parts of a zipped document, with their formatting written into their text."""
    styles = parts.get("word/styles.xml", b"")
    return {name: _part(name, part, styles) for name, part in parts.items()}


def explicit_rtf(data: bytes) -> bytes:
    def enclosed(found: re.Match[bytes]) -> bytes:
        pair = RAISED if found[2] == b"super" else LOWERED
        start, end = (rb"{\uc0\u%d }" % ord(mark) for mark in pair)
        return found[1] + start + found[3] + end

    return _RTF_SCRIPT.sub(enclosed, data)


def _part(name: str, part: bytes, styles: bytes) -> bytes:
    if _CHART.fullmatch(name):
        return with_full_series(part)
    if name == "xl/styles.xml":
        return _RED_FORMAT.sub(_with_minus, part)
    part = _NO_BREAK_HYPHEN.sub(rb"<\1t>-</\1t>", part) if name.startswith("word/") else part
    if name.startswith("xl/worksheets/") and b"</f>" in part:
        part = _NO_RESULT.sub(rb'<c \1 t="inlineStr"><is><t>=\2</t></is></c>', part)
    if _OFFICE_PARTS.fullmatch(name) and _NEEDS_REWRITE.search(part):
        root = parse(part)
        if styles and b"rStyle" in part:
            _apply_styles(root, parse(styles))
        for run in list(root.iter("{*}r")):
            _spell_run(run)
        return serialize(root)
    if name == "content.xml" and (b"text-position" in part or b'display="none"' in part):
        _spell_spans(root := parse(part))
        return serialize(root)
    if name.endswith(("html", ".htm")):  # a chapter of an e-book
        for tag, pair in ((b"sup", RAISED), (b"sub", LOWERED)):
            part = re.sub(rb"<%s\b[^>/]*>" % tag, rb"\g<0>&#%d;" % ord(pair[0]), part)
            part = part.replace(b"</%s>" % tag, b"&#%d;</%s>" % (ord(pair[1]), tag))
    return part


def _with_minus(found: re.Match[bytes]) -> bytes:
    """Add a minus sign to a number format in which only their colour shows negative numbers."""
    printed = re.sub(r"\[.*?\]|_.|&\w+;", "", found[2].decode(errors="replace")).partition(";")[0]
    is_negative = not re.search(rb"\[[<>=&]", found[0])  # A condition gives red another meaning.
    return found[1] + (b"-" if is_negative and not re.search("[-−(]", printed) else b"") + found[2]


def _apply_styles(root: Any, styles: Any) -> None:
    """Copy to each run of a Word file the formatting of its character style and that one's bases.

    The copies come after the run's own formatting, which is found first and so still wins.
    """
    by_id = {attribute(style, ".", "styleId"): style for style in styles.iter("{*}style")}
    for reference in list(root.iter("{*}rStyle")):
        name, seen = attribute(reference, ".", "val"), set()
        while name in by_id and name not in seen:
            seen.add(name)
            inherited = by_id[name].iterfind("{*}rPr/*")
            reference.getparent().extend(
                copy(form) for form in inherited if etree.QName(form).localname in _INHERITED
            )
            name = attribute(by_id[name], "basedOn", "val")


def _spell_run(run: Any) -> None:
    tag = run.tag.removesuffix("r") + "t"
    if (field := run.find("{*}fldChar/{*}ffData")) is not None:
        run.addprevious(choice := etree.Element(run.tag))
        etree.SubElement(choice, tag).text = _chosen(field)
    fonts = (("rPr/rFonts", "ascii"), ("rPr/rFont", "val"), ("rPr/latin", "typeface"))
    font = next(filter(None, (attribute(run, path, key) for path, key in fonts)), "")
    for piece in run.findall("{*}t"):
        if font == "Symbol" or font.startswith("Wingdings"):
            piece.text = "".join(c if c.isspace() else symbol_of(c, font) for c in piece.text or "")
        elif attribute(run, "rPr/sym", "typeface") == "Symbol":
            letters = (c if ord(c) < SYMBOL_BLOCK else symbol_of(c) for c in piece.text or "")
            piece.text = "".join(letters)
    for symbol in run.findall("{*}sym"):
        font, code = (
            attribute(symbol, ".", "font"),
            chr(int(attribute(symbol, ".", "char") or "3F", 16)),
        )
        symbol.tag, symbol.text = tag, symbol_of(code, font)
    for pair in _pairs(run):
        for piece in run.findall("{*}t"):
            if (piece.text or "").strip():
                piece.text = f"{pair[0]}{piece.text}{pair[1]}"


def _chosen(field: Any) -> str:
    """Return what a check box or a drop-down list of a Word form shows."""
    if (box := field.find("{*}checkBox")) is not None:
        is_ticked = _is_on(box, "checked" if box.find("{*}checked") is not None else "default")
        return "☒" if is_ticked else "☐"
    entries = [attribute(entry, ".", "val") for entry in field.iter("{*}listEntry")]
    place = attribute(field, "ddList/result", "val") or attribute(field, "ddList/default", "val")
    return "".join(entries[int(place or 0) :][:1])


def _pairs(run: Any) -> list[str]:
    shift = float(attribute(run, "rPr", "baseline").rstrip("%") or 0)
    position = attribute(run, "rPr/position", "val")
    if _IS_SHIFTED.fullmatch(position) and len(run.findtext("{*}t", "")) <= MAX_SHIFTED:
        shift = int(position)
    alignment, pairs = attribute(run, "rPr/vertAlign", "val"), []
    if shift > 0 or alignment == "superscript":
        pairs.append(RAISED)
    if shift < 0 or alignment == "subscript":
        pairs.append(LOWERED)
    if (form := run.find("{*}rPr")) is not None and _is_on(form, "vanish"):
        pairs.append(HIDDEN)
    return pairs


def _is_on(element: Any, name: str) -> bool:
    is_off = attribute(element, name, "val") in ("0", "false", "off")
    return element.find("{*}" + name) is not None and not is_off


def _spell_spans(root: Any) -> None:
    """Enclose the raised, lowered and hidden spans of an OpenDocument file."""
    pairs = {}
    for style in root.iter("{*}style"):
        name, position = (
            attribute(style, ".", "name"),
            attribute(style, "text-properties", "text-position"),
        )
        if re.match(r"super|[1-9]", position):
            pairs[name] = RAISED
        elif re.match(r"sub|-", position):
            pairs[name] = LOWERED
        elif attribute(style, "text-properties", "display") == "none":
            pairs[name] = HIDDEN
    for span in root.iter("{*}span"):
        if (pair := pairs.get(attribute(span, ".", "style-name"))) and span.text:
            span.text, span.tail = pair[0] + span.text, pair[1] + (span.tail or "")
