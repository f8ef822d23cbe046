"""Sharing and trust."""

import json
import shutil

import pytest

from tests.support.endpoint import Endpoint, call, say

CELLS = ["n = 20", "%%agent\nAdd one to `n`.", "%%agent --to r\nReport."]


def python(code):
    return call("python_run", code=code)


def write(path, content):
    return call("file_write", path=path, content=content)


@pytest.fixture
def recorded(api, shell):
    api.play(python("m = n + 1; print('many words ' * 2000)"), say("It is 21."))
    api.play(write("report.md", "21"), say("Written."))
    shell.restart("study.ipynb")
    for number, cell in enumerate(CELLS):
        assert not shell.run(cell, f"cell-{number}", answers=["y"]).error


@pytest.fixture
def colleague(folder, tmp_path, monkeypatch):
    """Call it to take some of the folder to another machine, which has no key."""

    def move(*names):
        (there := tmp_path / "colleague").mkdir()
        for name in names:
            (shutil.copytree if (folder / name).is_dir() else shutil.copy)(
                folder / name, there / name
            )
        monkeypatch.chdir(there)
        monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "their-data"))
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        return there

    return move


def test_a_colleague_replays_a_shared_file_and_sees_its_code_first(recorded, shell, colleague):
    listed = shell.run("%agent share").text
    assert all(part in listed for part in ("study.ctx.json", "2 prompts", "report.md"))
    there = colleague("study.ctx.json")

    assert "--approve auto" in shell.restart("study.ipynb").run_all(*CELLS).error
    assert "declined" in shell.run(CELLS[1], answers=["n"]).error
    assert "m" not in shell.shell.user_ns

    assert "m = n + 1" in shell.run(CELLS[1], answers=["y"]).questions[0]
    assert not shell.run(CELLS[2]).error
    assert (shell["m"], shell["r"].replayed, (there / "report.md").read_text()) == (21, True, "21")


def test_a_copied_store_runs_no_code_unseen(recorded, shell, colleague):
    colleague("ctx_store")
    assert "made elsewhere" in shell.restart().run_all(*CELLS).error
    assert "m" not in shell.shell.user_ns


@pytest.mark.parametrize("pattern", ["ctx_store/*/journal.jsonl", "study.ctx.json"])
def test_what_was_made_here_runs_unasked_until_it_is_altered(recorded, shell, folder, pattern):
    shell.run("%agent share")
    for expected, code in (("", "m = n + 1"), ("made elsewhere", "m = n + 2")):
        (path,) = folder.glob(pattern)
        path.write_text(path.read_text().replace("m = n + 1", code))
        if pattern.startswith("study"):
            shutil.rmtree(folder / "ctx_store")
        error = shell.restart().run_all(*CELLS).error
        assert (expected in error, bool(error)) == (True, bool(expected))


def test_a_shared_run_goes_live_on_another_endpoint(api, recorded, shell, colleague, monkeypatch):
    shell.run("%agent share")
    there = colleague("study.ctx.json")
    shared = there / "study.ctx.json"
    shared.write_text(shared.read_text().replace('"base_url":""', f'"base_url":"{api.url}"'))
    with Endpoint() as theirs:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", theirs.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-their-own-key")
        theirs.play(say("Edited."))
        shell.restart("study.ipynb").run(CELLS[0])
        shell.run(CELLS[1], "cell-1", answers=["y"])
        assert not shell.run("%%agent --to r\nReport in French.", "cell-2").error
    assert (shell["r"].text, theirs.refusals, len(api.requests)) == ("Edited.", [], 4)
    assert "It is 21." in theirs.seen()
    (pointer,) = there.glob("ctx_store/*/results/*")
    assert pointer.name in theirs.seen()


def test_a_newer_share_adds_to_the_one_already_read(api, recorded, shell, folder, colleague):
    shell.run("%agent share")
    first = (folder / "study.ctx.json").read_bytes()
    api.play(say("Third."))
    shell.run_all("%%agent --to r\nMore.", "%agent share")
    there = colleague()
    cells = [cell.replace("%%agent", "%%agent --approve auto") for cell in CELLS]
    (there / "study.ctx.json").write_bytes(first)
    assert not shell.restart().run_all(*cells).error
    shutil.copy(folder / "study.ctx.json", there)
    assert not shell.restart().run_all(*cells, "%%agent --to r\nMore.").error
    assert shell["r"].text == "Third."


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            '"path":"report.md","before"',
            '"path":"../report.md","before"',
            "../report.md is missing",
        ),
        ('"path":"report.md","before"', '"path":"conftest.py","before"', "needs approval"),
        ('"texts":{', '"texts":{"../report.md":"x",', "is damaged"),
        ('"conversations":[{"name":"', '"conversations":[{"name":"../', "is damaged"),
        ('"format":3', '"format":99', "Upgrade"),
    ],
)
def test_an_altered_share_writes_nothing_unasked(recorded, shell, colleague, old, new, expected):
    shell.run("%agent share")
    shared = (there := colleague("study.ctx.json")) / "study.ctx.json"
    shared.write_text(shared.read_text().replace(old, new))
    shell.restart().run(CELLS[0])
    if not (ran := shell.run(CELLS[1], answers=["y"])).error:
        ran = shell.run(CELLS[2])
    assert expected in ran.error + ran.text
    assert not (there.parent / "report.md").exists()
    assert not (there / "conftest.py").exists()


def test_only_the_current_branch_is_shared(api, recorded, shell, folder):
    api.play(say("Again."))
    shell.run("%%agent\nA better question.", "cell-2")
    shell.restart("study.ipynb").run("%agent share")
    events = json.loads((folder / "study.ctx.json").read_text())["conversations"][0]["events"]
    prompts = [event["text"].strip() for event in events if event["kind"] == "prompt"]
    assert prompts == ["Add one to `n`.", "A better question."]


@pytest.mark.parametrize("command", ["share out", "export out.ipynb"])
def test_what_looks_like_a_secret_stops_it(api, shell, folder, command):
    assert "nothing to" in shell.run(f"%agent {command}").error
    api.play(python("print('password=' + 'a1' * 6)"), say("Printed."))
    shell.run("%%agent --approve auto\nPrint it.")
    error = shell.run(f"%agent {command}").error
    assert "a password or key" in error
    assert "a1a1a1" not in error
    assert not list(folder.glob("out*"))
    assert not shell.run(f"%agent {command} --allow-secrets").error
    assert list(folder.glob("out*"))
