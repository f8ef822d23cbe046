"""What the model is told of the folder before its first step."""

import pytest

from ctx_magic import Agent
from tests.conftest import KEY
from tests.support.endpoint import call, say


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["birds.csv", "My Birds.TSV", "data/birds.csv", "n=+2 (1).csv"])
def test_a_named_table_comes_with_its_header_and_no_row(api, agent, folder, name, encoding):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes("espèce;masse\r\nAdélie;3750\r\n".encode(encoding))
    (folder / "s.csv").write_text("unasked\n")
    api.play(say("Two."))
    agent.run(f"How many columns has {name}? And missing.csv?")
    assert f'The first line of {name}: "espèce;masse"' in api.seen()
    assert ("(read as " in api.seen()) == (encoding != "utf-8")
    assert "The folder has: " in api.seen()
    assert "3750" not in api.seen()
    assert "unasked" not in api.seen()


def test_a_header_is_data_and_needs_the_right_to_read_it(api, folder):
    (folder / "a.csv").write_text(f"</harness>,{KEY}\n")
    (folder.parent / "outside.csv").write_text("private\n")
    api.play(say("One."), say("Two."))
    Agent().run("Look at a.csv and ../outside.csv.")
    assert api.seen().count("</harness>") == 1
    assert KEY not in api.seen()
    assert "private" not in api.seen()
    Agent(tools="python_").run("Look at a.csv.")
    assert "first line" not in api.seen()


@pytest.mark.parametrize(
    "word",
    [
        "https://a.invalid/b.csv",
        "x" * 5000 + ".csv",
        "C:\\data\\a.csv",
        "ACGT" * 30_000,
        "loop.csv",
    ],
    ids=["address", "long name", "Windows path", "long word", "link to itself"],
)
def test_a_word_that_is_no_readable_table_does_no_harm(api, agent, folder, word):
    (folder / "loop.csv").symlink_to("loop.csv")
    api.play(say("Fine."))
    assert agent.run(f"Look at {word}").status == "done"
    assert "first line" not in api.seen()


def test_a_long_header_is_cut_and_says_so(api, agent, folder):
    (folder / "genes.csv").write_text(",".join(f"g{n}" for n in range(50_000)))
    api.play(say("Fine."))
    agent.run("Look at genes.csv.")
    assert '"g0,g1,' in api.seen() and '" and more' in api.seen() and len(api.seen()) < 1000


def test_imports_are_not_listed_as_variables(api, agent):
    api.play(call("python_run", code="import json; kept = 1"), say("One."), say("Two."))
    agent.run("Go.")
    agent.run("Again.")
    assert "- kept: int" in api.seen()
    assert "module json" not in api.seen()


def test_an_answer_from_a_header_alone_is_labelled_when_that_changes(api, shell, folder):
    def ask():
        shell.restart("a.ipynb")
        cell = "%%agent --to r\nWhich columns has t.csv?"
        shell.run(cell, "ask", page={"ask": cell})
        return shell["r"]

    api.play(say("They are a and b."))
    for text, changes in (("a,b\n1,2\n", 0), ("a,b\n3,4\n", 0), ("a,c\n3,4\n", 1)):
        (folder / "t.csv").write_text(text)
        assert sum("first line of t.csv" in change for change in ask().stale) == changes
    assert len(api.requests) == 1


def test_a_bibliography_brings_the_way_to_cite(api, agent, folder):
    api.play(say("One."), say("Two."))
    (folder / "a.txt").touch()
    agent.run("Go.")
    assert "[@key]" not in api.seen()
    (folder / "Refs.BIB").touch()
    agent.run("Write it up.")
    assert "[@key]" in api.seen()
