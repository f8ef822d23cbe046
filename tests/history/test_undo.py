"""Undo reaches every file write, whatever became of its turn."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from ctx_magic import Agent
from tests.support.endpoint import call, say

AUTO = "%%agent --approve auto"
UNDO = "%agent undo"
BINARY = random.Random(0).randbytes(2000)


def python(code):
    return call("python_run", code=code)


def write(path, content):
    return call("file_write", path=path, content=content)


def edit(path, old, new):
    return call("file_edit", path=path, old=old, new=new)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def cut(journal, kind):
    """Leave the journal as a kill would, just before its last event of this kind."""
    lines = journal.read_bytes().splitlines(keepends=True)
    last = max(n for n, line in enumerate(lines) if json.loads(line)["kind"] == kind)
    journal.write_bytes(b"".join(lines[:last]))


@pytest.fixture
def raw(folder):
    (path := folder / "raw.csv").write_text("raw")
    return path


def test_undo_goes_back_a_turn_at_a_time(api, shell, folder):
    (folder / "notes.txt").write_bytes(b"one\r\n")
    api.play(edit("notes.txt", "one", "two"), edit("notes.txt", "two", "three"), say("Ok."))
    api.play(
        write("out/new.md", "new") + edit("notes.txt", "three", "four"), say("Ok."), say("Hi.")
    )
    shell.restart("a.ipynb").run_all("%%agent\nOne", "%%agent\nTwo", "%%agent\nHello")

    assert "Removed out/new.md" in shell.restart("a.ipynb").run("%agent undo").text
    assert (folder / "notes.txt").read_bytes() == b"three\r\n"
    assert not (folder / "out/new.md").exists()
    shell.run("%agent undo")
    assert (folder / "notes.txt").read_bytes() == b"one\r\n"
    assert "nothing to undo" in shell.run("%agent undo").error
    api.play(say("I see."))
    shell.run("%%agent\nAnd now?")
    assert "undid your changes to notes.txt" in api.seen()


@pytest.mark.parametrize("fate", ["edited", "fresh", "deleted", "rewound", "new", "killed"])
def test_whatever_became_of_the_turn(api, shell, folder, raw, fate):
    api.play(write("raw.csv", "spoiled"), say("Ok."))
    shell.restart("a.ipynb").run("%%agent\nGo.", "one")
    if fate == "deleted":
        shell.delete("one")
    elif fate == "rewound":
        shell.run("%agent rewind")
    elif fate == "killed":
        cut(next(folder.glob("ctx_store/*/journal.jsonl")), "observation")
    else:
        api.play(say("Nothing."))
        cell = "%%agent\nStop." if fate == "edited" else f"%%agent --{fate}\nGo."
        assert not shell.run(cell, "one").error
    assert "Restored raw.csv" in shell.restart("a.ipynb").run(UNDO).text
    assert raw.read_text() == "raw"
    assert "nothing to undo" in shell.run(UNDO).error


def test_scripts_and_maps_are_reached_but_not_another_notebook(api, shell, folder, raw):
    api.play(write("raw.csv", "run"), say("Ok."), write("raw.csv", "map"), say("Ok."))
    api.play(write("b.md", "b"), say("Ok."))
    Agent().run("Go.")
    Agent().map("Go.", ["item"])
    shell.restart("b.ipynb").run("%%agent\nOther.", "b")
    (folder / "b.ipynb").write_text('{"cells": []}')
    shell.restart("a.ipynb")
    for expected in ("run", "raw"):
        shell.run(UNDO, "undo")
        assert raw.read_text() == expected
    assert "nothing to undo" in shell.run(UNDO, "undo").error
    assert "nothing to undo" in shell.restart().run(UNDO).error
    assert (folder / "b.md").exists()


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_workers_write_is_undone(api, shell, folder, raw, is_killed):
    api.play(write("raw.csv", "spoiled"), say("Ok."))
    Agent().map("Go.", ["item"])
    if is_killed:
        cut(journal := next(folder.glob("ctx_store/*/journal.jsonl")), "child")
        cut(next(journal.parent.glob("agents/*/journal.jsonl")), "observation")
        shutil.rmtree(journal.with_name("versions"))
    shell.run(UNDO)
    assert raw.read_text() == "raw"


def test_code_is_undone_and_the_users_edit_stays(api, shell, folder, raw):
    (folder / "gone.txt").write_text("gone")
    (folder / "old.txt").write_text("moved")
    raw.chmod(0o751)
    code = "import os; x = open('raw.csv', 'a').write('!'); os.remove('gone.txt')"
    moving = call("shell_run", command="mv old.txt new.txt; echo d > d.txt")
    api.play(write("a.md", "a"), python(code), moving, say("Ok."))
    before = contents(folder)
    shell.run(f"{AUTO}\nGo.")
    (folder / "a.md").write_text("mine")
    said = shell.run(UNDO).text
    assert contents(folder) == before | {"a.md": b"mine"}
    assert raw.stat().st_mode & 0o777 == 0o751
    assert (folder / "gone.txt").stat().st_mode & 0o777 == 0o600
    assert "Left a.md" in said and re.search("These changed: .*x", said)
    kept = re.search(r"Restored raw.csv.* (ctx_store/\S+)\.", said)[1]
    assert (folder / kept).read_text() == "raw!"


def test_a_new_file_stays_if_a_removed_one_cannot_come_back(api, shell, folder, raw):
    code = "import os; open('new.csv', 'w').write(open('raw.csv').read() * 2); os.remove('raw.csv')"
    api.play(python(code), say("Ok."))
    shell.run(f"{AUTO}\nGo.")
    shutil.rmtree(next(folder.glob("ctx_store/*/versions")))
    said = shell.run(UNDO).text
    assert "Cannot restore raw.csv" in said and "Left new.csv" in said
    assert contents(folder) == {"new.csv": b"rawraw"}
    assert "nothing to undo" in shell.run(UNDO).error


def test_a_new_link_does_not_cost_its_target(api, shell, folder, raw):
    api.play(call("shell_run", command="ln -s raw.csv link.csv"), say("Ok."))
    shell.run(f"{AUTO}\nGo.")
    assert "it is a link" in shell.run(UNDO).text
    assert raw.read_text() == "raw"


@pytest.mark.parametrize("printed", ["", "; print(text)"], ids=["quiet", "revised"])
def test_a_refresh_is_undone_before_its_run(api, shell, folder, raw, printed):
    code = f"text = open('raw.csv').read(); _ = open('out.txt', 'w').write(text){printed}"
    api.play(python(code), say("Ok."), *([say("Revised.")] if printed else []))
    shell.restart("a.ipynb").run(f"{AUTO}\nCopy.", "one")
    raw.write_text("newer")
    assert not shell.restart("a.ipynb").run(f"{AUTO}\nCopy.", "one").error
    assert (folder / "out.txt").read_text() == "newer"
    shell.run(UNDO)
    assert (folder / "out.txt").read_text() == "raw"
    shell.run(UNDO)
    assert contents(folder) == {"raw.csv": b"newer"}


def test_what_a_replay_brings_back_is_undone_again(api, shell, folder):
    api.play(write("r.md", "one"), say("Ok."), edit("r.md", "one", "two"), say("Ok."))
    for _ in range(2):
        shell.restart("a.ipynb").run_all("%%agent\nOne", "%%agent\nTwo", ids=True)
        for expected in ({"r.md": b"one"}, {}):
            shell.run(UNDO)
            assert contents(folder) == expected
    assert "nothing to undo" in shell.run(UNDO).error


@pytest.mark.parametrize("seed", range(4))
def test_undo_retraces_the_folders_history(api, shell, folder, seed):
    draw, history = random.Random(seed), []
    (folder / "a.txt").write_text("0")
    for number in range(6):
        history.append(contents(folder))
        name, text = draw.choice(["a.txt", "b.txt"]), draw.choice("01")
        removal = python(f"import pathlib; pathlib.Path('{name}').unlink(missing_ok=True)")
        appending = call("shell_run", command=f"printf {text} >> {name}")
        api.play(draw.choice([write(name, text), removal, appending]), say("Ok."))
        if draw.random() < 0.5:
            Agent(approve="auto").run("Go.")
        else:
            shell.run(f"{AUTO}\nStep {number}.", draw.choice("xy"))
    for expected in reversed(history):
        shell.run(UNDO)
        assert contents(folder) == expected
    assert "nothing to undo" in shell.run(UNDO).error


def test_a_continued_run_is_undone_as_one_even_after_a_rename(api, shell, folder, raw):
    api.play(write("raw.csv", "one"), say("Halfway."), write("raw.csv", "two"), say("Done."))
    shell.restart("a.ipynb").run("%%agent --max-turns 2\nGo.", "one")
    assert not shell.run("%agent continue --max-turns 9", "two").error
    (folder / "b.ipynb").write_text(saved := '{"cells": [{"id": "one", "source": ""}]}')
    shell.restart("b.ipynb").run(UNDO, "three")
    assert contents(folder) == {"raw.csv": b"raw", "b.ipynb": saved.encode()}
    assert "nothing to undo" in shell.run(UNDO, "three").error


def test_a_secrets_version_is_not_said_to_be_in_the_store(api, shell, folder):
    (folder / ".env").write_text("A=1")
    api.play(write(".env", "A=2"), say("Ok."))
    shell.run(f"{AUTO}\nGo.")
    said = shell.run(UNDO).text
    assert (folder / ".env").read_text() == "A=1"
    assert "ctx_store" not in said and not list(folder.glob("ctx_store/*/versions/*"))


def test_a_foreign_journal_restores_nothing_that_may_get_run(api, shell, folder, monkeypatch):
    (folder / "job.py").write_text("old")
    api.play(write("job.py", "new") + write("a.md", "a"), say("Ok."))
    Agent(approve="auto").run("Go.")
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(folder.parent / "another-machine"))
    assert "made elsewhere" in shell.run(UNDO).text
    assert contents(folder) == {"job.py": b"new"}


def test_a_running_conversation_is_not_undone(api, shell, folder, raw):
    api.play(write("raw.csv", "spoiled"), say("Ok."))
    (agent := Agent()).run("Go.")
    with FileLock(agent.conversation.journal.path.with_suffix(".lock")):
        assert "is running" in shell.run(UNDO).error
    assert raw.read_text() == "spoiled"


@pytest.mark.parametrize("was_undone", [False, True])
def test_format_1(shell, folder, was_undone):
    store = folder / "ctx_store/old"
    shutil.copytree(Path(__file__).parents[1] / "fixtures/journal-1", store)
    (store / "bookmarks.json").unlink()
    if was_undone:
        (store / "undone.json").write_text("[17]")
    else:
        (folder / "mean.txt").write_text("4")
        assert "Removed mean.txt" in shell.run(UNDO).text
    assert "nothing to undo" in shell.run(UNDO).error


@pytest.mark.parametrize(
    ("data", "mode", "reason"),
    [(b"raw", 0o444, "read-only"), (BINARY, 0o644, "binary")],
    ids=["read-only", "binary"],
)
def test_writing_over_a_read_only_or_binary_file_asks(api, shell, raw, data, mode, reason):
    raw.write_bytes(data)
    raw.chmod(mode)
    for answer, expected in (("n", data), ("y", b"new")):
        api.play(write("raw.csv", "new"), say("Ok."))
        (question,) = shell.run(f"%%agent\nWrite, {answer}.", answers=[answer]).questions
        assert reason in question and raw.read_bytes() == expected
    shell.run(UNDO)
    assert (raw.read_bytes(), os.stat(raw).st_mode & 0o777) == (data, mode)
