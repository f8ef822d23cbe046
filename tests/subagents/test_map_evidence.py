"""A map's evidence, corrections, agreement, audits, records and saved tables."""

import csv
import json
import random
import re
import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from PIL import Image
from pydantic import BaseModel
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from ctx_magic import Agent, AgentError
from ctx_magic.export.result_code import code_for
from ctx_magic.notebook.views import review
from ctx_magic.subagents.maps import agreement
from ctx_magic.subagents.maps.items import MapItems
from ctx_magic.workspace.paths import Workspace
from tests.support import samples
from tests.support.crews import item_of, results_of, submit
from tests.support.endpoint import Fault, call, say

pytestmark = pytest.mark.slow
HAIKU = "claude-haiku-5-5"
PAPER = 'We enrolled 40 women and 42 men.\nThe "active" arm got zinc, and 12.4% left.'
PAPER += " Two hundred and forty-two of 300 were asked. Of strokes and deaths, neither occurred."


class Trial(BaseModel):
    n: int | None
    drug: str | None = None


def backed(value, /, **evidence):
    return call("result_submit", value=value, evidence=evidence)


def results_file(folder):
    [path] = folder.glob("ctx_store/*/results/*.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


SUBMISSIONS = {
    "backed": (backed({"n": 40}, n="enrolled 40 women"), []),
    "no evidence": (submit({"n": 40, "drug": "zinc"}), ["n", "drug"]),
    "invented": (backed({"n": 40}, n="recruited 40 women"), ["n"]),
    "another number": (backed({"n": 42}, n="enrolled 40 women"), ["n"]),
    "rounded count": (backed({"n": 12}, n="12.4% left"), ["n"]),
    "derived": (backed({"n": 82}, n={"quote": "40 women and 42 men", "derived": "40+42"}), []),
    "derived from nothing": (backed({"n": 82}, n={"derived": "40+42"}), ["n"]),
    "not reported": (submit({"n": None, "drug": "Not reported"}), []),
    "a number said to be unreported": (backed({"n": 9}, n="not reported"), ["n"]),
    "a gap in the words": (backed({"n": 42}, n="We enrolled … 42 men"), []),
    "a gap and invented words": (backed({"n": 42}, n="We recruited ... 42 men"), ["n"]),
    "spelled": (backed({"n": 242}, n="Two hundred and forty-two of 300"), []),
    "part of a spelled number": (backed({"n": 42}, n="Two hundred and forty-two of 300"), ["n"]),
    "derived with another field's words": (
        backed(
            {"n": 5, "drug": "zinc"},
            n={"quote": "12.4% left", "derived": "0.124 × 42 ≈ 5"},
            drug=["arm got zinc", "42 men"],
        ),
        [],
    ),
}


@pytest.mark.parametrize("case", SUBMISSIONS)
def test_a_field_without_verified_evidence_goes_back_once_and_is_listed(api, agent, folder, case):
    reply, unsupported = SUBMISSIONS[case]
    api.script = lambda request, blocks: reply
    (folder / "a.txt").write_text(PAPER)
    results = agent.map("Extract", "*.txt", Trial)
    assert results.to_frame().unsupported["a.txt"] == unsupported
    assert results_file(folder)[0]["unsupported"] == unsupported
    assert len(api.requests) == (2 if unsupported else 1)


def test_an_answer_from_silence_and_a_zero_in_words_are_marked_and_not_sent_back(
    api, agent, folder
):
    class Outcome(BaseModel):
        include: bool
        why: str
        pain: float | None
        deaths: int

    value = {"include": False, "why": "Pain was not measured", "pain": None, "deaths": 0}
    silent = {"include": "not reported", "why": "Not reported: no score is given"}
    api.play(backed(value, deaths="neither occurred", **silent))
    (folder / "a.txt").write_text(PAPER)
    row = agent.map("Extract", "*.txt", Outcome).to_frame().loc["a.txt"]
    assert (row.not_reported, row.absent) == (["include", "why", "pain"], ["deaths"])
    assert row.unsupported == [] and len(api.requests) == 1


def test_a_worked_number_is_derived_though_its_words_hold_it_by_chance(api, agent, folder):
    words = ["Well | 15 | 26", "Arm A (n = 41)"]
    api.play(backed({"n": 26}, n={"quote": words, "derived": "41 - 15"}))
    (folder / "a.txt").write_text(". ".join(words))
    [row] = agent.map("Extract", "*.txt", Trial).rows()
    assert row.cells["n"].state == "derived"
    assert all(f"<mark>{part}</mark>" in review.passage(row, "n", None) for part in words)


def test_a_text_is_not_sent_back_for_a_number_that_its_words_lack(api, agent, folder):
    api.play(backed({"n": 3, "drug": "zinc, 50 mg"}, n="Unknown (n = 3)", drug="arm got zinc"))
    (folder / "a.txt").write_text(f"{PAPER} Unknown (n = 3).")
    assert agent.map("Extract", "*.txt", Trial).to_frame().unsupported["a.txt"] == ["drug"]
    assert len(api.requests) == 1


def test_an_item_that_was_not_read_is_not_done(api, agent, folder):
    whole = samples.pdf("A trial of zinc")
    files = {"locked": samples.pdf("A trial", locked=True), "cut": whole[: len(whole) // 2]}
    files |= {"empty": b"", "blank": samples.pdf(""), "whole": whole}
    for name, data in files.items():
        (folder / f"{name}.pdf").write_bytes(data)
    Image.new("L", (9, 9)).save(folder / "unseen.png")
    api.script = lambda request, blocks: backed(False, value="not reported")
    results = agent.map("Include?", [*sorted(folder.glob("*.pdf")), folder / "unseen.png"], bool)
    frame = results.to_frame()
    assert list(frame.index[frame.status == "done"]) == ["whole.pdf"] and len(api.requests) == 2
    assert "locked with a password" in frame.message["locked.pdf"]
    assert [results.prisma()[name] for name in ("excluded", "not_screened")] == [1, 5]


def test_evidence_can_be_mended_is_found_in_rows_and_can_be_turned_off(api, agent, folder):
    rows = pd.DataFrame({"abstract": [PAPER + " More." * 40]})
    drug = 'zinc [source: item "arm got zinc"]'
    api.play(backed({"n": 41}, n="40 women"), backed({"n": 42}, n='42 men. The "active" arm'))
    [result] = agent.map("Extract", rows, Trial)
    assert result.value.n == 42 and result.evidence["n"].verified
    assert "enrolled 40 women" in result.evidence["n"].passage and "41 is not in" in api.seen()
    api.script = lambda request, blocks: submit({"n": None, "drug": drug})
    [result] = agent.map("Name", rows, Trial)
    assert result.value.drug == "zinc" and result.evidence["drug"].verified
    api.script = lambda request, blocks: submit({"n": 5})
    assert agent.map("Guess", rows, Trial, evidence=False).to_frame().unsupported[0] == []
    assert agent.map("Guess", rows, Trial).to_frame().unsupported[0] == ["n"]


def test_a_document_goes_in_the_first_request_and_is_not_cached(api, agent, folder):
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    with PdfPages(folder / "a.pdf") as pdf:
        for words in ("An introduction to the trial", "We enrolled 40 women in the trial"):
            (figure := Figure()).text(0.1, 0.5, words)
            pdf.savefig(figure)
    (folder / "b.txt").write_text("We enrolled 40 women. " + "Then more. " * 4000)
    api.script = lambda request, blocks: backed(40, value="enrolled 40 women")
    results = agent.map("Size?", ["a.pdf", "b.txt"], int, concurrency=1)
    assert results[0].evidence["value"].place == "page 2" and len(api.bills) == 2
    assert api.bills[1].uncached > 10_000 and not any(api.bills[1].written.values())


def test_each_row_has_its_own_verdict_on_its_quotations(api, shell, folder):
    def script(request, blocks):
        name = re.search(r"\d\.txt", item_of(blocks))[0]
        return say(f'Zinc [source: {name} "arm got {"iron" if name == "5.txt" else "zinc"}"]')

    api.script = script
    for number in range(1, 7):
        (folder / f"{number}.txt").write_text(PAPER)
    shown = shell.run("%%agent --map *.txt --to out\nWhich drug?").text
    expected = [[], [], [], [], ["text"], []]
    assert list(shell["out"].to_frame().unsupported) == expected
    assert [row["unsupported"] for row in results_file(folder)] == expected
    assert "1 with unsupported fields: item 5.txt (text)" in shown and "✗" not in shown


def test_a_correction_survives_replay_and_sharing_and_notices_a_change(api, shell, folder):
    cell = "%%agent --map *.txt --schema int --to out\nSize?"
    api.script = lambda request, blocks: submit(7)
    (folder / "a.txt").write_text(PAPER)
    shell.run(cell)
    shell["out"].correct("a.txt", "value", 82)
    shell.run("%agent share review")
    shutil.rmtree(folder / "ctx_store")
    assert not shell.restart().run(cell).error and len(api.requests) == 2
    row = shell["out"].to_frame().loc["a.txt"]
    assert (row.value, row.unsupported, row.corrected) == (82, [], ["value"])
    assert shell["out"][0].value == 82 and not shell["out"].stale
    (folder / "a.txt").write_text("Retracted.")
    results = Agent().map("Size?", "*.txt", int)
    assert results.to_frame().recheck["a.txt"] == ["value"] and "has changed" in results.stale[0]


def test_an_export_holds_the_corrections(api, shell):
    api.script = lambda request, blocks: submit(7)
    shell.run("words = ['a', 'b']")
    shell.run("%%agent --map words --schema int --to out\nSize?")
    shell["out"].review().act({"do": "correct", "text": "82"})
    [asked] = shell.shell.magics_manager.registry["AgentMagics"].session.asked
    exec(code_for(asked, ""), exported := {})
    assert [result.value for result in exported["out"]] == [82, 7]


def test_a_correction_follows_its_item_and_wrong_ones_are_refused(api, agent):
    api.script = lambda request, blocks: submit({"n": len(item_of(blocks))})
    results = agent.map("Count", ["a", "bb"], Trial)
    results.correct(0, "n", "9")
    assert list(agent.map("Count", ["bb", "a"], Trial).to_frame().n) == [2, 9]
    assert list(agent.map("Count", ["xxx"], Trial).to_frame().n) == [3]
    for words, wrong in {
        "label": (5, "n", 1),
        "no field": (0, "m", 1),
        "fit": (0, "n", "x"),
    }.items():
        with pytest.raises(AgentError, match=words):
            results.correct(*wrong)
    compared = results.agreement(pd.DataFrame({"n": [2, 9]}, index=[1, 0])).loc["n"]
    assert (compared["n"], compared.agreement, compared.differing) == (2, 0.5, [0])
    assert results.agreement(results).agreement["n"] == 1


def test_agreement_matches_other_implementations():
    draws = random.Random(0)
    for kinds in (2, 2, 3, 5):
        truth = [draws.randrange(kinds) for _ in range(80)]
        ours = [label if draws.random() < 0.6 else draws.randrange(kinds) for label in truth]
        found = agreement.compare(range(80), ours, truth)
        oracle = cohens_kappa(pd.crosstab(pd.Series(ours), pd.Series(truth)).to_numpy())
        assert found["kappa"] == pytest.approx(cohen_kappa_score(ours, truth))
        assert found["kappa_low"] == pytest.approx(oracle.kappa_low)
        if kinds == 2:
            hits = sum(a and b for a, b in zip(ours, truth, strict=True))
            interval = proportion_confint(hits, sum(truth), method="wilson")
            assert (found["sensitivity_low"], found["sensitivity_high"]) == pytest.approx(interval)


def test_saved_text_stays_text(api, agent, folder):
    (folder / "a.txt").write_text("Given: =1+1 to 40 women")
    api.play(backed({"n": 40, "drug": "=1+1"}, n="40 women", drug="=1+1 to"))
    results = agent.map("Extract", "*.txt", Trial)
    results.save("out.csv")
    results.save("out.xlsx")
    results.to_csv("~/out.csv")
    assert Path("~/out.csv").expanduser().read_bytes() == (folder / "out.csv").read_bytes()
    [row] = csv.DictReader((folder / "out.csv").read_text("utf-8-sig").splitlines())
    assert (row["drug"], row["n (evidence)"], row["n (check)"]) == ("'=1+1", "40 women", "verified")
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells[1:3]] == [(40, "n"), ("=1+1", "s")]


def test_an_audit_redoes_the_doubtful_and_a_sample_and_offers_the_rest(api, shell, folder):
    def script(request, blocks):
        item = item_of(blocks)
        if request["model"] != HAIKU:
            return backed(42, value="42 men")
        if "0.txt" in item:
            return Fault(400, "invalid_request_error")
        return submit(1) if "1.txt" in item else backed(40, value="40 women")

    api.script = script
    for number in range(7):
        (folder / f"{number}.txt").write_text(PAPER)
    cell = f"%%agent --map *.txt --schema int --worker-model {HAIKU} --audit 2 --to out\nSize?"
    shown = shell.run(cell).text
    frame = shell["out"].to_frame()
    assert list(frame.value[:2]) == [42, 42] and sorted(frame.value[2:]) == [40, 40, 40, 42, 42]
    assert "agreed on 0 of 2 items: 0% (95% interval 0% to 66%)" in shown
    assert sum(map(bool, frame.disputed)) == 3
    assert shell["out"].cost == pytest.approx(sum(bill.dollars for bill in api.bills))
    sent = len(api.requests)
    assert "retry" not in shell.restart().run(cell).text and len(api.requests) == sent
    ran = shell.run(cell.replace("Size?", "How many?"), answers=["y"])
    assert "Redo the other 3" in ran.questions[0]
    assert set(shell["out"].to_frame().value) == {42}


def test_a_large_map_first_says_what_each_way_would_cost(api, agent, capsys):
    agent.map("Count", list(map(str, range(50))), int, budget=0)
    said = re.search(r"Projected cost of 50 items.*", capsys.readouterr().err)[0]
    default, batch = map(float, re.findall(r"\$(\d+\.\d+)", said)[:2])
    assert batch == pytest.approx(default / 2, abs=0.01) and "--audit 30" in said


TITLE = "Zinc for Wilson disease: a randomised trial"
RECORDS = [
    (TITLE, "10.1000/a"),
    (TITLE.upper(), ""),
    (TITLE, "10.1000/b"),
    (TITLE[:-1], "10.1000/A"),
]
RECORDS += [("Editorial", ""), ("Editorial", "")]
EXPORTS = {
    "ris": ("", "TY  - JOUR\r\nTI  - {}\r\nDO  - {}\r\nER  - \r\n"),
    "bib": ("", "@article{{same,\n title={{{{{}}}}},\n doi={{{}}}\n}}\n"),
    "csv": ("\ufeffTitle,DOI\n", '"{}",{}\n'),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_an_exports_records_are_items_and_duplicates_are_counted(api, agent, folder, kind):
    head, entry = EXPORTS[kind]
    (folder / f"refs.{kind}").write_text(head + "".join(entry.format(*r) for r in RECORDS))
    api.script = lambda request, blocks: submit("zinc" in item_of(blocks).lower())
    results = agent.map("Include?", f"refs.{kind}", bool)
    assert results.to_frame().duplicate_of.dropna().to_dict() == {1: 0, 3: 0}
    results.correct(4, "value", True)
    counts = {"identified": 6, "duplicates": 2, "screened": 4, "excluded": 1, "included": 3}
    assert len(api.requests) == 4
    assert results.prisma() == counts | {"undecided": 0, "not_screened": 0}


def test_too_many_rows_are_refused_before_they_are_built(folder):
    class Table(pd.DataFrame):
        def copy(self, deep=True):
            raise AssertionError("The rows were built.")

    with pytest.raises(AgentError, match="at most 100,000"):
        MapItems.of(Table({"n": range(100_001)}), Workspace(folder))


def test_a_linked_file_is_read_where_it_lies(api, folder, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/big.txt").write_text("first\n" + "words\n" * 50_000)
    (folder / "link").symlink_to(tmp_path / "far")

    def script(request, blocks):
        if results_of(blocks):
            return backed("first" if "first" in results_of(blocks)[0] else "", value="first")
        return call("file_read", path=item_of(blocks).split()[-1], lines=1)

    api.script = script
    [result] = Agent().map("Read", "link", str)
    assert result.value == "first" and result.evidence["value"].verified
    assert max(path.stat().st_size for path in folder.glob("ctx_store/**/*")) < 100_000


def test_a_correction_is_flagged_and_not_applied_when_the_prompt_is_reworded(api, agent):
    api.script = lambda request, blocks: submit(1)
    agent.map("Count the birds.", ["a", "b"], int, evidence=False).correct(0, "value", 5)
    results = agent.map("Count all the birds.", ["a", "b"], int, evidence=False)
    assert [result.value for result in results] == [1, 1]
    assert list(results.to_frame().recheck) == [["value"], []]
    assert "corrected to 5 under an earlier wording" in results.stale[0]
    results.correct(0, "value", 1)
    assert results.stale == [] and results.row(0).cells["value"].state == "accepted"
    assert agent.map("How old is it?", ["a", "b"], int, evidence=False).stale == []
