"""An old answer is never shown as current, and a current one is never paid for again."""

import shlex
import sys
from pathlib import Path

import nbformat
import pytest

from tests.support.endpoint import call, say
from tests.support.others import colleague
from tests.support.plots import inline_plots
from tests.support.rerun import AUTO, NEW, OLD, Rerun, bash, needs_bubblewrap, put, python, write
from tests.support.rules import flatten
from tests.support.site import Site

LOAD = "import pandas as pd\ndf = pd.read_csv('d.csv')"
PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def cell(api, shell):
    put("d.csv", "x\n1000\n2000\n")
    with inline_plots():
        yield Rerun(api, shell)


def assert_noticed(cell):
    """With nobody to ask the cell fails, and under --keep its answer is labelled."""
    assert cell.again("").error
    assert not cell.again("--keep").error
    assert (cell.result.text, bool(cell.result.stale), cell.requests) == (OLD, True, 0)


BIG = """import os, numpy as np, pandas as pd
big = pd.DataFrame(np.ones((300_000, 2)), columns=['a', 'b'])
big.loc[123_457, 'b'] = 1 if os.path.exists('fixed') else 9e9"""


@pytest.fixture
def no_time_to_hash(monkeypatch):
    """With this, a small frame is treated as one of gigabytes."""
    monkeypatch.setattr("ctx_magic.execution.tracing.fingerprints.TIME_LIMIT", 0)


@pytest.mark.parametrize(
    "step", ["big.b.mean()", "big.mean().to_csv('means.csv')"], ids=["a reader", "a writer"]
)
def test_one_changed_value_in_a_large_frame_is_noticed(cell, no_time_to_hash, step):
    cell.record(python(step), setup=BIG)
    cell.assert_free("")
    put("fixed", "")
    assert_noticed(cell)


def test_a_large_input_of_a_step_that_is_not_run_is_never_taken_as_unchanged(cell, no_time_to_hash):
    cell.record(python("big.b.mean()", once=True), setup=BIG)
    put("fixed", "")
    assert not cell.again("--keep").error
    assert any("big" in label for label in cell.result.stale + cell.result.unchecked)


@needs_bubblewrap
@pytest.mark.parametrize("command", [f"{PYTHON} analyse.py", "sh analyse.sh"], ids=["python", "sh"])
def test_a_change_in_the_data_of_a_script_is_noticed(cell, command):
    put("analyse.py", "print(open('d.csv').read())")
    put("analyse.sh", "cat d.csv")
    cell.record(bash(command))
    cell.assert_free("")
    put("d.csv", "x\n1000\n7000\n")
    assert_noticed(cell)


@pytest.mark.parametrize(
    "step",
    [
        python("import glob, os; sorted(glob.glob('logs/*'), key=os.path.getsize)"),
        python(
            "import glob, os\nfor p in sorted(glob.glob('logs/*'), key=os.path.getsize): print(p)"
        ),
        pytest.param(bash("ls -S logs"), marks=needs_bubblewrap),
    ],
    ids=["a list", "lines", "a command"],
)
def test_a_new_order_of_files_sorted_by_size_is_noticed(cell, step):
    put("logs/a.txt", "1")
    put("logs/b.txt", "22")
    cell.record(step)
    put("logs/a.txt", "333")
    assert_noticed(cell)


@pytest.mark.parametrize("once", [False, True], ids=["unmarked", "marked"])
def test_redo_fetches_anew_each_time(api, cell, shell, once):
    fetch = python("from urllib.request import urlopen; n = int(urlopen(url).read()); n", once=once)
    with Site() as site:
        cell.record(fetch, setup=f"url = {site.serve('/n', b'100')!r}")
        for count in (250, 777):
            site.serve("/n", str(count).encode())
            assert not cell.again(f"{AUTO} --redo").error
            assert (shell["n"], cell.result.replayed) == (count, False)
            assert str(count) in api.results()[-1]
            assert not cell.again("").error
            assert (shell["n"], cell.result.text, cell.requests) == (count, NEW, 0)
            assert cell.result.unchecked
    assert len(site.visits) == 3


@pytest.mark.parametrize(
    ("old", "new", "use"),
    [("342", "517", "sample_size = 342"), ("Boston", "Denver", "city = 'Boston'")],
)
def test_the_model_is_told_of_a_literal_from_a_result_that_has_changed(api, cell, old, new, use):
    put("fact.txt", old)
    cell.record(python("print(open('fact.txt').read())"), python(use))
    put("fact.txt", new)
    assert not cell.again().error
    told = [block.text for block in flatten(api.requests[-1]) if block.role != "assistant"]
    assert any(old in text for text in told)


@pytest.mark.parametrize("restart", [True, False], ids=["after a restart", "in the same kernel"])
@pytest.mark.parametrize(
    "change",
    ["df['twice'] = 2 * df.x", "df = df[df.x > 1000]", "df['x'] //= 10\ndf.to_csv('out.csv')"],
)
def test_a_refresh_of_a_step_that_changes_a_frame_then_replays_free(cell, shell, change, restart):
    cell.record(python(f"{change}\ndf.sum()"), setup=LOAD)
    put("d.csv", "x\n1000\n2000\n3000\n")
    if not restart:
        shell.run(LOAD, "setup")
    cell.assert_refreshed(restart)
    exec(f"{LOAD}\n{change.splitlines()[0]}", expected := {})
    assert shell["df"].equals(expected["df"])
    for is_restarted in (True, False, True):
        assert not cell.again("", is_restarted).error
        assert (cell.result.text, cell.result.stale, cell.requests) == (NEW, [], 0)
        assert shell["df"].equals(expected["df"])


@pytest.mark.parametrize("command", ["report findings.md", "export run.ipynb", "share study"])
@pytest.mark.parametrize(
    "step",
    [call("file_read", path="."), python("import os; sorted(os.listdir())"), bash("ls")],
    ids=["file_read", "Python", "a command"],
)
def test_what_we_write_into_a_listed_folder_is_no_change(cell, shell, step, command):
    cell.record(step)
    assert not shell.run(f"%agent {command}").error
    cell.assert_free("")


WORKBOOK = """import datetime, openpyxl
book = openpyxl.Workbook()
book.active['A1'] = open('d.csv').read()
book.properties.created = datetime.datetime.fromtimestamp(int(open('time.txt').read()))
book.save('book.xlsx')"""
READ_BOOK = "import openpyxl; print(openpyxl.load_workbook('book.xlsx').active['A1'].value)"


@pytest.mark.parametrize(
    "step",
    [
        pytest.param(bash(f'{PYTHON} -c "{READ_BOOK}"'), marks=pytest.mark.slow),
        python(f"{READ_BOOK}\nopen('seen.txt', 'w').close()"),
        python(READ_BOOK, once=True),
    ],
    ids=["a command", "a writer", "an action"],
)
def test_a_workbook_that_is_saved_again_changes_only_with_its_cells(cell, step):
    put("time.txt", "1000000000")
    cell.record(step, setup=WORKBOOK)
    put("time.txt", "1100000000")
    cell.assert_free("")
    put("d.csv", "x\n7\n")
    assert_noticed(cell)


MEANS = "means = df.mean()\nmeans.to_csv('summary.csv')\nmeans"


@pytest.mark.parametrize(
    "steps",
    [
        [python(MEANS)],
        [python("print(open('summary.csv').read())"), python(MEANS)],
        [call("file_read", path="summary.csv"), write("summary.csv", "new")],
    ],
    ids=["unread", "read first", "file_write"],
)
def test_writing_over_an_existing_file_replays_free(cell, steps):
    put("summary.csv", "old")
    cell.record(*steps, setup=LOAD)
    written = Path("summary.csv").read_text()
    for _ in range(2):
        cell.assert_free("")
        assert Path("summary.csv").read_text() == written


@pytest.mark.parametrize("sent", ["no outputs", "the old summary", "reports", "all outputs"])
def test_a_colleagues_run_all_finishes_after_a_file_was_written_over(cell, shell, tmp_path, sent):
    put("summary.csv", "old")
    cell.record(python(MEANS), write("report.md", "The mean is 1500."), setup=LOAD)
    written = Path("summary.csv").read_text()
    assert not shell.run("%agent share study").error
    assert not shell.run("%agent report findings.md").error
    without = {"all outputs": [], "reports": ["summary.csv"]}.get(sent, ["summary.csv", "*.md"])
    with colleague(tmp_path / "there", without):
        if sent == "the old summary":
            put("summary.csv", "old")
        cell.assert_free()
        assert shell["means"].x == 1500
        assert Path("summary.csv").read_text() == written
        assert Path("report.md").read_text() == "The mean is 1500."


FOLLOW_UP = "Say that in one sentence."


def follow_up(shell, flags="", answers=None):
    return shell.run(f"%%agent {flags} --to short\n{FOLLOW_UP}", "follow-up", answers)


@pytest.fixture
def followed(api, cell, shell):
    """A cell and a follow-up below it. Calling this changes the data, and refreshes the first."""
    cell.record(python("df.x.sum()"), setup=LOAD)
    api.play(say("It is 3000."))
    assert not follow_up(shell).error

    def refresh():
        put("d.csv", "x\n1000\n7000\n")
        cell.assert_refreshed()

    return refresh


@pytest.mark.parametrize(("flags", "answers"), [("", ["r"]), (AUTO, None)], ids=["asked", "auto"])
def test_a_follow_up_below_a_refreshed_cell_is_refreshed(
    api, cell, shell, followed, flags, answers
):
    followed()
    api.play(say("It is 8000."))
    assert not follow_up(shell, flags, answers and list(answers)).error
    assert (shell["short"].text, shell["short"].stale) == ("It is 8000.", [])
    assert "8000" in api.seen()

    assert not cell.again("").error
    assert not follow_up(shell).error
    assert (shell["short"].text, shell["short"].stale, cell.requests) == ("It is 8000.", [], 0)


def test_a_kept_follow_up_is_labelled_in_the_result_and_the_export(cell, shell, followed):
    def exported(name):
        assert not follow_up(shell, "--keep").error
        assert not shell.run(f"%agent export {name}").error
        texts = [c.source for c in nbformat.read(name, 4).cells if c.cell_type == "markdown"]
        return "\n".join(texts).rpartition(FOLLOW_UP)[2]

    cell.assert_free()
    current = exported("current.ipynb")
    followed()
    kept = exported("kept.ipynb")
    assert (shell["short"].text, bool(shell["short"].stale)) == ("It is 3000.", True)
    assert "It is 3000." in kept
    assert len(kept) > len(current), "The export says no more of an old answer than a current one."
