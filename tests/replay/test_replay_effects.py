"""What turns leave in the kernel: when they are replaced, and when an earlier cell runs again."""

import pytest

from tests.support.endpoint import call, say

AUTO = "%%agent --approve auto --to r"
LOAD = "g = [10, 50, 200]"
FILTER = "g = [n for n in g if n >= 100]; scratch = 1"
TOLD = "changed g in this kernel"


def python(code):
    return call("python_run", code=code)


def filtered(api, shell, code=FILTER):
    api.play(python(code) + call("file_write", path="report.md", content="1"), say("One."))
    shell.run(LOAD)
    shell.run(f"{AUTO}\nAt least 100.", "A")


@pytest.mark.parametrize("code", [FILTER, "g.pop()", "g = [200]", "del g"])
@pytest.mark.parametrize("how", ["edit", "fresh", "delete", "rewind"])
def test_both_are_told_what_a_replaced_turn_changed(api, shell, how, code):
    filtered(api, shell, code)
    if how == "delete":
        shell.delete("A")
    if how == "rewind":
        shell.run("%agent rewind")
    api.play(say("Two."))
    cell = f"{AUTO} --fresh\nAt least 100." if how == "fresh" else f"{AUTO}\nAt least 30."
    ran = shell.run(cell, "A" if how in ("edit", "fresh") else "B")
    for text in (ran.text, api.seen()):
        assert f"{TOLD} and changed report.md on disk" in text
        assert "run the cell that makes" in text


def test_each_branch_is_told_once(api, shell):
    filtered(api, shell)
    api.play(*[say("Ok.")] * 3)
    assert TOLD in shell.run(f"{AUTO}\nAt least 30.", "A").text
    assert TOLD in shell.run(f"{AUTO}\nAt least 20.", "A").text
    assert TOLD not in shell.run(f"{AUTO}\nThanks.", "B").text
    assert api.seen().count(TOLD) == 1


def test_nothing_is_said_of_what_was_made_anew_or_is_still_in_the_line(api, shell):
    filtered(api, shell)
    api.play(python("g.append(1); scratch = 2"), say("Ok."), say("Ok."))
    assert "earlier run" not in shell.run(f"{AUTO} --new\nMore.", "B").text
    shell.run_all(LOAD, "import os; os.remove('report.md')")
    assert "earlier run" not in shell.run(f"{AUTO}\nAt least 30.", "A").text


def test_a_later_turns_edit_of_a_variable_is_no_change(api, shell):
    api.play(python("len(g)"), say("Three."), python("g.append(1)"), say("Added."))
    count, add = "%%agent --to r\nCount `g`.", f"{AUTO}\nAdd."
    shell.run(LOAD)
    shell.run(count, "A", answers=["c"])
    shell.run(add, "B")
    assert not shell.run(count, "A").error
    assert not shell.run(add, "B").error
    assert (shell["g"], len(api.requests)) == ([10, 50, 200, 1], 4)
    shell.run("g.append(2)")
    assert "g has changed" in shell.run(count, "A").error


def test_a_later_turn_does_not_hide_the_users_edit(api, shell):
    api.play(say("Three."), python("g.append(1)"), say("Added."))
    shell.run(LOAD)
    shell.run("%%agent\nCount `g`.", "A")
    shell.run("g.append(2)")
    shell.run(f"{AUTO}\nAdd.", "B")
    assert "g has changed" in shell.run("%%agent\nCount `g`.", "A").error


@pytest.mark.parametrize("name", ["r.zip", "out/r.zip", "out/r.ipynb"])
def test_an_export_is_no_change(api, shell, folder, name):
    (folder / "data.txt").write_text("x")
    looks = call("file_read", path=".") + call("file_search", pattern="x")
    api.play(call("shell_run", command="true") + looks, say("Ok."))
    assert not shell.run_all(f"{AUTO}\nLook.", f"%agent export {name}").error
    assert not shell.restart().run("%%agent\nLook.").error
    (folder / "mine.zip").write_bytes(b"PK")
    assert "mine.zip is new" in shell.restart().run("%%agent\nLook.").error


def test_an_undo_cell_undoes_again_under_run_all(api, shell, folder):
    api.play(call("file_write", path="report.md", content="1"), say("Written."))
    for _ in range(2):
        assert "Removed report.md" in shell.restart().run_all(f"{AUTO}\nWrite.", "%agent undo").text


@pytest.mark.slow
def test_a_table_in_duckdbs_own_memory_is_not_filled_twice(api, shell):
    api.play(python("duckdb.sql('insert into birds values (1)');"), say("Added."))
    shell.run("import duckdb; duckdb.sql('create or replace table birds (n int)')")
    shell.run_all(f"{AUTO}\nAdd.", f"{AUTO}\nAdd.", "rows = duckdb.sql('from birds').fetchall()")
    assert (shell["rows"], shell["r"].replayed) == ([(1,)], True)


def test_only_threads_that_work_for_a_step_are_heard(api, shell):
    shell.run(
        """
import threading, time
from concurrent.futures import ThreadPoolExecutor
over, pool = threading.Event(), ThreadPoolExecutor(1)
pool.submit(time.sleep, 0).result()
def worker():
    while not over.is_set():
        print("private"); time.sleep(0.005)
(thread := threading.Thread(target=worker)).start(); time.sleep(0.05)"""
    )
    api.play(python("pool.submit(print, 'asked for').result(); time.sleep(0.1)"), say("Ok."))
    shell.run_all(f"{AUTO}\nGo.", "over.set(); thread.join(); pool.shutdown()")
    assert "asked for" in api.results()[0] and "private" not in api.results()[0]
