"""Databases' exports as a map's items."""

import json

import pytest
from openpyxl import Workbook

from ctx_magic.errors import AgentError
from ctx_magic.sources.records.exports import read_export
from ctx_magic.sources.records.reference import Reference
from ctx_magic.subagents.maps.items import MapItems
from ctx_magic.workspace.paths import Workspace

TITLES = ["Zinc for colds", "Iron in pregnancy"]
# For each format: what comes first, one record, and what comes last.
EXPORTS = {
    "ris": (
        "Provider: Wiley\n\n",
        "TY  - JOUR\nTI  - {}\nAU  - Berg, A\nAU  - Lee, B\nPY  - 2020\nAB  - One\nline.\n"
        "AB  - Two.\nL3  - 10.1000/X\nER  - \n\n",
        "",
    ),
    "medline": (
        "\n",
        "PMID- 7\nDP  - 2020 Nov\nTI  - {}\nLID - S1 [pii]\nLID - 10.1000/X [doi]\nAB  - One\n"
        "      line.\nAB  - Two.\nFAU - Berg, A\nFAU - Lee, B\n\n",
        "",
    ),
    "web of science": (
        "FN Clarivate\nVR 1.0\n",
        "PT J\nAU Berg, A\n   Lee, B\nTI {}\nAB One\n   line.\nAB Two.\nDI 10.1000/X\nPY 2020\n"
        "ER\n\n",
        "EF",
    ),
    "endnote": (
        "",
        "%0 Journal Article\n%T {}\n%A Berg, A\n%A Lee, B\n%D 2020\n%X One line.\n%X Two.\n"
        "%R 10.1000/X\n\n",
        "",
    ),
    "bibtex": (
        "Scopus\nEXPORT DATE: 1 May 2020\n\n",
        "@ARTICLE{{same,\n author={{Berg, A and Lee, B}},\n title={{{}}},\n year=2020,\n"
        " abstract={{One line.}},\n abstract={{Two.}},\n doi={{10.1000/X}}\n}}\n",
        "",
    ),
    "endnote xml": (
        '<?xml version="1.0" encoding="UTF-8"?><xml><records>',
        "<record><contributors><authors><author>Berg, A</author><author>Lee, B</author></authors>"
        "</contributors><titles><title><style>{}</style></title></titles><dates><year>2020</year>"
        "</dates><abstract>One <style>line</style>.\n\nTwo.</abstract>"
        "<electronic-resource-num>10.1000/X</electronic-resource-num></record>",
        "</records></xml>",
    ),
    "embase": (
        '"SEARCH QUERY","zinc:ti"\n-----\n\nTitle,Author Names,Publication Year,Abstract,DOI\n',
        '{},"Berg, A; Lee, B",2020,"One line.\n\nTwo.",https://doi.org/10.1000/X\n',
        "",
    ),
}


def export(kind):
    head, record, foot = EXPORTS[kind]
    return head + "".join(map(record.format, TITLES)) + foot


def records(folder, over):
    return [json.loads(item.text) for item in MapItems.of(over, Workspace(folder)).items]


@pytest.mark.parametrize("kind", EXPORTS)
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_an_export_is_known_by_its_content_and_read_whole(folder, kind, encoding, line_end):
    (folder / "saved.txt").write_text(export(kind), encoding, newline=line_end)
    references = [Reference.of(record) for record in records(folder, "saved.txt")]
    assert [each.title for each in references] == TITLES
    for each in references:
        assert each.abstract.split() == ["One", "line.", "Two."]
        assert (each.authors, each.year, each.doi) == (("Berg, A", "Lee, B"), "2020", "10.1000/x")


def test_a_folder_may_mix_formats_but_an_unknown_file_among_them_stops_the_map(folder):
    (exports := folder / "search").mkdir()
    for kind in EXPORTS:
        (exports / f"{kind}.txt").write_text(export(kind))
    book = Workbook()
    for row in [["My search"], ["Title", "Abstract", "Title"], ["Zinc", "It works.", "Zink"]]:
        book.active.append(row)
    book.create_sheet("Query").append(["zinc AND colds"])
    book.save(exports / "z.xlsx")
    found = records(folder, "search")
    assert len(found) == 2 * len(EXPORTS) + 1
    assert found[-1] == {"Title": "Zinc", "Abstract": "It works.", "Title (2)": "Zink"}
    assert records(folder, sorted(exports.iterdir())) == found

    (exports / "notes.txt").write_text("1. Zinc for colds. Lancet 2020.")
    with pytest.raises(AgentError, match=r"also search/notes\.txt, which is no export"):
        records(folder, "search")
    assert "is one item" in MapItems.of("search/notes.txt", Workspace(folder)).notes[0]


def test_documents_that_quote_a_reference_stay_documents(folder):
    (folder / "a.md").write_text(f"Cite us:\n\n{export('bibtex')}")
    (folder / "b.csv").write_text("title,price\nDune,9\n")
    assert MapItems.of("*", Workspace(folder)).labels == ["a.md", "b.csv"]


ROWS = "".join(f"{name},{grams},fine\n" for name, grams in zip("abcd", (1, 2, 3, 4), strict=True))
TABLE = f"name,mass,note\n{ROWS}"


@pytest.mark.parametrize(
    "text",
    [
        f"Birds by mass\n\n{TABLE}",
        f"Birds,,\n{TABLE},,\n",
        f"sep=;\n{TABLE.replace(',', ';')}",
        f"# A comment, with commas, in it\n{TABLE}",
        f"# 1,234 were weighed\n#\n# Source,WHO\n{TABLE}",
        TABLE.replace("c,3", "name,mass,note\nc,3"),
    ],
)
def test_what_stands_around_a_table_is_no_record(folder, text):
    (folder / "clean.csv").write_text(TABLE)
    (folder / "saved.csv").write_text(text)
    assert records(folder, "saved.csv") == records(folder, "clean.csv")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.ris", "TY  - JOUR\nTI  - A", "line 1 does not end with ER"),
        ("a.ris", "TY  - JOUR\nER  -\nTY  - JOUR\nTY  - JOUR\nER  -", "line 3 does not end"),
        ("a.nbib", "<html>Please log in</html>", "no record"),
        ("a.bib", "@a{k,t={", "line 1 is malformed"),
        ("a.xml", export("endnote xml")[:-9], "XML is malformed"),
        ("a.xlsx", "text", "damaged"),
        ("a.csv", "a\n1,2", "line 2 has more cells"),
        ("a.csv", f"name,mass,note\n,g,\n{ROWS}", "line 2 seems to hold units"),
        ("a.csv", f"{TABLE}Total,10,\n", "line 6 seems to be a total"),
        ("a.csv", TABLE.replace("b,2,", 'b,2,"'), "line 3 is not closed"),
    ],
)
def test_a_file_that_would_be_miscounted_is_refused_with_the_cause(folder, name, text, cause):
    (folder / name).write_text(text)
    with pytest.raises(AgentError, match=cause):
        records(folder, name)


def test_a_field_after_a_records_end_belongs_to_that_record(folder):
    record = "{0}.\nTY  - JOUR\nTI\t- Trial {0}\nER  -\nNL  - Journal {0}\n\nLink to Ovid\n\n"
    (folder / "ovid.ris").write_text(record.format(1) + record.format(2))
    found = [(each["title"], each["unknown_tag"]) for each in records(folder, "ovid.ris")]
    assert found == [(f"Trial {n}", {"NL": [f"Journal {n}"]}) for n in (1, 2)]


def test_quotes_in_a_databases_tab_separated_file_are_text(folder):
    (folder / "savedrecs.txt").write_text('PT\tAU\tTI\nJ\tLee\t"Zinc\t\nJ\tKim\tIron"\t\n')
    assert [record["TI"] for record in records(folder, "savedrecs.txt")] == ['"Zinc', 'Iron"']


def test_a_reference_survives_ris_and_its_text_never_becomes_a_tag(folder):
    reference = Reference(
        title="Zinc ER  - TY  - JOUR",
        authors=("Berg, A", "Lee, B"),
        year="2020",
        journal="Lancet",
        pages="3-9",
        doi="10.1000/x",
        pmid="7",
        pmcid="PMC8",
        is_retracted=True,
    )
    broken = Reference(**vars(reference) | {"title": "Zinc\nER  -\nTY  - JOUR"})
    (folder / "a.ris").write_text(broken.as_ris(), newline="")
    [record] = read_export(folder / "a.ris").records
    assert vars(Reference.of(record)) == vars(reference) | {
        "title": "RETRACTED: Zinc ER - TY - JOUR"
    }
