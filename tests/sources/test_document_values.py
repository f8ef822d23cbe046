"""Numbers and units read as the page shows them, and stay in their columns."""

import datetime
import io
import json
import re

import openpyxl
import pptx
import pytest
from openpyxl.styles import Font
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.sources.test_web import ARTICLE
from tests.support import samples
from tests.support.site import Site

CHOICES = 'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
DRAWING = 'xmlns:a14="http://schemas.microsoft.com/office/drawing/2010/main"'


def cells(text):
    rows = (line.strip() for line in text.splitlines() if line.startswith("|") and "--" not in line)
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", row)[1:-1]] for row in rows]


def word_run(text, form=""):
    return f'<w:r><w:rPr>{form}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def test_merged_cells_in_word_keep_their_columns(read):
    def row(*texts, first="", form=""):
        forms = [first, *[""] * len(texts)]
        cell = "<w:tc><w:tcPr>{}</w:tcPr><w:p>{}</w:p></w:tc>".format
        return f"<w:tr>{form}{''.join(map(cell, forms, map(word_run, texts)))}</w:tr>"

    rows = (
        row("Arm", "Treated", "Deaths")
        + row("Drug", "50", "3", first='<w:vMerge w:val="restart"/>')
        + row("", "60", "9", first="<w:vMerge/>")
        + row("12", form='<w:trPr><w:gridBefore w:val="2"/></w:trPr>')
    )
    table = cells(read(samples.docx(extra=f"<w:tbl>{rows}</w:tbl>")))
    assert table[1:] == [["Drug", "50", "3"], ["", "60", "9"], ["", "", "12"]]


def test_merged_cells_in_html_keep_their_columns(read):
    table = """<table><thead><tr><th rowspan=9>a<th>b<th>c<th>d</thead><tbody>
    <tr><td>1<td rowspan=2 colspan=2>P(x|y)<td>2 <tr><td rowspan=0>3<td>4 <tr><td>5<td>6<td>7"""
    assert cells(read(samples.html(table))) == [
        ["a", "b", "c", "d"],
        ["1", r"P(x\|y)", "", "2"],
        ["3", "", "", "4"],
        ["", "5", "6", "7"],
    ]


def test_word_keeps_symbols_and_fields_and_equations(read):
    runs = [
        word_run("Table "),
        f'<w:fldSimple w:instr="SEQ Table">{word_run("3")}</w:fldSimple>',
        word_run(": 5 "),
        word_run("m", '<w:rFonts w:ascii="Symbol"/>'),
        word_run("g for 10"),
        word_run("5", '<w:vertAlign w:val="superscript"/>'),
        word_run(" if "),
        "<m:oMath><m:r><m:t>x</m:t></m:r></m:oMath>",
    ]
    text = read(samples.docx(extra=f"<w:p>{''.join(runs)}</w:p>"))
    assert text == "Table 3: 5 μg for 10^5^ if $x$"


def test_slides_keep_powers_symbols_and_shapes_that_hold_equations(read):
    runs = [
        ("<a:rPr/>", "10"),
        ('<a:rPr baseline="30000"/>', "−"),
        ('<a:rPr baseline="30000"/>', "5"),
        ('<a:rPr baseline="0"><a:sym typeface="Symbol"/></a:rPr>', " \uf06dm of CO"),
        ('<a:rPr baseline="-25000"/>', "2"),
    ]
    text = "".join(f"<a:r>{form}<a:t>{words}</a:t></a:r>" for form, words in runs)
    text += '<m xmlns="http://schemas.microsoft.com/office/drawing/2010/main"><oMath xmlns='
    text += (
        '"http://schemas.openxmlformats.org/officeDocument/2006/math"><r><t>x</t></r></oMath></m>'
    )
    deck = samples.slides("?")
    for old, new in {
        "<a:r><a:t>?</a:t></a:r>": text,
        "<p:sp>": f'<mc:AlternateContent {CHOICES}><mc:Choice Requires="a14" {DRAWING}><p:sp>',
        "</p:sp>": "</p:sp></mc:Choice><mc:Fallback/></mc:AlternateContent>",
    }.items():
        deck = samples.edited(deck, "ppt/slides/slide1.xml", old, new)
    assert read(deck) == "[slide 1]\n\n## 10^−5^ μm of CO~2~$x$"


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        ("str", '<f>IF(A1>5,"high","")</f><v></v>', ""),
        ("str", "<f>A1+1</f>", "=A1+1"),
        ("inlineStr", "<is><t>a_x000D_\nb tile_x0001_y</t></is>", '"a\nb tile_x0001_y"'),
        (
            "inlineStr",
            '<is><r><t>2×10</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>5</t></r>'
            '<r><rPr><rFont val="Symbol"/></rPr><t>m</t></r></is>',
            "2×10^5^μ",
        ),
    ],
    ids=["empty result", "no result", "line break", "rich text"],
)
def test_a_cell_reads_as_excel_shows_it(read, kind, content, expected):
    book = samples.xlsx(S=[[1, 2, 3]])
    old, new = '<c r="B1" t="n"><v>2</v>', f'<c r="B1" t="{kind}">{content}'
    book = samples.edited(book, "xl/worksheets/sheet1.xml", old, new)
    assert read(book) == f"[sheet S]\n1,{expected},3"


@pytest.mark.parametrize("rise", [3, 6])
def test_a_power_in_a_pdf_is_not_a_digit_of_its_base(read, rise):
    power = f") Tj /F 7 Tf {rise} Ts (-12) Tj /F 10 Tf 0 Ts ("
    text = read(samples.pdf(f"In 1990-95 it was 10{power} g in 105\n7 cases"))
    assert " ".join(text.split()) == "[page 1] In 1990-95 it was 10^-12^ g in 105 7 cases"


@pytest.mark.parametrize(
    ("formula", "tex"),
    [
        ("<mfrac><mn>1</mn><mn>2</mn></mfrac>", r"\frac{1}{2}"),
        ("<mi>p</mi><mo>&lt;</mo><msup><mn>10</mn><mn>5</mn></msup>", "p < 10^{5}"),
        ("<msqrt><msubsup><mi>x</mi><mn>1</mn><mn>2</mn></msubsup></msqrt>", r"\sqrt{x_{1}^{2}}"),
        ("<mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd></mtr></mtable>", "1 & 2"),
        ('<semantics><mi>y</mi><annotation encoding="TeX">z</annotation></semantics>', "z"),
    ],
    ids=range(5),
)
def test_a_formula_keeps_its_structure_in_a_file_and_on_the_web(read, use, formula, tex):
    page = samples.html(f"<article>{ARTICLE}<p>So <math>{formula}</math> holds.</p></article>")
    with Site() as site:
        for text in read(page), use("browser_fetch", url=site.serve("/a", page)):
            assert f"So ${tex}$ holds." in text


def test_a_notebook_output_with_no_plain_text_is_read_or_named(read):
    table = ["<style>td {}</style><table><tr><td>AUC</td>", "<td>0.91</td></tr></table>"]
    shown = [
        {"text/html": table, "text/plain": ["<pandas.io.formats.style.Styler at 0x7f>"]},
        {"text/html": "<b>twice</b>", "text/plain": "once"},
        {"text/latex": "$x^2$", "text/plain": "<IPython.core.display.Math object>"},
        {"text/html": "<script>plot()</script>"},
    ]
    outputs = [{"output_type": "display_data", "data": data} for data in shown]
    text = read(
        json.dumps({"cells": [{"cell_type": "code", "source": "", "outputs": outputs}]}).encode()
    )
    assert cells(text) == [["AUC", "0.91"]]
    assert text.endswith("\nonce\n$x^2$\n[not text: text/html]")


def charted(kind, data):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_chart(kind, 0, 0, 9, 9, data)
    deck.save(out := io.BytesIO())
    return out.getvalue()


def test_a_charts_values_keep_their_dates_across_gaps(read):
    data = CategoryChartData()
    data.categories = [datetime.date(2023, month, 1) for month in (1, 2, 3)]
    data.add_series("Plan", [1, None, 3])
    data.add_series("Actual", [None, 5, 6])
    assert cells(read(charted(XL_CHART_TYPE.LINE, data))) == [
        ["", "Plan", "Actual"],
        ["2023-01-01", "1", ""],
        ["2023-02-01", "", "5"],
        ["2023-03-01", "3", "6"],
    ]


def test_a_charts_grouped_categories_are_named_in_full(read):
    data = CategoryChartData()
    for year in map(data.add_category, ("2022", "2023")):
        year.add_sub_category("H1")
        year.add_sub_category("H2")
    data.add_series("Sales", [1, 2, 3, 4])
    rows = cells(read(charted(XL_CHART_TYPE.LINE, data)))[1:]
    assert rows == [["2022 H1", "1"], ["2022 H2", "2"], ["2023 H1", "3"], ["2023 H2", "4"]]


def test_a_scatter_plot_gives_each_of_its_points(read):
    data = XyChartData()
    for name, points in (("P", [(1, 10), (1, 11)]), ("Q", [(7, 70)])):
        series = data.add_series(name)
        for point in points:
            series.add_data_point(*point)
    rows = cells(read(charted(XL_CHART_TYPE.XY_SCATTER, data)))
    assert rows == [["", "P", "Q"], ["1", "10", ""], ["1", "11", ""], ["7", "", "70"]]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ("<w:r><w:noBreakHyphen/><w:t>5</w:t></w:r>", "-5"),
        (word_run("10") + word_run("5", '<w:position w:val="8"/>'), "10^5^"),
        (word_run("10") + word_run("5", '<w:position w:val="1"/>'), "105"),
        (word_run("ü o", '<w:rFonts w:ascii="Wingdings"/>'), "✓ ☐"),
        (
            '<w:r><w:fldChar w:fldCharType="begin"><w:ffData><w:ddList><w:result w:val="1"/>'
            '<w:listEntry w:val="Low"/><w:listEntry w:val="High"/></w:ddList></w:ffData>'
            '</w:fldChar></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>',
            "High",
        ),
    ],
)
def test_word_keeps_signs_powers_ticks_and_choices(read, runs, expected):
    assert read(samples.docx(extra=f"<w:p>{runs}</w:p>")) == expected


def test_two_numbers_in_one_cell_do_not_read_as_one(read):
    row = "<w:tr><w:tc><w:p>{}</w:p></w:tc><w:tc><w:p>{}</w:p><w:p>{}</w:p></w:tc></w:tr>"
    table = f"<w:tbl>{row.format(*map(word_run, ['n', '12', '345']))}</w:tbl>"
    assert cells(read(samples.docx(extra=table))) == [["n", "12; 345"]]


def one_cell(value, form="General", **font):
    book = openpyxl.Workbook()
    cell = book.active.cell(1, 1, value)
    cell.number_format, cell.font = form, Font(**font)
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("form", "value", "expected"),
    [
        ("0.0;[Red]0.0", -5, "-5.0"),
        ("[$€-407]0;[Red][$€-407]0", -5, "-€5"),
        ("0_);[Red](0)", -5, "(5)"),
        ("0;[Red]-0", -5, "-5"),
        ("[<3]0;[Red]0", 5, "5"),
    ],
)
def test_a_number_that_only_its_colour_shows_as_negative_has_a_sign(read, form, value, expected):
    assert read(one_cell(value, form)).splitlines()[1] == expected


def test_a_workbook_with_struck_cells_says_so(read):
    assert "struck out" in read(one_cell(7, strike=True))
    assert "struck out" not in read(one_cell(7, bold=True), "plain")


@pytest.mark.parametrize("boxes", [["Treated"], ["Treated", "Control", "12%", "31%"]])
def test_loose_text_boxes_come_with_a_warning_about_their_order(use, folder, boxes):
    deck = pptx.Presentation(io.BytesIO(samples.slides("Results")))
    for words in boxes:
        deck.slides[0].shapes.add_textbox(0, 0, 9, 9).text = words
    deck.save(folder / "a.pptx")
    said = use("file_read", path="a.pptx")
    assert boxes[-1] in said
    assert ("order of their layers" in said) == (len(boxes) > 1)
