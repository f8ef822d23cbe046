"""Replay under ordinary habits: inputs that are easy to miss, and work that is easy to lose."""

import sys
from pathlib import Path

import pytest

from tests.replay.test_replay import AUTO, LOAD, bash, python
from tests.support.endpoint import call, say

CELL = f"{AUTO}\nLook at `df`."
CACHED = "import functools\n@functools.cache\ndef rate(): return {}"
WRITE = "import pathlib; pathlib.Path({!r}).write_text({!r})"
RELOAD = "; import helpers, importlib; score = importlib.reload(helpers).score"
NEW_RUN = WRITE.format("runs/b.csv", "")

# The user's first cell, the agent's code, the user's change, and how it is named.
CHANGES = {
    "a variable in a query": ("n = 1", "df.query('mass > @n')", "n = 2000", "the variable n"),
    "a cached function": (CACHED.format(1), "rate()", CACHED.format(2), "the variable rate"),
    "a private variable": ("_n = 1", "_n", "_n = 2", "the variable _n"),
    "a missing variable": ("pass", "survey", "survey = 1", "survey is new"),
    "a missing file": ("pass", "open('runs/' + 'b.csv')", NEW_RUN, "runs/b.csv is new"),
    "a test for a file": ("import os", "os.path.exists('runs/b.csv')", NEW_RUN, "b.csv is new"),
    "a wildcard": ("from glob import glob", "glob('runs/' + '*')", NEW_RUN, "b.csv is new"),
    "a search": ("from pathlib import Path", "[*Path().rglob('*.csv')]", NEW_RUN, "is new"),
    "a listing": ("import os", "os.listdir('runs')", NEW_RUN, "runs/b.csv is new"),
    "a module's function": (
        "from helpers import score",
        "score()",
        WRITE.format("helpers.py", "def score(): return 22") + RELOAD,
        "the variable score",
    ),
    "a module that is loaded already": (
        "import helpers",
        "from helpers import score; score()",
        WRITE.format("helpers.py", "def score(): return 22") + RELOAD,
        "22",
    ),
}


@pytest.fixture
def helpers(folder, monkeypatch):
    (folder / "helpers.py").write_text("def score(): return 1")
    monkeypatch.syspath_prepend(folder)
    yield
    sys.modules.pop("helpers", None)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_is_noticed_and_named(api, shell, folder, helpers, kind, restarts):
    setup, code, change, expected = CHANGES[kind]
    (folder / "runs").mkdir()
    (folder / "runs/a.csv").touch()
    api.play(python(code), say("Old."), say("New."))
    shell.run_all(LOAD, setup, CELL)
    for edit in ("scratch = 1", change):
        if restarts:
            shell.restart().run_all(LOAD, setup)
        ran = shell.run_all(edit, CELL)
        assert shell["r"].replayed == (edit != change)
    assert expected in ran.text and shell["r"].text == "New."


def test_a_variable_that_the_prompt_named_in_vain_counts_once_the_user_makes_it(api, shell):
    api.play(say("There is no df."), say("Two rows."))
    shell.run(CELL)
    assert "df is new" in shell.restart().run_all(LOAD, CELL).text
    assert shell["r"].text == "Two rows."


def test_what_the_agent_itself_made_or_removed_is_not_new(api, shell, folder):
    (folder / "old.csv").touch()
    api.play(python("import glob, os; x = glob.glob('*.csv'); os.path.exists('out.csv');"))
    api.play(python(f"{LOAD}\ndf.to_csv('out.csv')"), bash("rm old.csv"), say("Made."))
    shell.run_all(CELL, CELL)
    assert shell["r"].replayed
    assert not shell.restart().run(CELL).error and shell["r"].replayed


def test_a_private_variable_is_not_changed_twice(api, shell):
    api.play(python("_mass[0] /= 1000; i = 0"), say("In kilograms."), say("That is done."))
    shell.run_all("_mass = [6000]", f"{AUTO}\nConvert.", "i = 5", f"{AUTO}\nConvert.")
    assert shell["_mass"] == [6]


def test_a_change_inside_a_connection_is_noticed(api, shell):
    api.play(python("con.execute('select count(*) from t').fetchone()"), say("None."), say("One."))
    shell.run(
        "import sqlite3; con = sqlite3.connect(':memory:'); con.execute('create table t (x)')"
    )
    shell.run_all(CELL, CELL, "con.execute('insert into t values (1)')", CELL)
    assert shell["r"].text == "One."
    shell["con"].close()


@pytest.mark.parametrize("read", [call("file_read", path="n.txt"), bash("cat n.txt")])
def test_a_file_that_comes_out_differently_counts_where_it_was_read(api, shell, monkeypatch, read):
    api.play(python("import os; print(os.environ['N'], file=open('n.txt', 'w'))"), read)
    api.play(say("One."), say("Two."))
    for number, answer in (("1", "One."), ("1", "One."), ("2", "Two.")):
        monkeypatch.setenv("N", number)
        shell.restart().run(CELL)
        assert shell["r"].text == answer
    assert Path("n.txt").read_text() == "2\n"


@pytest.mark.parametrize("name", ["../report.md", "link/report.md", "report.md"])
@pytest.mark.parametrize("is_delegated", [False, True])
def test_an_edit_is_kept_wherever_it_is_and_whoever_wrote_the_file(
    api, shell, folder, name, is_delegated
):
    (folder / "link").symlink_to(folder.parent)
    write = [python(WRITE.format(name, "draft") + ";"), say("Written.")]
    api.play(*[call("agent_delegate", task="Write.")] * is_delegated, *write, say("Written."))
    shell.run(CELL)
    assert "Your edit" not in shell.restart().run(CELL).text
    (folder / name).write_text("mine")
    assert f"Your edit of {name} was kept" in shell.restart().run(CELL).text
    assert shell["r"].replayed
    assert (folder / name).read_text() == "mine"


def test_a_change_to_the_users_file_is_not_made_again_unasked(api, shell, folder):
    (folder / "raw.csv").write_text("all")
    api.play(bash("echo some > raw.csv"), say("Cut."))
    shell.run(CELL)
    shell.restart().run(CELL)
    assert shell["r"].stale == []
    (folder / "raw.csv").write_text("all")
    shell.restart().run(CELL)
    assert (folder / "raw.csv").read_text() == "all" and "--redo" in shell["r"].stale[0]
    shell.run(CELL.replace("--to", "--redo --to"))
    assert ((folder / "raw.csv").read_text(), len(api.requests)) == ("some\n", 2)


def test_undo_keeps_an_edit_made_while_the_run_was_stopped(api, shell, folder):
    api.play(call("file_write", path="r.md", content="one"), say("Halfway."))
    api.play(call("file_edit", path="r.md", old="one", new="two"), say("Done."))
    shell.run(f"{AUTO} --max-turns 2\nWrite.")
    (folder / "r.md").write_text("one, and mine")
    said = shell.run_all("%agent continue --max-turns 9", "%agent undo").text
    assert (folder / "r.md").read_text() == "one, and mine" and "as you left it" in said


def test_continue_fills_the_variable_of_the_cell_that_stopped(api, shell):
    first, second = "%%agent --to a\nOne.", "%%agent --to b --max-turns 1\nTwo."
    api.play(say("First."), call("file_read", path="."), say("Second."))
    for cell in (first, second, first, "%agent continue"):
        shell.run(cell, cell if cell[1] == "%" else None)
    assert (shell["a"].text, shell["b"].text) == ("First.", "Second.")


def test_a_change_of_folder_is_told_to_the_user_and_the_model(api, shell, folder):
    (folder / "sub").mkdir()
    api.play(say("One."), say("Two."))
    ran = shell.run_all("%%agent\nOne.", "%cd sub", "%%agent\nTwo.")
    assert "moved to sub" in ran.text and "moved to sub" in api.seen()


@pytest.mark.slow
def test_a_warning_that_differs_on_changed_data_is_a_difference(api, kernel, folder):
    code = "import warnings; warnings.warn(open('n.txt').read().strip() + ' rows did not converge')"
    api.play(python(code), say("Three failed."))
    for text, stale in (("3", "[]"), ("3\n", "[]"), ("300", "300 rows")):
        (folder / "n.txt").write_text(text)
        kernel.run(f"%%agent --approve auto {'--keep' if api.requests else ''} --to r\nFit.")
        assert stale in kernel.value("r.stale")
    assert len(api.requests) == 2
