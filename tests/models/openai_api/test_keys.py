"""Where keys go. OpenAI's and Google's own hosts are never contacted: their clients are mocked."""

import json
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from ctx_magic import Agent
from ctx_magic.models import openai_api
from tests.support.endpoint import Fault, call, say
from tests.support.stub import Answer, Stub

GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai/"
ENVIRONMENT = {
    "OPENAI_API_KEY": "private-openai-key",
    "OPENAI_ADMIN_KEY": "private-admin-key",
    "OPENAI_ORG_ID": "private-organization",
    "OPENAI_PROJECT_ID": "private-project",
    "OPENAI_CUSTOM_HEADERS": "x-team: private-header\nauthorization: Bearer private-token",
    "GEMINI_API_KEY": "private-gemini-key",
    "OPENROUTER_API_KEY": "private-router-key",
    "ANTHROPIC_API_KEY": "private-anthropic-key",
}


@pytest.fixture
def keys(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def sent(monkeypatch):
    """The requests that would have left this machine. Each is answered with a 401."""
    requests = []

    def refuse(transport, request):
        requests.append(request)
        return httpx2.Response(401, json={"error": {"message": "No."}})

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", refuse)
    return requests


def test_another_host_gets_only_the_key_that_is_named_for_it(serve, keys, monkeypatch):
    server, agent = serve("deepseek")
    server.play(say("One."), say("Two."))
    assert agent.run("Hi.").status == "done"
    monkeypatch.setenv("CTX_MAGIC_KEY_127_0_0_1", "its-own-key")
    assert agent.run("Hi.").status == "done"
    assert server.headers[-1]["authorization"] == "Bearer its-own-key"
    assert "private" not in str(server.headers)


def test_the_sdks_variables_go_to_the_address_that_they_are_paired_with(serve, keys, monkeypatch):
    (paired, _), (other, _) = serve("chat"), serve("chat")
    monkeypatch.setenv("OPENAI_BASE_URL", paired.url)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-team: private-header")
    for server, base_url in ((paired, ""), (other, other.url)):
        server.play(say("Hello."))
        assert Agent(**server.route | {"base_url": base_url}).run("Hi.").status == "done"
    assert paired.headers[0]["authorization"] == "Bearer private-openai-key"
    assert "private-header" in str(paired.headers) and "admin" not in str(paired.headers)
    assert "private" not in str(other.headers)


@pytest.mark.parametrize(
    ("model", "base_url", "address", "key"),
    [
        ("gpt-6.2-sol", "", "https://api.openai.com/v1/responses", "private-openai-key"),
        ("gpt-4.1", "", "https://api.openai.com/v1/chat/completions", "private-openai-key"),
        ("gemini-3.5-flash", GEMINI, f"{GEMINI}chat/completions", "private-gemini-key"),
        ("gpt-4.1", "https://api.openai.com.example.org", "example.org/v1/chat/", "none"),
        ("gpt-4.1", "https://example.org/ai/chat/completions", ".org/ai/chat/completions", "none"),
    ],
)
def test_each_service_gets_its_own_key(sent, keys, monkeypatch, model, base_url, address, key):
    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    result = Agent(provider="openai", model=model, base_url=base_url).run("Hi.")
    assert "refused the key" in result.message
    [request] = sent
    assert address in str(request.url) and request.headers["authorization"] == f"Bearer {key}"


@pytest.mark.parametrize("base_url", ["http://api.openai.com/v1", GEMINI.replace("https", "http")])
def test_no_key_is_sent_in_the_clear(sent, keys, base_url):
    result = Agent(provider="openai", model="gpt-4.1", base_url=base_url).run("Hi.")
    assert "There is no API key" in result.message and sent == []


def test_what_is_missing_is_named_before_anything_is_sent(sent, monkeypatch):
    assert "Set OPENAI_API_KEY" in Agent(provider="openai", model="gpt-4.1").run("Hi.").message
    assert "Set GEMINI_API_KEY" in Agent(provider="openai", base_url=GEMINI).run("Hi.").message
    assert "must start with" in Agent(provider="openai", base_url="gpu:80").run("Hi.").message
    monkeypatch.setenv("OPENAI_API_KEY", "private-openai-key")
    assert "Name one of its models" in Agent(provider="openai").run("Hi.").message
    monkeypatch.setattr(openai_api, "find_spec", lambda name: None)
    assert "-m pip install" in Agent(provider="openai").run("Hi.").message
    assert sent == []


def test_a_redirect_to_another_server_is_not_followed(keys, monkeypatch):
    with Stub() as first, Stub() as other:
        moved = Answer(b"", status=307, headers={"location": other.url})
        first.routes["/v1/chat/completions"] = moved
        monkeypatch.setenv("OPENAI_BASE_URL", f"{first.url}/v1")
        message = Agent(provider="openai", model="gpt-4.1").run("Hi.").message
    assert f"redirects to {other.url}" in message
    assert (len(first.seen), other.seen) == (1, [])


@pytest.mark.slow
def test_keys_are_redacted_and_kept_from_commands(serve, keys):
    server, agent = serve("chat")
    code = "import os; print([v for k, v in os.environ.items() if 'KEY' in k or 'HEADERS' in k])"
    server.play(call("python_run", code=code), call("shell_run", command="env", unconfined=True))
    server.play(Fault(401, "invalid_api_key", "Incorrect key: private-openai-key"))
    message = agent.run("Show the variables.").message
    stored = "".join(path.read_text() for path in Path("ctx_store").rglob("*.jsonl"))
    assert "[redacted OPENAI_API_KEY]" in server.seen(1)
    assert "OPENAI_API_KEY=" not in server.seen() and "CUSTOM_HEADERS=" not in server.seen()
    for secret in ("-key", "private-header", "private-token"):
        assert secret not in json.dumps([message, stored, server.seen()]).replace("--", "")


def test_a_client_of_the_users_own(serve, sdk):
    server, _ = serve("chat")
    server.play(say("Hello."))
    client = sdk.OpenAI(api_key="a-key-in-code", base_url=server.url)
    assert Agent(client=client, model="gpt-4.1").run("Is it a-key-in-code?").text == "Hello."
    assert server.headers[0]["authorization"] == "Bearer a-key-in-code"
    assert "a-key-in-code" not in server.seen()
    waiting = sdk.AsyncOpenAI(api_key="key", base_url=server.url)
    assert "synchronous" in Agent(client=waiting).run("Hi.").message
    assert "cannot be combined" in Agent(client=client, base_url=server.url).run("Hi.").message


def test_an_azure_client_keeps_its_path_and_its_key(sdk):
    with Stub() as server:
        client = sdk.AzureOpenAI(api_key="azure-key", azure_endpoint=server.url, api_version="1")
        Agent(client=client, model="gpt-4.1").run("Hi.")
    assert server.seen[-1].path == "/openai/deployments/gpt-4.1/chat/completions"
    assert server.seen[-1].headers["api-key"] == "azure-key"


@pytest.mark.slow
def test_files_in_the_workspace_do_not_choose_the_endpoint(serve, shell, api, monkeypatch):
    """Neither a .env file nor a colleague's store, which names the endpoint that they used."""
    theirs, _ = serve("chat")
    theirs.play(say("Hello."))
    first = "%%agent\nHi."
    shell.restart("study.ipynb").run("%config AgentSettings.provider = 'openai'")
    shell.run(f"%config AgentSettings.base_url = '{theirs.url}'")
    assert not shell.run_all(first, "%agent share", ids=True).error
    Path(".env").write_text(f"OPENAI_BASE_URL={theirs.url}\nANTHROPIC_BASE_URL={theirs.url}\n")
    Path("ctx_store").rename("gone")
    monkeypatch.setenv("HOME", str(Path("gone").resolve()))  # This is now another person's machine.
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    api.play(say("From my own endpoint."))
    ran = shell.restart("study.ipynb").run_all(first, "%%agent --approve auto\nMore.", ids=True)
    assert "From my own endpoint." in ran.text
    assert len(theirs.requests) == 1


@pytest.mark.slow
def test_loading_the_extension_does_not_import_the_sdk():
    script = """
import sys, IPython
IPython.InteractiveShell.instance().run_line_magic("load_ext", "ctx_magic")
from ctx_magic import Agent
Agent(provider="openai")
assert "openai" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
