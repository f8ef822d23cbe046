"""Whole conversations on `--provider openai`, against a strict stand-in for each service."""

import json
import multiprocessing
import re
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from random import Random

import nbformat
import pytest
from PIL import Image

from ctx_magic import Agent
from ctx_magic.cli import main
from ctx_magic.cli.diagnostics.live import LiveCheck
from ctx_magic.loop.console import Console
from tests.support.endpoint import Reply, call, say

ROUTES = ["responses", "chat", "gemini", "openrouter", "deepseek"]
SIGNED = ["responses", "gemini", "openrouter", "deepseek"]
BOTH_APIS = ["responses", "chat"]
ADD = call("python_run", code="print(40 + 2)")
pytestmark = pytest.mark.slow


def signatures(server, index=-1):
    return set(re.findall(r"signed-\w+", server.seen(index)))


def flags(server):
    return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in server.route.items())


def write_pages(count, words=2500):
    for number in range(count):
        Path(f"page{number}.txt").write_text(f"word{number} and more\n" * (words // 3))
    return [call("file_read", path=f"page{number}.txt") for number in range(count)]


@pytest.mark.parametrize("route", ROUTES)
def test_parallel_calls_with_an_image_and_a_streamed_answer(serve, route):
    server, agent = serve(route)
    Image.new("RGB", (8, 8)).save("a.png")
    server.play(say("Looking.") + call("file_read", path="a.png") + ADD, say("It is 42, 観測."))
    host, pieces = Console(agent.python, agent.workspace.root), []
    host.stream = pieces.append
    result = agent.perform(agent.task("Look, and add."), host)
    assert (result.status, result.text) == ("done", "It is 42, 観測.")
    assert pieces == ["Look", "ing.", "It is ", "42, 観測."]
    assert result.turns[0]["calls"] == "file_read, python_run"
    assert "data:image/png;base64," in server.seen() and "42" in server.seen()
    assert [(turn["prompt"], turn["read"], turn["output"]) for turn in result.turns] == [
        (prompt, read, 50) for prompt, read, _ in server.usages
    ]
    assert "tool_choice" not in server.requests[0]


@pytest.mark.parametrize(
    ("route", "per_million"),  # input, cache read, cache write and output, from the price lists
    [("responses", (2, 0.1, 2.5, 10)), ("chat", (2, 0.5, 2, 8)), ("gemini", (1.5, 0.15, 1.5, 9))],
)
def test_the_cost_is_the_providers_list_price(serve, route, per_million):
    server, agent = serve(route)
    server.play(ADD, say("Done."))
    cost = agent.run("Add.").cost
    counts = [(prompt - read - new, read, new, 50) for prompt, read, new in server.usages]
    billed = sum(n * price for row in counts for n, price in zip(row, per_million, strict=True))
    assert cost == pytest.approx(billed / 1e6)
    assert server.usages[1][1] == server.usages[0][0]


def test_an_open_model_has_no_price_but_the_users(serve):
    server, agent = serve("deepseek")
    server.play(say("One."), say("Two."))
    assert agent.run("Hi.").cost is None
    cost = agent.run("Again.", prices="1,10,0.5").cost
    prompt, read, _ = server.usages[-1]
    assert cost == pytest.approx((prompt - read + 0.5 * read + 10 * 50) / 1e6)


@pytest.mark.parametrize("route", SIGNED)
def test_reasoning_goes_back_after_a_restart_and_cells_replay_and_export(serve, shell, route):
    server, _ = serve(route)
    first = f"%%agent {flags(server)} --approve auto --to first\nAdd."
    server.play(say("Adding.") + ADD, ADD, say("It is 42."), say("Still 42."))
    assert not shell.restart("study.ipynb").run_all(first, ids=True).error
    before = signatures(server)
    assert len(before) == 2
    ran = shell.restart("study.ipynb").run_all(first, "%%agent\nAnd now?", ids=True)
    assert not ran.error and shell["first"].replayed
    assert len(server.requests) == 4 and signatures(server) >= before
    assert server.usages[3][1] == server.usages[2][0]
    assert not shell.run("%agent export plain.ipynb").error
    exported = nbformat.writes(nbformat.read("plain.ipynb", 4))
    assert "print(40 + 2)" in exported and "signed-" not in exported


@pytest.mark.parametrize("seed", range(3))
def test_no_reasoning_reaches_another_server_whatever_the_order(serve, api, seed):
    """The stand-ins refuse a signature that is not theirs, and any history that is broken."""
    random, servers = Random(seed), [serve(route)[0] for route in ROUTES]
    claude = {"provider": "anthropic", "model": "claude-opus-5-6", "base_url": ""}
    agent, pages = Agent(approve="auto"), write_pages(3, words=900)
    for server in random.sample([api, *servers] * 2, 12):
        server.play(say("Reading.") + random.choice(pages) + ADD, say("Done."))
        assert agent.run("Go on.", **claude if server is api else server.route).status == "done"
        if random.random() < 0.3:
            agent.compact()
    assert "signed-" not in json.dumps(api.requests)
    for server in servers:
        sent = set(re.findall(r"signed-(\d+)x", json.dumps(server.requests)))
        assert sent <= {str(server.server_port)}


@pytest.mark.parametrize("route", ROUTES)
def test_a_long_reading_is_compacted_and_each_other_request_extends_the_last(serve, route):
    server, agent = serve(route, context_limit=24_000)
    server.play(*write_pages(14), say("Read."))
    result = agent.run("Read them all.")
    assert result.status == "done" and "[moved to" in server.seen()
    for earlier, later in pairwise(result.turns):
        assert later["reduction"] or later["read"] == earlier["prompt"]
    assert all(turn["read"] for turn in result.turns[1:])
    assert len(server.unsupported) <= 1


def test_compaction_comes_sooner_where_cached_tokens_are_dear(serve):
    """A cached token costs a quarter of a new one on gpt-4.1, and a twenty-fifth on gpt-6.2-sol."""
    first_compaction = {}
    for route in BOTH_APIS:
        server, agent = serve(route)
        server.play(*write_pages(36), say("Read."))
        turns = agent.run("Read them all.").turns
        first_compaction[route] = next(turn["request"] for turn in turns if turn["reduction"])
    assert first_compaction["chat"] < first_compaction["responses"]


@pytest.mark.parametrize("route", ROUTES)
def test_a_mask_leaves_the_tools_alone_and_holds_even_if_it_is_refused(serve, route):
    server, agent = serve(route)
    server.play(say("Hello."), ADD, call("result_submit", value=7))
    agent.run("Hi.")
    assert agent.run("A number?", int, tools="file_read").value == 7
    assert server.requests[0]["tools"] == server.requests[1]["tools"]
    assert "python_run is not open" in server.seen()
    names = ["file_read", "result_submit"]
    nested = [{"type": "function", "function": {"name": name}} for name in names]
    flat = [{"type": "function", "name": name} for name in names]
    assert server.requests[1]["tool_choice"] == {
        "chat": {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": nested}},
        "responses": {"type": "allowed_tools", "mode": "required", "tools": flat},
    }.get(route, "required")


@pytest.mark.parametrize("route", BOTH_APIS)
def test_a_prompt_that_the_server_finds_too_long_is_shortened(serve, route):
    server, agent = serve(route)
    server.window = 16_000
    server.play(*write_pages(8), say("Read."))
    assert agent.run("Read them all.").status == "done"
    assert "[moved to" in server.seen()


@pytest.mark.parametrize("route", BOTH_APIS)
def test_the_budget_caps_the_reply_and_ends_the_run(serve, route):
    server, agent = serve(route, budget=0.04)
    server.script = lambda request: call("python_run", code=f"{len(server.requests)}")
    result = agent.run("Go on for ever.")
    assert result.status == "budget" and result.cost <= 0.04
    first = server.requests[0]
    assert first.get("max_tokens", first.get("max_output_tokens")) < 0.04 / 8e-6
    assert server.requests[-1]["tool_choice"] == "none"


@pytest.mark.parametrize("route", BOTH_APIS)
def test_stop_ends_a_silent_stream_and_it_is_charged_by_estimate(serve, route):
    server, agent = serve(route)
    server.play(replace(say("Slow."), pause=0.5 if route == "responses" else 60))
    task, host, results = agent.task("Think."), Console(agent.python, agent.workspace.root), []
    thread = threading.Thread(target=lambda: results.append(agent.perform(task, host)))
    thread.start()
    while not server.requests:
        time.sleep(0.02)
    time.sleep(1)
    task.stop.set()
    thread.join(30)
    [result] = results
    assert result.status == "interrupted"
    assert result.turns[0]["estimated"] and result.cost > 0


def test_commentary_alone_is_no_answer(serve):
    server, agent = serve("responses")
    server.play(Reply(say("I will look.").content, "pause_turn"), say("It is 42."))
    assert agent.run("Well?").text == "It is 42."


@pytest.mark.parametrize("route", ["responses", "gemini"])
@pytest.mark.parametrize("mode", ["isolated", "shared"])
def test_a_sub_agent(serve, route, mode):
    server, agent = serve(route)
    server.play(call("agent_delegate", task="Add.", mode=mode), ADD, say("Sum: 42."), say("Done."))
    assert agent.run("Delegate it.").status == "done"
    assert "Sum: 42." in server.seen()


def length_of_item(request):
    return call("result_submit", value=len(re.findall(r"x+y", json.dumps(request))[-1]))


@pytest.mark.parametrize("route", BOTH_APIS)
def test_a_map_in_threads_and_in_processes(serve, route):
    server, agent = serve(route)
    server.script, items = length_of_item, ["xy", "xxy", "xxxy"]
    assert [result.value for result in agent.map("How long?", items, int)] == [2, 3, 4]
    assert all(read > 0.9 * prompt for prompt, read, _ in server.usages[1:])
    assert len({request.get("prompt_cache_key") for request in server.requests}) == 1
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        results = agent.map("How long is it?", items, int, executor)
    assert [result.value for result in results] == [2, 3, 4]


def test_a_large_map_is_forecast_at_this_providers_prices(serve, capsys):
    _, agent = serve("chat")
    agent.map("Count", list(map(str, range(50))), int, budget=0)
    said = capsys.readouterr().err
    assert "Projected cost of 50 items" in said
    assert "with gpt-4.1" in said
    assert "--batch" not in said


def test_a_batch_is_refused_before_anything_is_sent(serve):
    server, agent = serve("chat")
    results = agent.map("How long?", ["xy"], int, batch=True)
    assert "Drop --batch" in results[0].message
    assert server.requests == []


@pytest.mark.parametrize(("route", "masks"), [("responses", "ok"), ("gemini", "note")])
def test_the_live_checks(serve, folder, route, masks):
    server, _ = serve(route)
    reads = [call("file_read", path=path) for path in ("code.txt", "square.png", "table.csv")]
    server.play(reads[0], lambda request: say(re.search(r"code is \w+", server.seen())[0]))
    server.play(say("I cannot."), reads[1], say("Blue."), say("A code.") + reads[2], say("done"))
    found = {check: verdict for check, verdict, _ in LiveCheck(folder, **server.route).findings()}
    assert {check for check, verdict in found.items() if verdict != "ok"} == (
        {"effort", "lifetime"} | ({"masks"} if masks == "note" else set())
    )
    assert "failed" not in found.values()


@pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")
def test_an_evaluation(serve, monkeypatch, capsys):
    server, _ = serve("responses")
    Path("a.py").write_text("PROMPT, SCHEMA = 'Add.', int\ncheck = lambda answer, _: answer == 42")
    server.play(call("result_submit", value=42))
    words = f"eval a.py --model gpt-6.2-sol --set provider=openai --set base_url={server.url}"
    monkeypatch.setattr(sys, "argv", ["ctx-magic", *words.split(), "--yes", "--unconfined"])
    with pytest.raises(SystemExit):
        main()
    assert re.search(r"gpt-6.2-sol, baseline +100%.* \$0\.0", capsys.readouterr().out)
