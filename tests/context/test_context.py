"""Compaction, summaries, masks, noise and statistics, as a run shows them."""

import re
import time
from dataclasses import replace

import pytest
import time_machine

from ctx_magic import Agent
from ctx_magic.context.compaction import pays
from ctx_magic.loop import keepalive
from ctx_magic.models import pricing
from tests.loop.test_history_properties import FORM, wants_summary
from tests.support import ledger, rules
from tests.support.endpoint import Fault, Reply, call, say


def prints(characters, tag=0):
    return call("python_run", code=f"print('{tag:04} ' * {characters // 5})")


def works(api, replies):
    """Play these replies, and summarize, forgetfully, whenever that is asked."""
    replies = iter(replies)
    summary = call("context_summarize", **FORM, where_work_stands="SUMMARY")
    api.script = lambda _, blocks: summary if wants_summary(blocks) else next(replies, say("Done."))


def reductions(result):
    return [turn["reduction"] for turn in result.turns if turn["reduction"]]


def test_the_policy_by_hand():
    opus, haiku = (pricing.prices(f"claude-{m}", 50_000) for m in ("opus-5-6", "haiku-4-5"))
    assert [pays(dead, 10_000, 10_000, opus) for dead in (48_500, 49_500)] == [False, True]
    assert [pays(dead, 10_000, 10_000, haiku) for dead in (33_500, 34_500)] == [False, True]
    assert [pays(72_000, 10_000, later, opus) for later in (6_900, 7_100)] == [False, True]


@pytest.mark.slow
def test_compaction_saves_money_and_keeps_what_it_has_compacted_cached(api):
    costs = {}
    for policy in ("full", "priced"):
        works(api, [prints(11_000, n) for n in range(90)])
        result = Agent(approve="auto", compaction=policy).run(f"Go, {policy}.")
        costs[policy] = result.cost
    assert costs["priced"] < 0.95 * costs["full"]
    reads = [turn["read"] for turn in result.turns if turn["reduction"]]
    assert len(reads) > 2
    assert reads == sorted(set(reads))
    assert all(f"{n:04} " * 2200 in api.seen() for n in range(85, 90))
    for turn in result.turns[1:]:
        assert turn["miss"].startswith("compacted on purpose") == bool(turn["reduction"])
        assert (turn["freed"] > 0) == bool(turn["reduction"])


def test_a_small_prompt_is_left_alone_until_asked(api, agent):
    works(api, [prints(2000, n) for n in range(20)])
    assert reductions(agent.run("Go.")) == []
    assert agent.compact() > 7000
    assert agent.compact() == 0
    assert "you asked" in agent.run("More.").turns[0]["miss"]
    assert api.seen().count("[moved to") == 15


def test_an_expired_cache_is_named_and_makes_compaction_free(api, agent):
    with time_machine.travel(time.time()) as clock:
        works(api, [prints(11_000, n) for n in range(9)])
        assert reductions(agent.run("Go.")) == []
        clock.shift(9 * 60)
        (turn,) = agent.run("More.").turns
        assert turn["miss"].startswith("expired after 9 minutes")
        assert turn["reduction"] == "compaction"
        clock.shift(20 * 60)
        (later,) = agent.run("More.").turns
    assert later["read"] == api.bills[-2].written["1h"] > 0


def test_other_misses_are_named(api, agent):
    works(api, [])
    agent.run("Go.")
    assert agent.run("Go.", effort="low").turns[0]["miss"] == ""
    assert agent.run("Go.").turns[0]["miss"] == "effort changed"
    assert agent.run("Go.", model="claude-haiku-4-5").turns[0]["miss"] == "model changed"
    assert "under 4,096 tokens" in agent.run("Go.").turns[0]["miss"]


def test_what_the_server_does_not_report_is_unknown(api, agent, monkeypatch):
    monkeypatch.setattr(ledger.Bill, "usage", lambda _: {"input_tokens": 9, "output_tokens": 1})
    works(api, [])
    (turn,) = agent.run("Go.").turns
    assert (turn["read"], turn["written"], turn["hit_rate"]) == (None, None, None)


@pytest.mark.slow
def test_the_cache_is_renewed_during_a_long_step(api, agent, monkeypatch):
    monkeypatch.setattr(keepalive, "EVERY", 0.3)
    api.play(call("shell_run", command="sleep 1"), say("Done."))
    result = agent.run("Go.")
    renewals = [turn for turn in result.turns if turn["purpose"] == "keep-alive"]
    assert renewals
    assert all(turn["read"] == api.bills[0].prompt and not turn["output"] for turn in renewals)
    assert result.cost == pytest.approx(sum(bill.dollars for bill in api.bills))


@pytest.mark.slow
def test_many_results_near_the_limit_shrink_without_the_model(api, agent):
    agent.settings.compaction = "full"
    flood = sum((prints(11_900, n) for n in range(20)), Reply([]))
    works(api, [*(prints(11_000, n) for n in range(38)), flood, flood, flood])
    result = agent.run("Go.")
    assert result.status == "done"
    assert set(reductions(result)) == {"compaction"}
    assert 100_000 < max(bill.prompt for bill in api.bills) <= 128_000


@pytest.mark.slow
def test_the_users_words_outlive_forgetful_summaries(api, agent, folder):
    agent.settings.context_limit = 8000
    plan = call("plan_update", items=[{"text": "the open item"}])
    works(api, [plan, *(prints(600, n) for n in range(120))])
    result = agent.run("Average the years, but leave out 2020.", max_turns=200)
    assert result.status == "done"
    assert sum("summary" in reduction for reduction in reductions(result)) >= 3
    for expected in ("leave out 2020", "the open item", "SUMMARY"):
        assert expected in api.seen()
    assert all(f"{n:04} " * 120 in api.seen() for n in range(115, 120))
    for turn, before in zip(result.turns[1:], result.turns, strict=False):
        assert turn["purpose"] != "summary" or turn["read"] == before["prompt"]
    text = api.seen()
    while path := re.search(r"In full: (\S+)\. ", text):  # each dump leads to the one before
        text = (folder / path[1]).read_text()
    assert "0000 " * 120 in text


@pytest.mark.slow
def test_the_oldest_words_move_to_a_file_when_nothing_else_is_left(api, agent, folder):
    agent.settings.context_limit = 8000
    works(api, [])
    for number in range(20):
        assert agent.run(f"Message {number}. " + "word " * 600).status == "done"
    assert "Message 19." in api.seen()
    assert "Message 0." not in api.seen()
    assert "Message 0." in (folder / re.search(r"In full: (\S+)\. ", api.seen())[1]).read_text()


def test_reduction_that_makes_no_headway_stops_with_a_reason(api, agent):
    agent.settings.context_limit = 6000
    api.play(say("word " * 8000) + prints(10), say("A summary."), say("A summary."))
    assert "cannot be brought under 6,000 tokens" in agent.run("Go.").message
    works(api, [])
    assert "long part in a file" in agent.run("word " * 8000).message


def test_a_conversation_goes_on_after_a_reply_that_filled_it(api, agent):
    agent.settings.context_limit = 6000
    works(api, [say("word " * 8000)])
    agent.run("Go.")
    assert agent.run("More.").status == "done"


@pytest.mark.slow
def test_a_window_smaller_than_we_thought(api, agent, monkeypatch):
    small = replace(rules.MODELS["claude-opus-5-6"], window=12_000)
    monkeypatch.setitem(rules.MODELS, "claude-opus-5-6", small)
    works(api, [prints(3000, n) for n in range(30)])
    assert agent.run("Go.").status == "done"
    assert all("too long" in refusal for refusal in api.refusals)
    assert 0 < len(api.refusals) <= 2
    api.refusals.clear()


@pytest.mark.slow
def test_a_summary_survives_a_refused_feature(api, agent):
    agent.settings.context_limit = 8000
    works(api, [prints(600, n) for n in range(40)])
    play = api.script
    refusal = Fault(400, "invalid_request_error", "unknown block tool_removal")
    api.script = lambda r, blocks: refusal if "tool_removal" in str(r) else play(r, blocks)
    assert agent.run("Go.").status == "done"
    assert "SUMMARY" in api.seen()


@pytest.mark.parametrize("model", ["claude-opus-5-6", "claude-haiku-4-5"])
def test_a_mask_is_enforced_and_costs_no_cache(api, agent, folder, model):
    touch = call("shell_run", command="touch made")
    works(api, [prints(11_000), prints(11_000, 1), say("One."), touch, say("Two."), touch])
    agent.run("Go.", model=model)
    masked = agent.run("Only files now.", tools="file_")
    assert not (folder / "made").exists()
    assert "not open" in api.results()[-1]
    assert ("tool_removal" in str(api.requests[-1])) == (model == "claude-opus-5-6")
    free = agent.run("Anything again.")
    assert (folder / "made").exists()
    assert [turn["miss"] for turn in [*masked.turns, *free.turns]] == [""] * 4
    assert all(request["tools"] == api.requests[0]["tools"] for request in api.requests)
    assert not any("tool_choice" in request for request in api.requests)


@pytest.mark.slow
def test_noise_varies_the_wrapper_by_its_seed_and_never_the_payload(api):
    def results(**settings):
        works(api, [call("python_run", code=f"print('payload {n}')") for n in range(12)])
        Agent(approve="auto", **settings).run("Go.")
        assert all(f"payload {n}\n" in text for n, text in enumerate(api.results()))
        return api.results()

    assert results(noise=0) == [f"payload {n}\n" for n in range(12)]
    assert results(noise=1) == results(noise=1) != results(noise=1, seed=1)
    assert all(text.startswith("<") for text in results(noise=1, templates="tags"))


def test_a_rut_is_pointed_out(api, agent):
    works(api, [call("shell_run", command="false")] * 3)
    agent.run("Go.")
    assert ["same result 3 times" in api.seen(index) for index in (2, 3)] == [False, True]
