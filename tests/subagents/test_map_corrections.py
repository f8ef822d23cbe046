"""A correction stays with its record while the rows around it come, go and move."""

import json
import re
import shutil
import time
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import rispy
from pydantic import BaseModel

from ctx_magic import AgentError
from ctx_magic.export.file_format import read_export
from ctx_magic.subagents.maps import corrections
from tests.support.crews import item_of, results_of, submit
from tests.support.endpoint import Fault, call, say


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
        ("xyabCde", "C"),  # The record is edited, and still known by its title.
        ("abzde", ""),  # Another takes its place.
        ("edcba", "c"),
    ],
)
def test_a_correction_never_passes_to_another_record(screen, letters, expected):
    screen("abcde").correct(2, "value", False)
    results = screen(letters)
    assert excluded(results, letters) == expected
    assert results.prisma()["excluded"] == len(expected)
    assert bool(results.stale) == (expected == "C")


def test_the_corrections_of_format_2_find_their_items(api, agent, folder):
    """Commit ce093b1 stored them, for the second of each list of items and for the file."""
    api.script = lambda *_: submit(7)
    (folder / "ctx_store").mkdir(exist_ok=True)
    stored = Path(__file__).parents[1] / "fixtures/format-2/corrections.jsonl"
    shutil.copy(stored, folder / corrections.FILE)

    def values(items):
        return [result.value for result in agent.map("Size?", items, int, evidence=False)]

    assert values(["b", "c", "a"]) == [1, 7, 7]
    assert values(pd.Series(["d", "edited"], index=["p", "q"])) == [7, 2]
    for text in ("Smith", "Smith, edited"):
        (folder / "a.txt").write_text(text)
        assert values("*.txt") == [3]
    changed = agent.map("Size?", ["a", "B", "c"], int)
    assert [result.value for result in changed] == [7, 7, 7]
    assert "changed or gone: 1 correction (the value of item 1)" in repr(changed.review())


def test_an_id_holds_in_its_own_data_set_and_a_doi_in_all(api, agent):
    api.script = lambda *_: submit(7)

    def mapped(*texts):
        return agent.map("Size?", pd.Series(texts, index=pd.Index([11, 12], name="id")), int)

    mapped("a", "b").correct(12, "value", 1)
    edited, other = mapped("a", "edited").to_frame(), mapped("x", "y")
    assert (list(edited.value), edited.recheck[12]) == ([7, 1], ["value"])
    assert [result.value for result in other] == [7, 7]
    assert "corrected to 1 in other data" in other.stale[0]
    agent.map("Size?", [{"title": "A", "doi": "10.1000/a"}], int).correct(0, "value", 2)
    chapters = [{"title": title, "doi": "10.1000/a"} for title in "BC"]
    assert [result.value for result in agent.map("Size?", chapters, int)] == [7, 7]
    assert agent.map("Size?", [{"TI": "An A", "DO": "10.1000/A"}], int)[0].value == 2


def test_a_newer_correction_outlasts_an_old_line_and_an_old_table(api, agent, capsys):
    api.script = lambda *_: submit(7)
    first = agent.map("Size?", ["a"], int)
    (old_table := first.review()).act({"do": "open"})
    agent.map("Size?", ["a"], int).correct(0, "value", 1)
    with pytest.raises(AgentError, match="meanwhile been set to 1"):
        old_table.act({"do": "accept"})
    old_table.act({"do": "correct", "text": "2"})
    (again := agent.map("Size?", ["a"], int)).correct(0, "value", 1)
    assert again[0].value == 2 and "stays 2" in capsys.readouterr().err
    for value in (3, 1):  # The line is edited, and then edited back.
        again.correct(0, "value", value)
        assert first.to_frame().value[0] == value


class Screening(BaseModel):
    include: bool
    why: str
    n: int | None = None


def test_a_failed_row_takes_only_values_that_fit_their_field(api, agent):
    api.play(submit({"include": True, "why": "A trial"}), Fault(400, "invalid_request_error"))
    results = agent.map("Include?", ["a", "b"], Screening, concurrency=1)
    with pytest.raises(AgentError, match="does not fit"):
        results.correct(1, "n", "many")
    results.correct(1, "n", 12)
    assert results.to_frame().n[1] == 12 and results.prisma()["not_screened"] == 1


def test_saved_files_name_each_record_and_give_peoples_reasons(api, agent):
    api.script = lambda *_: submit({"include": True, "why": "A trial"})
    entry = "TY  - JOUR\nTI  - {0}\nAU  - Li, A.\nAB  - Of {0}.\nDO  - 10.1000/{0}\nER  - \n"
    Path("refs.ris").write_text("".join(map(entry.format, ["Zinc", "Iron", "Zinc", "Tin"])))
    results = agent.map("Include?", "refs.ris", Screening)
    results.correct(1, "include", False)
    assert results.prisma(reason="why")["reasons"] == {
        "a person's decision, with no reason given": 1
    }
    results.correct(1, "include", False, reason="In mice")
    assert results.prisma(reason="why")["reasons"] == {"In mice": 1}
    results.save("included.ris")
    results.save("all.xlsx")
    assert [record["title"] for record in rispy.load(Path("included.ris"))] == ["Zinc", "Tin"]
    header, *lines = openpyxl.load_workbook("all.xlsx").active.values
    iron, copy = (dict(zip(header, line, strict=True)) for line in lines[1:3])
    assert (iron["title"], iron["abstract"], iron["include"]) == ("Iron", "Of Iron.", False)
    assert "Reason: In mice." in iron["include (note)"] and copy["duplicate_of"] == 0


def test_one_correction_and_run_all_bring_a_later_cell_up_to_date(api, shell):
    def script(request, blocks):
        if item_of(blocks):
            return submit(7)
        if results := results_of(blocks):
            return say(f"The sum is {re.findall(r'sum=(..)', ''.join(results))[-1]}.")
        return call("python_run", code="print(f'sum={found.to_frame().value.sum()}')")

    api.script = script
    cells = ["words = ['a', 'b']", "%%agent --map words --schema int --to found\nSize?"]
    cells.append("%%agent --approve auto --to pooled\nAdd them up.")
    assert not shell.run_all(*cells).error and "14" in shell["pooled"].text
    assert "`found.to_frame()`" in api.seen()
    assert "ctx_store" not in api.seen() and "JSON schema" not in api.seen()
    assert "Size?\n<harness>That request was for workers" in api.seen()
    shell.restart().run_all(*cells)
    assert shell["pooled"].replayed and not shell["pooled"].stale
    shell["found"].review().act({"do": "correct", "text": "20"})
    assert not shell.restart().run_all(*cells).error
    assert "27" in shell["pooled"].text and not shell["pooled"].stale


def test_a_correcting_line_is_refused_once_its_number_means_another_record(screen):
    screen("abc").correct(1, "value", False)
    for letters, label, news in (("xabc", 1, "now item 2"), ("yxabc", 2, "now item 3")):
        results = screen(letters)
        with pytest.raises(AgentError, match=news):
            results.correct(label, "value", False)
        results.correct(label + 1, "value", False)
        assert excluded(results, letters) == "b"
    with pytest.raises(AgentError, match="has changed or gone"):
        screen("ac").correct(1, "value", False)
    (other := screen("pq")).correct(1, "value", False)
    assert excluded(other, "pq") == "q"


def test_an_export_saves_the_same_table_on_a_later_day(api, shell, folder, monkeypatch):
    api.script = lambda *_: submit(7)
    cell = "%%agent --approve auto --map words --schema int --to r\nGive the size of it"
    words = "words = [dict(title=letter) for letter in 'a{}c']"
    shell.run_all(words.format("b"), cell, "r.correct(0, 'value', 1)")
    line = "r.correct(1, 'value', 2)"
    shell.restart().run_all(words.format("b"), f"{cell} now", line)
    shell["r"].review().act({"do": "pick", "row": 1, "column": 0})
    shell["r"].review().act({"do": "correct", "text": "3", "reason": "See page 2"})
    cells = [words.format("B"), f"{cell} now", line, "r.save('table.csv')"]
    assert not shell.restart().run_all(*cells, "%agent export run.ipynb").error
    saved = (folder / "table.csv").read_text()
    assert saved.count("recheck") == 2 and "1,3,B," in saved and "See page 2" in saved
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


def test_results_with_no_variable_are_read_from_a_file_that_has_the_corrections(api, shell):
    def script(request, blocks):
        if item_of(blocks):
            return submit(7)
        if results_of(blocks):
            return say("Read.")
        files = re.findall(r"ctx_store/\S+\.jsonl", "\n".join(block.text for block in blocks))
        return call("file_read", path=files[-1])

    def run_all(correction):
        cells = ["words = ['a', 'b']", "%%agent --map words --schema int --to found\nSize?"]
        cells += [correction, "del found"]
        assert not shell.restart().run_all(*cells, "%%agent --to r\nSum up.").error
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
    assert list(results.to_frame().value) == [False, True, False]


def test_a_shared_file_has_no_corrections_of_other_items(api, agent, shell, folder):
    api.script = lambda *_: submit("Nobody")
    for name in ("private.txt", "public.txt"):
        (folder / name).write_text(name)
    agent.map("Who?", ["private.txt"], str).correct("private.txt", "value", "Jane Doe")
    cell = "%%agent --map pub*.txt --schema str --to r\nWho?"
    shell.run_all(cell, "r.correct('public.txt', 'value', 'The mayor')", "%agent share review")
    shared = json.loads((folder / "review.ctx.json").read_text())
    assert [each["value"] for each in shared["corrections"]] == ["The mayor"]


def test_an_included_record_takes_the_doi_and_retraction_of_its_duplicate(api, agent):
    api.script = lambda *_: submit(True)
    entry = "TY  - JOUR\nTI  - {}\nAU  - Li AB\nPY  - 2015\n{}ER  - \n"
    title = "Zinc lozenges against the common cold in adults"
    known = "DO  - 10.1000/a\nM3  - Retracted Publication\n"
    records = [("Iron", "DO  - 10.1000/b\n")] * 2 + [(title, ""), (title, known)]
    Path("refs.ris").write_text("".join(entry.format(*record) for record in records))
    agent.map("Include?", "refs.ris", bool).save("included.ris")
    _, saved = rispy.load(Path("included.ris"))
    assert (saved["doi"], saved["title"]) == ("10.1000/a", f"RETRACTED: {title}")
    assert saved["authors"] == ["Li, A. B."]


def test_saving_the_included_records_warns_of_those_with_no_decision(api, agent):
    api.play(submit(True), Fault(400, "invalid_request_error"))
    Path("refs.csv").write_text("title\nZinc\nIron")
    results = agent.map("Include?", "refs.csv", bool, concurrency=1)
    with pytest.warns(UserWarning, match="left out of included.ris: 1"):
        results.save("included.ris")
