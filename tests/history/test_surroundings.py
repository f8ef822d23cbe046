"""The agent reads the cells above, is told of the folder, and a replay says if they differ."""

import json

import pytest

from tests.conftest import KEY
from tests.support.endpoint import call, say

ASK = "%%agent --to r\nWhat do you see?"
PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, int(open('top.txt').read())]);"


def run_all(shell, *cells):
    """Run the cells in a new kernel. The page has no outputs, as under Run All."""
    shell.restart("a.ipynb")
    page = {f"cell-{n}": code for n, code in enumerate(cells)} | {"ask": ASK}
    for cell, code in page.items():
        shell.run(code, cell, page=page)
    return shell["r"]


def test_it_reads_code_text_and_errors_with_keys_redacted(api, shell):
    api.play(call("file_read", path="notebook:"), call("file_read", path="notebook:9"), say("Ok."))
    run_all(shell, f"print('key', '{KEY}')", "6 * 7", "1 / 0", "%%capture\nprint('un' + 'seen')")
    overview, refusal = api.results()
    for part in ("[cell 1, code]", "key [redacted", "6 * 7\n[output]\n42", "ZeroDivisionError"):
        assert part in overview
    assert "unseen" not in overview
    assert "There are 4 cells above" in refusal
    assert KEY not in api.seen()
    assert "shows the cells above" in json.dumps(api.requests[0])
    assert "6 * 7" not in json.dumps(api.requests[0])


@pytest.mark.parametrize("path", ["notebook:", "notebook:1"])
def test_a_replay_is_free_and_says_when_what_it_read_differs(api, shell, folder, path):
    (folder / "n.txt").write_text("1")
    cell = "print(open('n.txt').read(), object())"
    api.play(call("file_read", path=path), say("One."))
    run_all(shell, cell)
    (folder / "a.ipynb").write_text('{"cells": []}')
    result = run_all(shell, cell)
    assert (result.replayed, result.stale, result.unchecked) == (True, [], [])
    assert "edited, moved or deleted" in run_all(shell, "print(1)").stale[-1]
    assert bool(run_all(shell, cell, "x = 1").stale) == (path == "notebook:")
    (folder / "n.txt").write_text("2")
    assert "has another output" in run_all(shell, cell).stale[0]
    assert len(api.requests) == 2


@pytest.mark.slow
def test_it_sees_the_plot_above_with_no_help_from_the_front_end(api, kernel, folder):
    api.play(call("file_read", path="notebook:"), say("It rises."))
    for top, stale in (("2", "[]"), ("2", "[]"), ("3", "another picture")):
        (folder / "top.txt").write_text(top)
        kernel.run(PLOT, metadata={"cellId": "plot"})
        assert kernel.run(ASK, metadata={"cellId": "ask"}).status == "ok"
        assert stale in kernel.run("print(r.stale)", metadata={"cellId": "ask"}).printed
    [result] = [b for b in api.requests[1]["messages"][-1]["content"] if "tool_use_id" in b]
    assert [block["type"] for block in result["content"]].count("image") == 1
    assert len(api.requests) == 2


def test_the_briefing_lists_the_folder_and_a_replay_notices_a_new_file_of_a_kind(
    api, shell, folder
):
    for name in ("a.csv", "b.csv", "secrets.toml", ".hidden", "other.ipynb"):
        (folder / name).write_text("1")
    api.play(call("file_read", path="a.csv") + call("file_read", path="b.csv"), say("Both 1."))
    run_all(shell)
    assert "The folder has: a.csv, b.csv." in api.seen()
    (folder / "notes.txt").write_text("")
    assert run_all(shell).stale == []
    (folder / "c.csv").write_text("2")
    assert "differs in c.csv" in run_all(shell).stale[0]
    assert len(api.requests) == 2


def test_a_password_in_a_recent_cell_is_not_sent(api, shell):
    api.play(say("Yes."))
    shell.run_all(
        'host, port = "db", 5432\npassword = "Tr0ub4dor&3"', "%%agent --recent-cells 1\nGo."
    )
    assert "5432" in api.seen()
    assert "Tr0ub4dor" not in api.seen()
