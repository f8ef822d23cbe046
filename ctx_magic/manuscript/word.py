"""Reading a Word file as it would stand with every tracked change accepted."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ctx_magic.manuscript.document import Block, Cell, Edit, Passage, Remark, Role, Table, Text
from ctx_magic.manuscript.word_copy import Character, Package, WordCopy, name_of
from ctx_magic.sources.documents.file_types import Unreadable, identify
from ctx_magic.sources.documents.office_xml import MAX_UNPACKED, attribute
from ctx_magic.sources.documents.symbol_fonts import symbol_of

MAX_BYTES = 200_000_000
MAX_XML = 50_000_000  # bytes
_UNREAD = ("del", "moveFrom", "Fallback", "pPr", "rPr", "sdtPr", "txbxContent")
_SIGNS = {"noBreakHyphen": "-", "tab": " ", "br": " ", "cr": " "}
_RAISED, _LOWERED = ("<sup>", "</sup>"), ("_{", "}")
_AROUND = {"superscript": _RAISED, "subscript": _LOWERED}  # what stands around such a run
_AROUND |= {"sup": _RAISED, "sub": _LOWERED, "num": ("(", ")/"), "den": ("(", ")"), "d": ("(", ")")}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, etree.XMLSyntaxError)
_CITES = re.compile(r"\s*(ADDIN|CITATION|BIBLIOGRAPHY|TOC)\b")


class WordFile:
    def __init__(self, path: Path) -> None:
        self.notices: list[str] = []
        self._characters: list[Character] = []
        self._fields: list[str] = []  # the instructions of those that are open
        self._field_ends: list[Any] = []  # what begins and ends the outermost of them
        self._anchor: Any = None  # Comments on a note or a text box go where the text refers to it.
        self._asides: list[Any] = []  # the notes and text boxes of the paragraph that is being read
        try:
            self._package = _package(path)
            self._package.comments()  # Damage there must show before anything is paid for.
            self._styles = self._by_id("styles", "styleId")
            self._notes = {f"{n}Reference": self._by_id(f"{n}s") for n in ("footnote", "endnote")}
            self.blocks = list(self._blocks(self._package.tree(self._package.main)))
        except _DAMAGE:
            raise Unreadable("is damaged. Open it in Word, and save it again as .docx.") from None

    def line_of(self, text: Text) -> str:
        return ""

    def can_make(self, edit: Edit) -> bool:
        return all(origin and self._characters[origin[0]].is_plain for origin in edit.old.origins)

    def revised(self, remarks: Sequence[Remark]) -> bytes:
        """Return a copy with a comment at each remark, and its edits as tracked changes."""
        return WordCopy(self._package, self._characters).with_remarks(remarks)

    def _by_id(self, kind: str, key: str = "id") -> dict[str, Any]:
        name = self._package.related(kind)
        return {attribute(e, ".", key): e for e in self._package.tree(name)} if name else {}

    def _blocks(self, parent: Any) -> Iterator[Block]:
        for element in _within(parent, ("p", "tbl")):
            if name_of(element) == "tbl":
                rows = _within(element, ("tr",))
                yield Table(
                    [self._cells(row) for row in rows if row.find("{*}trPr/{*}del") is None]
                )
            elif (text := self._text(element).tidied()).value:
                yield Passage(text, self._role(element))
            if self._anchor is None:
                yield from self._aside_blocks()

    def _aside_blocks(self) -> Iterator[Block]:
        while self._asides:
            anchor, aside = self._asides.pop(0)
            self._anchor = anchor
            for block in self._blocks(aside):
                if isinstance(block, Passage) and name_of(aside) != "txbxContent":
                    block = Passage(block.text, "footnote")
                yield block
            self._anchor = None

    def _cells(self, row: Any) -> list[Cell]:
        cells = []
        for cell in _within(row, ("tc",)):
            parts = (x for p in _within(cell, ("p",)) for x in (self._text(p), Text.added(" ")))
            width = attribute(cell, "tcPr/gridSpan", "val")
            cells.append(Cell(Text.joined(parts).tidied(), int(width) if width.isdecimal() else 1))
        return cells

    def _role(self, paragraph: Any) -> Role:
        style = self._styles.get(attribute(paragraph, "pPr/pStyle", "val"))
        name = "" if style is None else attribute(style, "name", "val").lower()
        return "heading" if "heading" in name else "caption" if "caption" in name else "prose"

    def _text(self, paragraph: Any) -> Text:
        """Return a paragraph's text. Word may part a raised number into several runs."""
        return Text.joined(self._parts(paragraph)).sub(r"</sup><sup>|\}_\{", "")

    def _parts(self, element: Any) -> Iterator[Text]:
        name = name_of(element)
        self._follow_fields(element, name)
        self._note_aside(element, name)
        if name in ("t", "sym", *_SIGNS):
            if not any(map(_CITES.match, self._fields)):
                yield self._own_text(element, name)
        elif name not in _UNREAD:
            style = attribute(element, "rPr/vertAlign", "val") if name == "r" else name
            parts = [part for child in element for part in self._parts(child)]
            if parts and style in _AROUND:
                parts = [Text.added(_AROUND[style][0]), *parts, Text.added(_AROUND[style][1])]
            yield from parts
        if name == "fldSimple":
            del self._fields[-1:]

    def _follow_fields(self, element: Any, name: str) -> None:
        edge = attribute(element, ".", "fldCharType") if name == "fldChar" else ""
        if name == "fldSimple" or edge == "begin":
            if not self._fields:
                self._field_ends = [element.getparent() if edge else element]
            self._fields.append(attribute(element, ".", "instr"))
        elif name == "instrText" and self._fields:
            self._fields[-1] += element.text or ""
        elif edge == "end" and self._fields:
            self._fields.pop()
            self._field_ends.append(element.getparent())

    def _note_aside(self, element: Any, name: str) -> None:
        if name in self._notes:
            aside = self._notes[name].pop(attribute(element, ".", "id"), None)
        else:
            aside = element if name == "txbxContent" else None
        if aside is not None:
            run = list(element.iterancestors("{*}r"))[-1]
            self._asides.append((run if self._anchor is None else self._anchor, aside))

    def _own_text(self, element: Any, name: str) -> Text:
        if name == "sym":
            value = symbol_of(
                chr(int(attribute(element, ".", "char"), 16)), attribute(element, ".", "font")
            )
        else:
            value = _SIGNS.get(name) or element.text or ""
        equations = list(element.iterancestors("{*}oMath", "{*}oMathPara"))
        is_boxed = bool(list(element.iterancestors("{*}txbxContent")))  # Word keeps a box twice.
        is_plain = not (equations or is_boxed or self._fields)
        # A comment within a field would go when that is updated.
        around = self._field_ends if self._fields else equations[-1:]
        around = around if self._anchor is None else [self._anchor]
        text = Text.at(value, len(self._characters))
        self._characters += (Character(element, i, is_plain, around) for i in range(len(value)))
        return text


def _within(parent: Any, names: tuple[str, ...]) -> Iterator[Any]:
    """Yield the outermost elements with these names, through content controls and the like."""
    for child in parent:
        if name_of(child) in names:
            yield child
        elif name_of(child) not in _UNREAD:
            yield from _within(child, names)


def _package(path: Path) -> Package:
    if path.stat().st_size > MAX_BYTES:
        raise Unreadable(f"is over {MAX_BYTES // 10**6} MB, the limit. Compress its pictures.")
    data = io.BytesIO(path.read_bytes())
    if identify(data, path.suffix).kind == "ole":
        raise Unreadable(
            "is locked with a password, or is in Word's old format. "
            "Save a copy as .docx with no password."
        )
    archive = zipfile.ZipFile(data)
    members = archive.infolist()
    if any(member.flag_bits & 1 for member in members):
        raise Unreadable("is locked with a password. Save a copy with none.")
    xml = sum(m.file_size for m in members if posixpath.splitext(m.filename)[1] == ".xml")
    if xml > MAX_XML or sum(member.file_size for member in members) > MAX_UNPACKED:
        raise Unreadable(f"unpacks to too much: {MAX_XML // 10**6} MB of XML is the limit.")
    return Package({member.filename: archive.read(member) for member in members})
