"""Edited, re-run and deleted cells, and which conversation a notebook finds."""

import json
import os
import shutil
import time
from dataclasses import replace

import nbformat
import pytest

from ctx_magic.journal.file import Journal
from ctx_magic.notebook.frontend import FrontEnd
from tests.support.endpoint import call, say


@pytest.fixture(autouse=True)
def echo(api):
    """The model numbers its answers."""
    api.script = lambda *_: say(f"Answer {len(api.requests)}.")


def ask(shell, words, cell=None, flags=""):
    ran = shell.run(f"%%agent --to r {flags}\n{words}", cell)
    assert not ran.error
    return shell["r"].text


def history(api):
    """The user's words in the last request."""
    blocks = [b for m in api.requests[-1]["messages"] if m["role"] == "user" for b in m["content"]]
    texts = [b["text"] for b in blocks if b["type"] == "text"]
    return [text for text in texts if not text.startswith("<harness>")]


def save(name, *ids):
    cells = [nbformat.v4.new_code_cell("", id=cell) for cell in ids]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), name)
    os.utime(name, (time.time(),) * 2)  # the file system's clock lags


def test_an_edited_cell_branches_and_the_old_branch_is_kept(api, shell):
    for words in "ABC":
        ask(shell, words, words)
    ask(shell, "B, edited", "B")
    assert history(api) == ["A", "B, edited"]
    assert (ask(shell, "C", "C"), len(api.requests)) == ("Answer 3.", 4)
    assert "cells above it have changed" in shell["r"].stale[0]
    ask(shell, "D", "D")
    assert history(api) == ["A", "B, edited", "C", "D"]
    ask(shell, "C", "C")
    assert shell["r"].stale  # for as long as the answer stands
    assert [ask(shell, words, words) for words in "BC"] == ["Answer 2.", "Answer 3."]
    assert shell["r"].stale == []


def test_running_an_earlier_cell_again_keeps_the_later_turns(api, shell):
    for words in "ABAC":
        ask(shell, words, words)
    assert (history(api), len(api.requests)) == (["A", "B", "C"], 3)


def test_a_deleted_cell_leaves_the_history(api, shell):
    for words in "ABCD":
        ask(shell, words, words)
    shell.delete("D")
    ask(shell, "E", "E")
    assert history(api) == ["A", "B", "C", "E"]
    shell.delete("B")
    ask(shell, "A", "A")
    shell.restart()
    ask(shell, "A", "A")
    ask(shell, "C", "C")
    ask(shell, "F", "F")
    assert history(api) == ["A", "C", "F"]


def test_a_cell_deleted_while_no_kernel_ran_leaves_too(api, shell):
    shell.restart("a.ipynb")
    for words in "ABC":
        ask(shell, words, words)
    save("a.ipynb", "A", "C")
    shell.restart("a.ipynb")
    for words in "ACD":
        ask(shell, words, words)
    assert history(api) == ["A", "C", "D"]


def test_a_deleted_last_cell_is_not_recalled(api, shell):
    shell.restart("a.ipynb")
    for words in "AB":
        ask(shell, words, words)
    save("a.ipynb", "A")
    assert "Rewound: A" in shell.restart("a.ipynb").run("%agent rewind").text


@pytest.mark.parametrize("ids", [True, False])
def test_a_fix_with_no_error_lets_later_turns_replay(api, shell, monkeypatch, ids):
    hints = FrontEnd.hints
    monkeypatch.setattr(
        FrontEnd, "hints", lambda *a, **k: replace(hints(*a, **k), is_batch=not ids)
    )
    cells = ["%%agent\nA", "%agent fix", "%%agent --to r\nB"]
    shell.run("1 / 0")
    shell.run_all(*cells, ids=ids)
    assert not shell.restart().run_all(*cells, ids=ids).error
    assert (shell["r"].text, len(api.requests)) == ("Answer 3.", 3)


def test_two_cells_with_the_same_words_are_two_turns(api, shell):
    assert [ask(shell, "try again", cell) for cell in "12"] == ["Answer 1.", "Answer 2."]
    assert ask(shell.restart(), "try again", "2") == "Answer 2."
    shell.restart()
    assert [ask(shell, "try again") for _ in "12"] == ["Answer 1.", "Answer 2."]


def test_a_lone_later_cell_says_what_is_missing(api, shell):
    api.script = api._next_in_queue
    api.play(call("python_run", code="gap = 3"), say("Made."))
    api.play(call("python_run", code="gap + 1"), say("Four."), say("It is gone."))
    shell.restart("a.ipynb")
    ask(shell, "Make it.", "1", "--approve auto")
    ask(shell, "Use it.", "2", "--approve auto")
    assert "gap is missing" in shell.restart("a.ipynb").run("%%agent\nUse it.", "2").error
    ask(shell.restart("a.ipynb"), "Where is it?", "3")
    assert "Four." in api.seen()
    assert "no longer exist: gap" in api.seen()


def test_new_conversations_replay_each_by_itself(api, shell):
    cells = [("A", ""), ("A", "--new"), ("B", ""), ("A", "--new")]
    first = [ask(shell, words, str(n), flags) for n, (words, flags) in enumerate(cells)]
    assert history(api) == ["A"]
    shell.restart()
    assert [ask(shell, words, str(n), flags) for n, (words, flags) in enumerate(cells)] == first
    assert len(api.requests) == 4


def test_a_loop_of_prompts_in_one_cell_replays(api, shell):
    loop = "for _ in range(3): get_ipython().run_cell_magic('agent', '--to r', 'Next.')"
    for _ in range(2):
        shell.run(loop, "loop")
    assert (shell["r"].text, len(api.requests)) == ("Answer 3.", 3)


def test_rewind(api, shell):
    assert "nothing to rewind" in shell.run("%agent rewind").error
    shell.restart("a.ipynb")
    for words in "ABC":
        ask(shell, words, words)
    assert "from 1 up" in shell.run("%agent rewind 0").error
    assert "only 3" in shell.run("%agent rewind 4").error
    assert "Rewound: B" in shell.run("%agent rewind 2").text
    ask(shell.restart("a.ipynb"), "D", "D")
    assert history(api) == ["A", "D"]
    shell.run("%agent rewind 2")
    ask(shell, "E", "E")
    assert history(api) == ["E"]


def test_compacting_does_not_lose_the_later_cells(api, shell):
    api.script = api._next_in_queue
    api.play(*[call("python_run", code=f"'{n}' * 3000") for n in range(8)], say("1"), say("2"))
    cells = ["%%agent --approve auto\nOne", "%agent compact", "%%agent --to r\nTwo"]
    for _ in range(2):
        assert not shell.restart().run_all(*cells).error
    assert shell["r"].replayed


def test_two_notebooks_keep_apart(api, shell):
    save("a.ipynb", "a1", "a2")
    save("b.ipynb", "b1", "b2")
    assert ask(shell.restart("a.ipynb"), "Hello", "a1") == "Answer 1."
    assert ask(shell.restart("b.ipynb"), "Hello", "b1") == "Answer 2."
    ask(shell.restart("a.ipynb"), "More", "a2")
    assert "Answer 1." in api.seen()
    assert "Answer 2." not in api.seen()


def test_a_renamed_notebook_keeps_its_history_and_its_old_name_does_not(api, shell):
    ask(shell.restart("Untitled.ipynb"), "A", "A")
    save("thesis.ipynb", "A")
    save("Untitled.ipynb")
    ask(shell.restart("Untitled.ipynb"), "Unrelated", "U")
    assert history(api) == ["Unrelated"]
    ask(shell.restart("thesis.ipynb"), "B", "B")
    assert history(api) == ["A", "B"]


def test_a_duplicated_notebook_replays_and_then_keeps_apart(api, shell):
    save("a.ipynb", "A")
    ask(shell.restart("a.ipynb"), "A", "A")
    shutil.copy("a.ipynb", "copy.ipynb")
    assert ask(shell.restart("copy.ipynb"), "A", "A") == "Answer 1."
    ask(shell, "In the copy", "B")
    ask(shell.restart("a.ipynb"), "In the original", "C")
    assert history(api) == ["A", "In the original"]


def test_the_model_stays_through_replays_edits_and_restarts(api, shell):
    ask(shell.restart("a.ipynb"), "A", "A", "--model claude-haiku-4-5")
    ask(shell.restart("a.ipynb"), "A", "A", "--model claude-haiku-4-5")
    ask(shell, "B", "B")
    ask(shell.restart("a.ipynb"), "B, edited", "B")
    shell.restart("a.ipynb").run("%config AgentSettings.model = 'claude-sonnet-5-6'")
    ask(shell, "C", "C")
    assert [r["model"][7:] for r in api.requests] == ["haiku-4-5"] * 3 + ["sonnet-5-6"]


def test_a_torn_line_is_set_aside_and_reported(api, shell, folder):
    ask(shell, "A")
    (path,) = folder.glob("ctx_store/*/journal.jsonl")
    whole = path.read_bytes()
    path.write_bytes(whole + b'{"id":9,"par')
    assert "half written" in shell.restart().run("%%agent\nA").text
    assert path.read_bytes() == whole
    assert [p.read_bytes() for p in path.parent.glob("torn-*")] == [b'{"id":9,"par']


@pytest.mark.parametrize("fault", ["Line 3 of", "has format 99"])
def test_damage_and_a_newer_format_are_refused_by_name(api, shell, folder, fault):
    ask(shell, "A", "A")
    (path,) = folder.glob("ctx_store/*/journal.jsonl")
    lines = path.read_text().splitlines(keepends=True)
    if "format" in fault:
        lines[0] = json.dumps(json.loads(lines[0]) | {"format": 99}) + "\n"
    else:
        lines[2] = lines[2][:30] + "\n"
    path.write_text(damaged := "".join(lines) + '{"torn')
    for kernel in (lambda: shell, shell.restart):
        error = kernel().run("%%agent\nA", "A").error
        assert fault in error
        assert str(path) in error
    assert ask(shell, "A", "A", "--new") == "Answer 2."
    assert path.read_text() == damaged


def test_a_second_writer_goes_on_in_a_copy(api, shell, folder):
    ask(shell, "A")
    (path,) = folder.glob("ctx_store/*/journal.jsonl")
    before = path.read_bytes()
    with Journal(path).locked():
        assert ask(shell.restart(), "A") == "Answer 1."
        ask(shell, "B")
    assert (history(api), path.read_bytes()) == (["A", "B"], before)


def test_a_deleted_store_starts_anew(api, shell, folder):
    ask(shell, "A", "A")
    shutil.rmtree(folder / "ctx_store")
    ask(shell, "B", "B")
    assert history(api) == ["B"]
