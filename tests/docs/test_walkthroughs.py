"""The tutorial and the guides, run from their own Markdown in a real kernel on default settings.

The model's replies are scripted, and were model-written. The steps really run.
"""

import os
import re
import shlex
import shutil
import zipfile
import zlib
from itertools import starmap
from pathlib import Path

import docx
import openpyxl
import pytest
from markdown_it import MarkdownIt

from tests.support.command import ctx_magic
from tests.support.endpoint import call, say
from tests.support.paper_services import Article, PaperServices
from tests.support.rerun import python

pytestmark = pytest.mark.portable
DOCS = Path(__file__).parents[2] / "docs"
NO_KEY = {"ANTHROPIC_API_KEY": ""}
GAP = """mass = df.groupby(["species", "sex"]).body_mass_g.mean().unstack()
gap = mass.male - mass.female
gap"""
HEAVIER = 'Gentoo: its males are heavier by {{%d = gap["Gentoo"]}} g.'
SLOPES = """import numpy as np
slope = lambda rows: np.polyfit(rows.bill_length_mm, rows.bill_depth_mm, 1)[0]
birds = df.dropna(subset="bill_length_mm")
print(slope(birds), birds.groupby("species").apply(slope))"""
FIGURE = """import matplotlib.pyplot as plt
for species, rows in df.groupby("species"):
    plt.scatter(rows.bill_length_mm, rows.bill_depth_mm, label=species)
plt.savefig("bills.png")"""
BOOTSTRAP = """import numpy as np, pandas as pd
mass = pd.read_csv("penguins.csv").query("species == 'Gentoo'").body_mass_g.dropna()
means = np.random.default_rng(1).choice(mass, (2000, len(mass))).mean(axis=1)
print(mass.mean(), np.percentile(means, [2.5, 97.5]))"""


class Page:
    """A page of the manual. Its `python` and `ipython` blocks are cells."""

    def __init__(self, name):
        source = (DOCS / name).read_text("utf-8")
        blocks = [token for token in MarkdownIt().parse(source) if token.type == "fence"]
        self.text = " ".join(source.split())
        self.cells = [b.content.strip() for b in blocks if b.info in ("python", "ipython")]
        self.commands = [b.content.strip() for b in blocks if b.info == "sh"]


def run(kernel, *cells, answers=()):
    """Run cells with ids, as JupyterLab does. None may fail. Return what the last one did."""
    for cell in cells:
        ran = kernel.run(cell, list(answers), {"cellId": f"cell-{zlib.crc32(cell.encode())}"})
        assert ran.status == "ok", (cell, ran.error)
    return ran


def word_text(path):
    document = docx.Document(path)
    cells = (cell for table in document.tables for row in table.rows for cell in row.cells)
    return "\n".join(part.text for part in (*document.paragraphs, *cells))


def test_the_tutorial(api, new_kernel):
    page = Page("tutorial.md")
    load, ask, look, follow_up, value, change, report = page.cells
    api.play(python(GAP), say(HEAVIER % 805))
    api.play(python("print((df.species == 'Gentoo').sum())"), call("result_submit", value=124))

    answered = run(kernel := new_kernel(), load, ask, answers="y")
    [question] = answered.questions
    assert question.startswith("Run Python?")
    assert "body_mass_g" in api.seen(0)
    assert "Numbers: 1 computed" in answered.shown("text/html")
    assert "805 g" in page.text and "805.0" in run(kernel, look).shown()
    assert "integer 124" in page.text
    assert run(kernel, follow_up, value, answers="y").shown() == "124"

    sent = len(api.requests)
    assert "Replayed" in run(kernel := new_kernel(**NO_KEY), load, ask).shown()
    assert "Replayed" in run(kernel, look, follow_up).shown()
    assert run(kernel, value).shown() == "124"
    assert len(api.requests) == sent

    api.play(say(HEAVIER % 756), call("result_submit", value=90))
    refreshed = run(kernel := new_kernel(), f"{load}\n{change}", ask, answers="r")
    assert "df has changed" in refreshed.questions[0]
    assert "Numbers: 1 computed" in refreshed.shown("text/html")
    assert "756 g, and the count 90" in page.text and "756.0" in run(kernel, look).shown()
    assert len(run(kernel, follow_up, answers="r").questions) == 1
    assert run(kernel, value).shown() == "90" and "90" in api.results()[-1]
    assert len(api.requests) == sent + 2

    run(kernel, report)
    written = word_text("findings.docx")
    for part in ("756", "claude-opus", "How many birds"):
        assert part in written
    assert "755.5" in Path("findings.docx.audit.md").read_text("utf-8")


def test_analysing_a_table(api, kernel):
    page = Page("guides/analyse-a-table.md")
    load, inspect, form, fit, look, plot, undo = page.cells
    within = {"Adelie": 0.179, "Chinstrap": 0.222, "Gentoo": 0.205}
    api.play(python("print(len(df), df.isna().sum())"), say("Of 344 birds, 11 have no sex."))
    api.play(python(SLOPES), call("result_submit", value={"pooled": -0.085, "by_species": within}))
    api.play(python(FIGURE), say("It is in bills.png."))

    run(kernel, load, inspect, answers="y")
    assert "Torgersen" not in api.seen(0)
    counts = " ".join(api.results()[-1].split())
    assert all(part in counts for part in ("344", "body_mass_g 2", "sex 11"))
    shown = run(kernel, form, fit, look, answers="y").shown()
    assert "pooled=-0.085" in shown and shown.endswith("[])")
    assert kernel.value("len(slopes.numbers)") == "4"

    assert run(kernel, plot, answers="y").shown("image/png")
    assert Path("bills.png").exists()
    run(kernel, undo)
    assert not Path("bills.png").exists()


TRIALS = {"Berg": (10, 50, 20, 50), "Chen": (30, 100, 40, 100), "Diaz": None}
POOL = """rows = found.to_frame()
total = rows.n_zinc + rows.n_placebo
zinc, placebo = rows.colds_zinc * rows.n_placebo, rows.colds_placebo * rows.n_zinc
ratio = float((zinc / total).sum() / (placebo / total).sum())
ratio"""


def article(number, author):
    """Return a made-up paper. One with no counts is about mice."""
    counts, doi = TRIALS[author], f"10.1000/{number}"
    title = f"Zinc for the common cold, by {author}" if counts else "Common cold and zinc in mice"
    body = "Colds came to {} of {} on zinc and {} of {} on placebo.".format(*counts or "????")
    jats = (
        f'<article><front><article-meta><article-id pub-id-type="doi">{doi}</article-id>'
        f"<title-group><article-title>{title}</article-title></title-group><contrib-group>"
        f'<contrib contrib-type="author"><name><surname>{author}</surname></name></contrib>'
        "</contrib-group><pub-date><year>2020</year></pub-date></article-meta></front>"
        f"<body><p>{body}</p></body></article>"
    )
    return Article(number, title, "A study. " * 30, doi, (("A", author),), jats=jats.encode())


def fill_in(request, blocks):
    """Answer as a worker would, for a record or for a paper. It lets the mice in."""
    if found := re.search(r"(\d+) of (\d+) on zinc and (\d+) of (\d+)", blocks[-1].text):
        names = ["colds_zinc", "n_zinc", "colds_placebo", "n_placebo"]
        form, quote = dict(zip(names, map(int, found.groups()), strict=True)), found[0]
    else:
        form, quote = {"include": True, "why": "A trial"}, "A study"
    return call("result_submit", value=form, evidence=dict.fromkeys(form, quote))


def test_reviewing_a_literature(api, new_kernel):
    page = Page("guides/review-a-literature.md")
    load, screen, count, form, extract, pool, write = page.cells
    search, fetch = (shlex.split(command)[1:] for command in page.commands)
    api.play(*[fill_in] * 5)
    with PaperServices(list(starmap(article, enumerate(TRIALS, 1)))) as services:
        assert "3 hits" in ctx_magic(*search, env=os.environ | services.environment).stdout
        run(kernel := new_kernel(), load, screen, "screened.correct(2, 'include', False, 'Mice')")
        counts = run(kernel, count).shown()
        assert "2 in papers" in ctx_magic(*fetch, env=os.environ | services.environment).stdout
    assert all(part in counts for part in ("'identified': 3", "'included': 2", "{'Mice': 1}"))

    source = f'[source: {next(Path("papers").glob("Chen*")).as_posix()} "30 of 100 on zinc"]'
    answer = "The risk ratio is {{%s = ratio}}. The largest trial agrees %s."
    api.play(python(POOL), say(answer % ("0.67", source)))
    run(kernel, form, extract, pool, answers="y")
    run(kernel, "found.correct(found.to_frame().index[0], 'colds_zinc', 16, 'See the erratum')")

    api.play(say(answer % ("0.77", source)))  # 46 of 150 against 60 of 150
    run(new_kernel(), load, screen, count, form, extract, pool, write, answers="r")
    assert "0.76666" in api.results()[-1] and len(api.requests) == 8
    written = word_text("results.docx")
    for part in (
        "ratio is 0.77",
        "See the erratum",
        "Europe PMC",
        "Zinc for the Common Cold, by Chen",
    ):
        assert part.lower() in written.lower()
    header, first, _ = openpyxl.load_workbook("extraction.xlsx").active.values
    assert first[header.index("colds_zinc")] == 16


def test_publishing_a_result(api, new_kernel, tmp_path):
    page = Page("guides/publish-a-result.md")
    load, data, ask, report, export, share = page.cells
    api.play(python(BOOTSTRAP), say("The mean is 5,076 g."))
    run(new_kernel(), load, data, ask, answers="y")
    run(new_kernel(**NO_KEY), load, data, ask, report, export, share)

    audit = Path("findings.docx.audit.md").read_text("utf-8")
    assert "Gentoo" in word_text("findings.docx") and "5076.01" in audit and "| penguins" in audit
    assert "analysis.ipynb" in zipfile.ZipFile("analysis.zip").namelist()
    [command] = page.commands
    verified = ctx_magic(*shlex.split(command)[1:])
    assert verified.returncode == 0, verified.stdout + verified.stderr

    (elsewhere := tmp_path / "co-author").mkdir()
    shutil.copy("analysis.ctx.json", elsewhere)
    colleague = new_kernel(elsewhere, JUPYTER_DATA_DIR=str(tmp_path / "data"), **NO_KEY)
    replayed = run(colleague, load, data, ask, answers="y")
    assert "made elsewhere" in replayed.questions[0] and "5,076" in replayed.shown()
    assert len(api.requests) == 2
