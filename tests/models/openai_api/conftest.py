import os
from contextlib import ExitStack

import pytest

from ctx_magic import Agent

MODELS = {  # a route -> the service that plays it, and the model's name
    "responses": ("openai", "gpt-6.2-sol"),
    "chat": ("openai", "gpt-4.1"),
    "gemini": ("gemini", "gemini-3.5-flash"),
    "openrouter": ("openrouter", "anthropic/claude-sonnet-4.6"),
    "deepseek": ("deepseek", "deepseek-reasoner"),
}


@pytest.fixture(autouse=True)
def sdk(monkeypatch):
    """OpenAI's SDK, with none of the user's keys or addresses in reach."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "GEMINI_", "OPENROUTER_", "CTX_MAGIC_KEY_")):
            monkeypatch.delenv(name)
    return pytest.importorskip("openai")


@pytest.fixture
def serve(sdk):
    """Start a stand-in, and return it with an agent that calls it. No request may be refused."""
    from tests.support.openai_endpoint import OpenAIEndpoint

    def start(route, **settings):
        service, model = MODELS[route]
        started.append(server := stack.enter_context(OpenAIEndpoint(service)))
        server.route = {"provider": "openai", "model": model, "base_url": server.url}
        return server, Agent(**server.route | {"approve": "auto", "noise": 0} | settings)

    started = []
    with ExitStack() as stack:
        yield start
    assert [refusal for server in started for refusal in server.refusals] == []
