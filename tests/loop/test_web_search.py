"""browser_search: the provider's search on the loopback endpoint, and a stand-in for ddgs."""

import ddgs
import pytest
from ddgs.exceptions import RatelimitException

from ctx_magic import Agent
from ctx_magic.journal.events import Usage
from ctx_magic.models.pricing import dollars
from tests.support.endpoint import Fault, Reply, call, say

URL = "https://example.org/penguins"
SEALED = "c2VhbGVk" * 500
DISABLED = Fault(400, "invalid_request_error", "web search is not enabled for this organization")


@pytest.fixture(autouse=True)
def engines(monkeypatch):
    """What ddgs will answer with, in order. The real one is never called."""
    answers = []

    class StandIn:
        def text(self, query, max_results):
            if isinstance(answer := answers.pop(0), Exception):
                raise answer
            return answer

    monkeypatch.setattr(ddgs, "DDGS", StandIn)
    return answers


def searched(content):
    citation = {
        "type": "web_search_result_location",
        "url": URL,
        "cited_text": "Gentoos are\nthe largest.",
        "encrypted_index": SEALED,
    }
    blocks = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content},
        {"type": "text", "text": "A paraphrase.", "citations": [citation]},
    ]
    return Reply(blocks, "end_turn")


def test_only_the_hits_enter_the_history_and_the_fee_is_counted(api, agent, folder):
    hit = {
        "type": "web_search_result",
        "title": "Penguins",
        "url": URL,
        "encrypted_content": SEALED,
    }
    api.play(call("browser_search", query="largest penguin"), searched([hit]), say("Done."))
    result = agent.run("A private question.")
    assert api.results() == [f"Penguins\n{URL}\nGentoos are the largest."]
    assert api.seen(1) == "largest penguin"
    assert SEALED not in str(api.requests) + next(folder.glob("ctx_store/*/*.jsonl")).read_text()
    first, search, last = result.turns
    assert (search["purpose"], last["miss"]) == ("search", "")
    tokens = dollars(search["model"], Usage(uncached=search["prompt"], output=search["output"]))
    assert search["dollars"] == pytest.approx(tokens + 0.01)
    assert result.cost == pytest.approx(first["dollars"] + search["dollars"] + last["dollars"])


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Fault(429, "rate_limit_error", retry_after="20"), "Try again in 20 s"),
        (
            searched({"type": "web_search_tool_result_error", "error_code": "too_many_requests"}),
            "too_many_requests",
        ),
        (searched([]), "No results"),
        (say("I know that already."), "none was made"),
    ],
)
def test_a_failure_is_a_result(api, agent, answer, expected):
    api.play(call("browser_search", query="q"), answer, say("Done."))
    assert agent.run("Go.").status == "done"
    assert expected in api.results()[-1]


def test_a_search_cannot_pass_the_budget(api, agent):
    api.play(call("browser_search", query="q"), say("Done."))
    assert agent.run("Go.", budget=0.12).text == "Done."
    assert "budget" in api.results()[-1]


def test_where_the_provider_has_no_search_the_engines_are_used(api, agent, engines):
    engines += [[{"title": "T", "href": URL, "body": "b " * 999}], RatelimitException("slow down")]
    search = call("browser_search", query="q")
    api.play(search + search, DISABLED, DISABLED, say("Done."))
    agent.run("Go.")
    found, failed = api.results()
    assert found.startswith(f"T\n{URL}\nb b") and len(found) < 500
    assert "slow down" in failed and "try later" in failed


def test_a_query_leaves_only_with_approval(api):
    api.play(call("browser_search", query="q"))
    assert "--approve auto" in Agent().run("Go.").message
    assert len(api.requests) == 1
