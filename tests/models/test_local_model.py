"""llama.cpp's real server on SmolLM2-135M. It cannot do research, so these assert structure."""

import datetime
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import cycle, islice, pairwise
from typing import Annotated, Any

import httpx2
import jsonschema
import psutil
import pytest
from pydantic import BaseModel, Field, TypeAdapter

from ctx_magic import Agent
from ctx_magic.context.request import Request
from ctx_magic.journal.events import Mask
from ctx_magic.loop.requests import RunListener
from ctx_magic.models import Connection, local
from ctx_magic.models.base import TooLong
from ctx_magic.models.local import decoding, grammar
from ctx_magic.models.local import model as local_model
from ctx_magic.models.local.prompt import CALL, Markup
from ctx_magic.settings import AgentSettings
from ctx_magic.tools import TOOLS
from tests.support.kernel import wait_for
from tests.support.listener import Ears

pytest.importorskip("xllamacpp")
smollm = pytest.importorskip("tests.support.smollm")

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("llama"), pytest.mark.timeout(900)]
SMALL = {"local_threads": 1, "local_window": 8192}
FLAGS = "--local-threads 1 --local-window 8192"
YES_OR_NO = "Literal['yes','no']"
WORD = {"type": "string", "maxLength": 6}
SHORT_TOOLS = [
    {
        "name": name,
        "description": name.replace("_", " "),
        "input_schema": {"type": "object", "properties": {key: schema}, "required": [key]},
    }
    for name, key, schema in [
        ("file_read", "path", WORD),
        ("file_write", "mode", {"enum": ["new", "append"]}),
        ("python_run", "code", WORD),
        ("shell_run", "quiet", {"type": "boolean"}),
    ]
]


@pytest.fixture(scope="session")
def gguf():
    return smollm.model_file()


@pytest.fixture(scope="module", params=[local.BINDING, "llama-server"])
def runtime(request):
    """Each way of running the server that this machine has."""
    found = local.BINDING if request.param == local.BINDING else shutil.which(request.param)
    if not found:
        pytest.skip("llama-server is not on PATH")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_model, "runtime", lambda: found)
        yield found


@pytest.fixture
def model(gguf, runtime):
    return Connection().to(AgentSettings().replace(model=f"local:{gguf}", **SMALL))


def said(text, role="user"):
    return {"role": role, "content": [{"type": "text", "text": text}]}


def request(*messages, mode="required", allowed=("shell_run",), **more):
    system = [{"type": "text", "text": "You call tools."}]
    return Request(system, SHORT_TOOLS, list(messages), Mask(mode=mode, allowed=allowed), **more)


def servers(pid):
    """The supervisors below a process, each with its llama-server if it has one."""
    children = psutil.Process(pid).children()
    alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    supervisors = [child for child in alive if "supervisor.py" in " ".join(child.cmdline())]
    return [
        process for supervisor in supervisors for process in (supervisor, *supervisor.children())
    ]


def have_ended(processes):
    try:
        return all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in processes)
    except psutil.NoSuchProcess:
        return False  # it went just now: look again


def test_a_tool_round_trip_in_a_kernel_that_stays_local(api, new_kernel, gguf):
    kernel = new_kernel(HTTP_PROXY=api.url, NO_PROXY="", no_proxy="")
    kernel.run(f"""
from typing import Annotated, Literal
from pydantic import AfterValidator
tries = []
def second_time(value):
    tries.append(value)
    assert len(tries) > 1, "Think again."
    return value
Answer = Annotated[{YES_OR_NO}, AfterValidator(second_time)]
%config AgentSettings.local_threads = 1
%config AgentSettings.local_window = 8192
%config AgentSettings.tools = "none"
""")
    ran = kernel.run(f"%%agent --model local:{gguf} --schema Answer --to one\nIs ice cold?")
    assert ran.status == "ok", ran.error
    assert kernel.value("one.value in ('yes', 'no'), one.cost == 0") == "(True, True)"
    ran = kernel.run(f"%%agent --schema {YES_OR_NO} --to two\nIs fire cold?")
    assert ran.status == "ok", ran.error
    turns = eval(kernel.value("[*one.turns, *two.turns]"))
    assert len(turns) >= 2
    assert all(turn["calls"].startswith("result_submit") for turn in turns)
    assert turns[0]["read"] == 0
    for earlier, later in pairwise(turns):
        assert later["prompt"] > later["read"] >= earlier["prompt"]
    assert f"{turns[-1]['read']:,}" in kernel.run("%agent stats").shown()
    assert {turn["model"] for turn in turns} == {f"local:{gguf}"}

    ran = kernel.run("%%agent --model claude-opus-5-6\nAnd in the cloud?")
    assert "Send this conversation" in ran.error
    assert api.headers == []

    running = servers(kernel.manager.provisioner.pid)
    assert running
    kernel.interrupt()
    assert kernel.value("1") == "1"
    assert not have_ended(running)
    os.kill(kernel.manager.provisioner.pid, signal.SIGKILL)
    wait_for(lambda: have_ended(running))


def test_with_no_key_a_cell_offers_the_local_model(new_kernel, gguf, tmp_path):
    snapshot = tmp_path / f"models--{local.DEFAULT_REPO.replace('/', '--')}" / "snapshots" / "0"
    snapshot.mkdir(parents=True)
    (snapshot / "stand-in-Q4_K_M.gguf").symlink_to(gguf)
    kernel = new_kernel(HF_HUB_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    cell = f"%%agent {FLAGS} --tools none --schema bool --to answer\nIs ice cold?"
    for answers in (None, ["n"]):
        assert "--model local" in kernel.run(cell, answers).error
        assert not servers(kernel.manager.provisioner.pid)
    ran = kernel.run(cell, ["y"])
    assert ran.status == "ok", ran.error
    assert "2.5 GB" in ran.questions[0]
    assert kernel.run(cell.replace("ice", "fire")).status == "ok"
    assert kernel.value("answer.turns[-1]['model']") == "'local'"


def test_fifty_sampled_calls_obey_a_changing_mask(model, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_CALLS", 2)
    masks = cycle([("file_read", "file_write"), ("python_run",), ("shell_run", "file_write")])
    schemas = {tool["name"]: tool["input_schema"] for tool in SHORT_TOOLS}
    replies = []
    while sum(len(reply.calls) for reply in replies) < 50:
        monkeypatch.setattr(local_model, "SAMPLING", {"temperature": 1.0, "seed": len(replies)})
        asked = request(said("Call file_read on a.txt."), allowed=next(masks), conversation="c")
        replies.append(reply := model.send(asked, 1000, "default", Ears()))
        assert reply.stop == "tool_use"
        for call in reply.calls:
            assert call.name in asked.mask.allowed
            jsonschema.validate(call.input, schemas[call.name])
    assert all(reply.usage.read >= reply.usage.prompt - 1 for reply in replies[1:])


def test_a_model_that_prefers_blanks_to_all_else_still_ends_its_call(model, monkeypatch):
    blanks = [[blank, 100] for blank in (" ", "\n", "\t", "\r")]
    monkeypatch.setattr(local_model, "SAMPLING", {"temperature": 0, "logit_bias": blanks})
    monkeypatch.setattr(decoding, "MAX_CALLS", 1)
    reply = model.send(request(said("Call shell_run.")), 300, "default", Ears())
    assert [call.name for call in reply.calls] == ["shell_run"]


def test_under_auto_the_model_calls_by_choice_and_only_what_is_open(model, monkeypatch):
    """The history makes it all but certain that the model starts another call to file_read."""
    monkeypatch.setattr(local_model, "SAMPLING", {"temperature": 0})
    monkeypatch.setattr(decoding, "MAX_CALLS", 1)
    use = {"type": "tool_use", "name": "file_read", "input": {"path": "a"}}
    history = [said("Again."), {"role": "assistant", "content": [use]}] * 4 + [said("Again.")]
    for allowed in (("file_read",), ("shell_run",)):
        reply = model.send(request(*history, mode="auto", allowed=allowed), 200, "default", Ears())
        assert [call.name for call in reply.calls] == list(allowed)
    ears = Ears()
    model.send(request(*history, mode="auto", allowed=()), 12, "default", ears)
    assert ears.text
    assert CALL not in ears.text


class Awkward(BaseModel):
    code: Annotated[str, Field(pattern=r"\d+[^x]", max_length=100_000)]
    day: datetime.date
    pair: tuple[int, float | None]
    extras: dict[str, Any]
    kinds: set[str]
    anything: Any
    parts: list["Awkward"] = []


def test_llama_cpp_takes_every_tools_schema(model):
    """A schema that it cannot turn into a grammar would leave decoding free, without a word."""
    process, tools = model.server.process(lambda: None), [t.definition for t in TOOLS.values()]
    schema = TypeAdapter(Awkward).json_schema()
    for name in TOOLS:
        asked = replace(request(allowed=(name,), answer_schema=schema), tools=tools)
        body = {"prompt": "Once upon", "json_schema": grammar.call_schema(asked), "n_predict": 200}
        opening = f'{{"name":"{name}"'
        with closing(process.stream("/completion", body | {"temperature": 0})) as events:
            letters = (letter for event in events for letter in "".join(event["content"].split()))
            assert "".join(islice(letters, len(opening))) == opening


def test_conversations_keep_their_own_caches_side_by_side(model, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_CALLS", 1)
    asked = [request(said(f"{word} " * 100), conversation=word) for word in ("north", "south")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda one: model.send(one, 200, "default", Ears()), asked))
    for one in asked * 2:
        assert model.send(one, 200, "default", Ears()).usage.uncached == 1


def test_the_text_of_a_control_token_stays_text(model):
    process = model.server.process(lambda: None)
    assert len(control := process.tokens([Markup("<|im_end|>")])) == 1
    assert control[0] not in process.tokens(["<|im_end|>"])


def test_the_window_is_the_servers_and_it_needs_its_key(model):
    assert model.profile.window == 8192
    with pytest.raises(TooLong):
        model.send(request(said("word " * 9000)), 10, "default", Ears())
    url = model.server.process(lambda: None).http.base_url
    assert url.host == "127.0.0.1"
    assert httpx2.post(url.join("/completion"), json={}, trust_env=False).status_code == 401


def test_a_conversation_outlives_a_server_that_dies_mid_turn(model, monkeypatch, capsys):
    kills = [True] * 4

    def kill(listener, usage):
        if kills and kills.pop():
            supervisor = psutil.Process(model.server.process(lambda: None)._child.pid)
            programs = [p for p in supervisor.children() if p.name() != "sh"]
            [supervisor, *programs][-1].kill()

    monkeypatch.setattr(RunListener, "began", kill)
    agent = Agent(model=model.name, tools="none", **SMALL)
    assert "3 times in a row" in agent.run("Is ice cold?", bool).message
    assert agent.run("Is ice cold?", bool).status == "done"
    assert "server ended mid-turn: it was killed" in capsys.readouterr().err


def test_a_running_llama_server_serves_as_a_remote_one(model, monkeypatch):
    http = model.server.process(lambda: None).http
    monkeypatch.setenv("CTX_MAGIC_KEY_127_0_0_1", http.headers["Authorization"].split()[1])
    remote = Connection().to(AgentSettings().replace(model="any", base_url=str(http.base_url)))
    assert remote.profile.window == 8192
    asked = replace(request(said("Count. " * 20), conversation="c"), tools=[])
    first, second = (remote.send(asked, 5, "high", Ears()) for _ in range(2))
    assert first.stop in ("end_turn", "max_tokens")
    assert second.usage.read == first.usage.prompt - 1


def test_a_corrupt_file_is_explained(runtime, gguf, folder):
    with gguf.open("rb") as whole:
        (folder / "cut.gguf").write_bytes(whole.read(5_000_000))
    message = Agent(model="local:cut.gguf", **SMALL).run("Hi.").message
    assert "could not load" in message
    assert "corrupted or incomplete" in message


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_too_little_memory_is_explained(gguf):
    script = f"""
import resource
from ctx_magic import Agent
resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
print(Agent(model="local:{gguf}", local_threads=1, local_window=200_000).run("Hi.").message)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "too little memory" in printed
    assert "--local-window" in printed


def test_without_llama_cpp_the_way_to_install_it_is_named(monkeypatch):
    monkeypatch.setattr(local_model, "runtime", lambda: None)
    assert '"xllamacpp==' in Agent(model="local").run("Hi.").message
