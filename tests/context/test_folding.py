"""After a pause, finished cells shrink to a short history that the cache keeps for an hour."""

import re
import time
from pathlib import Path

import pytest
import time_machine

from tests.context.test_context import prints, reductions, works
from tests.support.endpoint import call, say


@pytest.fixture
def ask(api, agent, folder):
    """Run a cell after a pause of some minutes, and return its result and its bills."""
    for name in "abc":
        (folder / f"{name}.txt").write_text(f"The text of {name} goes on.\n" * 2000)
    with time_machine.travel(time.time()) as clock:

        def run(minutes, *replies):
            clock.shift(60 * minutes)
            works(api, replies)
            first = len(api.bills)
            return agent.run(f"Question {first}."), api.bills[first:]

        yield run


def reads(name):
    return call("file_read", path=f"{name}.txt")


def test_a_pause_leaves_the_prompt_notes_errors_and_answer_and_a_way_back(api, ask):
    noted = say("The tone is even.") + call("python_run", code="missing_name")
    ask(0, reads("a"), noted, say("It is long."))
    result, _ = ask(8)
    seen = api.seen()
    assert reductions(result) == ["compaction"]
    assert "The text of a" not in seen
    for kept in ("Question 0.", "a.txt", "The tone is even.", "NameError", "It is long."):
        assert kept in seen
    assert "The text of a goes on." in Path(re.search(r"moved to (\S+)]", seen)[1]).read_text()


def test_a_quick_follow_up_finds_everything_whole(api, ask):
    ask(0, reads("a"))
    ask(8, reads("b"))
    result, (bill,) = ask(4)
    assert not reductions(result)
    assert "The text of b" in api.seen()
    assert bill.read > 0.9 * bill.prompt


def test_documents_are_cached_for_five_minutes_and_the_history_for_an_hour(ask):
    _, early = ask(0, reads("a"))
    _, middle = ask(8, reads("b"))
    _, (late, _) = ask(40, reads("c"))
    assert not any(bill.written["1h"] for bill in early)
    assert middle[1].written["5m"] > 10_000
    assert not middle[1].written["1h"]
    assert late.read >= middle[0].prompt - 100
    assert late.prompt < middle[0].prompt + 500


def test_short_results_stay_whole_and_are_written_once(api, ask):
    ask(0, prints(1500, 1))
    ask(8, prints(1500, 2))
    result, bills = ask(8, prints(1500, 3))
    assert not reductions(result)
    assert "0001 " * 300 in api.seen()
    assert bills[0].read > 0.8 * bills[0].prompt
    assert not any(bill.written["5m"] for bill in bills)


def test_a_document_that_was_read_again_outlasts_the_next_pause(api, ask):
    ask(0, reads("a"))
    ask(8, reads("a"))
    result, (bill,) = ask(8)
    assert not reductions(result)
    assert "The text of a" in api.seen()
    assert bill.read > 0.9 * bill.prompt


def test_unfinished_work_is_not_folded(api, agent, ask):
    works(api, [reads("a"), say("So far, so good.")])
    assert agent.run("Read it.", max_turns=2).status == "max_turns"
    ask(8)
    assert "The text of a" in api.seen()
