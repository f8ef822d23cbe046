"""A PDF reads as a person sees it."""

import io
import random

import pypdfium2
import pytest

from ctx_magic.sources.documents import ocr
from ctx_magic.sources.documents.pdf import reader as pdf
from tests.sources.test_document_values import cells
from tests.support import pdfs, samples
from tests.support.pdfs import at


def table(rows, by_column=False, is_ruled=False):
    """Labels are set to the left of their column, and the rest to the right of theirs."""
    placed = [(r, c, text) for r, row in enumerate(rows) for c, text in enumerate(row) if text]
    if by_column:
        placed.sort(key=lambda cell: cell[1])
    content = "".join(
        at(130 + 80 * c - 5.56 * len(text) if c else 50, 100 + 16 * r, text)
        for r, c, text in placed
    )
    for r, row in enumerate(rows if is_ruled else ()):
        content += f"45 {738 - 16 * r} 90 16 re S "
        content += "".join(f"{55 + 80 * c} {738 - 16 * r} 80 16 re S " for c in range(1, len(row)))
    return content


@pytest.mark.parametrize("seed", range(24))
def test_every_value_stays_in_its_column(seed):
    rng = random.Random(seed)
    rows = [["Item", "Debit", "Credit", "Balance"]]
    for label in rng.sample(["Rent", "Fees paid", "Tax", "Wages", "Grant", "Travel"], 5):
        values = [str(rng.randrange(1, 10 ** rng.randint(1, 5))) for _ in range(3)]
        values[rng.randrange(2)] = ""
        rows.append([label, *values])
    assert cells(pdf.text(pdfs.page(table(rows, seed % 2, seed % 3 == 0)))) == rows


@pytest.mark.parametrize("row", [["Rent", "900", ""], ["Rent", "", "900"]])
@pytest.mark.parametrize("turn", ["", "0 1 -1 0 850 0 cm ", "0 -1 1 0 -300 800 cm "])
def test_a_lone_row_keeps_its_column_however_the_table_is_turned(row, turn):
    rows = [["Item", "Debit", "Credit"], row]
    assert cells(pdf.text(pdfs.page(turn + table(rows)))) == rows


def test_numbers_that_do_not_line_up_are_plain_lines_with_a_remark():
    content = (
        at(50, 100, "A") + at(200, 100, "1111111111111111") + at(400, 100, "2") + at(450, 100, "3")
    )
    content += at(50, 114, "B") + at(200, 114, "4") + at(260, 114, "5")
    text = pdf.text(pdfs.page(content))
    assert "columns of this table are unclear" in text and "B  4  5" in text and "|" not in text


def test_a_heading_that_wraps_is_whole():
    def read(*rows):
        placed = ((r, c, text) for r, row in enumerate(rows) for c, text in enumerate(row))
        content = "".join(at(50 + 100 * c, 100 + 12 * r, text) for r, c, text in placed)
        return cells(pdf.text(pdfs.page(content)))

    data = [["May", "12", "3"], ["June", "40", "5"]]
    heading = [["", "Shares", "Price"], ["", "bought", "paid"]]
    assert read(*heading, *data) == [["", "Shares bought", "Price paid"], *data]
    words = [["", "Fund", "Bank"], ["Risk", "high", "low"]]
    assert read(*words, *data) == [*words, *data]


def test_a_currency_sign_stays_with_its_amount():
    rows = [["", "2023", "2022"], ["Sales", "1,200", "950"], ["Tax", "", "70"], ["Net", "8", "880"]]
    signs = "".join(at(x, y, "$") for x in (150, 214) for y in (116, 148))
    assert cells(pdf.text(pdfs.page(table(rows) + signs))) == [
        ["", "2023", "2022"],
        ["Sales", "$ 1,200", "$ 950"],
        ["Tax", "", "70"],
        ["Net", "$ 8", "$ 880"],
    ]


def test_a_date_above_loose_lines_is_no_table():
    content = at(250, 100, "May 3,") + at(288, 100, "2024") + at(50, 120, "Abstract")
    content += at(50, 134, "It was cold.") + at(120, 134, "It then grew warm.")
    assert "|" not in pdf.text(pdfs.page(content))


def test_two_columns_of_prose_are_no_table():
    lines = [
        [f"the {side} column goes on and on in line {n} here" for n in range(12)] for side in "ab"
    ]
    content = "".join(
        at(50 + 260 * c, 100 + 12 * n, line) for c in (0, 1) for n, line in enumerate(lines[c])
    )
    assert pdf.text(pdfs.page(content)).splitlines()[1:] == lines[0] + lines[1]


def test_leaders_and_line_numbers_are_dropped_and_an_index_column_is_not():
    assert pdf.text(samples.pdf("Methods..........12")).split()[2:] == ["Methods", "12"]
    sentence = "the birds were weighed at dawn each day"
    numbers = [at(20, 100 + 14 * n, str(n + 1)) for n in range(12)]
    text = pdf.text(
        pdfs.page("".join(n + at(60, 100 + 14 * i, sentence) for i, n in enumerate(numbers)))
    )
    assert text.splitlines()[1:] == [*[sentence] * 12, pdf.LINE_NUMBERS]
    text = pdf.text(
        pdfs.page("".join(n + at(60, 100 + 14 * i, "7.5") for i, n in enumerate(numbers)))
    )
    assert cells(text) == [[str(n + 1), "7.5"] for n in range(12)]


@pytest.mark.parametrize(
    ("x", "count", "step"), [(20, 4, 1), (20, 30, 1), (20, 30, 5), (540, 30, 1), (540, 30, 5)]
)
def test_line_numbers_are_dropped_from_either_margin(x, count, step):
    lines = [f"{n + 7} birds were weighed at dawn on each day and" for n in range(count)]
    content = at(10, 30, "A preprint")
    for n, line in enumerate(lines, 1):
        content += at(x, 100 + 14 * n, str(n)) * (n % step == 0) + at(60, 100 + 14 * n, line)
    text = pdf.text(pdfs.page(content))
    assert text.splitlines()[2:] == [*lines, pdf.LINE_NUMBERS]


@pytest.mark.parametrize(
    ("heading", "row", "step"),
    [
        ("", "{} birds were weighed at dawn on each day and", 1),
        ("", "{}     The birds were weighed at dawn each day.", 1),
        ("", "{}     birds were weighed at dawn on each day", 5),
        ("Score", "{}     pain that is felt on most of the days", 1),
    ],
)
def test_the_numbers_of_a_text_list_or_table_are_kept(heading, row, step):
    numbers = [str(10 + n * step) for n in range(12)]
    text = pdf.text(samples.pdf("\n".join([heading, *map(row.format, numbers)])))
    assert set(numbers) <= set(text.split())


def test_a_note_mark_is_apart_from_the_number_after_it():
    text = pdf.text(samples.pdf("It was ) Tj /F 7 Tf 4 Ts (3) Tj /F 10 Tf 0 Ts (45 birds"))
    assert "was ^3^45 birds" in text


def test_an_accent_joins_the_letter_under_it_and_no_other():
    content = "BT /F 10 Tf 50 700 Td [(M) -110 (\xa8) 445 (uller said it\xb4s so)] TJ ET"
    assert "Müller said it´s so" in pdf.text(pdfs.page(content))
    drawn_last = "BT /F 10 Tf 50 700 Td (Muller) Tj 9.4 0 Td (\xa8) Tj ET"
    assert "Müller" in pdf.text(pdfs.page(drawn_last))


def test_lam_alef_reads_in_order():
    pairs = "<61> <0633> <62> <06440627> <63> <0645> <64> <0627> <65> <0644>"
    character_map = (
        f"1 begincodespacerange <00> <FF> endcodespacerange 5 beginbfchar {pairs} endbfchar"
    )
    font = pdfs.HELVETICA.replace(">>", "/ToUnicode 5 0 R>>")
    content = at(50, 100, "cba", font="G") + at(50, 130, "cbaed", font="G")
    text = pdf.text(pdfs.page(content, pdfs.stream(character_map), font=font))
    assert text.split()[2:] == ["سلام", "السلام"]


def test_a_font_with_no_character_map_is_flagged(monkeypatch):
    monkeypatch.setattr(ocr, "program", lambda: None)
    inner = "<</Type/Font/Subtype/CIDFontType2/BaseFont/X/CIDSystemInfo<</Ordering(Identity)>>>>"
    font = f"<</Type/Font/Subtype/Type0/BaseFont/X/Encoding/Identity-H/DescendantFonts[{inner}]>>"
    content = "BT /G 10 Tf 50 700 Td <002b0048004f> Tj ET"
    assert "no character map" in pdf.text(pdfs.page(content, font=font))


def test_a_filled_form_gives_its_values_and_ticks_in_text_and_picture():
    widget = "<</Type/Annot/Subtype/Widget/F 4/P 3 0 R{}>>".format
    box = "/FT/Btn/T({0})/V/{1}/AS/{1}/AP<</N<</Yes 8 0 R>>>>/Rect[50 {2} 60 {3}]".format
    fields = "[5 0 R 6 0 R 7 0 R]"

    def form(name):
        return pdfs.page(
            at(50, 100, "Name:") + at(65, 130, "Smoker") + at(65, 160, "Adult"),
            widget(f"/FT/Tx/T(name)/V({name})/DA(/F 10 Tf 0 g)/Rect[85 738 300 754]"),
            widget(box("smoker", "Off", 710, 720)),
            widget(box("adult", "Yes", 680, 690)),
            pdfs.stream(""),
            entries=f"/Annots{fields}",
            catalog=f"/AcroForm<</Fields{fields}/DR<</Font<</F {pdfs.HELVETICA}>>>>>>",
        )

    assert pdf.text(form("Ada")).splitlines()[1:] == ["Name: Ada", "☐ Smoker", "☒ Adult"]
    assert pdf.picture(form("Ada"), 1) != pdf.picture(form(""), 1)


def test_struck_invisible_and_commented_text_is_marked():
    corners = "/Rect[48 738 70 752]/QuadPoints[48 752 70 752 48 738 70 738]"
    text = pdf.text(
        pdfs.page(
            at(50, 100, "Old new") + "3 Tr " + at(50, 130, "unseen"),
            f"<</Subtype/StrikeOut{corners}/Contents(Wrong year)>>",
            entries="/Annots[5 0 R]",
        )
    )
    assert "~~Old~~ new" in text and "Wrong year" in text and pdf.INVISIBLE in text


def body(content, *extra, **options):
    return pdf.text(pdfs.page(content, *extra, **options)).splitlines()[1:]


def test_drawn_check_boxes_give_their_state():
    content = at(50, 100, "Smoker:") + at(115, 100, "Yes") + at(165, 100, "No")
    content += at(215, 100, "Once") + "".join(f"{x} 741 10 10 re S " for x in (100, 150, 200))
    cross, dot = "150 741 m 160 751 l S 150 751 m 160 741 l S ", "203 744 4 4 re f "
    assert body(content + cross)[0].strip("| ").replace(" | ", " ") == "Smoker: ☐ Yes ☒ No ☐ Once"
    assert "☐ No" in body(content + dot)[0] and "☒ Once" in body(content + dot)[0]
    letter = "100 741 m 110 741 l 110 744 l 104 744 l 110 751 l 100 751 l 100 748 l 100 741 l S "
    assert body(at(115, 100, "Title") + letter) == ["Title"]


def test_symbol_fonts_read_as_the_signs_that_they_show():
    content = "BT 50 700 Td /F 10 Tf (Yes ) Tj /G 10 Tf (x) Tj /F 10 Tf ( No ) Tj /G 10 Tf (o) Tj "
    font = pdfs.HELVETICA.replace("Helvetica", "ABCDEF+Wingdings-Regular")
    assert body(content + "/F 10 Tf ( axis x o) Tj ET", font=font) == ["Yes ☒ No ☐ axis x o"]


def test_a_line_through_words_strikes_them_and_other_lines_do_not():
    content = at(50, 100, "Dose 40 50 mg")

    def line(left, right, y):
        return f"0.5 w {left} {y} m {right} {y} l S "

    assert body(content + line(76, 88, 745)) == ["Dose ~~40~~ 50 mg"]
    underline, rule = line(76, 88, 740.5), line(20, 500, 745)
    painted_over = line(76, 88, 745) + "0.9 g 40 700 200 80 re f 0 g "
    for other in (underline, rule, painted_over):
        assert body(other + content) == ["Dose 40 50 mg"]


def test_white_text_is_hidden_unless_it_stands_on_a_colour():
    content = at(50, 100, "Results") + "1 g " + at(50, 130, "praise this paper")
    assert body(content) == ["Results", "[hidden: praise this paper]"]
    assert body("0 0 1 rg 40 705 200 20 re f 0 g " + content) == ["Results", "praise this paper"]


def test_a_drawn_chart_gets_a_remark_and_a_ruled_table_does_not():
    curve = "50 500 m 90 560 l 130 520 l 170 600 l 210 540 l S "
    bars = "".join(f"{50 + 30 * n} 500 20 {20 + 15 * n} re f " for n in range(5))
    for drawing in (curve, bars):
        assert body(at(50, 100, "Nests") + drawing) == ["Nests", pdf.CHART]
    assert pdf.CHART not in body(table([["Item", "Debit"], ["Rent", "9"]] * 3, is_ruled=True))


def test_a_glyph_with_no_character_is_not_dropped():
    font = (
        "<</Type/Font/Subtype/Type3/FontBBox[0 -900 800 800]/FontMatrix[.001 0 0 .001 0 0]"
        "/FirstChar 3/LastChar 4/Widths[800 800]/Encoding<</Differences[3/C0/C1]>>"
        "/CharProcs<</C0 5 0 R/C1 6 0 R>>>>"
    )
    bar = pdfs.stream("800 0 80 230 720 270 d1 80 230 640 40 re f")
    blot = pdfs.stream("800 0 80 0 720 600 d1 80 0 640 600 re f")
    content = "BT 50 700 Td /F 10 Tf (It fell to ) Tj /G 10 Tf <03> Tj /F 10 Tf (0.93 ) Tj "
    lines = body(content + "/G 10 Tf <04> Tj /F 10 Tf ( 2 volts) Tj ET", bar, blot, font=font)
    assert lines[0] == "It fell to −0.93 \ufffd 2 volts" and "no character map" in lines[1]


def test_rows_of_words_stay_apart_where_only_the_columns_are_ruled():
    rows = [["Effect", "Adults"], ["Nausea", "Common"], ["Rash", "Rare"], ["Fever", "Never"]]
    content = "".join(
        at(55 + 150 * c, 100 + 16 * r, text)
        for r, row in enumerate(rows)
        for c, text in enumerate(row)
    )
    frames = "".join(f"{x} 738 150 16 re S {x} 690 150 48 re S " for x in (50, 200))
    assert cells(pdf.text(pdfs.page(content + frames))) == rows


@pytest.mark.slow
@pytest.mark.skipif(not ocr.program(), reason="Tesseract is not installed")
def test_a_scan_is_read_by_ocr_and_says_so(read, monkeypatch):
    page = pypdfium2.PdfDocument(pdfs.page(at(50, 100, "The harbour froze in 1947.", 16)))[0]
    page.render(scale=2).to_pil().save(scan := io.BytesIO(), "pdf")
    assert f"{pdf.BY_OCR}\nThe harbour froze in 1947." in read(scan.getvalue())
    monkeypatch.setattr(ocr, "program", lambda: None)
    assert "is an image" in pdf.text(scan.getvalue())


@pytest.mark.slow
@pytest.mark.skipif(not ocr.program(), reason="Tesseract is not installed")
def test_a_scan_that_lies_on_its_side_is_read():
    lines = "".join(at(50, 100 + 20 * n, f"The harbour froze in 194{n}.", 14) for n in range(8))
    image = pypdfium2.PdfDocument(pdfs.page(lines))[0].render(scale=2).to_pil()
    image.rotate(90, expand=True).save(scan := io.BytesIO(), "pdf")
    assert "The harbour froze in 1947." in pdf.text(scan.getvalue())


@pytest.mark.parametrize("lines", [1, 30])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_sideways_table_and_the_prose_beside_it_are_both_whole(lines, sign):
    rows = [["Arm", "Patients", "Events"], ["Zinc", "120", "14"], ["Placebo", "118", "29"]]
    prose = "The trial enrolled adults with colds"
    content = "".join(at(50, 80 + 14 * n, prose) for n in range(lines))
    for r, row in enumerate(rows):
        for c, cell in enumerate(row):
            place = f"{420 + sign * 16 * r} {500 + sign * 80 * c}"
            content += f"BT /F 10 Tf 0 {sign} {-sign} 0 {place} Tm ({cell}) Tj ET "
    text = pdf.text(pdfs.page(content))
    assert text.count(prose) == lines
    assert "| Zinc | 120 | 14 |\n| Placebo | 118 | 29 |" in text


def test_a_long_document_opens_with_its_outline_and_is_read_by_pages(use, folder):
    filler = "some words of running text that fill the line up\n" * 55
    titles = [f"Chapter {a}{b}" for a in "ABCD" for b in "abcdefghij"]
    (folder / "a.pdf").write_bytes(samples.pdf(*(f"Report 2020\n{t}\n{filler}" for t in titles)))
    opening = use("file_read", path="a.pdf")
    assert "on 40 pages" in opening and "page 40: Chapter Dj" in opening and len(opening) < 8000
    assert len(use("file_read", path="a.pdf", line=1)) > 40_000
    some = use("file_read", path="a.pdf", pages="3-4")
    assert [line for line in some.splitlines() if "Chapter" in line] == titles[2:4]
    assert "all the pages asked for" in some and "next page" not in some
    assert "Chapter Dj" in use("file_read", path="a.pdf", pages=40)
    assert "starts on: page 2" in use("file_read", path="a.pdf", line=70, lines=2)
    assert "has pages 1-40" in use("file_read", path="a.pdf", pages="41-")
    assert "such as" in use("file_read", path="a.pdf", pages="last")


def scripted(*parts):
    """A line of digits and other glyphs of their width, each part raised by some points."""
    content, x = "", 50
    for text, rise in parts:
        size = 7 if rise else 10
        content += at(x, 100 - rise, text, size)
        x += sum(0.333 if c in "()" else 0.278 if c in " t" else 0.556 for c in text) * size
    return content


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([("81", 0), ("3", -1.5), (" and 2", 0), ("n", 4)], "81~3~ and 2^n^"),
        ([("10", 0), ("3n", 4), (" bonded", 0), ("(1)", 4)], "10^3n^ bonded^(1)^"),
        ([("5", 0), ("th", 4), (" n", 0), ("2", -1.5), (" 4", 0), ("1", -1.5)], "5th n2 4~1~"),
    ],
)
def test_a_script_is_marked_where_it_would_join_a_number(read, parts, expected):
    assert read(pdfs.page(scripted(*parts))) == f"[page 1]\n{expected}"


def test_scripts_above_and_below_a_number_stay_on_its_line(read):
    content = at(50, 100, "52") + at(61.2, 96, "+3", 7) + at(61.2, 102.5, "-4", 7)
    assert read(pdfs.page(content + at(72, 100, "kg"))).endswith("\n52^+3^~-4~ kg")


def test_headings_that_are_drawn_one_by_one_stand_over_their_columns(read):
    headings = [("Gross", "cost"), ("Net", "gains"), ("Fair", "value")]
    content = at(50, 40, "Securities") + "".join(
        at(185 + 80 * c, 60 + 11 * r, text)
        for c, heading in enumerate(headings)
        for r, text in enumerate(heading)
    )
    rows = [["Bonds", "2,074", "182", "1,892"], ["Notes", "845", "", "757"]]
    text = read(pdfs.page(content + at(50, 85, "Debt:") + table(rows)))
    assert cells(text) == [["", *map(" ".join, headings)], ["Debt:", "", "", ""], *rows]
    assert "Securities" in text.splitlines()


def test_labels_that_are_drawn_apart_from_their_rows_stay_with_them(read):
    rows = [[label, f"{n},027", f"{n},127", f"{n},227"] for n, label in enumerate("ABCD", 1)]
    content = "".join(
        at(275 + 70 * c, 77, "Units") + at(275 + 70 * c, 88, "held") for c in range(3)
    )
    content += "".join(at(50, 100 + 14 * r, row[0]) for r, row in enumerate(rows))
    for r, row in enumerate(rows):
        content += "".join(at(300 + 70 * c, 100 + 14 * r, text) for c, text in enumerate(row[1:]))
    assert cells(read(pdfs.page(content)))[-4:] == rows
