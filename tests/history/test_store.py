"""`ctx-magic store`."""

import json
import os
import time
from pathlib import Path

import pytest
from filelock import FileLock

from ctx_magic import Agent, AgentError
from ctx_magic.cli.commands.store import prune, show
from tests.support.command import ctx_magic
from tests.support.endpoint import call, say


@pytest.fixture
def record(api, shell, folder):
    """Write a file from a notebook, or from a script. Returns the conversation's folder."""

    def record(notebook=None, path="a.md", days=0):
        known = set(folder.glob("ctx_store/*/journal.jsonl"))
        api.play(call("file_write", path=path, content="A=1"), say("Ok."))
        if notebook:
            cell = f"%%agent --approve auto\nWrite for {notebook}."
            shell.restart(notebook).run(cell, Path(notebook).stem)
        else:
            Agent(approve="auto").run("Write for a script.\x1b[2J")
        (journal,) = set(folder.glob("ctx_store/*/journal.jsonl")) - known
        then = time.time() - days * 86_400
        os.utime(journal, (then, then))
        if (marks := journal.with_name("bookmarks.json")).exists():
            marks.write_text(json.dumps(json.loads(marks.read_text()) | {"used": then}))
        return journal.parent

    return record


def test_it_shows_what_the_store_holds(record, shell, folder):
    first = record("study.ipynb")
    shell.run("%agent rate 4")
    second = record(path=".env")
    (folder / "ctx_store/guards/1-a").mkdir(parents=True)
    (folder / "ctx_store/guards/1-a/copy").write_bytes(bytes(2500))
    with (second / "journal.jsonl").open("a") as journal:
        journal.write('{"kind":"prompt", damaged')
    shown = ctx_magic("store").stdout
    for part in (first.name, "study.ipynb (not found)", "1 prompt, 1 rating", "Write for a script"):
        assert part in shown
    for part in ("file versions 3 bytes", "guards: 1 file, 2.5 kB", "1 private version"):
        assert part in shown
    assert "\x1b" not in shown


def test_nothing_is_deleted_without_the_flag(record):
    first, second = record(), record()
    said = ctx_magic("store", "prune", first.name).stdout
    assert "Write for a script" in said and "Nothing was deleted" in said and first.exists()
    assert ctx_magic("store", "prune", first.name, "--delete").returncode == 0
    assert [path for path in first.parent.iterdir() if path.is_dir()] == [second]


def test_age_prunes_only_those_whose_notebook_is_gone(record, folder):
    ages = {"gone": 40, "recent": 5, "there": 40, "renamed": 40}
    found = {name: record(f"{name}.ipynb", days=days) for name, days in ages.items()}
    found["script"] = record(days=40)
    (folder / "there.ipynb").write_text("{}")
    (folder / "other.ipynb").write_text('{"cells": [{"id": "renamed", "source": ""}]}')
    prune(older_than=30, delete=True)
    assert [name for name, path in found.items() if not path.exists()] == ["gone"]
    prune(older_than=30, scripts=True, delete=True)
    assert [name for name, path in found.items() if not path.exists()] == ["gone", "script"]


def test_a_cell_replays_after_its_versions_are_pruned(api, record, shell, folder):
    conversation = record("a.ipynb")
    (inner := conversation / "agents/worker/versions/key").parent.mkdir(parents=True)
    inner.write_text("x")
    prune(versions=True, delete=True)
    assert not list(conversation.glob("**/versions/*"))
    assert not shell.restart("a.ipynb").run("%%agent\nWrite for a.ipynb.", "a").error
    assert len(api.requests) == 2


@pytest.mark.parametrize("versions", [False, True])
def test_a_running_conversation_is_left(record, capsys, versions):
    conversation = record()
    with FileLock(conversation / "journal.lock"):
        prune(conversation.name, versions=versions, delete=True)
    assert "is running" in capsys.readouterr().out and list(conversation.glob("versions/*"))


@pytest.mark.parametrize("versions", [False, True])
def test_links_are_not_followed(record, folder, capsys, versions):
    conversation, outside = record(), folder / "outside"
    (outside / "versions").mkdir(parents=True)
    (outside / "journal.jsonl").write_text("")
    (outside / "versions/key").write_bytes(bytes(5_000_000))
    (conversation / "agents").mkdir()
    for link in ("agents/worker", "versions/link", "../linked"):
        (conversation / link).symlink_to(outside)
    show()
    assert "MB" not in capsys.readouterr().out
    with pytest.raises(AgentError, match="no conversation"):
        prune("linked", delete=True)
    prune(conversation.name, versions=versions, delete=True)
    assert (outside / "versions/key").exists() and not list(conversation.glob("versions/*"))


def test_a_private_version_goes_only_if_asked_and_no_longer_named(record):
    first, second, third = (record(path=".env") for _ in range(3))
    (version,) = Path(os.environ["JUPYTER_DATA_DIR"], "ctx_magic_versions").iterdir()
    (anothers := version.with_name("0" * 64)).write_text("of another workspace")
    prune(first.name, private=True, delete=True)
    prune(versions=True, delete=True)
    prune(second.name, third.name, private=True)
    assert version.exists()
    prune(second.name, third.name, private=True, delete=True)
    assert not version.exists() and anothers.exists()


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        ((), {}, "Name the conversations"),
        (("..",), {}, "no conversation"),
        ((), {"older_than": -1}, "number of days"),
        ((), {"scripts": True, "versions": True}, "needs --older-than"),
        (("a",), {"workspace": Path("..")}, "has no ctx_store"),
    ],
)
def test_a_wrong_request_deletes_nothing(record, names, options, expected):
    conversation = record()
    with pytest.raises(AgentError, match=expected):
        prune(*names, delete=True, **options)
    assert list(conversation.glob("versions/*"))
