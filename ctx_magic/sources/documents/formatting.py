"""A document, rewritten so that its plain text says what its pages show.

The library that reads these files passes over formatting, though some of it carries meaning: a
raised 5 is a power, and an m in the Symbol font is a μ. XML names are compared without namespaces,
since Word, Excel and PowerPoint use the same ones.
"""

from __future__ import annotations

import io
import re
import zipfile
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ctx_magic.sources.documents.file_types import Unreadable

MAX_UNPACKED = 500_000_000  # bytes
# Each pair of noncharacters encloses formatted text, until `with_marks` joins and writes them.
RAISED, LOWERED, HIDDEN = "\ufdd0\ufdd1", "\ufdd2\ufdd3", "\ufdd4\ufdd5"
_MARKS = str.maketrans(
    dict(zip(RAISED + LOWERED + HIDDEN, [*"^^~~", "[hidden: ", "]"], strict=True))
)
_JOINS = re.compile("|".join(pair[::-1] for pair in (RAISED, LOWERED, HIDDEN)))
SYMBOL_BLOCK = 0xF000  # private characters, which stand for those of a symbol font
_SYMBOLS = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-@£¥¬®³´µ¶·¸¹º»Öå¢²",
    "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ−≅≤∞←→≥×∝∂•÷≠≡≈√∑′″",
)
_BOXES = dict.fromkeys("\xa8opqr", "☐") | dict.fromkeys("\xfd\xfex", "☒") | {"û": "✗", "ü": "✓"}
_OFFICE_PARTS = re.compile(
    r"(word/(document|footnotes|endnotes)|xl/(sharedStrings|worksheets/)|ppt/(slides|notesSlides)/)"
    r"[^/]*\.xml"
)
_NEEDS_REWRITE = re.compile(rb'="Symbol"|vertAlign|baseline="-?[1-9]|:(sym|vanish|checkBox)\b')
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
    """Write the enclosed stretches as 10^5^, CO~2~ and [hidden: words]."""
    return text if text.isascii() else _JOINS.sub("", text).translate(_MARKS)


def unpacked(data: bytes) -> dict[str, bytes]:
    """Return the parts of a zipped document, with their formatting spelled out."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # `zipfile` never gives more of a member than its header declares.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
            raise Unreadable(f"would unpack to over {MAX_UNPACKED // 10**6} MB, the limit.")
        names = archive.namelist()
        return {
            name: b"" if "/media/" in name else _part(name, archive.read(name)) for name in names
        }


def packed(parts: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return out.getvalue()


def parse(part: bytes) -> Any:
    return etree.fromstring(part, etree.XMLParser(recover=True, resolve_entities=False))


def serialize(root: Any) -> bytes:
    return bytes(etree.tostring(root, encoding="utf-8"))


def attribute(element: Any, path: str, key: str) -> str:
    """Return an attribute of the element at a path, or "" if either is missing."""
    found = element.find(path if path == "." else "{*}" + path.replace("/", "/{*}"))
    pairs = found.items() if found is not None else ()
    return next((value for name, value in pairs if name.rpartition("}")[2] == key), "")


def explicit_rtf(data: bytes) -> bytes:
    def enclosed(found: re.Match[bytes]) -> bytes:
        pair = RAISED if found[2] == b"super" else LOWERED
        start, end = (rb"{\uc0\u%d }" % ord(mark) for mark in pair)
        return found[1] + start + found[3] + end

    return _RTF_SCRIPT.sub(enclosed, data)


def _part(name: str, part: bytes) -> bytes:
    if name.startswith("xl/worksheets/") and b"</f>" in part:
        part = _NO_RESULT.sub(rb'<c \1 t="inlineStr"><is><t>=\2</t></is></c>', part)
    if _OFFICE_PARTS.fullmatch(name) and _NEEDS_REWRITE.search(part):
        for run in list((root := parse(part)).iter("{*}r")):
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


def _spell_run(run: Any) -> None:
    tag = run.tag.removesuffix("r") + "t"
    if (box := run.find(".//{*}checkBox")) is not None and box.getparent().getparent() in run:
        is_ticked = _is_on(box, "checked" if box.find("{*}checked") is not None else "default")
        run.addprevious(tick := etree.Element(run.tag))
        etree.SubElement(tick, tag).text = "☒" if is_ticked else "☐"
    fonts = (("rPr/rFonts", "ascii"), ("rPr/rFont", "val"), ("rPr/latin", "typeface"))
    is_symbol = any(attribute(run, path, key) == "Symbol" for path, key in fonts)
    for piece in run.findall("{*}t"):
        if is_symbol or attribute(run, "rPr/sym", "typeface") == "Symbol":
            letters = (
                c if not is_symbol and ord(c) < SYMBOL_BLOCK else _symbol(c)
                for c in piece.text or ""
            )
            piece.text = "".join(letters)
    for symbol in run.findall("{*}sym"):
        font, code = (
            attribute(symbol, ".", "font"),
            chr(int(attribute(symbol, ".", "char") or "3F", 16)),
        )
        symbol.tag, symbol.text = tag, _symbol(code, font)
    for pair in _pairs(run):
        for piece in run.findall("{*}t"):
            if (piece.text or "").strip():
                piece.text = f"{pair[0]}{piece.text}{pair[1]}"


def _symbol(character: str, font: str = "Symbol") -> str:
    if ord(character) >> 8 == SYMBOL_BLOCK >> 8:
        character = chr(ord(character) - SYMBOL_BLOCK)
    if font == "Symbol":
        return character.translate(_SYMBOLS)
    if font == "Wingdings 2":
        return {"£": "☐", "R": "☒", "S": "☒", "T": "☒", "P": "✓"}.get(character, "[symbol]")
    return _BOXES.get(character, "[symbol]") if font == "Wingdings" else "[symbol]"


def _pairs(run: Any) -> list[str]:
    shift = float(attribute(run, "rPr", "baseline").rstrip("%") or 0)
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
