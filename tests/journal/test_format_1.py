"""All that commit 52fd48a stored still opens. fixtures/format-1/record.py made the workspace."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from ctx_magic import Agent
from tests.support.command import ctx_magic
from tests.support.crews import item_of, submit
from tests.support.endpoint import say
from tests.support.plots import INLINE, inline_plots
from tests.support.rerun import texts

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-1"
CELLS = json.loads((FIXTURE / "cells.json").read_text())
ANSWERS = {
    "plotted": "They weigh 2409 g.",
    "rounded": "The table is in kilograms.",
    "read": "Night and dawn.",
    "delegated": "There are two sites.",
    "edited": "Logged.",
    "reported": "Written.",
}
LOG = "started\ncorrected\n"


@pytest.fixture(autouse=True)
def workspace(folder):
    """It is kept as an archive because ctx_store/ hides itself from git."""
    with zipfile.ZipFile(FIXTURE / "workspace.zip") as archive:
        archive.extractall(folder)
    with inline_plots():
        yield


def run_all(shell, cells=CELLS, ids=True):
    shell.restart("study.ipynb").run(INLINE)
    return shell.run_all(*cells, ids=ids)


@pytest.mark.parametrize("ids", [True, False], ids=["ids", "no ids"])
@pytest.mark.parametrize("source", ["the store", "the shared file"])
def test_it_replays_whole_with_no_key(api, shell, folder, monkeypatch, source, ids):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    if source == "the store":
        (folder / "study.ctx.json").unlink()
    else:
        shutil.rmtree(folder / "ctx_store")
    before = texts(folder)
    for _ in range(2):
        assert not run_all(shell, ids=ids).error
        assert {name: shell[name].text for name in ANSWERS} == ANSWERS
        assert all(shell[name].replayed for name in ANSWERS)
        assert [(r.value, r.replayed) for r in shell["sizes"]] == [(3, True), (4, True), (5, True)]
        assert (shell["total"], shell["sites"]) == (2409, 2)
        assert texts(folder) == before
    assert api.requests == []


def test_an_unchanged_notebook_is_not_called_stale(shell):
    assert not run_all(shell).error
    assert {name: shell[name].stale for name in ANSWERS} == {name: [] for name in ANSWERS}


def test_missing_outputs_come_back(api, shell, folder):
    before = texts(folder)
    for name in ("table.csv", "report.md"):
        (folder / name).unlink()
    assert not run_all(shell).error
    assert (texts(folder), api.requests) == (before, [])


@pytest.mark.parametrize("log", [LOG, "started\n", LOG + "mine\n"])
def test_a_command_is_never_run_again(api, shell, folder, log):
    api.script = lambda *_: say("Revised.")
    (folder / "run.log").write_text(log)
    assert not run_all(shell).error
    assert (folder / "run.log").read_text() == log
    assert (folder / "weights.txt").read_text() == "100"


CHANGES = {
    "a variable": ("birds.csv", "bird,mass\nowl,901\n", "plotted"),
    "a file that was read": ("notes/owl.txt", "The owl sleeps.\n", "read"),
    "a listing": ("notes/heron.txt", "The heron waits.\n", "read"),
    "a search": ("notes/wren.txt", "The wren sings at dusk.\n", "read"),
    "a delegate's file": ("sites.txt", "marsh\nwood\nshore\n", "delegated"),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_changed_data_is_noticed(api, shell, folder, kind):
    path, text, name = CHANGES[kind]
    api.script = lambda *_: say("Revised.")
    (folder / path).write_text(text)
    last = next(number for number, cell in enumerate(CELLS) if f"--to {name}\n" in cell)
    assert not run_all(shell, CELLS[: last + 1]).error
    assert (shell[name].text, shell[name].replayed) == ("Revised.", False)


def test_finished_map_items_are_reused_until_their_files_change(api, folder):
    api.script = lambda request, blocks: say(f"New {item_of(blocks)}.")
    results = Agent(approve="auto").map("Quote its note.", ["owl", "wren"])
    assert ([result.replayed for result in results], api.requests) == ([True, True], [])
    assert "The owl hunts at night." in results[0].text
    assert "The wren sings at dawn." in results[1].text

    (folder / "notes/wren.txt").write_text("The wren is silent.\n")
    results = Agent(approve="auto").map("Quote its note.", ["owl", "wren", "heron"])
    assert results[0].replayed
    assert [result.text for result in results[1:]] == ["New wren.", "New heron."]


def test_a_map_cell_asks_only_for_its_new_item(api, shell):
    cells = [CELLS[0].replace("'heron'", "'heron', 'kestrel'"), *CELLS[1:6]]
    api.script = lambda request, blocks: submit(len(item_of(blocks) or ""))
    assert not run_all(shell, cells).error
    assert ([result.value for result in shell["sizes"]], len(api.requests)) == ([3, 4, 5, 7], 1)


def test_ratings_and_picks_are_listed(shell):
    ratings = shell.run("%agent rate").text
    assert "★★★★☆" in ratings
    assert "Write it up." in ratings
    picks = shell.run("%agent compare").text
    assert all(part in picks for part in ("a tie", "plain", "formal", "Greet me."))


def test_the_conversation_goes_on_with_its_history(api, shell):
    api.play(say("Nothing more."))
    assert not run_all(shell, [*CELLS, "%%agent --approve auto\nWhat else?"]).error
    assert all(answer in api.seen() for answer in ANSWERS.values())


@pytest.mark.parametrize("cells", [["pass"], CELLS], ids=["at once", "after a replay"])
def test_undo_restores_the_last_turns_files(shell, folder, cells):
    assert not run_all(shell, cells).error
    if cells is CELLS and os.name == "nt":  # The replay wrote a table with other line ends.
        assert "table.csv" in shell.run("%agent undo").text
    assert not shell.run("%agent undo").error
    assert (folder / "todo.md").read_text() == "Report: open\n"
    assert not (folder / "report.md").exists()


@pytest.mark.slow
def test_the_export_verifies_until_its_input_changes(folder):
    verified = ctx_magic("verify", "export.ipynb")
    assert verified.returncode == 0, verified.stdout + verified.stderr
    (folder / "birds.csv").write_text("bird,mass\nowl,901\n")
    refused = ctx_magic("verify", "export.ipynb")
    assert refused.returncode == 1
    assert "birds.csv" in refused.stdout + refused.stderr
