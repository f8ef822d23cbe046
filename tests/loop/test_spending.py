"""What is shown as spent is what the endpoint billed, in every view, and the budget binds."""

from dataclasses import replace

import pytest

from ctx_magic import Agent
from ctx_magic.context.statistics import totals
from ctx_magic.loop import requests
from ctx_magic.notebook import ratings
from ctx_magic.notebook.views.cell_state import CellState
from ctx_magic.notebook.views.chart import chart
from ctx_magic.notebook.views.markup import dollars
from tests.support.endpoint import call, say
from tests.support.stub import Stub, events_of, streamed


def billed(api):
    return sum(bill.dollars for bill in api.bills)


def footer_of(result):
    state = CellState()
    for event in result.events:
        state.add(event)
    return state.cost


def test_broken_streams_are_estimated_marked_and_held_to_the_budget(api, agent, monkeypatch):
    def breaking(request, _):
        words = "word " * (min(12_000, request["max_tokens"] - 200) * 4 // 5)
        return replace(call("file_write", path="a.md", content=words), cut="early")

    monkeypatch.setattr(requests, "WAITS", (0,) * 8)
    api.script = breaking
    result = agent.run("Go.", budget=0.6)
    assert result.status == "budget"
    assert billed(api) <= 0.6
    assert 0.95 * billed(api) <= result.cost <= 1.35 * billed(api)
    assert all(turn["estimated"] for turn in result.turns)
    assert "(estimated)" in footer_of(result)


def test_a_continued_run_has_one_sum_and_the_same_cap(api, agent, folder):
    api.script = lambda *_: call("python_run", code=f"{len(api.bills)}")
    agent.run("Go.", budget=0.5, max_turns=2)
    agent.resume(max_turns=2)
    api.script = lambda *_: say("Done.")
    result = agent.resume()
    ratings.rate(agent.conversation, 4)
    (rated,) = ratings.rated_runs(folder)
    sums = [result.cost, rated["dollars"], totals(agent.conversation.branch()).dollars]
    assert sums == pytest.approx([billed(api)] * 3)
    assert rated["prompt"] == "Go."
    assert footer_of(result).startswith(f"{dollars(billed(api))} · 5 turns")
    assert agent.conversation.view.last_turn.budget == 0.5


@pytest.mark.slow
def test_a_map_that_is_run_again_counts_its_earlier_runs(api, agent):
    def script(request, _):
        is_stuck = "stubborn" in str(request["messages"]) and len(api.bills) < 6
        return call("python_run", code="1") if is_stuck else say("Done.")

    api.script, items = script, ["a", "b", "stubborn"]
    first = agent.map("Go.", items, max_turns=2, concurrency=1)
    assert [result.status for result in first] == ["done", "done", "max_turns"]
    again = agent.map("Go.", items, max_turns=5, concurrency=1)
    assert [result.replayed for result in again] == [True, True, False]
    assert again.cost == pytest.approx(billed(api))


@pytest.mark.slow
def test_the_chart_draws_the_requests_of_sub_agents(api, agent):
    api.play(call("agent_delegate", task="Look."), say("Seen."), say("Done."))
    agent.run("Go.")
    events = agent.conversation.branch()
    assert chart(events, totals(events)).count('title="Request ') == len(api.bills) == 3


@pytest.fixture
def tireless():
    """An open model that never stops, at 2,000 tokens in and 10 out for each request."""
    with Stub() as server:
        step = {"type": "tool_use", "id": "1", "name": "python_run", "input": {"code": "1"}}
        server.routes["/v1/messages"] = streamed(events_of(step))
        yield Agent(model="qwen3", base_url=server.url, approve="auto")


def test_with_no_known_price_the_budget_caps_tokens(tireless, capsys):
    result = tireless.run("Go.", budget=0.1)
    assert (result.status, result.cost) == ("budget", None)
    assert "budget of 25,000 tokens" in result.message
    assert 10_000 < sum(turn["prompt"] + 5 * turn["output"] for turn in result.turns) <= 25_000
    assert "".join(capsys.readouterr()).count("price of qwen3 is unknown") == 1


def test_prices_can_be_given(tireless):
    result = tireless.run("Go.", budget=0.02, prices="1, 2")
    assert result.status == "budget"
    assert result.cost == pytest.approx(len(result.turns) * 2020 / 1e6)
    assert result.cost <= 0.02


@pytest.mark.parametrize("prices", ["cheap", "1", "1,-2", "nan,1"])
def test_wrong_prices_are_explained(tireless, prices):
    assert "such as 3,15,0.3" in tireless.run("Go.", prices=prices).message
