"""A report as a manuscript: its figures, references, template and statement of methods."""

import json
import re

import docx
import pytest
from PIL import Image

from tests.export.test_report import as_page
from tests.support import samples
from tests.support.crews import item_of, results_of
from tests.support.endpoint import call, say
from tests.support.site import Site

CELL = "%%agent --approve auto\nWrite up `df`."
TITLE = "Sexual dimorphism in three species of penguins"
BIBLIOGRAPHIES = {
    "refs.bib": f"""@article{{Gorman2014, title={{{TITLE}}}, author={{Gormán, Kristen}}, year=2014,
        journal={{Ibis}}, pages={{41--42}}, doi={{10.1000/Ibis.7}}}}""".encode(),
    "refs.ris": (
        f"Provider: a database\r\n\r\nTY  - JOUR\r\nID  - Gorman2014\r\nAU  - Gormán, Kristen\r\n"
        f"TI  - {TITLE}\r\nAB  - Two\r\nlines\r\nPY  - 2014\r\nSP  - 41\r\nEP  - 42\r\n"
        "DO  - 10.1000/Ibis.7\r\nER  -\r\nNL  - after the end\r\n"
    ).encode("utf-16"),
    "refs.json": json.dumps(
        [
            {"id": "Gorman2014", "type": "article-journal", "title": TITLE, "page": "41-42"}
            | {"author": [{"family": "Gormán"}], "issued": {"date-parts": [[2014]]}}
            | {"DOI": "10.1000/Ibis.7"}
        ]
    ).encode("utf-8-sig"),
}
ARTICLE = """<article><front><journal-meta><journal-title>Auk</journal-title></journal-meta>
<article-meta><article-id pub-id-type="doi">{doi}</article-id>
<title-group><article-title>On <italic>krill</italic></article-title></title-group>
<contrib-group><contrib contrib-type="author"><name><surname>Okafor</surname>
<given-names>Ada</given-names></name></contrib></contrib-group><pub-date><year>2019</year></pub-date>
</article-meta></front><body><p>They eat mostly krill.</p></body></article>"""
STYLE = """<style xmlns="http://purl.org/net/xbiblio/csl" class="in-text" version="1.0">
<info><title>Numbers</title><id>numbers</id>{link}</info>
<citation><layout prefix="[" suffix="]"><text variable="citation-number"/></layout></citation>
<bibliography><layout><text variable="title"/></layout></bibliography></style>"""


def words_in(path):
    return " ".join(as_page(path).get_text().split())


@pytest.fixture
def report(api, shell, folder):
    """Have the agent write a draft, and report it."""

    def report(draft, name="out.html"):
        api.script = lambda request, blocks: (
            say("Written.") if len(api.requests) > sent + 1 else write
        )
        sent, write = len(api.requests), call("file_write", path="draft.md", content=draft)
        assert not shell.run(f"{CELL} {sent}").error
        return shell.run(f"%agent report {name} --from draft.md")

    return report


def test_a_ris_record_is_cited_by_its_first_author_unless_two_share_one(report, folder):
    entry = "TY  - JOUR\nTI  - Study\nAU  - {}, A.\nAU  - {}, B.\nPY  - 2015\nER  - \n"
    pairs = [("Joo", "Park"), ("van der Berg", "Ek"), ("Lee", "Kim"), ("Lee", "Seo")]
    (folder / "a.ris").write_text("".join(entry.format(*pair) for pair in pairs))
    keys = "One [@Joo_2015], two [@van_der_Berg_2015], three [@Lee_Seo_2015], four [@Lee_2015]."
    report(f"---\nbibliography: a.ris\n---\n\n{keys}")
    words = words_in(folder / "out.html")
    assert all(f"{names} 2015)" in words for names in ("Joo and Park", "and Ek", "Lee and Seo"))
    assert "unknown key: Lee_2015" in words


def test_initials_after_a_name_are_not_taken_for_the_family_name(report, folder):
    names = ["Khan A.", "García López JM", "Kim J.-H.", "Ada Berg"]
    entry = "TY  - JOUR\nTI  - Study\nAU  - {}\nPY  - 2015\nER  - \n"
    (folder / "a.ris").write_text("".join(map(entry.format, names)), "utf-8")
    keys = "[@Khan_2015; @García_López_2015; @Kim_2015; @Berg_2015]"
    report(f"---\nbibliography: a.ris\n---\n\nSee {keys}.")
    words = words_in(folder / "out.html")
    assert "unknown key" not in words
    assert all(name in words for name in ("Khan, A.", "García López, J. M.", "Kim, J.-H."))


@pytest.mark.parametrize("name", BIBLIOGRAPHIES)
def test_keys_and_checked_citations_become_references(report, folder, name):
    (folder / name).write_bytes(BIBLIOGRAPHIES[name])
    (folder / "Gorman2014.pdf").write_bytes(samples.pdf("Cover", "Males are big"))
    (folder / "same.xml").write_text(ARTICLE.format(doi="10.1000/ibis.7"))
    (folder / "other.xml").write_text(ARTICLE.format(doi="10.1000/auk.1"))
    (folder / "notes.txt").write_text("Seen on the beach")
    ran = report(
        f"---\ntitle: Penguins\nbibliography: {name}\n"
        "references: [{id: made, title: Invented}]\n---\n\n"
        'Known [@Gorman2014, p. 7]. Page [@Gorman2014] [source: Gorman2014.pdf "Males are big"].'
        ' Same [source: same.xml "eat mostly krill"]. Own [source: other.xml "eat mostly krill"].'
        ' Note [source: notes.txt "Seen on the beach"]. Failed [source: other.xml "They eat fish"].'
        ' Unknown [@made]. As @Gorman2014 [source: Gorman2014.pdf "Males are big"] has it.'
    )
    text = words_in(folder / "out.html")
    assert "Known (Gormán 2014, 7). Page (Gormán 2014, 42). Same (Gormán 2014)." in text
    assert "Own (Okafor 2019). Note1. Failed2 [unverified]." in text
    assert "As Gormán (2014; 2014, 42) has it" in text
    assert "Unknown [@made] [unknown key: made]." in text and "Invented" not in text
    assert text.count("10.1000/Ibis.7") == 1 and "Okafor, Ada. 2019. “On Krill.” Auk" in text
    assert "Not in the bibliography: made. Left out: the front matter's references" in ran.text


def test_a_style_and_a_template_are_followed(report, folder):
    (folder / "refs.bib").write_bytes(BIBLIOGRAPHIES["refs.bib"])
    (folder / "journal.csl").write_text(STYLE.format(link=""))
    template = docx.Document()
    template.styles["Normal"].font.name = "Garamond"
    template.save(folder / "journal.docx")
    front = "bibliography: refs.bib\ncsl: journal.csl\nreference-doc: journal.docx\nauthor: Ann"
    assert not report(f"---\n{front}\n---\n# Birds\n\nSo [@Gorman2014].", "out.docx").error
    file = docx.Document(folder / "out.docx")
    assert [p.text for p in file.paragraphs[:5]] == ["Birds", "Ann", "So [1].", "References", TITLE]
    assert file.styles["Normal"].font.name == "Garamond" and "Compact" in file.styles


def test_files_that_cannot_be_used_are_refused_by_name(api, shell, report, folder):
    (folder / "refs.bib").write_bytes(BIBLIOGRAPHIES["refs.bib"])
    (folder.parent / "outside.bib").write_bytes(BIBLIOGRAPHIES["refs.bib"])
    (folder / "broken.bib").write_text("@article{a, title={never closed")
    link = '<link rel="independent-parent" href="parent-style"/>'
    (folder / "child.csl").write_text(STYLE.format(link=link))
    api.play(call("file_write", path="typed.bib", content="@book{a, title={A}}"), say("Typed."))
    shell.run(CELL)
    report("A draft.")
    for front, complaint in [
        ("bibliography: ../outside.bib", "in the workspace"),
        ("bibliography: broken.bib", "broken.bib was refused"),
        ("bibliography: typed.bib", "The model typed into typed.bib"),
        ("bibliography: refs.bib\ncsl: child.csl", "only points to parent-style"),
        ("bibliography: refs.bib\ncsl: refs.bib", "not a CSL style"),
        ("reference-doc: refs.bib", "not a Word template"),
        ("title: a: b", "Mend its YAML"),
    ]:
        (folder / "draft.md").write_text(f"---\n{front}\n---\n[@Gorman2014]")
        assert complaint in shell.run("%agent report new.docx --from draft.md").error
    assert not list(folder.glob("new*"))


def test_no_tex_or_html_gets_through(shell, report, folder):
    (folder / "refs.bib").write_text(r"@book{k, title={\evil{1} $\evil$}, author={A}, year=2000}")
    (folder / "private.txt").write_text("hidden")
    report(
        "---\ntitle: \\evil <evil>\nheader-includes: \\evil\nbibliography: refs.bib\n---\n"
        "\\evil{x} <evil> `\\evil`{=latex} $\\evil$ $x\\label{\\evil}$ $^^5cevil$ α ≤ 5% [@k]\n"
        "[a](javascript:evil){onclick=evil} ![b](private.txt) $x<evil>y$\n\n"
        "```{=latex}\n\\end{verbatim}\\evil\n```\n\n# H {onclick=evil}\n\n"
        "[^unused]: 977\n\n&#xF0009; &#x10FFFD;"
    )
    assert not shell.run_all(
        *(f"%agent report out.{e} --from draft.md" for e in ("tex", "md"))
    ).error
    tex = (folder / "out.tex").read_text()
    assert not re.search(r"\\evil|\^\^|hidden", tex) and r"\(\alpha\) \(\leq\) 5\%" in tex
    for name in ("out.html", "out.md"):
        page = as_page(folder / name)
        assert not page.select("evil, [onclick], [href], img") and "<evil>" in page.get_text()
        assert "[no source: 977]" in page.get_text()


def test_a_report_has_what_the_cell_showed_or_names_it(api, shell, folder):
    show = "from IPython.display import SVG, display; from PIL import Image; import pandas\n"
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="20pt" height="10pt"><rect width="99" '
    steps = [
        show + "display(Image.new('RGB', (9, 9), 'red')); 1 / 0",
        f"""display(SVG('{svg}height="99" fill="blue"/></svg>'))""",
        "display({'application/vnd.plotly.v1+json': {'data': []}}, raw=True)",
        "display(pandas.DataFrame({'mass': [3.14159]}).style.format('{:.1f} kg'))",
        "display(pandas.DataFrame({'n': [1]}))",
        "Image.new('RGB', (9, 9), 'green').save('plot.png')",
    ]
    answer = say("So.\n![Figure 1. The `mass`](plot.png)")
    api.play(*(call("python_run", code=code) for code in steps), answer)
    shell.run(CELL)
    for name in ("out.docx", "out.html", "out.md"):
        said = shell.run(f"%agent report {name}").text
        page, text = as_page(folder / name), words_in(folder / name)
        for missing in ("the output of a step that failed", "an interactive figure"):
            assert missing in said and f"[left out: {missing}" in text
        assert len(page("img")) == 2 and "3.1 kg" in page.table.get_text()
        assert re.findall(r"Figure \d\.", text) == ["Figure 1.", "Figure 2."] and "`" not in text
        assert "text-align" not in text
    body = [part.tag.rpartition("}")[2] for part in docx.Document("out.docx").element.body]
    assert "tbl p tbl" in " ".join(body)  # or Word would join the two
    assert not shell.run_all("%agent report out.tex", "%agent report out.tex").error

    names = re.findall(r"out-figure-\d\.png", (folder / "out.tex").read_text())
    colours = [Image.open(folder / name).convert("RGB").getpixel((4, 4)) for name in names]
    assert colours == [(0, 128, 0), (0, 0, 255)]


def test_failed_quotations_and_each_correction_are_disclosed(api, shell, folder):
    def script(request, blocks):
        if item := item_of(blocks):
            quote = "We saw 12 birds" if "12" in item else "We saw 99 birds"
            return call("result_submit", value={"n": int(quote[7:9])}, evidence={"n": quote})
        write = call("file_write", path="draft.md", content="Birds were seen.")
        return say("Written.") if results_of(blocks) else write

    api.script = script
    for name, count in (("a", 12), ("b", 30), ("c", 12)):
        (folder / f"{name}.txt").write_text(f"We saw {count} birds at site {name}.")
    shell.run("%%agent --approve auto --map *.txt --schema dict[str,int] --to r\nCount.")
    assert "2 of 3 quotations verified" in shell.run("%agent report table.html").text
    assert words_in(folder / "table.html").count("[unverified]") == 1
    shell.run("r.correct('c.txt', 'n', 7, reason='misread')")
    for cell in (CELL, CELL.replace("auto", "auto --new")):
        shell.run(cell)
        for line in ("all.html", "draft.html --from draft.md"):
            assert not shell.run(f"%agent report {line}").error
            text = words_in(folder / line.split()[0])
            assert text.count("2 of 3 quotations were verified") == 1
            assert text.count("n of item c.txt, from 12 to 7 (misread)") == 1


def test_a_fetched_pdf_is_cited_by_its_publishers_metadata(api, shell, folder):
    details = (
        '<x:xmpmeta xmlns:x="x"><title><li>On krill</li></title><creator><li>Ada Okafor</li>'
        "</creator><publicationName>Auk</publicationName><coverDate>2019-03</coverDate></x:xmpmeta>"
    )
    paper = samples.pdf("Cover", "Males are big") + details.encode()
    with Site() as site:
        url = site.serve("/a.pdf", paper)
        api.play(call("browser_fetch", url=url), say(f'So [source: {url} "Males are big"].'))
        assert not shell.run(CELL, answers=["y"]).error
    shell.run("%agent report out.html")
    assert "So (Okafor 2019, PDF p. 2). References Okafor, Ada." in words_in(folder / "out.html")
