"""A correction stays with its record while the rows around it come, go and move."""

import json
import time

import pytest

from ctx_magic import AgentError
from ctx_magic.export.file_format import read_export
from ctx_magic.subagents.maps import corrections
from tests.support.crews import submit


@pytest.fixture
def screen(api, agent, folder):
    """Screen a CSV file that has one record for each letter. The model includes them all."""
    api.script = lambda *_: submit(True)

    def screen(letters, prompt="Include?"):
        (folder / "refs.csv").write_text("\n".join(["title", *letters]))
        return agent.map(prompt, "refs.csv", bool)

    return screen


def excluded(results, letters):
    return "".join(a for a, result in zip(letters, results, strict=True) if not result.value)


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("abde", ""),  # The record is deleted.
        ("xyabde", ""),
        ("edba", ""),
        ("abCde", "C"),  # The record is edited.
        ("xyabCde", "C"),
        ("edcba", "c"),
    ],
)
def test_a_correction_never_passes_to_another_record(screen, letters, expected):
    screen("abcde").correct(2, "value", False)
    results = screen(letters)
    assert excluded(results, letters) == expected
    assert results.prisma()["excluded"] == len(expected)
    assert bool(results.stale) == (expected == "C")


def test_a_correction_of_an_older_release_still_finds_its_changed_record(screen, folder):
    screen("abc").correct(1, "value", False)
    old = json.loads((path := folder / corrections.FILE).read_text())
    old["peers"] = list(old.pop("neighbours").values())
    del old["is_by_label"]
    path.write_text(json.dumps(old))
    assert excluded(screen("aBc"), "aBc") == "B"
    assert excluded(screen("xyz"), "xyz") == ""


def test_a_correcting_line_is_refused_once_its_number_means_another_record(screen):
    screen("abc").correct(1, "value", False)
    for letters, label, news in (("xabc", 1, "now item 2"), ("yxabc", 2, "now item 3")):
        results = screen(letters)
        with pytest.raises(AgentError, match=news):
            results.correct(label, "value", False)
        results.correct(label + 1, "value", False)
        assert excluded(results, letters) == "b"
    with pytest.raises(AgentError, match="is gone"):
        screen("ac").correct(1, "value", False)
    (other := screen("pq")).correct(1, "value", False)
    assert excluded(other, "pq") == "q"


def test_an_export_saves_the_same_table_on_a_later_day(api, shell, folder, monkeypatch):
    api.script = lambda *_: submit(7)
    cell = "%%agent --approve auto --map words --schema int --to r\nGive the size of it"
    shell.run_all("words = ['a', 'b', 'c']", cell, "r.correct(0, 'value', 1)")
    shell.restart().run_all("words = ['a', 'b', 'c']", f"{cell} now", "r.correct(1, 'value', 2)")
    cells = ["words = ['a', 'B', 'c']", f"{cell} now", "r.save('table.csv')"]
    assert not shell.restart().run_all(*cells, "%agent export run.ipynb").error
    saved = (folder / "table.csv").read_text()
    assert saved.count("recheck") == 2
    (folder / "table.csv").unlink()
    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    code = [c.source for c in read_export(folder / "run.ipynb").cells if c.cell_type == "code"]
    exec("\n".join(code), {})
    assert (folder / "table.csv").read_text() == saved
