"""llama.cpp's real server on SmolLM2-135M, through both APIs. It cannot do research."""

from dataclasses import replace

import pytest

from ctx_magic import Agent
from ctx_magic.context.request import Request
from ctx_magic.journal.events import Mask
from ctx_magic.models import Connection
from ctx_magic.models.base import TooLong
from ctx_magic.settings import AgentSettings
from ctx_magic.tools import TOOLS
from tests.support.listener import Ears

pytest.importorskip("xllamacpp")
smollm = pytest.importorskip("tests.support.smollm")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("llama"), pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def local_model():
    small = {"local_threads": 1, "local_window": 8192, "local_slots": 1}
    return Connection().to(AgentSettings().replace(model=f"local:{smollm.model_file()}", **small))


@pytest.fixture
def route(local_model, monkeypatch):
    http = local_model.server.process(lambda: None).http
    monkeypatch.setenv("CTX_MAGIC_KEY_127_0_0_1", http.headers["Authorization"].split()[1])
    return {"provider": "openai", "model": "smollm", "base_url": str(http.base_url)}


def said(*blocks, role="user"):
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return {"role": role, "content": blocks}


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_history_with_calls_is_taken_streamed_and_cached(route, api):
    model = Connection().to(AgentSettings().replace(**route))
    if api == "responses":
        model._refused.add(("chat", ""))  # This server never asks for it.
    assert model.profile.window == 8192
    call = {"type": "tool_use", "id": "c1", "name": "file_read", "input": {"path": "a.txt"}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "The sky is blue."}
    messages = [said("Read a.txt."), said("Yes.", call, role="assistant"), said(result, "Well?")]
    tools, mask = [tool.definition for tool in TOOLS.values()], Mask(allowed=tuple(TOOLS))
    request, ears = Request(said("Be brief.")["content"], tools, messages, mask), Ears()
    first = model.send(request, 8, "default", ears)
    assert first.stop in ("end_turn", "max_tokens") and not first.estimated
    assert ears.text == first.text != ""
    masked = replace(request, mask=Mask(allowed=("file_read",), withdrawn=("shell_run",)))
    assert model.send(masked, 8, "low", Ears()).usage.read == first.usage.prompt - 1
    with pytest.raises(TooLong):
        model.send(replace(request, messages=[said("Count. " * 9000)]), 8, "default", Ears())


def test_a_wrong_key_is_explained(route, monkeypatch):
    monkeypatch.setenv("CTX_MAGIC_KEY_127_0_0_1", "a-wrong-key")
    assert "Check CTX_MAGIC_KEY_127_0_0_1" in Agent(**route).run("Hi.").message
