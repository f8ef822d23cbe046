"""All that commit ce093b1 stored still opens. fixtures/format-2/record.py made the workspace."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.support.endpoint import say
from tests.support.others import stop_workers
from tests.support.rerun import texts

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-2"
CELLS = json.loads((FIXTURE / "cells.json").read_text())
ANSWERS = {
    "read": "They weigh 2409 g.",
    "saved": "Saved.",
    "shouted": "Copied.",
    "doubled": "That makes 68.",
    "pooled": "Squared.",
    "stamped": "Stamped.",
    "counted": "It has 2 lines.",
    "delegated": "There are two sites.",
    "edited": "Logged.",
    "reported": "Written.",
}
VARIABLES = {"total": 2409, "twice": 68, "squares": [0, 1, 4, 9], "sites": 2}


@pytest.fixture(autouse=True)
def workspace(folder):
    """It is kept as an archive because ctx_store/ hides itself from git."""
    with zipfile.ZipFile(FIXTURE / "workspace.zip") as archive:
        archive.extractall(folder)
    yield
    stop_workers()


def run_all(shell, cells=CELLS):
    ran = shell.restart("study.ipynb").run_all(*cells, ids=True)
    assert not ran.error, ran.error


@pytest.mark.slow
@pytest.mark.parametrize("source", ["the store", "the shared file"])
def test_it_replays_whole_with_no_key(api, shell, folder, monkeypatch, source):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    if source == "the store":
        (folder / "study.ctx.json").unlink()
    else:
        shutil.rmtree(folder / "ctx_store")
    before = texts(folder)
    for _ in range(2):
        run_all(shell)
        found = {
            name: (shell[name].text, shell[name].replayed, shell[name].stale) for name in ANSWERS
        }
        assert found == {name: (text, True, []) for name, text in ANSWERS.items()}
        assert [(r.value, r.replayed) for r in shell["sizes"]] == [(3, True), (4, True), (5, True)]
        assert {name: shell[name] for name in VARIABLES} == VARIABLES
        assert texts(folder) == before
    assert api.requests == []


def test_missing_outputs_come_back(api, shell, folder):
    before = texts(folder)
    for name in ("table.csv", "loud.txt", "twice.txt", "report.md"):
        (folder / name).unlink()
    run_all(shell)
    assert (texts(folder), api.requests) == (before, [])


def test_an_edited_output_is_left_alone(api, shell, folder):
    (folder / "table.csv").write_text("mine")
    run_all(shell, CELLS[:3])
    assert ((folder / "table.csv").read_text(), api.requests) == ("mine", [])


def test_refreshed_cells_can_be_refreshed_again(api, shell, folder):
    api.play(say("That makes 110."))
    (folder / "call.txt").write_text("trill")
    (folder / "nests.txt").write_text("55")
    for _ in range(2):
        run_all(shell, CELLS[:5])
        assert (shell["shouted"].text, shell["doubled"].text) == ("Copied.", "That makes 110.")
        assert (texts(folder)["loud.txt"], texts(folder)["twice.txt"]) == (b"TRILL", b"110")
    assert len(api.requests) == 1


@pytest.mark.parametrize("cells", [["pass"], CELLS], ids=["at once", "after a replay"])
def test_undo_goes_back_through_every_run_and_refresh(shell, folder, cells):
    run_all(shell, cells)
    states = [texts(folder)]
    for _ in CELLS:
        shell.run("%agent undo")
        states.append(texts(folder))

    def versions(name):
        return list(dict.fromkeys(state.get(name) for state in states))

    assert (states[1]["todo.md"], states[1].get("report.md")) == (b"Report: open\n", None)
    assert versions("weights.txt") == [b"100", b"1000"]
    assert versions("run.log") == [b"started\ncorrected\n", b"started\n"]
    assert versions("twice.txt") == [b"68", b"42", None]
    assert versions("loud.txt") == [b"SCREECH", b"HOOT", None]
    assert (versions("nests.txt"), versions("call.txt")) == ([b"34"], [b"screech"])
