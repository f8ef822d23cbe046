"""What OpenAI-compatible servers refuse or get wrong, and what the user is then told."""

import json
from dataclasses import replace

import pytest
from PIL import Image

from ctx_magic import Agent
from ctx_magic.loop import requests
from tests.support.endpoint import Fault, Reply, call, say
from tests.support.stub import Answer, Stub, as_json

ADD = call("python_run", code="print(40 + 2)")
BOTH_APIS = ["responses", "chat"]


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(requests, "WAITS", (0, 0))


def invalid(message, status=400):
    return Fault(status, "invalid_request_error", message)


@pytest.mark.parametrize("route", BOTH_APIS)
@pytest.mark.parametrize(
    "trouble",
    [
        Fault(429, "rate_limit_exceeded", "Slow down.", "0"),
        Fault(503, "unavailable"),
        replace(say("Half an ans"), cut="early"),
        replace(say("Half an ans"), cut="overloaded"),
        Reply(ADD.content, "max_tokens"),
        Reply([{"name": "file_search", "input": {}, "raw": '{"pattern": "a'}]),
    ],
    ids=["throttled", "down", "cut", "failed", "too long", "broken arguments"],
)
def test_a_reply_that_cannot_be_used_is_asked_for_again(serve, route, trouble):
    server, agent = serve(route)
    server.play(trouble, say("Whole."))
    assert agent.run("Hi.").text == "Whole."
    assert "Half" not in server.seen() and "call_" not in server.seen()


@pytest.mark.parametrize("route", ["responses", "gemini"])
@pytest.mark.parametrize(
    ("fault", "mend"),
    [
        (Fault(401, "invalid_api_key", "Incorrect key."), "Put its key in CTX_MAGIC_KEY_127_0_0_1"),
        (invalid("API key not valid."), "Put its key in CTX_MAGIC_KEY_127_0_0_1"),
        (Fault(429, "insufficient_quota", "You exceeded your quota."), "Add credit"),
        (Fault(404, "model_not_found", "No such model."), "Check --model"),
        (invalid("Tools need --enable-auto-tool-choice."), "refused the request"),
    ],
)
def test_an_error_names_its_cause_and_mend_and_is_not_retried(serve, route, fault, mend):
    server, agent = serve(route)
    server.play(fault)
    message = agent.run("Hi.").message
    assert fault.message in message and mend in message
    assert len(server.requests) == 1


@pytest.mark.parametrize("route", BOTH_APIS)
def test_a_filtered_reply_is_a_refusal(serve, route):
    server, agent = serve(route)
    server.play(Reply(say("Part").content, "refusal"))
    assert agent.run("Hi.").status == "refused"


@pytest.mark.parametrize(("code", "tries"), [(502, 3), ("overloaded", 3), ("invalid_prompt", 1)])
def test_an_error_inside_a_stream_is_retried_unless_the_request_is_at_fault(stub, code, tries):
    error = {"code": code, "message": "Provider error.", "metadata": {"raw": "The real cause."}}
    body = f"data: {json.dumps({'error': error})}\n\n".encode()
    stub.routes["/v1/chat/completions"] = Answer(body, "text/event-stream")
    assert "The real cause." in stub.agent.run("Hi.").message
    assert sum(seen.body is not None for seen in stub.seen) == tries


def test_an_effort_that_is_refused_leaves_the_others(serve, capsys):
    server, agent = serve("chat")
    server.play(invalid("'reasoning_effort' does not support 'max'."), say("One."), say("Two."))
    assert agent.run("Hi.", effort="max").status == agent.run("Hi.", effort="low").status == "done"
    assert [request.get("reasoning_effort") for request in server.requests] == ["max", None, "low"]
    assert "refused this effort" in capsys.readouterr().err


def test_the_name_and_the_size_of_the_limit_on_a_reply_are_learned(serve):
    server, agent = serve("chat", model="o3")
    too_large = "max_tokens is too large: 33333. This model supports at most 16384 tokens."
    server.play(invalid(too_large), say("Hello."))
    assert agent.run("Hi.").text == "Hello."
    assert server.requests[-1]["max_completion_tokens"] == 16384


@pytest.mark.parametrize("status", [400, 404, 500])
def test_images_are_left_out_once_they_are_refused(serve, status):
    server, agent = serve("chat")
    Image.new("RGB", (8, 8)).save("a.png")
    refusal = invalid("image input is not supported", status)
    server.play(call("file_read", path="a.png"), refusal, say("I cannot see it."))
    assert agent.run("Look.").status == "done"
    assert "base64" not in server.seen() and "cannot see" in server.seen()


def test_reasoning_that_the_server_no_longer_accepts_is_dropped(serve):
    server, agent = serve("responses")
    stale = Fault(400, "invalid_encrypted_content", "The content could not be decrypted.")
    server.play(say("Adding.") + ADD, stale, say("Done."))
    assert agent.run("Add.").status == "done"
    assert "signed-" not in server.seen()
    [said] = (item for item in server.requests[-1]["input"] if item.get("role") == "assistant")
    assert (said["content"], said["phase"]) == ("Adding.", "commentary")


@pytest.mark.parametrize(
    ("route", "error", "gone"),
    [
        ("deepseek", "property 'reasoning_content' is unsupported", "reasoning_content"),
        ("chat", "Extra inputs are not permitted: stream_options", "stream_options"),
        ("responses", "Unknown parameter: 'prompt_cache_key'.", "prompt_cache_key"),
        ("responses", "Encrypted content is not supported with this model.", '"include"'),
    ],
)
def test_a_field_that_is_refused_is_left_out(serve, route, error, gone):
    server, agent = serve(route)
    server.play(say("One."), invalid(error), say("Two."))
    assert agent.run("Hi.").status == agent.run("Again.").status == "done"
    assert [gone in json.dumps(request) for request in server.requests[1:]] == [True, False]


def test_a_server_that_takes_no_message_straight_after_a_result(serve):
    server, agent = serve("chat", max_turns=2)
    server.play(ADD, invalid("Unexpected role 'user' after role 'tool'"), say("So far, 42."))
    assert agent.run("Add.").text == "So far, 42."
    roles = [message["role"] for message in server.requests[-1]["messages"]]
    assert roles[-3:] == ["tool", "assistant", "user"]


def chunks(*deltas):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": "stop"}]
    text = "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices)
    return Answer(text.encode(), "text/event-stream")


@pytest.fixture
def stub():
    with Stub() as server:
        server.routes["/v1/chat/completions"] = chunks({"content": "Hello."})
        server.agent = Agent(provider="openai", model="qwen3", base_url=server.url, approve="auto")
        yield server


@pytest.mark.parametrize("marks", [({}, {}), ({"index": 0, "id": "a"}, {"index": 0, "id": "b"})])
def test_calls_with_no_index_or_with_the_same_one_stay_apart(stub, marks):
    pieces = []
    for mark, digit in zip(marks, "12", strict=True):
        pieces.append(mark | {"function": {"name": "python_run", "arguments": '{"code": '}})
        pieces.append(mark | {"id": None, "function": {"arguments": f'"{digit} * 111"}}'}})
    calls = chunks(*({"tool_calls": [piece]} for piece in pieces))
    stub.routes["/v1/chat/completions"] = [calls, chunks({"content": "Done."})]
    assert stub.agent.run("Go.").status == "done"
    first, second = (m for m in stub.seen[-1].body["messages"] if m["role"] == "tool")
    assert "111" in first["content"] and "222" in second["content"]
    assert first["tool_call_id"] != second["tool_call_id"]


def test_tokens_that_the_server_does_not_report_are_marked_as_estimated(stub):
    result = stub.agent.run("Hi.", prices="1,1")
    assert result.turns[0]["estimated"] and result.cost > 0


def test_the_window_comes_from_the_server(stub):
    stub.routes["/v1/models"] = as_json({"data": [{"id": "qwen3", "max_model_len": 12_000}]})
    assert stub.agent.run("Hi.").status == "done"
    assert stub.seen[-1].body["max_tokens"] == 2000


def test_ollamas_small_window_is_refused(stub):
    loaded = as_json({"models": [{"name": "qwen3:latest", "context_length": 4096}]})
    stub.routes |= {"/api/tags": loaded, "/api/generate": as_json({}), "/api/ps": loaded}
    assert "OLLAMA_CONTEXT_LENGTH" in stub.agent.run("Hi.").message


def test_a_web_page_in_place_of_the_api_is_explained(stub):
    stub.routes["/v1/chat/completions"] = Answer(b"<html>Sign in</html>", "text/html")
    assert "answered with text/html" in stub.agent.run("Hi.").message


@pytest.mark.parametrize("data", [b"{not json", b"[1]", b'{"choices": [{"delta": 5}]}'])
def test_a_malformed_stream_fails_once(stub, data):
    stub.routes["/v1/chat/completions"] = Answer(b"data: " + data + b"\n\n", "text/event-stream")
    assert "does not follow its API" in stub.agent.run("Hi.").message
    assert sum(seen.body is not None for seen in stub.seen) == 1
