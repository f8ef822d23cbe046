"""What a cell does when its data has changed: refresh, keep or ask afresh; and actions."""

import os
from pathlib import Path

import pytest

from tests.support.endpoint import say
from tests.support.plots import inline_plots
from tests.support.rerun import (
    AUTO,
    NEW,
    OLD,
    Rerun,
    bash,
    files,
    needs_bubblewrap,
    put,
    python,
    write,
)

READ = "n = int(open('n.txt').read()); n"
SAVE = "from pathlib import Path; Path('out.txt').write_text(str(2 * n));"
APPEND = "with open('run.log', 'a') as log: print(n, file=log)"


@pytest.fixture
def cell(api, shell):
    with inline_plots():
        yield Rerun(api, shell)


@pytest.fixture(autouse=True)
def data(folder):
    put("n.txt", "4100")


def text(path):
    return Path(path).read_text()


def calls(api):
    """The arguments of the calls in the last request."""
    parts = [part for m in api.requests[-1]["messages"] for part in m["content"]]
    return [part["input"] for part in parts if isinstance(part, dict) and "input" in part]


@pytest.mark.parametrize("restart", [True, False])
def test_ten_steps_refresh_in_one_request(api, cell, shell, restart):
    codes = [READ, *(f"m{k} = n + {k}; m{k}" for k in range(1, 10))]
    cell.record(*map(python, codes))
    put("n.txt", "5200")
    cell.assert_refreshed(restart)
    assert [arguments["code"] for arguments in calls(api)] == codes
    assert all(str(5200 + k) in result for k, result in enumerate(api.results()))
    assert OLD in api.seen().rpartition("<harness>")[2]
    assert shell["m9"] == 5209

    assert not cell.again().error
    assert (cell.result.text, cell.result.replayed, cell.requests) == (NEW, True, 0)


def test_a_report_is_rewritten_in_three_requests_and_undo_brings_the_old_one_back(api, cell, shell):
    cell.record(python(READ), python(SAVE), write("report.md", "It is 4100."))
    put("n.txt", "5200")
    api.play(write("report.md", "It is 5200."))
    assert not cell.again().error
    assert (text("report.md"), text("out.txt"), cell.result.text) == ("It is 5200.", "10400", NEW)
    assert cell.requests <= 3
    assert not shell.run("%agent undo").error
    assert (text("report.md"), text("out.txt")) == ("It is 4100.", "8200")


def test_outputs_alone_are_refreshed_with_no_request(cell):
    cell.record(python(f"{READ};"), python(SAVE))
    put("n.txt", "5200")
    for _ in range(2):
        assert not cell.again().error
        assert (text("out.txt"), cell.requests) == ("10400", 0)
        assert (cell.result.text, cell.result.stale) == (OLD, [])


def test_a_refresh_keeps_an_output_that_the_user_has_edited(cell):
    cell.record(python(READ), python(SAVE))
    put("n.txt", "5200")
    put("out.txt", "mine")
    cell.again()
    assert text("out.txt") == "mine"


@pytest.mark.parametrize(
    "step", [python(SAVE), write("out.txt", "8200"), bash("printf 8200 >out.txt")]
)
def test_a_missing_output_is_restored(cell, step):
    cell.record(python(READ), step)
    os.remove("out.txt")
    cell.assert_free()
    assert text("out.txt") == "8200"


@pytest.mark.parametrize(
    "step",
    [
        python("assert n < 5000, 'too many'"),
        python(APPEND),
        python("sent = n", once=True),
        bash("cat n.txt >> run.log"),
        python("share = 4100 / 2"),
    ],
    ids=["a failure", "an append", "once", "a command", "a repeated value"],
)
def test_a_refresh_goes_live_at_a_step_that_it_cannot_take(api, cell, shell, folder, step):
    put("run.log", "")
    cell.record(python(READ), step, python("later = True"))
    put("n.txt", "5200")
    before = files(folder)
    cell.assert_refreshed()
    assert "5200" in api.results()[0]
    assert not {"later", "sent", "share"} & shell.shell.user_ns.keys()
    assert files(folder) == before


def test_the_model_sees_the_failure_and_may_mend_it(api, cell, shell):
    cell.record(python(READ), python("assert n < 5000, 'too ' + 'many'"))
    put("n.txt", "5200")
    api.play(python("mended = n"))
    assert not cell.again().error
    assert "too many" in api.results()[1]
    assert (shell["mended"], cell.result.text) == (5200, NEW)


@pytest.mark.parametrize(
    "draw", ["import random; random.random()", "import numpy; numpy.random.default_rng().random(3)"]
)
def test_unseeded_draws_are_not_paid_for_on_every_run(cell, draw):
    cell.record(python(draw))
    assert not cell.again().error
    answer = cell.result.text
    assert cell.requests <= 1
    assert answer == NEW or cell.result.stale + cell.result.unchecked
    for _ in range(2):
        assert not cell.again().error
        assert (cell.result.text, cell.requests) == (answer, 0)
        assert cell.result.stale + cell.result.unchecked


def test_an_altered_input_must_be_made_again_before_a_refresh(cell, shell):
    cell.record(python(READ), python("masses[0] //= 10"), setup="masses = [1000]")
    put("n.txt", "5200")
    assert "masses" in cell.again(restart=False).error
    assert (shell["masses"], cell.requests) == ([100], 0)
    shell.run("masses = [1000]", "setup")
    cell.assert_refreshed(restart=False)
    assert shell["masses"] == [100]


@pytest.mark.parametrize("cause", ["refreshed", "edited"])
def test_a_cell_below_a_changed_one_keeps_its_answer_with_a_label(api, cell, shell, cause):
    below = f"%%agent {AUTO} --to below\nAnd six times seven?"
    cell.record(python(READ))
    api.play(python("6 * 7"), say("It is 42."))
    shell.run(below, "below")
    if cause == "edited":
        cell.prompt = "Go, but briefly."
    else:
        put("n.txt", "5200")
    assert not cell.again().error
    sent = len(api.requests)
    assert not shell.run(below, "below").error
    assert (cell.result.text, shell["below"].text, len(api.requests)) == (NEW, "It is 42.", sent)
    assert shell["below"].stale


@needs_bubblewrap
def test_a_confined_command_is_run_again_and_compared(api, cell):
    cell.record(bash("cat $(echo n).t?t | wc -c"), flags="")
    put("n.txt", "5200")
    cell.assert_free("")
    put("n.txt", "5" * 77)
    assert not cell.again("", answers=["r"]).error
    assert (cell.result.text, cell.requests) == (NEW, 1)
    assert "77" in api.results()[0]


# The choice


@pytest.fixture
def changed(cell):
    """A cell that was approved under `ask`, and whose data has since changed."""
    cell.record(python(READ), python(SAVE), flags="", answers=["c"])
    put("n.txt", "5200")
    return cell


def test_r_refreshes(api, changed):
    ran = changed.again("", answers=["r"])
    assert ["n.txt" in question for question in ran.questions] == [True]
    assert (changed.result.text, changed.requests, text("out.txt")) == (NEW, 1, "10400")
    assert "5200" in api.results()[0]


def test_a_asks_afresh(api, changed):
    assert len(changed.again("", answers=["a"]).questions) == 1
    assert (changed.result.text, changed.requests, api.results()) == (NEW, 1, [])
    assert OLD not in api.seen()


@pytest.mark.parametrize(
    ("flags", "answers"), [("", ["k"]), ("--keep", None), (f"--keep {AUTO}", None)]
)
def test_a_kept_answer_is_labelled_and_hides_no_later_refresh(changed, flags, answers):
    ran = changed.again(flags, answers=answers)
    assert (ran.error, changed.result.text, changed.requests) == ("", OLD, 0)
    assert "n.txt" in " ".join(changed.result.stale)
    assert "n.txt" in ran.text
    assert text("out.txt") == "8200"
    changed.assert_refreshed()


def test_keep_labels_nothing_when_nothing_has_changed(cell):
    cell.record(python(READ))
    cell.assert_free(f"--keep {AUTO}")
    assert cell.result.unchecked == []


def test_with_nobody_to_ask_the_cell_fails_and_names_the_change(changed):
    ran = changed.again("")
    assert "n.txt" in ran.error
    assert OLD not in ran.text
    assert (changed.requests, text("out.txt")) == (0, "8200")


def test_with_no_key_the_change_is_named_first_and_keep_still_works(changed, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    ran = changed.again()
    assert "n.txt" in ran.error.partition("download")[0]
    assert "ANTHROPIC_API_KEY" in ran.error
    assert OLD not in ran.text
    assert not changed.again("--keep").error
    assert (changed.result.text, bool(changed.result.stale)) == (OLD, True)


# Actions


@pytest.mark.parametrize("step", [python(APPEND), bash("echo 4100 >> run.log")])
def test_redo_alone_runs_an_action_again(cell, step):
    put("run.log", "")
    cell.record(python(READ), step)
    cell.assert_free()
    assert text("run.log") == "4100\n"
    assert not cell.again(f"--redo {AUTO}").error
    assert (text("run.log"), cell.requests) == ("4100\n" * 2, 0)
    cell.assert_free()
    assert text("run.log") == "4100\n" * 2


def test_a_step_marked_once_is_not_repeated_but_its_small_variables_come_back(
    cell, shell, monkeypatch
):
    monkeypatch.setenv("ORDERS", "")
    order = python("import os; os.environ['ORDERS'] += 'x'; receipt = 77", once=True)
    cell.record(order, python("receipt + 1"))
    for restart in (True, False):
        cell.assert_free(restart=restart)
        assert (os.environ["ORDERS"], shell["receipt"]) == ("x", 77)
    assert not cell.again(f"--redo {AUTO}").error
    assert os.environ["ORDERS"] == "xx"


def test_a_later_step_that_needs_more_of_an_action_stops_and_says_so(cell, monkeypatch):
    monkeypatch.setenv("ORDERS", "")
    # The tests' own output may go to a file, which a generator could be writing to.
    monkeypatch.setattr("ctx_magic.execution.tracing.handles.open_for_writing", lambda root: [])
    order = "import os; os.environ['ORDERS'] += 'x'; tickets = (k for k in range(3))"
    cell.record(python(order, once=True), python("next(tickets)"))
    ran = cell.again()
    assert "tickets" in ran.error or "--redo" in ran.error
    assert (os.environ["ORDERS"], cell.requests) == ("x", 0)


@pytest.mark.parametrize(
    "code",
    [
        "{} = 1",
        "for {} in range(2): pass",
        "import json as {}",
        "def {}(): pass",
        "a, *{} = 1, 2",
        "del {}",
    ],
)
def test_an_approval_names_the_users_variables_that_the_code_would_rebind(api, shell, code):
    def mentions(setup):
        api.play(python(code.format("cohort") + "\nlen(sites)"), say("Declined."))
        shell.restart().run(setup)
        (question,) = shell.run("%%agent --fresh\nGo.", answers=["n"]).questions
        return question.count("cohort"), question.count("sites")

    assert mentions("pass") == (1, 1)
    rebound, only_read = mentions("cohort, sites = [1], [2]")
    assert (rebound > 1, only_read) == (True, 1)


def test_a_slow_cell_follows_a_refresh_of_the_cell_that_makes_its_input(
    api, shell, folder, monkeypatch
):
    monkeypatch.setattr("ctx_magic.replay.cell_replay.SLOW", -1)
    cells = ["raw = [1, 2]", f"%%agent {AUTO}\nClean.", f"%%agent {AUTO} --to r\nAdd up."]
    api.play(python("kept = raw[:]; kept"), say("Clean."), python("n = sum(kept); n"), say("3."))
    shell.run_all(*cells, ids=True)
    assert "still holds its results" in shell.run_all(*cells, ids=True).text

    api.play(say("Cleaner."), say("7."))
    shell.run_all("raw = [3, 4]", cells[1], ids=True)
    shell.run(cells[2], "cell-2")
    assert (shell["n"], shell["r"].text) == (7, "7.")


def test_a_report_marks_an_answer_whose_input_a_cell_above_has_changed(api, shell, folder):
    page = {"a": "raw = [1, 2]", "b": f"%%agent {AUTO}\nClean.", "c": f"%%agent {AUTO}\nAdd up."}
    page["d"] = "%agent report r.md"
    api.play(python("kept = raw[:]; kept"), say("Clean."), python("sum(kept)"), say("3."))
    api.play(say("Cleaner."))
    for cell in "abc":
        shell.run(page[cell], cell, page=page)
    page["a"] = "raw = [3, 4]"
    for cell in "abd":
        assert not shell.run(page[cell], cell, page=page).error
    assert "the variable kept has changed" in " ".join((folder / "r.md").read_text().split())
