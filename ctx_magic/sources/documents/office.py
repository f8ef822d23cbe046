"""Word processors' files, slides and e-books as text, read by anydoc."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

import anydoc

from ctx_magic.sources.documents import revisions
from ctx_magic.sources.documents.blocks import Writer
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.formatting_as_text import explicit_rtf, spelled_out
from ctx_magic.sources.documents.office_xml import attribute, packed, parse, serialize, unpacked
from ctx_magic.sources.documents.remarks import remark
from ctx_magic.sources.documents.revisions import words_of

OLD_FORMAT = remark(
    "In this old format, raised text is set on the line (10 to the 5th reads 105), and hidden text "
    "is not marked. Text boxes, comments, charts and the columns of a slide's table may be lost."
)
LAYERS = remark(
    "A slide's text boxes come in the order of their layers, not of their places. So a label may "
    "not stand next to its own figure."
)
OUTLOOK = "is an Outlook message, which cannot be read. Save it as .eml or .pdf in Outlook."
LOCKED = "is locked with a password. An unlocked copy is needed."
_SLIDE_MARK = (
    '<p:sp xmlns:p="{p}" xmlns:a="{a}"><p:nvSpPr><p:cNvPr id="0" name=""/><p:cNvSpPr/><p:nvPr/>'
    "</p:nvSpPr><p:spPr/><p:txBody><a:p><a:pPr><a:buNone/></a:pPr><a:r><a:t>{mark}</a:t></a:r>"
    "</a:p></p:txBody></p:sp>"
)
_OPEN_SLIDE = re.compile(rb"<draw:page\b[^>]*(?<!/)>")


def load(data: bytes, kind: anydoc.Format | None = None) -> anydoc.Document:
    try:
        return anydoc.to_document(data, kind)
    except anydoc.EncryptedError:
        raise Unreadable(LOCKED) from None
    except anydoc.ResourceLimitError as error:
        raise Unreadable(f"is too large to convert ({error.limit}). Use Python.") from None


def word(data: bytes, shows_changes: bool = False) -> str:
    parts = unpacked(data)
    parts = spelled_out(revisions.with_changes(parts) if shows_changes else parts)
    text = Writer(load(packed(parts), "docx")).text()
    notice = "" if shows_changes else revisions.notice(parts)
    return _joined(notice, text, *revisions.comments(parts), *dict.fromkeys(margins(parts)))


def margins(parts: dict[str, bytes]) -> Iterator[str]:
    """Yield what anydoc leaves out: comments, Word's headers and footers, Excel's text boxes."""
    for name, part in parts.items():
        if re.fullmatch(r"(xl|ppt)/(comments/)?(modernC|c)omment[^/]*\.xml", name):
            for comment in parse(part).iter("{*}comment", "{*}cm"):
                cell = attribute(comment, ".", "ref")
                words = " ".join("".join(comment.itertext()).split())
                yield f"{remark(f'A comment on cell {cell}:' if cell else 'A comment:')} {words}"
        elif found := re.fullmatch(r"word/(header|footer)\d*\.xml", name):
            if words := words_of(parse(part)):
                yield f"{remark(f'The {found[1]} of the pages:')} {words}"
        elif re.fullmatch(r"xl/drawings/[^/]*\.xml", name):
            for words in filter(None, map(words_of, parse(part).iter("{*}txBody"))):
                yield f"{remark('A text box:')} {words}"


def powerpoint(data: bytes) -> str:
    parts, has_boxes = spelled_out(unpacked(data)), False
    for number, name in enumerate(_slide_names(parts), 1):
        slide = parse(parts[name])
        boxes = [
            box for box in slide.iter("{*}sp") if box.find(".//{*}ph") is None and words_of(box)
        ]
        has_boxes |= len(boxes) > 1
        mark = f"[slide {number}{', hidden' if slide.get('show') in ('0', 'false') else ''}]"
        space = slide.tag[1:].partition("}")[0]
        shape = _SLIDE_MARK.format(
            p=space, a=space.replace("presentationml", "drawingml"), mark=mark
        )
        slide.find(".//{*}spTree").insert(0, parse(shape.encode()))
        parts[name] = serialize(slide)
    text = Writer(load(packed(parts), "pptx"), "Notes: ").text()
    return _joined(*([LAYERS] if has_boxes else []), text, *margins(parts))


def _slide_names(parts: dict[str, bytes]) -> list[str]:
    """Return the parts that hold the slides, in the order in which they are shown."""
    if not (links := parts.get("ppt/_rels/presentation.xml.rels")):
        return []
    targets = {link.get("Id"): link.get("Target", "") for link in parse(links)}
    slides = parse(parts["ppt/presentation.xml"]).iterfind("{*}sldIdLst/{*}sldId")
    ids = (value for slide in slides for key, value in slide.items() if key.endswith("}id"))
    names = (posixpath.normpath(posixpath.join("/ppt", targets.get(key, "")))[1:] for key in ids)
    return [name for name in names if name in parts]


def open_slides(data: bytes) -> str:
    parts = spelled_out(unpacked(data))
    numbers = iter(range(1, len(content := parts["content.xml"])))
    frame = (
        b'<draw:frame presentation:class="title"><draw:text-box><text:p>[slide %d]</text:p>'
        b"</draw:text-box></draw:frame>"
    )
    parts["content.xml"] = _OPEN_SLIDE.sub(lambda page: page[0] + frame % next(numbers), content)
    text = Writer(load(packed(parts), "odp"), "Notes: ").text()
    return _joined(re.sub(r"(?m)^#+ (?=\[slide \d+\]$)", "", text))


def zipped(data: bytes) -> str:
    """Return the text of an OpenDocument text or an e-book."""
    return _joined(Writer(load(packed(spelled_out(unpacked(data))))).text())


def rich_text(data: bytes) -> str:
    return _joined(Writer(load(explicit_rtf(data), "rtf")).text())


def old_office(data: bytes) -> str:
    """Return the text of a .doc, .xls or .ppt file.

    Encrypted Office files and Outlook messages have the same container, and raise `Unreadable`.
    """
    from ctx_magic.sources.documents.workbooks import sheets

    if "EncryptedPackage".encode("utf-16-le") in data:
        raise Unreadable(LOCKED)
    if (kind := anydoc.format_from_bytes(data)) is None:
        if "__properties_version1.0".encode("utf-16-le") in data:
            raise Unreadable(OUTLOOK)
        raise Unreadable(
            "is damaged, or is no .doc, .xls or .ppt file. Try opening it with Python."
        )
    if kind == "xlsx":
        return _joined(sheets(data), OLD_FORMAT)
    return _joined(Writer(load(data), "Notes: " if kind == "ppt" else "> ").text(), OLD_FORMAT)


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, parts))) + "\n"
