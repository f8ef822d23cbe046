"""Streams and quotas as the users of vLLM, Ollama, LiteLLM, Mistral and Azure report them."""

import json

import pytest

from ctx_magic import Agent
from ctx_magic.loop import requests
from tests.support.endpoint import Fault, Reply, call, say
from tests.support.stub import Answer, Stub, as_json, events_of, refusal, streamed

CHAT = "/v1/chat/completions"
DEPLOYED = "/openai/deployments/lab/chat/completions"
CALL = '{"name": "python_run", "arguments": {"code": "1"}}'


def stream(*deltas, finish="stop", end="", **fields):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": finish}]
    events = [json.dumps({"choices": [choice], **fields}) for choice in choices]
    return Answer("".join(f"data: {x}\n\n" for x in [*events, end]).encode(), "text/event-stream")


def text(*pieces, **options):
    return stream(*({"content": piece} for piece in pieces), **options)


def calling(name, arguments):
    return stream({"tool_calls": [{"function": {"name": name, "arguments": arguments}}]})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(requests, "WAITS", (0,) * 8)
    with Stub() as stub:
        stub.agent = Agent(provider="openai", model="qwen3", base_url=stub.url, approve="auto")
        stub.sent = lambda: [seen.body for seen in stub.seen if seen.body]
        yield stub


THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}


@pytest.mark.parametrize(
    "answer",
    [
        text([THOUGHT], [{"type": "text", "text": "Hel"}], "lo."),
        text("<think>", "Hmm, <tool_call>?", "</think>", "\n\nHello."),
        text("<th", "ink>Hmm.</thi", "nk>Hello."),
        text("Hmm.\n</think>\n\nHello."),
        text("Hello.", finish="STOP"),
        text("Hello.", finish=None, end="[DONE]"),
        as_json({"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}),
    ],
    ids=["parts", "think", "split tags", "opened", "capitals", "no reason", "not streamed"],
)
def test_the_answer_is_read_whole_and_without_thinking(server, answer):
    server.routes[CHAT] = answer
    assert server.agent.run("Hi.").text == "Hello."
    assert len(server.sent()) == 1


def test_a_reply_that_fills_its_cap_is_cut_off_whatever_the_server_says(server):
    server.routes[CHAT] = text("Par", usage={"prompt_tokens": 10, "completion_tokens": 20_000})
    assert server.agent.run("Hi.", window=120_000).status != "done"


def test_an_answer_may_speak_of_these_tags(server):
    words = "Qwen ends its thinking with </think>, and opens a call with `<tool_call>`."
    server.routes[CHAT] = text(words)
    assert server.agent.run("Hi.").text == words


@pytest.mark.parametrize(
    ("answer", "status", "cause", "tries"),
    [
        (text(f"I will run it.\n<tool_call>\n{CALL}\n</tool_call>"), "failed", "call-parser", 1),
        (text(f"```json\n{CALL}\n```"), "failed", "call-parser", 1),
        (text("Par", finish="content_filter: PROHIBITED_CONTENT"), "refused", "PROHIBITED", 1),
        (text("Par", finish="recitation"), "failed", "'recitation'", 1),
        (text("Par", finish=None), "failed", "ended early", 3),
        (refusal(429, "Spent.", type="budget_exceeded"), "failed", "Add credit", 1),
    ],
)
def test_what_is_no_answer_is_named_and_hardly_paid_for(server, answer, status, cause, tries):
    server.routes[CHAT] = answer
    result = server.agent.run("Hi.")
    assert (result.status, len(server.sent())) == (status, tries)
    assert cause in result.message


def test_the_messages_api_of_such_a_server_is_read_in_the_same_way(server):
    texts = ["<think>Hmm.</think>Hello.", f"<tool_call>{CALL}</tool_call>"]
    server.routes["/v1/messages"] = [
        streamed(events_of({"type": "text", "text": t})) for t in texts
    ]
    agent = Agent(model="qwen3", base_url=server.url)
    assert agent.run("Hi.").text == "Hello."
    assert "call-parser" in agent.run("Run it.").message


@pytest.mark.parametrize(
    "arguments",
    [{"code": "6 * 7"}, json.dumps(json.dumps({"code": "6 * 7"})), '{"code": "x = 6\nx * 7"}'],
    ids=["an object", "encoded twice", "a bare newline"],
)
def test_arguments_in_other_forms_and_a_server_that_takes_no_null(server, arguments):
    no_null = refusal(400, "invalid message content type: <nil>")
    server.routes[CHAT] = [calling("python_run", arguments), no_null, text("Done.")]
    assert server.agent.run("Go.").status == "done"
    *_, asked, result = server.sent()[-1]["messages"]
    assert asked["content"] == "" and "42" in result["content"]


@pytest.mark.parametrize(
    ("schema", "given", "value"),
    [(list[int], "[1]", [1]), (int | None, "null", None), (str, "42", "42"), (str, '"a"', "a")],
)
def test_every_argument_has_one_type_and_any_value_can_be_submitted(server, schema, given, value):
    server.routes[CHAT] = calling("result_submit", json.dumps({"value": given}))
    result = server.agent.run("Go.", schema=schema)
    assert (result.status, result.value) == ("done", value)
    for tool in server.sent()[0]["tools"]:
        for argument in tool["function"]["parameters"]["properties"].values():
            assert isinstance(argument["type"], str)


AZURE_QUOTA = Fault(429, "429", "Requests have exceeded token rate limit of your tier.", "86400")
TOO_LARGE = "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000, Requested 36055."


@pytest.mark.parametrize("fault", [AZURE_QUOTA, Fault(413, "rate_limit_exceeded", TOO_LARGE)])
def test_the_cap_on_a_reply_falls_to_a_quota_and_rises_when_it_is_too_low(serve, fault):
    server, agent = serve("chat")
    server.play(fault, say("One."), Reply(say("Tw").content, "max_tokens"), say("Two."))
    assert [agent.run("Hi.").text, agent.run("Again.").text] == ["One.", "Two."]
    assert [each["max_tokens"] for each in server.requests] == [64_000, 16_000, 16_000, 32_000]


def test_a_gateway_to_claude_may_count_the_cap_too(api, agent):
    def within_quota(request, blocks):
        return AZURE_QUOTA if request["max_tokens"] > 50_000 else call("file_search", pattern="a")

    api.play(within_quota, within_quota, say("Done."))
    assert agent.run("Hi.").text == "Done."


def test_a_prompt_that_no_minute_can_hold_is_blamed_on_the_quota(server):
    server.routes[CHAT] = refusal(429, TOO_LARGE)
    assert "more than your quota" in server.agent.run("Hi.").message


def test_the_user_can_give_the_window(server):
    server.routes[CHAT] = text("Hello.")
    server.agent.run("Hi.", window=120_000)
    server.agent.run("Again.")
    assert [each["max_tokens"] for each in server.sent()] == [20_000, 20_000]


@pytest.fixture
def deployment(server, sdk):
    client = sdk.AzureOpenAI(api_key="azure-key", azure_endpoint=server.url, api_version="1")
    return Agent(client=client, model="lab")


def test_a_deployment_has_the_price_of_the_model_behind_it(server, deployment):
    usage = {"prompt_tokens": 1000, "completion_tokens": 1000}
    server.routes[DEPLOYED] = text("Hello.", model="gpt-4.1-2025-04-14", usage=usage)
    assert deployment.run("Hi.").cost == pytest.approx(0.002 + 0.008)
    assert server.sent()[0]["max_tokens"] > 16_000


@pytest.mark.parametrize(
    ("answer", "mend"),
    [
        (refusal(404, "It does not exist.", code="DeploymentNotFound"), "deployment's name"),
        (refusal(404, "Resource not found"), "newer api_version"),
        (refusal(400, "Unrecognized request argument supplied: tools"), "newer api_version"),
    ],
)
def test_azures_errors_get_azures_advice(server, deployment, answer, mend):
    server.routes[DEPLOYED] = answer
    assert mend in deployment.run("Hi.").message
