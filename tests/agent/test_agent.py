"""`Agent.run` through the real SDK: stops, faults, limits and schemas."""

import dataclasses
import socket
import sys
import typing

import pandas
import pydantic
import pytest

from ctx_magic import Agent, AgentError
from ctx_magic.loop import requests
from tests.support.endpoint import Endpoint, Fault, Reply, call, say


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(requests, "WAITS", (0.001,) * len(requests.WAITS))


def test_cost_and_turns_agree_with_the_bill(api, agent):
    api.play(call("shell_run", command="echo hi"), say("Hi."))
    result = agent.run("Greet.")
    assert (result.status, result.text) == ("done", "Hi.")
    assert result.cost == pytest.approx(sum(bill.dollars for bill in api.bills))
    assert list(pandas.DataFrame(result.turns).read) == [0, api.bills[0].prompt]


def test_the_prefix_is_short_and_the_same_everywhere(api, tmp_path):
    api.play(say("One."), say("Two."))
    Agent().run("a")
    Agent(workspace=tmp_path, tools="file_").run("b")
    first, second = api.requests
    assert (first["system"], first["tools"]) == (second["system"], second["tools"])
    assert api.bills[0].prompt * 1.3 < 2500  # real tokens are shorter than the endpoint's


@pytest.mark.parametrize("cut", ["early", "dropped", "overloaded"])
def test_a_broken_stream_is_retried_and_none_of_it_runs(api, agent, folder, cut):
    partial = call("file_write", path="partial.txt", content="x")
    api.play(Reply(partial.content, cut=cut), say("Whole."))
    result = agent.run("Go.")
    assert result.text == "Whole."
    assert not (folder / "partial.txt").exists()
    assert api.requests[0]["messages"] == api.requests[1]["messages"]
    assert [turn["purpose"] for turn in result.turns] == ["discarded", "turn"]


def test_passing_faults_are_retried_and_lasting_ones_reported(api, agent, capsys):
    api.play(Fault(529, "overloaded_error"), Fault(429, retry_after="0"), Fault(500), say("Yes."))
    assert agent.run("Go.").status == "done"
    assert capsys.readouterr().err.count("Trying again") == 3
    api.play(Fault(429, retry_after="7200"))
    assert "120 min" in agent.run("Go.").message
    api.script = lambda *_: Fault(500)
    assert "Gave up" in agent.run("Go.").message


def test_an_unreachable_endpoint(api, agent):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        result = agent.run("Go.", base_url=f"http://127.0.0.1:{ours.getsockname()[1]}")
    assert result.status == "failed"
    assert "Cannot reach" in result.message
    api.play(say("Here."))
    assert agent.run("Go.").text == "Here."


def test_a_folder_that_cannot_be_written(api, agent, folder):
    (folder / "ctx_store").touch()  # permissions would not stop root
    assert "Make the folder writable" in agent.run("Go.").message
    (folder / "ctx_store").unlink()
    api.play(say("Here."))
    assert agent.run("Go.").status == "done"


def test_a_call_that_was_cut_off_is_retried_larger(api, agent, folder):
    api.play(Reply(call("file_write", path="a", content="").content, "max_tokens"), say("Yes."))
    assert agent.run("Go.").status == "done"
    assert api.requests[1]["max_tokens"] > api.requests[0]["max_tokens"]
    assert not (folder / "a").exists()


def test_a_refusal_leaves_nothing_behind(api, agent):
    api.play(Reply(say("Partial").content, "refusal"), say("Yes."))
    assert agent.run("Refused words.").status == "refused"
    assert agent.run("Other words.").status == "done"
    assert api.seen().endswith("Other words.") and "Refused" not in api.seen()


@pytest.mark.parametrize(
    "odd",
    [
        Reply([]),
        say(" \n"),
        Reply(say("Searching").content, "pause_turn"),
        Reply(say("{").content, "schema_enforcement_failed"),
        Reply(call("shell_run", command="touch ran").content, "end_turn"),
        Reply([{"type": "tool_use", "id": "a b", "name": "no such!", "input": {}}] * 2),
        say("") + call("python_run", code="print('\\ud800', float('nan'))"),
    ],
)
def test_odd_replies_never_make_a_later_request_invalid(api, agent, folder, odd):
    api.play(odd, odd, say("Yes."))
    assert agent.run("Go \ud800.").text == "Yes."
    assert not (folder / "ran").exists()


def test_endless_empty_replies_stop(api, agent):
    api.script = lambda *_: Reply([])
    assert "no usable reply" in agent.run("Go.").message


@pytest.mark.parametrize("refusal", ["diagnostics: Extra inputs", "unknown block tool_removal"])
def test_a_refused_feature_is_dropped_and_said_once(api, agent, capsys, refusal):
    api.play(Fault(400, "invalid_request_error", refusal), say("One."), say("Two."))
    assert [agent.run("Go.", tools="file_").text for _ in range(2)] == ["One.", "Two."]
    word = "diagnostics" if "diagnostics" in refusal else "tool_removal"
    assert [word in str(request) for request in api.requests] == [True, False, False]
    assert capsys.readouterr().err.count("going on without") == 1


def test_refused_thinking_is_dropped(api, agent):
    refusal = "thinking: The block is bound to a different conversation"
    api.play(say("One."), Fault(400, "invalid_request_error", refusal), say("Two."))
    agent.run("Go.")
    assert agent.run("More.").text == "Two."
    assert "signature" not in str(api.requests[-1])


def test_thinking_is_not_sent_to_another_endpoint(api, agent):
    api.play(say("One."))
    agent.run("Go.")
    with Endpoint() as other:
        other.play(say("Two."), say("Three."))
        assert agent.run("More.", base_url=other.url).text == "Two."
        assert agent.run("Still there?").text == "Three."


def test_history_goes_to_another_host_only_with_approval(api):
    agent = Agent()
    api.play(say("One."))
    agent.run("Private words.")
    result = agent.run("More.", base_url=api.url.replace("127.0.0.1", "localhost"))
    assert "Send this conversation" in result.message
    assert len(api.requests) == 1


@pytest.mark.parametrize("budget", [0, 0.05, 0.2, 0.5])
def test_the_budget_is_never_passed(api, agent, folder, budget):
    (folder / "a.txt").write_text("some words on a line\n" * 1000)
    api.script = lambda *_: call("file_read", path="a.txt")
    result = agent.run("Read on.", budget=budget)
    assert result.status == "budget"
    assert result.cost <= budget
    api.script = lambda *_: say("Finished.")
    assert agent.resume(budget=1).text == "Finished."


def test_the_last_turn_asks_where_things_stand(api, agent):
    api.play(call("python_run", code="1"), call("python_run", code="2"), say("Half done."))
    result = agent.run("Go.", max_turns=3)
    assert (result.status, result.text) == ("max_turns", "Half done.")
    assert "last turn" in api.seen()
    api.play(call("python_run", code="3"), say("All done."))
    assert agent.resume().status == "done"
    assert api.results()[-1].strip() == "3"


class Finding(pydantic.BaseModel):
    grams: float = pydantic.Field(gt=0)


@dataclasses.dataclass
class Pair:
    left: int
    right: tuple[str, ...]


@pytest.mark.parametrize(
    ("schema", "wrong", "right", "value"),
    [
        (Finding, {"grams": -1}, {"grams": 2}, Finding(grams=2)),
        (Pair, {"left": 1}, '{"left": 1, "right": ["a"]}', Pair(1, ("a",))),
        (list[int], ["x"], [1, 2], [1, 2]),
        (bool, "maybe", False, False),
    ],
)
def test_schemas(api, agent, schema, wrong, right, value):
    api.play(say("Prose."), call("result_submit", value=wrong), call("result_submit", value=right))
    result = agent.run("Find it.", schema=schema)
    assert (result.status, result.value) == ("done", value)
    assert "does not fit" in api.results()[0]


def test_a_value_that_never_comes(api, agent):
    api.script = lambda *_: say("Prose.")
    assert agent.run("Find it.", schema=int).status == "failed"


def test_a_refused_schema_gives_the_reason():
    class Outer(pydantic.BaseModel):
        inner: "Misspelt"  # noqa: F821

    class Row(typing.TypedDict):
        a: int

    reasons = {
        Outer: "'Misspelt' is not defined",
        typing.Annotated[str, pydantic.Field(pattern="(")]: "unclosed group",
    }
    if sys.version_info < (3, 12):
        reasons[Row] = "typing_extensions.TypedDict"
    for schema, reason in reasons.items():
        with pytest.raises(AgentError, match=reason):
            Agent().run("Go.", schema=schema)


def test_wrong_arguments_raise():
    with pytest.raises(AgentError, match="Did you mean budget"):
        Agent(budgets=1)
    with pytest.raises(AgentError, match="budget must be"):
        Agent(budget=float("nan"))
    with pytest.raises(AgentError, match="not a folder"):
        Agent(workspace="nowhere")
    with pytest.raises(AgentError, match="cannot be a schema"):
        Agent().run("Go.", schema=pandas.DataFrame)
