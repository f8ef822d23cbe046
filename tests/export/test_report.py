"""`%agent report`, in each format."""

import platform
import zipfile
from importlib import metadata

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from mdit_py_plugins.footnote import footnote_plugin
from PIL import Image

from ctx_magic.workspace.files import digest
from tests.support import samples
from tests.support.endpoint import call, say

pytestmark = pytest.mark.slow

CELL = "%%agent --approve auto\nHow heavy are <b>they</b> | *really*?"
HOSTILE = "<script>a()</script> ![b](http://b.invalid/c.png) [c](javascript:d()) \x0b"
ANSWER = f"""They weigh 3,601 g [source: a.pdf p. 2 "Birds are heavy"], of 977 birds
[source: a.pdf "<i>made</i> & up"]. {HOSTILE}

| Kind | Mass |
|---|--:|
| All | 3.6 kg |

```
never closed"""


@pytest.fixture
def studied(api, shell, folder):
    (folder / "a.pdf").write_bytes(samples.pdf("Cover", "Birds are heavy"))
    (folder / "mass.csv").write_text("3600\n3602\n")
    Image.new("RGB", (60, 40), "red").save(folder / "red.png")
    code = (
        "import shutil; shutil.copy('red.png', 'plot.png')\n"
        "print('mean', sum(map(int, open('mass.csv'))) / 2)"
    )
    draft = '# Birds\n\nThey weigh 3,601 g [source: a.pdf "Birds are heavy"].\n\n![Mass](plot.png)'
    steps = call("python_run", code=code) + call("file_write", path="draft.md", content=draft)
    api.play(steps, say(ANSWER), say(ANSWER))
    assert not shell.run(CELL).error
    return shell


def as_page(path):
    """Read a report with a reader that is not the one that wrote it."""
    if path.suffix == ".docx":
        import mammoth

        with path.open("rb") as file:
            html = mammoth.convert_to_html(file).value
    elif path.suffix == ".md":
        html = MarkdownIt().enable("table").use(footnote_plugin).render(path.read_text())
    else:
        html = path.read_text()
    return BeautifulSoup(html, "lxml")


@pytest.mark.parametrize("name", ["out.html", "out.docx", "out.md"])
def test_a_report_has_findings_notes_marks_and_methods(api, studied, folder, name):
    sent = len(api.requests)
    ran = studied.run(f"%agent report {name}")
    assert "numbers: 1 missing (977), 1 copied, 1 unchecked; 1 of 2 quotations verified" in ran.text
    assert len(api.requests) == sent
    page = as_page(folder / name)
    text = " ".join(page.get_text().split())
    for words in [
        "977 [no source]",
        "[unverified]",
        "a.pdf, p. 2: “Birds are heavy”",
        "“<i>made</i> & up” Unverified",
        "<script>a()</script>",
        "How heavy are <b>they</b> | *really*?",
        api.requests[0]["model"],
        "without a person's approval",
        f"{name}.audit.md",
    ]:
        assert words in text
    audit = as_page(folder / f"{name}.audit.md").get_text()
    for words in ["mean 3601.0", *(digest((folder / n).read_bytes()) for n in ("mass.csv", name))]:
        assert words in audit and words not in text
    assert "[source:" not in text and not page.find_all(["script", "i", "b"])
    assert [image["src"][:15] for image in page.find_all("img")] == ["data:image/png;"]
    assert all(link.get("href", "#").startswith("#") for link in page.find_all("a"))
    assert [cell.get_text() for cell in page.table.find_all("tr")[1].find_all(["td", "th"])] == [
        "All",
        "3.6 kg",
    ]
    assert "Methods" in [heading.get_text() for heading in page.find_all(["h1", "h2"])]


def test_a_file_of_the_agents_becomes_a_report_and_an_edit_is_disclosed(studied, folder):
    with (folder / "draft.md").open("a") as file:
        file.write('\n\nOr 4,444 g [source: a.pdf "Cover"].')
    assert not studied.run("%agent report my report.docx --from draft.md").error
    text = as_page(folder / "my report.docx").get_text()
    for words in ["Figure 1. Mass", "4,444 [no source]", "draft.md was edited", "1 of 2 verified"]:
        assert words in text
    assert b"footnoteReference" in zipfile.ZipFile("my report.docx").read("word/document.xml")


def test_only_an_untouched_report_is_replaced(studied, folder):
    assert not studied.run_all("%agent report out.md", "%agent report out.md").error
    (folder / "out.md").write_text("mine")
    for line, complaint in [
        ("out.md", "exists"),
        ("draft.md", "exists"),
        ("out.pdf", ".docx, .html, .md or .tex"),
        ("new.md --form draft.md", "no flag --form. This command takes --from FILE and --allow"),
        ("new.md --from", "--from needs a value"),
        ("new.md --from mass.csv", "It wrote draft.md"),
    ]:
        assert complaint in studied.run(f"%agent report {line}").error
    assert (folder / "out.md").read_text() == "mine"


def test_a_value_is_a_table_and_a_refusal_is_disclosed(api, shell, folder):
    assert "nothing to report" in shell.run("%agent report out.html").error
    value = call("result_submit", value={"rows": 1500.0, "limit": 250.5})
    api.play(call("python_run", code="1"), value, value)
    shell.run("%%agent --schema dict[str,float]\nUp to 250.5?", answers=["n too slow"])
    assert not shell.run("%agent report out.html").error
    page = as_page(folder / "out.html")
    assert [c.get_text() for c in page.table("td")] == [
        "rows",
        "1500 [no source]",
        "limit",
        "250.5",
    ]
    assert "A person declined “Run Python”, saying “too slow”" in methods_of(shell, folder)


def with_audit(path):
    pages = as_page(path), as_page(path.with_name(f"{path.name}.audit.md"))
    return " ".join(" ".join(page.get_text() for page in pages).split())


def methods_of(shell, folder):
    assert not shell.run("%agent report out.html").error
    return with_audit(folder / "out.html").partition("Methods")[2]


def test_each_approval_and_denial_is_disclosed_after_a_restart_and_a_refresh(api, shell, folder):
    (folder / "n.txt").write_text("1")
    steps = [call("python_run", code=code) for code in ("open('n.txt').read()", "2", "3", "4")]
    delegate = call("agent_delegate", task="Look.")
    api.play(*steps[:3], delegate, steps[3], say("Seen."), say("So."))
    shell.run("%%agent\nGo.", answers=["y", "y", "n too slow", "c"])
    expected = (
        "Prompt 1: A person approved “Run Python” (2 times). "
        "A person declined “Run Python”, saying “too slow”. "
        "A person approved “Run Python” for the rest of that run."
    )
    assert not shell.restart().run("%%agent\nGo.").error
    assert expected in methods_of(shell, folder)
    (folder / "n.txt").write_text("2")
    api.play(say("Otherwise."))
    assert not shell.restart().run("%%agent\nGo.", answers=["y"]).error
    assert f"{expected} The steps were run again" in methods_of(shell, folder)


def test_a_refresh_with_no_request_is_disclosed(api, shell, folder):
    (folder / "n.txt").write_text("1")
    code = "with open('out.txt', 'w') as out: out.write(open('n.txt').read())"
    api.play(call("python_run", code=code), say("Copied."))
    shell.run(CELL)
    assert "run again" not in methods_of(shell, folder)
    (folder / "n.txt").write_text("2")
    assert not shell.restart().run(CELL).error
    assert (
        "Prompt 1: The steps were run again (n.txt has changed), which wrote out.txt anew. "
        "The answer was kept, and the model was not asked."
    ) in methods_of(shell, folder)


def test_the_approvals_before_a_kill_are_disclosed(api, shell, folder):
    api.play(*(call("python_run", code=code) for code in "123"), say("Lost."), say("Done."))
    shell.run("%%agent\nGo.", answers=["y", "n too slow", "y"])
    (path,) = folder.glob("ctx_store/*/journal.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:-3]))  # as a kill in the last step leaves it
    assert not shell.restart().run("%%agent\nGo.").error
    assert (
        "Prompt 1: A person approved “Run Python” (2 times). "
        "A person declined “Run Python”, saying “too slow”. The journal may not hold all"
    ) in methods_of(shell, folder)


def test_the_versions_are_those_of_the_run(api, shell, folder, monkeypatch):
    shell.run("from bs4 import BeautifulSoup")
    api.play(call("python_run", code="import json, docx; BeautifulSoup"), say("So."))
    shell.run("%%agent --approve auto\nGo.")
    expected = [f"{name} {metadata.version(name)}" for name in ("python-docx", "beautifulsoup4")]
    monkeypatch.setattr(metadata, "version", lambda name: "99.9")
    text = methods_of(shell, folder)
    assert all(words in text for words in [*expected, f"Python {platform.python_version()}"])
    assert "99.9" not in text


def test_formulas_are_typeset_and_their_text_stays_text(api, shell, folder):
    answer = say(
        r"It is \(\frac{a}{b} = 0.731\), $\text{<b>x</b>}$, "
        r"$\href{http://b.invalid}{y}$ or $\nosuch$:"
        "\n$$\n\\sqrt{c}\n+ d\n$$"
    )
    api.play(answer, answer)
    shell.run("%%agent\nIs it \\[ so \\]?")
    assert not shell.run_all(*(f"%agent report out.{end}" for end in ("html", "docx", "md"))).error
    page = as_page(folder / "out.html")
    assert [part.get_text() for part in page.mfrac.children] == ["a", "b"]
    assert page.find("math", display="block").mrow.get_text() == "c+d"
    assert not page.b and not page.select("[href]") and page("code")[-1].string == r"\nosuch"
    word = BeautifulSoup(zipfile.ZipFile("out.docx").read("word/document.xml"), "xml")
    assert [word.find(part).get_text() for part in ("m:num", "m:den", "m:rad")] == ["a", "b", "c"]
    for text in (page.get_text(), word.get_text()):
        assert all(words in text for words in ("<b>x</b>", "[no source: 0.731]", r"\[ so \]"))
    assert r"$\frac{a}{b} = 0.731$ \[no source: 0.731\]" in (folder / "out.md").read_text()


def test_an_untraced_number_in_a_maps_text_is_marked(api, shell, folder):
    api.script = lambda request, blocks: say("It was 46,092, not 977.")
    shell.run_all("items = ['Payables 46,092']", "%%agent --map items\nHow much?")
    assert not shell.run("%agent report out.html").error
    assert "not 977. [no source: 977]" in as_page(folder / "out.html").table.get_text()


def test_an_answer_that_followed_another_history_is_marked(api, shell, folder):
    def marked():
        shell.run("%agent report out.md")
        sections = (folder / "out.md").read_text().split("\n## ")[1:3]
        return ["followed other questions" in section for section in sections]

    api.play(say("The first."), say("Because."), say("The second."), say("For another reason."))
    shell.run_all("%%agent\nWhich is larger?", "%%agent\nWhy?", ids=True)
    assert marked() == [False, False]
    shell.restart().run_all("%%agent\nWhich is smaller?", "%%agent\nWhy?", ids=True)
    assert marked() == [False, True]
    shell.restart().run_all("%%agent\nWhich is smaller?", "%%agent --fresh\nWhy?", ids=True)
    assert marked() == [False, False]


def test_the_file_behind_a_variable_is_an_input_and_later_changes_are_marked(api, shell, folder):
    def report():
        said = shell.run("%agent report out.html").text
        text = with_audit(folder / "out.html")
        assert ("out of date" in said) == ("out of date" in text)
        return text

    (folder / "mass.csv").write_text("3600\n3602\n")
    (folder / "unit.txt").write_text("g")
    load = "masses = list(map(int, open('mass.csv'))); open('made.txt', 'w').close()"
    code = "total = sum(masses); print(total, open('unit.txt').read())"
    api.play(call("python_run", code=code), say("They sum to 7,202 g."))
    for _ in ("live", "replayed"):
        shell.restart().run_all(load, CELL, "total = 0")
        text = report()
        assert f"mass.csv {digest((folder / 'mass.csv').read_bytes())}" in text
        assert "made.txt" not in text and "out of date" not in text
        shell.run("masses = masses[:1]")
        assert "the variable masses has changed since" in report()
    shell.run(load)
    (folder / "unit.txt").write_text("kg")
    (folder / "mass.csv").write_text("1\n")
    assert "unit.txt has changed since" in (text := report())
    assert "mass.csv changed since it was read" in text
