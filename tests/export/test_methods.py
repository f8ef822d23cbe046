"""The inputs, dates and models in a report's methods are those of the work as it last ran."""

import json
import time
import zipfile

import pytest

from ctx_magic.export.file_format import read_export
from ctx_magic.workspace.files import digest, is_data
from tests.support.crews import results_of, submit, task_of
from tests.support.endpoint import call, say

CELL = "%%agent --approve auto\nCount."
MAP = "%%agent --approve auto --map refs.csv --schema bool\nInclude?"
COUNT = call("python_run", code="print(len(open('a.txt').read()))")


@pytest.fixture
def report(shell, folder):
    def report():
        assert not shell.run("%agent report out.md").error
        texts = [(folder / name).read_text() for name in ("out.md", "out.md.audit.md")]
        return "".join(texts).replace("\\", "")

    return report


@pytest.mark.parametrize("is_delegated", [False, True])
def test_a_replay_on_a_changed_file_vouches_for_it_only_if_it_agrees(
    api, shell, folder, report, is_delegated
):
    def script(request, blocks):
        if results_of(blocks):
            return say("Done.")
        is_lead = is_delegated and task_of(blocks) == "Count."
        return call("agent_delegate", task="Measure.") if is_lead else COUNT

    api.script = script
    (folder / "a.txt").write_text("old")
    shell.run(CELL)
    sent = len(api.requests)
    (folder / "a.txt").write_text("new")
    assert "a.txt has changed since" in report()
    assert not shell.restart().run(CELL).error and len(api.requests) == sent
    assert digest(b"new") in (text := report()) and digest(b"old") not in text
    assert "out of date" not in text and "an earlier version of a.txt" in text
    assert "will not verify" not in shell.run("%agent export run.zip").text
    assert zipfile.ZipFile("run.zip").read("a.txt") == b"new"
    (folder / "a.txt").write_text("longer")
    shell.restart().run(CELL.replace("auto", "auto --keep"))
    assert "out of date" in (text := report()) and digest(b"longer") not in text


def test_the_file_of_a_maps_records_is_an_input(api, shell, folder, report):
    api.script = lambda *_: submit(True)
    (folder / "refs.csv").write_bytes(first := b"id,title\n1,a\n")
    shell.run(MAP)
    assert digest(first) in report()
    assert "saw of: refs.csv" in shell.run("%agent share review").text
    (folder / "refs.csv").write_bytes(saved_again := b"id;title\r\n1;a\r\n")
    assert "refs.csv has changed since" in report()
    assert not shell.restart().run(MAP).error and len(api.requests) == 1
    assert digest(saved_again) in (text := report()) and "out of date" not in text
    assert "bundled: refs.csv" in shell.run("%agent export run.zip").text


def test_the_file_behind_a_mapped_variable_is_an_input(api, shell, folder, report):
    api.script = lambda *_: submit(True)
    (folder / "titles.txt").write_bytes(b"a b")
    shell.run_all("titles = open('titles.txt').read().split()", MAP.replace("refs.csv", "titles"))
    assert digest(b"a b") in report()


def test_reused_items_keep_their_model_and_their_date(api, shell, folder, report):
    api.script = lambda *_: submit(True)
    cell, began = MAP.replace("auto", "auto --worker-model claude-haiku-5-5"), time.time()
    for records in ("title\na\nb\n", "title\nb\na\n"):
        (folder / "refs.csv").write_text(records)
        shell.restart().run(cell)
    assert "language model claude-haiku-5-5, working" in (text := report())
    assert "1970-01-01" not in text and len(api.requests) == 2
    [journal] = folder.glob("ctx_store/*/journal.jsonl")
    assert all(json.loads(line)["time"] >= began for line in journal.read_text().splitlines())
    shell.run("%agent export run.ipynb")
    assert "The model claude-haiku-5-5 wrote" in read_export(folder / "run.ipynb").cells[0].source


@pytest.mark.parametrize("name", ["out.md", "out.html", "out.docx", "out.tex"])
def test_a_report_is_no_data(api, shell, folder, name):
    (folder / "a.txt").write_text("old")
    looks = call("python_run", code="import os; print(n, sorted(os.listdir()))")
    api.play(looks + call("file_read", path="."), say("Done."))
    cells = ["n = len(open('a.txt').read())", CELL, f"%agent report {name}"]
    assert not shell.run_all(*cells).error
    assert "out of date" not in shell.restart().run_all(*cells).text
    assert len(api.requests) == 2 and not is_data(str(folder / name))
    shell.run_all(f"print({name!r})", "%agent report last.md")
    assert (
        "a.txt" in (text := (folder / "last.md.audit.md").read_text()) and f"| {name}" not in text
    )
    (folder / name).write_text("My own notes.")
    assert is_data(str(folder / name))
