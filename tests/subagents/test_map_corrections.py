"""A correction stays with its record while the rows around it come, go and move."""

import json
import re
import time

import pytest

from ctx_magic import AgentError
from ctx_magic.export.file_format import read_export
from ctx_magic.subagents.maps import corrections
from tests.support.crews import item_of, results_of, submit
from tests.support.endpoint import call, say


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


def test_a_correction_follows_a_renamed_file_and_not_its_old_name(api, agent, folder):
    api.script = lambda *_: submit(7)
    (folder / "1.txt").write_text("Smith")
    agent.map("Size?", "*.txt", int).correct("1.txt", "value", 82)
    (folder / "1.txt").rename("2.txt")
    (folder / "1.txt").write_text("Jones")
    assert agent.map("Size?", "*.txt", int).to_frame().value.to_dict() == {"1.txt": 7, "2.txt": 82}


def test_a_later_cell_gets_the_corrected_results_and_is_labelled_by_newer_ones(api, shell):
    def script(request, blocks):
        if item_of(blocks):
            return submit(7)
        if results_of(blocks):
            return say("Read.")
        files = re.findall(r"ctx_store/\S+\.jsonl", "\n".join(block.text for block in blocks))
        return call("file_read", path=files[-1])

    def run_all(correction):
        cells = ["words = ['a', 'b']", "%%agent --map words --schema int --to found\nSize?"]
        assert not shell.restart().run_all(*cells, correction, "%%agent --to r\nSum up.").error
        return shell["r"].stale

    api.script = script
    run_all("found.correct(1, 'value', 82)")
    assert re.findall(r'"done", "value": (\d+)', api.results()[-1]) == ["7", "82"]
    sent = len(api.requests)
    assert run_all("found.correct(0, 'value', 7)") == []  # It only accepts the model's value.
    [news] = run_all("found.correct(0, 'value', 9)")
    assert "were corrected" in news and len(api.requests) == sent


def test_a_correction_of_a_duplicate_counts_for_its_work(screen):
    title = "Zinc in the treatment of Wilson's disease in children"
    results = screen([title, "Another", title.upper()])
    results.correct(2, "value", False)
    assert [results.prisma()[name] for name in ("duplicates", "excluded", "included")] == [1, 1, 1]


def test_a_shared_file_has_no_corrections_of_other_items(api, agent, shell, folder):
    api.script = lambda *_: submit("Nobody")
    for name in ("private.txt", "public.txt"):
        (folder / name).write_text(name)
    agent.map("Who?", ["private.txt"], str).correct("private.txt", "value", "Jane Doe")
    cell = "%%agent --map pub*.txt --schema str --to r\nWho?"
    shell.run_all(cell, "r.correct('public.txt', 'value', 'The mayor')", "%agent share review")
    shared = json.loads((folder / "review.ctx.json").read_text())
    assert [each["value"] for each in shared["corrections"]] == ["The mayor"]
