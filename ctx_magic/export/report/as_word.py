"""A report as a Word document, with Word's own headings, tables and footnotes."""

from __future__ import annotations

import io
import zipfile
from itertools import count
from typing import Any
from xml.sax.saxutils import escape

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_COLOR_INDEX
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Pt, RGBColor
from markdown_it.tree import SyntaxTreeNode

from ctx_magic.export.report.document import (
    UNVERIFIED,
    Document,
    Footnote,
    Item,
    Picture,
    failure_label,
    formula_and_marks,
    is_web_link,
    parser,
    printable,
)
from ctx_magic.export.report.formulas import as_office_math
from ctx_magic.workspace.files import REPORT

WIDTH, MAX_HEIGHT = 6.3, 4.0  # inches, of the text and of a figure
PIXELS_AN_INCH = 110
MIN_COLUMN = 0.8  # inches
CHARACTER = 0.08  # inches, roughly, in a table
W = nsdecls("w")
ALIGNMENTS = {
    "text-align:right": WD_ALIGN_PARAGRAPH.RIGHT,
    "text-align:center": WD_ALIGN_PARAGRAPH.CENTER,
}
FONT_OF = {"strong": "bold", "em": "italic", "s": "strike", "th": "bold"}


def render(document: Document) -> bytes:
    writer = _Writer(document)
    for markdown in (document.body, document.appendix):
        for node in SyntaxTreeNode(parser().parse(markdown)).children:
            writer.block(node)
    _add_footnotes(writer.file, document.footnotes)
    writer.file.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.comment = REPORT
    return buffer.getvalue()


class _Writer:
    def __init__(self, document: Document) -> None:
        self._marks = document.marks
        self.file = _blank(printable(document.title))

    def block(self, node: SyntaxTreeNode, style: str | None = None, depth: int = 0) -> None:
        if node.type == "heading":
            self._inline(self.file.add_heading(level=int(node.tag[1]) - 1), node)
        elif node.type == "paragraph":
            self._inline(self.file.add_paragraph(style=style), node)
        elif node.type == "math_block":
            paragraph = self.file.add_paragraph()
            paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
            self._formula(paragraph, node.content)
        elif node.type == "table":
            self._table(node)
        elif node.type in ("bullet_list", "ordered_list"):
            self._list(node, depth + 1)
        elif node.children:
            for child in node.children:
                self.block(child, "Quote" if node.type == "blockquote" else style, depth)
        elif node.type != "hr":
            self._text(self.file.add_paragraph(), node.content.strip("\n"), {"code"})

    def _list(self, node: SyntaxTreeNode, depth: int) -> None:
        """Write a list with its numbers as text, since Word would count on from the last list."""
        numbers = count(int(node.attrs.get("start", 1)))
        for item in node.children:
            blocks = list(item.children)
            paragraph = self.file.add_paragraph(
                f"{next(numbers)}.\t" if node.type == "ordered_list" else "•\t"
            )
            layout = paragraph.paragraph_format
            layout.left_indent, layout.first_line_indent = Inches(0.3 * depth), Inches(-0.3)
            layout.space_after = Pt(3 if item.next_sibling or depth > 1 else 10)
            if blocks and blocks[0].type == "paragraph":
                self._inline(paragraph, blocks.pop(0))
            for block in blocks:
                self.block(block, "List Continue", depth)

    def _table(self, node: SyntaxTreeNode) -> None:
        rows = [row.children for part in node.children for row in part.children]
        table = self.file.add_table(0, len(rows[0]), "Table Grid")
        table.autofit = False
        lengths = [
            min(60, max(len(cell.children[0].content) for cell in column)) + 4
            for column in zip(*rows, strict=True)
        ]
        narrowest = min(MIN_COLUMN, WIDTH / len(lengths))
        extras = [max(0, length * CHARACTER - narrowest) for length in lengths]
        share = min(1, (WIDTH - narrowest * len(lengths)) / (sum(extras) or 1))
        for column, extra in zip(table.columns, extras, strict=True):
            column.width = Inches(narrowest + extra * share)
        for row in rows:
            added = table.add_row()
            added._tr.get_or_add_trPr().append(parse_xml(f"<w:cantSplit {W}/>"))
            for cell, content in zip(added.cells, row, strict=True):
                paragraph = cell.paragraphs[0]
                paragraph.style = "Table Text"
                paragraph.alignment = ALIGNMENTS.get(str(content.attrs.get("style")))
                self._inline(paragraph, content)
        table.rows[0]._tr.get_or_add_trPr().append(parse_xml(f"<w:tblHeader {W}/>"))
        self.file.add_paragraph(style="Table Text")

    def _inline(
        self, paragraph: Any, node: SyntaxTreeNode, fonts: frozenset[str] = frozenset()
    ) -> None:
        if node.type in FONT_OF:
            fonts |= {FONT_OF[node.type]}
        if node.type in ("softbreak", "hardbreak"):
            paragraph.add_run(" " if node.type == "softbreak" else "\n")
        elif node.type.startswith("math_"):
            self._formula(paragraph, node.content)
        elif node.type in ("text", "code_inline"):
            self._text(paragraph, node.content, {*fonts, "" if node.type == "text" else "code"})
        for child in node.children:
            self._inline(paragraph, child, fonts)
        if node.type == "link" and node.markup != "autolink" and is_web_link(node.attrs["href"]):
            paragraph.add_run(f" ({node.attrs['href']})")

    def _formula(self, paragraph: Any, content: str) -> None:
        tex, marks = formula_and_marks(content)
        if equation := as_office_math(tex):
            paragraph._p.append(parse_xml(f"<m:oMath {nsdecls('m')}>{equation}</m:oMath>"))
        else:
            self._text(paragraph, tex, {"code"})
        self._text(paragraph, marks, set())

    def _text(self, paragraph: Any, text: str, fonts: set[str]) -> None:
        for piece, item in self._marks.split(text):
            font = paragraph.add_run(piece).font
            for name in fonts.intersection(FONT_OF.values()):
                setattr(font, name, True)
            if "code" in fonts:
                font.name, font.size = "Consolas", Pt(8.5)
            if item:
                self._mark(paragraph, item, piece)

    def _mark(self, paragraph: Any, item: Item, before: str) -> None:
        warning = ""
        if isinstance(item, Picture):
            inches = min(WIDTH, item.width / PIXELS_AN_INCH, MAX_HEIGHT * item.width / item.height)
            paragraph.add_run().add_picture(io.BytesIO(item.png), width=Inches(inches))
            caption = self.file.add_paragraph(item.caption, "Caption")
            paragraph.alignment = caption.alignment = WD_ALIGN_PARAGRAPH.CENTER
            paragraph.paragraph_format.keep_with_next = True
        elif isinstance(item, Footnote):
            run = paragraph.add_run()
            run.font.superscript = True
            run._r.append(parse_xml(f'<w:footnoteReference {W} w:id="{item.number}"/>'))
            warning = "" if item.citation.verified else UNVERIFIED
        elif item.has_failed:
            warning = failure_label(item, before)
        if warning:
            paragraph.add_run(" ")
            paragraph.add_run(warning).font.highlight_color = WD_COLOR_INDEX.YELLOW


def _blank(title: str) -> Any:
    """Return an empty document in plain black type."""
    file: Any = docx.Document()
    file.core_properties.title = title[:255]
    file.core_properties.author = file.core_properties.comments = ""
    section = file.sections[0]
    section.left_margin = section.right_margin = Inches((8.5 - WIDTH) / 2)
    for name in ("Title", "Caption", *(f"Heading {level}" for level in range(1, 6))):
        file.styles[name].font.color.rgb = RGBColor(0, 0, 0)
        file.styles[name].paragraph_format.space_after = Pt(6)
    for name in ("Table Text", "Footnote Text"):
        style = file.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style.base_style, style.font.size = file.styles["Normal"], Pt(9)
        style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(2)
        style.paragraph_format.line_spacing = 1
    return file


def _add_footnotes(file: Any, notes: list[Footnote]) -> None:
    """Add the footnotes to the Word file as raw XML, since python-docx does not support them."""
    separators = [
        f'<w:footnote w:type="{kind}" w:id="{number}">'
        f"<w:p><w:r><w:{kind}/></w:r></w:p></w:footnote>"
        for number, kind in ((-1, "separator"), (0, "continuationSeparator"))
    ]
    texts = [
        f'<w:footnote w:id="{note.number}"><w:p><w:pPr><w:pStyle w:val="FootnoteText"/></w:pPr>'
        '<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:footnoteRef/></w:r>'
        f'<w:r><w:t xml:space="preserve"> {escape(note.text)}</w:t></w:r></w:p></w:footnote>'
        for note in notes
    ]
    xml = f"<w:footnotes {W}>{''.join([*separators, *texts])}</w:footnotes>"
    name = PackURI("/word/footnotes.xml")
    part = Part(name, CONTENT_TYPE.WML_FOOTNOTES, xml.encode(), file.part.package)
    file.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
