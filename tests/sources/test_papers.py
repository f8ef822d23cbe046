"""Finding and fetching papers, against stand-ins for OpenAlex and Europe PMC."""

import os
import re
from threading import Event

import pytest

from ctx_magic import Agent
from ctx_magic.loop.console import Console
from ctx_magic.sources.papers import client, finding
from ctx_magic.sources.papers.services import OpenAlex
from ctx_magic.sources.records.exports import read_export
from ctx_magic.sources.records.reference import Reference
from ctx_magic.tools.host import Decision
from tests.support import samples
from tests.support.command import ctx_magic
from tests.support.crews import submit
from tests.support.endpoint import call, say
from tests.support.paper_services import Article, PaperServices
from tests.support.site import Site

JATS = b"""<?xml version="1.0"?>
<!DOCTYPE article PUBLIC "-//NLM//DTD JATS (Z39.96) v1.0//EN" "JATS-archivearticle1.dtd">
<article xmlns:mml="http://www.w3.org/1998/Math/MathML"><front><article-meta>
<title-group><article-title>Zinc for <italic>colds</italic></article-title></title-group>
<abstract><p>It helps.</p></abstract></article-meta></front>
<body><sec><title>Results</title><p>Of 10<sup>3</sup> adults, 41&#160;recovered
(<italic>P</italic> &lt; 0.05), so <mml:math><mml:mi>r</mml:mi><mml:mo>=</mml:mo><mml:mn>2</mml:mn>
</mml:math>.</p></sec></body>
<floats-group><table-wrap><label>Table 1</label><caption><p>Days ill</p></caption><table>
<tr><th rowspan="2">Arm</th><th colspan="2">Days</th></tr><tr><th>Mean</th><th>SD</th></tr>
<tr><td>Zinc</td><td>4.0</td><td>1.2</td></tr></table>
<table-wrap-foot><p>SD is the spread.</p></table-wrap-foot></table-wrap>
<table-wrap><label>Table 2</label><graphic/></table-wrap></floats-group></article>"""


@pytest.fixture
def services(monkeypatch):
    pdf = samples.pdf("The body of the second trial.")
    articles = [
        Article(1, "Zinc for colds", "It helps, p<0.05 and n>9.", "10.1000/a", jats=JATS, pdf=pdf),
        Article(2, "Zinc in lozenges", doi="10.1000/b#(1)", pdf=pdf, is_retracted=True),
        Article(3, "Zinc at a price", "Only this is free.", "10.1000/c"),
        *(Article(n, f"Iron trial {n}") for n in range(4, 254)),
    ]
    monkeypatch.setattr(client, "GAP", 0)
    monkeypatch.setattr(client, "WAITS", (0, 0))
    with PaperServices(articles) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


def references(path):
    return [Reference.of(record) for record in read_export(path).records]


@pytest.mark.parametrize("index", ["papers", "europepmc"])
def test_a_search_pages_through_its_hits_and_saves_them(use, services, folder, index):
    said = use("browser_search", query="iron NOT zinc", index=index, limit=230)
    assert "for “iron NOT zinc” gave 250 hits, of which the first 230 were taken." in said
    saved = references(folder / re.search(r"ctx_store/\S+\.ris", said)[0])
    assert [each.pmid for each in saved] == [str(n) for n in range(4, 234)]

    assert "gave 2 hits" in use("browser_search", query="zin* AND (colds OR lozenges)", index=index)
    said = use("browser_search", query="zinc", index=index)
    assert "Berg 2020, Trials, doi:10.1000/a\nIt helps, p<0.05 and n>9." in said
    assert "RETRACTED: Zinc in lozenges" in said
    assert "PubMed's syntax" in use("browser_search", query="zinc[tiab]", index=index)


def test_a_busy_service_is_tried_again_and_a_failure_is_never_no_hits(use, services):
    services.faults = [(429, b"", {}), (503, b"", {})]
    assert "gave 3 hits" in use("browser_search", query="zinc", index="papers")
    spent = (429, {"message": "The day's budget is spent."}, {"retry-after": "40000"})
    for fault, cause in (
        (spent, "budget is spent"),
        ((200, {"version": "6.9"}, {}), "unknown answer"),
        ((200, b"<html>Log in</html>", {}), "not its data"),
    ):
        services.faults = [fault]
        assert cause in use("browser_search", query="zinc", index="papers")
    assert "1500 characters" in use("browser_search", query="zinc " * 400, index="europepmc")


def test_a_doi_gives_jats_or_else_a_pdf_or_else_the_abstract(use, services):
    article = use("browser_fetch", url="doi:10.1000/A")
    assert "# Zinc for colds\n" in article and "## Results\n" in article
    assert "Of 10^3^ adults, 41\xa0recovered (P < 0.05), so $r = 2$." in article
    assert (
        "| Arm | Days | |\n| --- | --- | --- |\n|  | Mean | SD |\n| Zinc | 4.0 | 1.2 |" in article
    )
    assert re.search(r"SD is the spread\.\s+Table 2\s+\[converter: .* only a picture", article)
    assert "body of the second trial" in use("browser_fetch", url="doi:10.1000/b#(1)")
    closed = use("browser_fetch", url="doi:10.1000/c")
    assert "only the title and abstract: no open copy" in closed and "Only this is free." in closed
    assert "neither OpenAlex nor Europe PMC knows it" in use("browser_fetch", url="doi:10.1000/z")
    services.faults = [(403, b"", {})]
    assert "a retraction may have been missed" in use("browser_fetch", url="doi:10.1000/a")


def test_a_retracted_paper_is_flagged_where_it_is_cited(api, agent, services, capsys):
    answer = 'It works [source: doi:10.1000/b#(1) "body of the second trial"].'
    api.play(call("browser_fetch", url="doi:10.1000/b#(1)"), say(answer))
    [citation] = agent.run("Does it work?").citations
    assert citation.verified and citation.is_retracted and "RETRACTED" in api.results()[-1]
    assert "has been retracted" in capsys.readouterr().err


def test_a_retracted_paper_that_was_saved_is_flagged_in_a_map_and_a_report(api, shell, folder):
    (folder / "papers").mkdir()
    details = (
        b'</title-group><contrib-group><contrib contrib-type="author"><name><surname>Berg</surname>'
        b"</name></contrib></contrib-group><pub-date><year>2020</year></pub-date>"
    )
    (folder / "papers/RETRACTED_Berg.xml").write_bytes(JATS.replace(b"</title-group>", details))
    api.play(call("result_submit", value=True, evidence={"value": "Zinc for colds"}))
    api.play(say('It works [source: papers/RETRACTED_Berg.xml "Zinc for colds"].'))
    mapped = shell.run("%%agent --map papers --schema bool\nDoes it work?")
    assert "retracted papers: papers/RETRACTED_Berg.xml" in mapped.text
    shell.run_all("%%agent\nSum it up.", "%agent report review.md")
    assert len(re.findall(r"\(Berg 2020\)\W+retracted", (folder / "review.md").read_text())) == 2


def test_each_host_is_approved_and_the_key_goes_only_to_openalex(api, services, monkeypatch):
    asked, answers = [], iter([Decision("once"), Decision("no")])
    monkeypatch.setattr(Console, "approve", lambda _, a: asked.append(a.title) or next(answers))
    monkeypatch.setenv("OPENALEX_API_KEY", "a1b2c3d4e5f6g7h8")
    with Site() as publisher:
        services.articles[2].pdf_url = publisher.serve("/c.pdf", samples.pdf("Text"))
        api.play(call("browser_fetch", url="doi:10.1000/c"), say("Done."))
        Agent().run("Go.")
        assert "declined" in api.results()[-1] and not publisher.visits
    assert len(asked) == 2 and str(publisher.server_port) in asked[1]
    assert [key for _, key in services.visits] == [None, "Bearer a1b2c3d4e5f6g7h8"]


@pytest.mark.slow
def test_the_command_saves_a_search_once_and_fetches_its_papers(services, folder):
    def run(*words):
        done = ctx_magic("papers", *words, cwd=folder, env=os.environ)
        return done.stdout + done.stderr

    assert "gave 3 hits. Wrote hits.ris. Retracted" in run("zinc", "-o", "hits.ris")
    assert "already" in run("zinc", "-o", "hits.ris") and len(services.visits) == 1
    assert "holds another search" in run("iron", "-o", "hits.ris")
    assert read_export(folder / "hits.ris").search.query == "zinc"

    with Site() as private:
        services.articles[2].pdf_url = private.serve("/c.pdf", samples.pdf("Text"))
        said = run("--fetch", "hits.ris", "-o", "papers")
        assert not private.visits
    assert "3 sought, 2 in papers, 1 not retrieved." in said and "private address" in said
    names = sorted(re.sub("_[0-9a-f]{8}", "", path.name) for path in (folder / "papers").iterdir())
    assert names == ["Berg_2020_Zinc_for_colds.xml", "RETRACTED_Berg_2020_Zinc_in_lozenges.pdf"]
    assert [each.doi for each in references(folder / "papers_not_retrieved.ris")] == ["10.1000/c"]

    doi = b'<article-meta><article-id pub-id-type="doi">10.1000/C</article-id>'
    (folder / "papers" / "mine.xml").write_bytes(JATS.replace(b"<article-meta>", doi))
    assert "3 sought, 3 in papers, 0 not retrieved." in run("--fetch", "hits.ris", "-o", "papers")

    (folder / "fewer.txt").write_text("10.1000/b#(1)\n10.1000/c")
    [left] = re.findall("Not in fewer.txt, .*", run("--fetch", "fewer.txt", "-o", "papers"))
    assert "Zinc_for_colds" in left
    (folder / "papers_not_retrieved.ris").write_text("TY  - JOUR\nDO  - 10.1000/c\nER  - \n")
    assert "Not in" not in run("--fetch", "papers_not_retrieved.ris", "-o", "papers")


def test_a_search_is_replayed_and_given_in_the_methods(api, shell, services, folder):
    cell = "%%agent --approve auto\nFind trials."
    api.play(call("browser_search", query="iron", index="europepmc"), say("There are many."))
    shell.run(cell)
    assert not shell.restart().run(cell).error and len(services.visits) == 1

    hits = finding.search(client.Client(lambda *_: None, Event()), OpenAlex(), "zinc", None)
    (folder / "hits.ris").write_text(hits.as_ris() * 2, newline="")
    api.script = lambda *_: submit(True)
    shell.run("%%agent --map hits.ris --schema bool\nInclude?")
    shell.run("%agent report review.md")
    report = " ".join((folder / "review.md").read_text().split())
    assert re.search(
        r"Europe PMC on [\d-]{10} for .iron. gave 250 hits, of which the first", report
    )
    assert re.search(r"OpenAlex on [\d-]{10} for .zinc. gave 3 hits\. .*Of 6 records, 3 ", report)
    assert report.count("Berg 2020 · Zinc for colds") == 1 and "RETRACTED: Zinc in" in report
