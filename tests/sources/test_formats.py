"""What a person sees in Office files, and the other formats that researchers have."""

import gzip
import io
import struct
import zipfile
from email.message import EmailMessage

import docx
import openpyxl
import pandas
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from ctx_magic.sources.documents import worker
from ctx_magic.sources.documents.file_types import PARSERS, identify
from tests.sources.test_document_values import cells, word_run
from tests.support import samples
from tests.support.site import Site

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
OPEN = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "text", "table", "style")
)


def text_of(data, suffix=""):
    return worker.answer(PARSERS[identify(io.BytesIO(data), suffix).kind], data)


def zipped(parts, base=b""):
    with zipfile.ZipFile(file := io.BytesIO(base), "a") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return file.getvalue()


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def open_document(kind, body, styles=""):
    content = (
        f"<office:document-content {OPEN}><office:automatic-styles>{styles}"
        f"</office:automatic-styles><office:body><office:{kind}>{body}</office:{kind}>"
        "</office:body></office:document-content>"
    )
    parts = {"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content}
    return zipped(parts | {"META-INF/manifest.xml": "<manifest/>"})


def test_word_shows_ticks_and_marks_what_is_hidden_struck_or_changed():
    def box(state):
        return (
            f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:checkBox>{state}</w:checkBox>'
            "</w:ffData></w:fldChar></w:r><w:r><w:instrText>FORMCHECKBOX</w:instrText></w:r>"
            '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
        )

    runs = [
        box('<w:default w:val="0"/><w:checked/>') + word_run("a "),
        box('<w:default w:val="1"/><w:checked w:val="0"/>') + word_run("b "),
        '<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>' + word_run("c "),
        word_run("un", "<w:vanish/>") + word_run("seen", "<w:vanish/>"),
        word_run("old", "<w:strike/>"),
        '<w:del w:id="1"><w:r><w:delText>gone</w:delText></w:r></w:del>',
    ]
    comments = (
        f"<w:comments {WORD}><w:comment><w:p>{word_run('Why?')}</w:p></w:comment></w:comments>"
    )
    data = zipped(
        {"word/comments.xml": comments}, samples.docx(extra=f"<w:p>{''.join(runs)}</w:p>")
    )
    changes, body, comment = text_of(data).strip().split("\n\n")
    assert body == "☒a ☐b ☒c [hidden: unseen]~~old~~"
    assert "tracked changes" in changes and comment.endswith("] Why?")


def test_word_numbering_resumes_and_an_inner_table_stays_in_its_cell():
    item = '<w:p><w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr></w:pPr>{}</w:p>'
    numbering = (
        f'<w:numbering {WORD}><w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0">'
        '<w:start w:val="1"/><w:numFmt w:val="decimal"/><w:lvlText w:val="%1."/></w:lvl>'
        '</w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num></w:numbering>'
    )

    def table(*contents):
        return f"<w:tbl><w:tr>{''.join(f'<w:tc>{c}</w:tc>' for c in contents)}</w:tr></w:tbl>"

    a, b, c, d = (f"<w:p>{word_run(letter)}</w:p>" for letter in "abcd")
    body = item.format(word_run("x")) + a + item.format(word_run("y")) + table(a, table(b, c), d)
    text = text_of(zipped({"word/numbering.xml": numbering}, samples.docx(extra=body)))
    assert text.startswith("1. x\n\na\n\n2. y\n")
    assert cells(text) == [["a", "[inner table: b / c]", "d"]]


def test_a_workbook_shows_its_formats_and_says_what_is_hidden():
    book = openpyxl.Workbook()
    for row in ([12.5, 300, 0.15], ["filtered", 1]):
        book.active.append(row)
    for cell, form in zip(book.active[1], ('0.00 "€"', "[$¥-411]0", "0%"), strict=True):
        cell.number_format = form
    book.active.row_dimensions[2].hidden = True
    (draft := book.create_sheet("Draft")).append(["old", 7])
    draft.sheet_state = "hidden"
    data = samples.edited(
        saved(book.save), "xl/workbook.xml", "<workbookView ", '<workbookView odd="1" '
    )
    text = text_of(data)
    assert text.startswith("[sheet Sheet]\n12.50 €,¥300,15%\n[converter: 2 cells in hidden rows")
    assert "[sheet Draft, hidden]\nold,7\n" in text


def test_a_chart_gives_its_numbers_and_a_hidden_slide_is_marked():
    deck, chart = pptx.Presentation(), CategoryChartData()
    chart.categories = ["2023", "2024"]
    chart.add_series("Nests", [14, 19])
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, chart)
    slide.element.set("show", "0")
    text = text_of(saved(deck.save))
    assert text.startswith("[slide 1, hidden]")
    assert cells(text) == [["", "Nests"], ["2023", "14"], ["2024", "19"]]


def mail():
    message = EmailMessage()
    message["Subject"] = "Zürich"
    message.set_content("See the file.")
    message.add_attachment(samples.docx("Nest 7"), "application", "zip", filename="a.docx")
    return bytes(message)


def spss():
    variable = struct.pack("<6i8si8s", 2, 0, 1, 0, 0, 0, b"BODYMASS", 5, b"Grams")
    variable += struct.pack("<2idB7s3i", 3, 1, -9, 4, b"Lost", 4, 1, 1)  # what a value stands for
    names = b"BODYMASS=body_mass"
    header = b"$FL2@(#)".ljust(64) + struct.pack("<i", 2).ljust(112)
    return header + variable + struct.pack("<4i", 7, 13, 1, len(names)) + names + bytes(40)


def book():
    package = (
        '<package xmlns="http://www.idpf.org/2007/opf"><manifest><item id="a" href="a.xhtml" '
        'media-type="application/xhtml+xml"/></manifest><spine><itemref idref="a"/></spine>'
        "</package>"
    )
    container = '<container><rootfiles><rootfile full-path="a.opf"/></rootfiles></container>'
    chapter = "<html><body><p>10<sup>5</sup> birds</p></body></html>"
    parts = {"META-INF/container.xml": container, "a.opf": package, "a.xhtml": chapter}
    return zipped({"mimetype": "application/epub+zip"} | parts)


FRAME = pandas.DataFrame({"mass": [3.5, 4.0]})
RAISED = (
    '<style:style style:name="T"><style:text-properties style:text-position="super 58%"/>'
    "</style:style>"
)
POWER = '<text:p>10<text:span text:style-name="T">5</text:span> birds</text:p>'
SHEET = (
    '<table:table table:name="Nests"><table:table-row><table:table-cell office:value-type="string">'
    "<text:p>owl</text:p></table:table-cell></table:table-row></table:table>"
)
FILES = {
    "a.odt": (lambda: open_document("text", POWER, RAISED), "10^5^ birds"),
    "a.ods": (lambda: open_document("spreadsheet", SHEET), "[sheet Nests]\nowl"),
    "a.rtf": (lambda: rb"{\rtf1 10{\super 5} of CO\sub 2\nosupersub  gas}", "10^5^ of CO~2~ gas"),
    "a.epub": (book, "10^5^ birds"),
    "a.eml": (mail, "Zürich\n\nSee the file.\n\n[converter: The attachment a.docx:]\nNest 7"),
    "a.csv.gz": (lambda: gzip.compress("a,b\nZürich,2\n".encode()), "a,b\nZürich,2"),
    "a.zip": (lambda: zipped({"raw/a.csv": "123"}), "raw/a.csv  3"),
    "a.parquet": (lambda: saved(FRAME.to_parquet), "read_parquet.]\nmass: double"),
    "a.dta": (lambda: saved(FRAME.to_stata), "read_stata.]\nindex\nmass"),
    "a.sav": (spss, "body_mass: Grams (-9 = Lost)"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_format_is_read(name):
    make, expected = FILES[name]
    assert text_of(make(), name[1:]).strip().endswith(expected)


def test_a_power_that_comes_from_a_word_style_is_raised():
    document = docx.Document()
    raised, derived = (document.styles.add_style(n, WD_STYLE_TYPE.CHARACTER) for n in "AB")
    raised.font.superscript, derived.base_style = True, raised
    paragraph = document.add_paragraph("10")
    paragraph.add_run("5", derived)
    level = paragraph.add_run(" cells", raised)
    level.font.superscript = True
    level.element.rPr.vertAlign.val = "baseline"
    assert text_of(saved(document.save)) == "10^5^ cells\n"


def test_a_workbook_gives_its_text_boxes():
    box = "<wsDr><sp><txBody><p><r><t>Figures are unaudited.</t></r></p></txBody></sp></wsDr>"
    text = text_of(zipped({"xl/drawings/drawing1.xml": box}, samples.xlsx(S=[[1]])))
    assert text.endswith("[converter: A text box:] Figures are unaudited.\n")


def test_a_message_is_read_or_says_why_not(read):
    assert read("Subject: Hi\n\nSeen.\n".encode("utf-16"), "a.eml") == "Subject: Hi\n\nSeen."
    enclosed = b"Subject: Fwd\nContent-Type: message/rfc822\n\nFrom: a@example.org\n\nSeen.\n"
    assert read(enclosed, "b.eml").endswith("From: a@example.org\n\nSeen.")
    sealed = b"Subject: Hi\nContent-Type: multipart/encrypted; boundary=b\n\n--b\n\n--b--\n"
    assert "is encrypted" in read(sealed, "c.eml")
    outlook = b"\xd0\xcf\x11\xe0" + bytes(600) + "__properties_version1.0".encode("utf-16-le")
    assert "Save it as .eml" in str(text_of(outlook, ".msg"))


def test_a_name_is_found_as_it_looks_or_is_suggested(use, folder):
    (folder / "Shot 9.41\u202fAM.txt").write_text("seen")
    assert use("file_read", path="Shot 9.41 AM.txt").endswith("seen")
    assert "Did you mean Shot 9.41" in use("file_read", path="Shot 9.14 AM.txt")


def test_a_meta_refresh_is_followed_unless_it_is_for_browsers_without_scripts(use):
    with Site() as site:
        site.serve("/new", samples.html("<p>The paper.</p>"))
        refresh = """<meta http-equiv="Refresh" content="0; URL='/new'">"""
        moved = site.serve("/old", samples.html(f"{refresh}Redirecting..."))
        assert "The paper." in use("browser_fetch", url=moved)
        stays = site.serve("/app", samples.html(f"<noscript>{refresh}</noscript>Here."))
        assert "Here." in use("browser_fetch", url=stays)
