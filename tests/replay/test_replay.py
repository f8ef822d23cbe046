"""Replay: what comes back, what counts as a change, and what does not."""

import errno
import shutil

import pytest

from ctx_magic.journal.file import Journal
from ctx_magic.journal.store import Store
from tests.support.endpoint import call, say

AUTO = "%%agent --approve auto --to r"
LOAD = "import pandas as pd\ndf = pd.DataFrame({'mass': [1000.0, 3000.0], 'kind': ['a', 'b']})"


def python(code):
    return call("python_run", code=code)


def bash(command):
    return call("shell_run", command=command)


def write(path, content):
    return call("file_write", path=path, content=content)


def test_an_unchanged_notebook_needs_no_key(api, shell, monkeypatch, folder):
    cells = [LOAD, f"{AUTO}\nMean of `df`?", "twice = 2 * mean", f"{AUTO} --schema int\nReport."]
    api.play(python("mean = df.mass.mean(); mean"), say("It is 2000."))
    api.play(write("report.md", "2000") + python("twice"), call("result_submit", value=4000))
    assert not shell.run_all(*cells).error
    live = shell["r"]
    (folder / "report.md").unlink()
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    ran = shell.restart().run_all("scratch = 1", *cells)

    assert "Replayed from" in ran.text
    assert (shell["mean"], shell["r"].value, shell["r"].cost) == (2000, 4000, 0)
    assert (live.replayed, shell["r"].replayed, shell["r"].turns) == (False, True, live.turns)
    assert (folder / "report.md").read_text() == "2000"
    assert len(api.requests) == 4


def test_running_a_cell_again_does_not_repeat_what_the_kernel_holds(api, shell):
    api.play(python("df.mass /= 1000"), say("In kilograms."))
    cell = f"{AUTO}\nConvert the masses."
    shell.run_all(LOAD, cell, cell)
    assert (list(shell["df"].mass), shell["r"].replayed) == ([1, 3], True)
    shell.run_all(LOAD, cell, cell)
    assert (list(shell["df"].mass), len(api.requests)) == ([1, 3], 2)


def test_a_step_that_altered_its_input_is_not_run_blindly_on_a_changed_one(api, shell):
    api.play(python("df.mass /= 1000"), say("In kilograms."))
    cell = f"{AUTO}\nConvert the masses."
    shell.run_all(LOAD, cell)
    for edit in ("df['age'] = 1", "df = df[df.mass > 0]", "kept = df", "df = kept.copy()"):
        assert "Run the cell that makes df again" in shell.run_all(edit, cell).error
        assert list(shell["df"].mass) == [1, 3]
    assert not shell.run_all(LOAD.replace("3000", "5000"), cell).error
    assert (list(shell["df"].mass), len(api.requests)) == ([1, 5], 2)


@pytest.mark.parametrize("step", ["d = df", "d = tables['first']"])
def test_an_input_that_is_altered_through_another_name_is_not_altered_twice(api, shell, step):
    api.play(python(step), python("d['mass'] /= 1000"), say("In kilograms."))
    cell = f"{AUTO}\nConvert the masses."
    assert not shell.run_all(LOAD, "tables = {'first': df}", cell, cell).error
    assert list(shell["df"].mass) == [1, 3]


CHANGES = {
    "a file that was read": (call("file_read", path="data.csv"), "data.csv has changed"),
    "a file that Python opened": (python("open('data' + '.csv').read()"), "data.csv has"),
    "a file that C opened": (python("import polars; polars.read_csv('data.csv')"), "data.csv has"),
    "a search": (call("file_search", pattern=r"\d"), "data.csv has changed"),
    "the shell": (bash("cat d*"), "data.csv has changed"),
    "a variable": (python("df.mass.sum()"), "the variable df has changed"),
    "a global of a function": (python("masses().sum()"), "the variable masses has changed"),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_is_named_and_the_answer_is_refreshed(api, shell, folder, kind):
    step, expected = CHANGES[kind]
    load = "import pandas as pd\ndf = pd.read_csv('data.csv')\ndef masses(): return df.mass"
    (folder / "data.csv").write_text("mass\n1\n")
    api.play(python("first = 1"), step, say("Old answer."))
    shell.run(load)
    shell.run("%%agent\nLook.", answers=["c", "c"])
    (folder / "data.csv").write_text("mass\n7\n")

    refused = shell.restart().run_all(load, "%%agent\nLook.")
    assert expected in refused.error
    assert "Old answer" not in refused.text
    assert len(api.requests) == 3

    api.play(say("New answer."))
    agreed = shell.run("%%agent --to r\nLook.", answers=["r"])
    assert expected in agreed.questions[0]
    assert (shell["r"].text, shell["r"].replayed, len(api.requests)) == ("New answer.", False, 4)
    assert len(api.results()) == 2

    for content, answer in (("mass\n7\n", "New answer."), ("mass\n1\n", "Old answer.")):
        (folder / "data.csv").write_text(content)
        if kind != "a search" or "7" in content:  # which only running it can tell apart
            assert not shell.restart().run_all(load, "%%agent --to r\nLook.").error
            assert (shell["r"].text, shell["r"].replayed) == (answer, True)


def test_a_changed_search_does_not_repeat_a_later_change_in_place(api, shell, folder):
    api.play(call("file_search", pattern="kg"), python("df.mass /= 1000"), say("Ok."), say("Done."))
    shell.run_all(LOAD, f"{AUTO}\nConvert.")
    (folder / "units.txt").write_text("kg")
    assert "makes df again" in shell.run(f"{AUTO}\nConvert.").error
    assert not shell.run_all(LOAD, f"{AUTO}\nConvert.").error
    assert (shell["r"].text, list(shell["df"].mass)) == ("Done.", [1, 3])


def test_a_change_with_no_model_fails_by_name(api, shell, monkeypatch):
    api.play(say("Two rows."))
    shell.run_all(LOAD, f"{AUTO}\nDescribe `df`.")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    ran = shell.restart().run_all(LOAD + "[:1]", f"{AUTO}\nDescribe `df`.")
    assert "df has changed" in ran.error
    assert "ANTHROPIC_API_KEY" in ran.error
    assert shell["r"].status == "failed"


def test_a_step_whose_result_differs_is_not_run_twice(api, shell, monkeypatch):
    monkeypatch.setenv("READING", "17")
    code = "import os; runs = globals().get('runs', 0) + 1; os.environ['READING']"
    api.play(python(code), say("17."), say("18."))
    shell.run(f"{AUTO}\nRead it.")
    monkeypatch.setenv("READING", "18")
    shell.restart().run(f"{AUTO}\nRead it.")
    assert (shell["runs"], shell["r"].text) == (1, "18.")
    assert "'18'" in api.results()[0]


@pytest.mark.filterwarnings("ignore:mind")
def test_harmless_differences_are_no_change(api, shell, folder):
    steps = [
        "object()",
        "import time; t0 = time.perf_counter()",
        "print(f'took {time.perf_counter() - t0:.6f} s'); time.perf_counter() - t0",
        "%timeit -n1 -r1 1",
        "import os; os.getcwd()",
        "sorted(os.listdir())",
        "1 / 0",
        "import warnings; warnings.warn('mind')",
    ]
    api.play(*map(python, steps), call("file_read", path="."), bash("ls"), say("One."))
    api.play(python("t0 > 0"), write("out/report.md", "x"), say("Two."))
    cells = [f"{AUTO}\nOne", f"{AUTO}\nTwo"]
    (folder / "data.txt").write_text("x")
    shell.run_all(*cells)
    (folder / "Untitled.ipynb").write_text("{}")
    moved = shutil.move(folder, folder.with_name("moved"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(moved)
        assert not shell.restart().run_all(*cells).error
    assert (shell["r"].replayed, len(api.requests)) == (True, 14)


@pytest.mark.slow
def test_the_shell_is_not_run_again_but_its_files_come_back(api, shell, folder):
    api.play(bash("echo a >> log"), bash("echo b >> log"), python("open('log').read()"), say("Ok."))
    shell.run(f"{AUTO}\nLog.")
    for _ in range(2):
        assert not shell.restart().run(f"{AUTO}\nLog.").error
        assert ((folder / "log").read_text(), shell["r"].replayed) == ("a\nb\n", True)
        (folder / "log").unlink()
    (folder / "new.csv").write_text("")
    assert not shell.restart().run("%%agent --to r\nLog.").error
    assert "was not run again" in shell["r"].unchecked[0]


def test_the_conversations_own_edits_are_no_change(api, shell, folder):
    (folder / "notes.txt").write_text("one")
    (folder / "n.txt").write_text("1")
    double = "n = int(open('n.txt').read()); print(n); print(2 * n, file=open('n.txt', 'w'))"
    api.play(call("file_read", path="notes.txt"), python("open('notes.txt').read()"), say("Read."))
    api.play(call("file_edit", path="notes.txt", old="one", new="two"), python(double), say("Ok."))
    cells = [f"{AUTO}\nRead.", f"{AUTO}\nEdit."]
    shell.run_all(*cells)
    for some in (cells[:1], cells):
        assert not shell.restart().run_all(*some).error
        assert shell["r"].replayed
        assert [(folder / name).read_text() for name in ("notes.txt", "n.txt")] == ["two", "2\n"]


def test_the_users_later_edits_are_kept(api, shell, folder):
    table = python("from pathlib import Path; Path('table.csv').write_text('made')")
    api.play(write("report.md", "draft"), call("file_read", path="report.md"), table, say("Ok."))
    shell.run(f"{AUTO}\nWrite.")
    assert "Your edit" not in shell.restart().run(f"{AUTO}\nWrite.").text
    for name in ("report.md", "table.csv"):
        (folder / name).write_text("mine")
    ran = shell.restart().run(f"{AUTO}\nWrite.")
    assert shell["r"].replayed
    assert [(folder / name).read_text() for name in ("report.md", "table.csv")] == ["mine", "mine"]
    assert "Your edit of report.md, table.csv was kept" in ran.text


def test_fresh_and_shaping_settings_ask_anew(api, shell):
    api.play(say("One."), say("Two."), say("Three."))
    answers = []
    for flags in ("", "--budget 1", "--fresh", "", "--effort low", ""):
        shell.restart().run(f"{AUTO} {flags}\nHello.", "cell")
        answers.append(shell["r"].text)
    assert answers == ["One.", "One.", "Two.", "Two.", "Three.", "Two."]


def test_a_stopped_run_goes_on_and_then_replays_whole(api, shell):
    api.play(python("a = 1"), say("Halfway."), python("b = a + 1"), say("Done."))
    cell = f"{AUTO} --max-turns 2\nCount."
    assert "limit" in shell.run(cell).error
    assert not shell.run("%agent continue --approve auto --max-turns 9").error
    assert not shell.restart().run_all(cell, "%agent continue").error
    assert (shell["b"], shell["r"].text, len(api.requests)) == (2, "Done.", 4)


@pytest.mark.parametrize("again", ["%agent continue --approve auto", f"{AUTO}\nCount."])
def test_a_run_whose_end_could_not_be_written_is_no_kill(api, shell, monkeypatch, again):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill(*_):
        disk.setattr(Journal, "copy_in", full)
        disk.setattr(Store, "write", full)
        return say("Lost.")

    api.play(python("a = 1"), fill, python("b = a + 1"), say("Done."))
    with monkeypatch.context() as disk:
        assert "Make room" in shell.run(f"{AUTO}\nCount.").error
    assert not shell.run(again).error
    assert "are gone" not in api.seen()
    assert not shell.restart().run(f"{AUTO}\nCount.").error
    assert (shell["b"], shell["r"].replayed) == (2, True)


def test_continue_after_a_kill_repeats_nothing_and_exports_what_this_kernel_ran(api, shell, folder):
    api.play(python("a = 1; print(a, file=open('log', 'a'))"), python("b = 2"), say("Lost."))
    shell.restart("a.ipynb").run(f"{AUTO}\nCount.", "cell")
    (path,) = folder.glob("ctx_store/*/journal.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:-3]))  # as a kill in the second step leaves it

    api.play(python("c = 3"), say("Done."))
    cells = ["%agent continue --approve auto", "%agent export run.ipynb"]
    assert not shell.restart("a.ipynb").run_all(*cells).error
    assert "may have had effects" in api.results()[1]
    assert "Its variables are gone" in api.seen()
    assert "c = 3" in (folder / "run.ipynb").read_text()
    assert not shell.restart("a.ipynb").run(f"{AUTO}\nCount.", "cell").error
    assert (shell["c"], shell["r"].replayed, (folder / "log").read_text()) == (3, True, "1\n")


@pytest.mark.parametrize(
    "cut", [write("new.txt", "x"), bash("echo x > new.txt"), python("open('new.txt', 'w').close()")]
)
def test_a_file_that_a_killed_step_made_is_the_agents_own(api, shell, folder, cut):
    api.play(bash("true"), cut, say("Lost."), say("Done."))
    shell.run(f"{AUTO}\nGo.")
    (path,) = folder.glob("ctx_store/*/journal.jsonl")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-3]))
    (marks := path.with_name("bookmarks.json")).write_text(marks.read_text().replace("new.txt", ""))
    for _ in range(2):
        assert not shell.restart().run(f"{AUTO}\nGo.").error
    assert (shell["r"].text, shell["r"].replayed) == ("Done.", True)


def test_a_declined_step_stays_unrun(api, shell):
    api.play(python("wiped = True"), say("As you wish."))
    shell.run("%%agent\nWipe.", answers=["n"])
    assert not shell.restart().run("%%agent\nWipe.").error
    assert "wiped" not in shell.shell.user_ns


def test_fix_replays_only_for_the_same_error(api, shell):
    api.play(say("Zero."), say("No key."))
    for code, answer in (("1 / 0", "Zero."), ("{}['a']", "No key."), ("1 / 0", "Zero.")):
        shell.restart().run(code)
        assert answer in shell.run("%agent fix").text
