"""What differs between models and platforms: ids, prices, refusals and thinking."""

import anthropic
import pytest

from ctx_magic import Agent
from ctx_magic.loop import requests
from tests.models.test_endpoints import HELLO, OPUS, aws_frames
from tests.support.endpoint import Fault, Reply, call, say
from tests.support.stub import Stub, as_json, refusal, streamed

LISTED = (2000 * 4 + 10 * 20) / 1e6  # of HELLO, on the default model
BEDROCK = f"/model/global.anthropic.{OPUS}/invoke-with-response-stream"


@pytest.fixture
def server():
    with Stub() as stub:
        stub.routes["/v1/messages"] = streamed(HELLO)
        yield stub


def bedrock(server):
    return anthropic.AnthropicBedrock(api_key="key", aws_region="us-east-1", base_url=server.url)


def vertex(server, region, answer):
    path = f"/projects/p/locations/{region}/publishers/anthropic/models/{OPUS}:streamRawPredict"
    server.routes[path] = answer
    return anthropic.AnthropicVertex(
        region=region, project_id="p", access_token="token", base_url=server.url
    )


def hello(**message):
    return [{**HELLO[0], "message": HELLO[0]["message"] | message}, *HELLO[1:]]


def test_a_refusal_over_data_retention_offers_a_model_that_needs_none(server):
    why = "This model requires data retention to be enabled."
    server.routes |= {"/v1/messages": refusal(400, why), BEDROCK: as_json({"message": why}, 400)}
    google = vertex(server, "global", as_json({"error": {"code": 403, "message": why}}, 403))
    for route in ({"base_url": server.url}, {"client": bedrock(server)}, {"client": google}):
        message = Agent(**route).run("Hi.").message
        assert "30-day data retention" in message
        assert "--model claude-opus-5-5" in message
    assert len(server.seen) == 3


@pytest.mark.parametrize("error", ["throttlingException", "modelStreamErrorException"])
def test_bedrock_gets_its_own_id_and_errors_in_its_stream_are_retried(server, monkeypatch, error):
    monkeypatch.setattr(requests, "WAITS", (0,))
    server.routes[BEDROCK] = [aws_frames(HELLO[:2], error), aws_frames(HELLO)]
    result = Agent(client=bedrock(server)).run("Hi.")
    assert result.text == "Hello."
    assert result.turns[-1]["dollars"] == pytest.approx(LISTED)


def test_betas_that_bedrock_refuses_unnamed_are_dropped(server):
    unnamed = as_json({"message": "invalid beta flag"}, 400)
    server.routes[BEDROCK] = [unnamed, unnamed, unnamed, aws_frames(HELLO)]
    assert Agent(client=bedrock(server)).run("Hi.").text == "Hello."
    assert server.seen[1].body["thinking"]["display"] == "updates"  # The notes are kept longest.
    assert server.seen[-1].body["thinking"] == {"type": "adaptive"}
    assert "defer_loading" not in str(server.seen[-1].body)
    assert not server.seen[-1].body.get("anthropic_beta")


def test_a_region_costs_a_tenth_more(server):
    for region, factor in (("global", 1), ("eu", 1.1)):
        client = vertex(server, region, streamed(HELLO))
        assert Agent(client=client).run("Hi.").cost == pytest.approx(factor * LISTED)
    usage = HELLO[0]["message"]["usage"] | {"inference_geo": "us"}
    server.routes["/v1/messages"] = streamed(hello(usage=usage))
    assert Agent(base_url=server.url).run("Hi.").cost == pytest.approx(1.1 * LISTED)


def test_a_deployment_or_profile_is_cached_and_priced_as_the_model_that_answers(server):
    arn = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"
    server.routes[f"/model/{arn}/invoke-with-response-stream"] = aws_frames(hello(model=OPUS))
    server.routes["/v1/messages"] = streamed(hello(model=OPUS))
    foundry = anthropic.AnthropicFoundry(api_key="key", base_url=server.url)
    for client, name, factor in ((foundry, "lab-large", 1), (bedrock(server), arn, 1.1)):
        assert Agent(client=client, model=name).run("Hi.").cost == pytest.approx(factor * LISTED)
        assert "cache_control" in str(server.seen[-1].body)


def test_a_gateways_dotted_name_has_the_right_price(server):
    result = Agent(model="anthropic/claude-opus-4.8", base_url=server.url).run("Hi.")
    assert result.cost == pytest.approx((2000 * 5 + 10 * 25) / 1e6)


@pytest.mark.parametrize(
    ("model", "thinking"),
    [
        *((f"claude-opus-4-{minor}", {"type": "adaptive"}) for minor in (6, 7, 8)),
        ("claude-sonnet-4-6", {"type": "adaptive"}),
        ("claude-haiku-4-5", None),
    ],
)
def test_models_that_think_only_when_asked_are_asked(server, model, thinking):
    Agent(model=model, base_url=server.url).run("Hi.")
    assert server.seen[-1].body.get("thinking") == thinking


def test_thinking_that_cannot_be_modified_is_removed_once(api, agent):
    why = "`thinking` blocks in the latest assistant message cannot be modified."
    step = say("A finding.") + call("python_run", code="1")
    api.play(step, Fault(400, "invalid_request_error", why), say("Done."))
    assert agent.run("Go.").status == "done"
    assert "signature" not in str(api.requests[-1]["messages"])
    assert "A finding." in api.seen()


def test_a_refusal_offers_another_model(api, agent):
    api.play(Reply([], "refusal"))
    assert "--model claude-opus-4-8" in agent.run("How do phages enter a cell?").message


def test_a_reply_has_room_for_thinking(api, agent):
    api.script = lambda *_: say("Done.")
    agent.run("Go.")
    agent.map("Go.", ["a"], budget=100)
    assert [request["max_tokens"] for request in api.requests] == [64_000] * 2
