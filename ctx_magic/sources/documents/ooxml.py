"""An Office file, rewritten so that its plain text says what its pages show.

The libraries that read these files pass over formatting, though some of it carries meaning: a
raised 5 is a power, and an m in the Symbol font is a μ. They also drop the elements that they do
not know. Names are compared without namespaces, since the three formats use the same ones.
"""

from __future__ import annotations

import io
import re
import zipfile
from functools import cache
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from ctx_magic.sources.documents.file_types import Unreadable

MAX_UNPACKED = 500_000_000  # bytes
EQUATION = "[equation left out]"
SCRIPTS = {"superscript": "^", "subscript": "~"}
SYMBOL_BLOCK = 0xF000  # private characters, which stand for those of a symbol font
_TEXT_PARTS = re.compile(
    r"(word/(document|footnotes|endnotes)|xl/(sharedStrings|worksheets/)|ppt/(slides|notesSlides)/)"
    r"[^/]*\.xml"
)
_NEEDS_REWRITE = re.compile(
    rb'="Symbol"|<vertAlign|baseline="-?[1-9]|fldSimple|gridBefore|oMath|:Choice'
)
# Some programs call a formula's result text without having worked it out.
_NO_RESULT = re.compile(rb' t="str"(?=[^<]*<f\b[^<]*(?:</f>)?</c>)')


def make_explicit(data: bytes) -> io.BytesIO:
    """Return the Office file with meaningful formatting written out as text, and media emptied."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        # `zipfile` never gives more of a member than its header declares.
        if sum(member.file_size for member in old.infolist()) > MAX_UNPACKED:
            raise Unreadable(f"would unpack to over {MAX_UNPACKED // 10**6} MB, the limit.")
        for name in dict.fromkeys(old.namelist()):
            part = b"" if "/media/" in name else old.read(name)
            if _TEXT_PARTS.fullmatch(name) and _NEEDS_REWRITE.search(
                part := _NO_RESULT.sub(b"", part)
            ):
                _rewrite(root := fromstring(part))
                part = tostring(root, "utf-8")
            new.writestr(name, part)
    return out


def _rewrite(parent: Element) -> None:
    parent[:] = [new for child in parent for new in _replacements(child, parent)]
    last: Element | None = None  # the text of the run before, if it ends in a mark
    for child in parent:
        if _name(child) != "r" or (text := child.find("{*}t")) is None:
            _rewrite(child)
            last = None
            continue
        for piece in child.findall("{*}t"):
            piece.text = _in_unicode(piece.text or "", child)
        if (mark := _script(child)) and (words := text.text or "").strip():
            if last is not None and last.text and last.text.endswith(mark):
                last.text, text.text = last.text[:-1], f"{words}{mark}"
            else:
                text.text = f"{mark}{words}{mark}"
            last = text
        else:
            last = None


def _replacements(element: Element, parent: Element) -> list[Element]:
    """Return the elements that replace one which the libraries would drop or misread."""
    space = parent.tag[: parent.tag.find("}") + 1]
    match _name(element):
        case "oMath" | "oMathPara" | "m" if "wordprocessingml" in space or _name(parent) == "p":
            SubElement(run := Element(f"{space}r"), f"{space}t").text = EQUATION
            return [run]
        case "fldSimple":  # such as the number of a table
            return [new for child in element for new in _replacements(child, parent)]
        case "AlternateContent" if "presentationml" in space:
            # The fallback of a shape that holds an equation is only a picture of it.
            has_text = element.find("{*}Choice//{*}t") is not None
            return element.findall("{*}Choice[1]/*" if has_text else "{*}Fallback/*")
        case "trPr" if (skipped := element.find("{*}gridBefore")) is not None:
            properties = SubElement(cell := Element(f"{space}tc"), f"{space}tcPr")
            SubElement(properties, f"{space}gridSpan", skipped.attrib)
            return [element, cell] if _format(element, "gridBefore", "val") != "0" else [element]
    return [element]


def _in_unicode(text: str, run: Element) -> str:
    fonts = (("rFonts", "ascii"), ("rFont", "val"), ("latin", "typeface"))
    if any(_format(run, f"rPr/{{*}}{tag}", key) == "Symbol" for tag, key in fonts):
        return text.translate(_symbols(0)).translate(_symbols(SYMBOL_BLOCK))
    is_symbol = _format(run, "rPr/{*}sym", "typeface") == "Symbol"
    return text.translate(_symbols(SYMBOL_BLOCK)) if is_symbol else text


@cache
def _symbols(start: int) -> dict[int, int]:
    from mammoth.docx.dingbats import dingbats

    return {start + code: real for (font, code), real in dingbats.items() if font == "Symbol"}


def _script(run: Element) -> str:
    """Return the mark for raised or lowered text. The library for Word adds its own marks."""
    if "wordprocessingml" in run.tag:
        return ""
    if shift := float(_format(run, "rPr", "baseline").rstrip("%") or 0):
        return SCRIPTS["superscript" if shift > 0 else "subscript"]
    return SCRIPTS.get(_format(run, "rPr/{*}vertAlign", "val"), "")


def _format(element: Element, path: str, key: str) -> str:
    found = element.find("{*}" + path)
    pairs = found.items() if found is not None else ()
    return next((value for name, value in pairs if name.rpartition("}")[2] == key), "")


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
