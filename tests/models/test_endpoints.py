"""Other endpoints and the SDK's platform clients, each against a loopback stand-in."""

import base64
import json
import os
import struct
import zlib

import anthropic
import pytest
from PIL import Image

from ctx_magic import Agent, AgentError
from tests.support.endpoint import Endpoint, Fault, say
from tests.support.stub import Answer, Stub, as_json, events_of, refusal, streamed

HELLO = events_of({"type": "text", "text": "Hello."})
OPUS = "claude-opus-5-6"


@pytest.fixture
def server():
    with Stub() as stub:
        stub.routes["/v1/messages"] = streamed(HELLO)
        yield stub


def open_model(server, **settings):
    return Agent(model="qwen3", base_url=server.url, approve="auto", **settings)


def test_the_anthropic_key_goes_only_to_the_endpoint_that_it_is_paired_with(api, monkeypatch):
    monkeypatch.setenv(
        "ANTHROPIC_CUSTOM_HEADERS", "X-Team-Token: team-secret-1\nAuthorization: z9z9"
    )
    with Endpoint() as other:
        other.play(say("Hello."))
        assert Agent(base_url=other.url).run("Hi.").text == "Hello."
    for secret in (os.environ["ANTHROPIC_API_KEY"], "team-secret-1", "z9z9"):
        assert secret not in str(other.headers)
    assert "cache_control" in str(other.requests[0])


def test_naming_the_paired_endpoint_keeps_its_key(api):
    api.play(say("Hello."))
    assert Agent(base_url=f"{api.url}/v1/").run("Hi.").text == "Hello."
    assert os.environ["ANTHROPIC_API_KEY"] in str(api.headers)


def test_another_hosts_key_has_a_variable_of_its_own(server, monkeypatch):
    server.routes["/v1/messages"] = [refusal(401, "Invalid API Key"), streamed(HELLO)]
    agent = open_model(server)
    assert "CTX_MAGIC_KEY_127_0_0_1" in agent.run("Hi.").message
    monkeypatch.setenv("CTX_MAGIC_KEY_127_0_0_1", "gateway-key")
    assert agent.run("Hi.").status == "done"
    assert server.seen[-1].headers["authorization"] == "Bearer gateway-key"
    agent.run("Hi.", base_url=server.url.replace("127.0.0.1", "localhost"))
    assert "gateway-key" not in str(server.seen[-1].headers)


def test_a_redirect_takes_the_key_to_no_other_server(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-of-the-first-server")
    with Stub() as other:
        server.routes["/v1/messages"] = Answer(b"", status=307, headers={"location": other.url})
        assert f"redirects to {other.url}" in Agent().run("Hi.").message
    assert other.seen == []
    server.routes["/v1/messages"] = Answer(b"", status=307, headers={"location": "/moved"})
    server.routes["/moved"] = streamed(HELLO)
    assert Agent().run("Hi.").text == "Hello."


def test_an_open_model_gets_a_plain_request_and_a_stable_session(server):
    agent = open_model(server, effort="high")
    agent.run("One.", tools="file_")
    result = agent.run("Two.")
    open_model(server).run("Another conversation.")
    first, second, other = (seen for seen in server.seen if seen.path == "/v1/messages")
    assert set(second.body) == {"model", "max_tokens", "system", "tools", "messages", "stream"}
    assert "cache_control" not in str(second.body)
    assert {message["role"] for message in second.body["messages"]} == {"user", "assistant"}
    assert "anthropic-beta" not in second.headers
    sessions = [seen.headers["x-session-id"] for seen in (first, second, other)]
    assert sessions[0] == sessions[1] != sessions[2]
    assert result.cost is None
    assert result.turns[-1]["read"] is None


def ollama(window):
    return {
        "/api/tags": as_json({"models": [{"name": "qwen3:latest"}]}),
        "/api/generate": as_json({"done": True}),
        "/api/ps": as_json({"models": [{"name": "qwen3:latest", "context_length": window}]}),
    }


@pytest.mark.parametrize(
    ("routes", "window"),
    [
        ({"/v1/models": as_json({"data": [{"id": "qwen3", "max_model_len": 12_000}]})}, 12_000),
        (ollama(24_000), 24_000),
        ({"/v1/models": Answer(b"<html>", "text/html")}, 32_000),
    ],
)
def test_the_window_comes_from_the_server(server, routes, window):
    server.routes |= routes
    assert open_model(server).run("Hi.").status == "done"
    assert server.seen[-1].body["max_tokens"] == window // 6


def test_a_window_that_would_cut_the_prompt_is_refused(server):
    server.routes |= ollama(4096)
    assert "OLLAMA_CONTEXT_LENGTH" in open_model(server).run("Hi.").message
    assert "/v1/messages" not in [seen.path for seen in server.seen]


def test_images_are_left_out_for_a_server_that_refuses_them(server, folder):
    Image.new("RGB", (8, 8)).save(folder / "a.png")
    read = {"type": "tool_use", "id": "1", "name": "file_read", "input": {"path": "a.png"}}
    server.routes["/v1/messages"] = [
        streamed(events_of(read)),
        refusal(500, "image input is not supported"),
        streamed(HELLO),
    ]
    assert open_model(server).run("Look.").text == "Hello."
    assert "base64" in str(server.seen[-2].body["messages"])
    assert "base64" not in str(server.seen[-1].body["messages"])


def test_a_stream_out_of_order_fails_once(server):
    server.routes["/v1/messages"] = [streamed([HELLO[0], *HELLO[2:]]), streamed(HELLO)]
    assert "does not follow its API" in open_model(server).run("Hi.").message


def test_a_spend_limit_is_not_retried(server):
    details = {"error_code": "enforced_spend_limit_reached"}
    server.routes["/v1/messages"] = refusal(429, "Spent.", type="rate_limit_error", details=details)
    assert "Raise the limit" in Agent(base_url=server.url).run("Hi.").message
    assert len(server.seen) == 1


def test_an_expired_token_is_renewed_once(api):
    tokens = iter(range(10))

    def provider(**_):
        return anthropic.AccessToken(f"token-{next(tokens)}", None)

    agent = Agent(client=anthropic.Anthropic(credentials=provider, base_url=api.url))
    api.play(Fault(401, "authentication_error"), say("Hello."))
    assert agent.run("Hi.").text == "Hello."
    assert "token-1" in str(api.headers[-1])
    api.play(*[Fault(401, "authentication_error")] * 2)
    assert "refused the key" in agent.run("Hi.").message


def aws_frame(names, payload):
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in names.items()
    )
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def aws_frames(events, error=None):
    """Bedrock's binary event stream, which may end in an error."""
    names = {":event-type": "chunk", ":message-type": "event"}
    chunks = [{"bytes": base64.b64encode(json.dumps(event).encode()).decode()} for event in events]
    body = b"".join(aws_frame(names, chunk) for chunk in chunks)
    if error:
        body += aws_frame(
            {":exception-type": error, ":message-type": "exception"}, {"message": "!"}
        )
    return Answer(body, "application/vnd.amazon.eventstream")


def test_bedrock_by_setting(api, server, monkeypatch):
    name = f"us.anthropic.{OPUS}-v1:0"
    server.routes[f"/model/{name}/invoke-with-response-stream"] = aws_frames(HELLO)
    monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", server.url)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key")
    agent = Agent()
    result = agent.run("Hi.", provider="bedrock", model=name)
    assert result.text == "Hello."
    assert result.cost == pytest.approx(1.1 * (2000 * 4 + 10 * 20) / 1e6)
    assert agent.run("Still there?").text == "Hello."
    assert [seen.headers["authorization"] for seen in server.seen] == ["Bearer bedrock-key"] * 2
    assert "cache_control" in str(server.seen[0].body)
    assert "diagnostics" not in server.seen[0].body


def test_a_vertex_client(server):
    path = f"/projects/p/locations/eu/publishers/anthropic/models/{OPUS}:streamRawPredict"
    server.routes[f"/v1{path}"] = streamed(HELLO)
    client = anthropic.AnthropicVertex(
        region="eu", project_id="p", access_token="vertex-token", base_url=f"{server.url}/v1"
    )
    assert Agent(client=client).run("Hi.").text == "Hello."


def test_a_foundry_client(api):
    with Endpoint() as foundry:
        foundry.play(say("Hello."))
        client = anthropic.AnthropicFoundry(api_key="foundry-key", base_url=foundry.url)
        assert Agent(client=client).run("Hi.").text == "Hello."
    assert "foundry-key" in str(foundry.headers)
    assert os.environ["ANTHROPIC_API_KEY"] not in str(foundry.headers)


def test_a_platforms_failed_sign_in_is_explained(server):
    def sign_in():
        raise RuntimeError("no account")

    client = anthropic.AnthropicFoundry(azure_ad_token_provider=sign_in, base_url=server.url)
    message = Agent(client=client).run("Hi.").message
    assert "no account" in message
    assert "credentials of AnthropicFoundry" in message


def test_wrong_clients_are_explained(server):
    assert "Missing credentials" in Agent(provider="foundry").run("Hi.").message
    waiting = anthropic.AsyncAnthropic(api_key="key", base_url=server.url)
    assert "synchronous" in Agent(client=waiting).run("Hi.").message
    client = anthropic.Anthropic(api_key="key", base_url=server.url)
    assert "cannot be combined" in Agent(client=client, base_url=server.url).run("Hi.").message
    with pytest.raises(AgentError, match="provider must be"):
        Agent(provider="azure")
    assert server.seen == []


def test_a_blank_address_in_the_environment_is_named(api, monkeypatch):
    """It may be a gateway's address that went missing, so the default does not take its place."""
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "")
    assert "ANTHROPIC_BASE_URL must start with" in Agent().run("Hi.").message
