"""Invariants of the context, over seeded random histories sent through the real SDK."""

import json
import os
import re
import subprocess
import sys
import time
from random import Random

import pytest
import time_machine
from PIL import Image

from ctx_magic import Agent
from tests.support.endpoint import Reply, call, say
from tests.support.rules import THINKING, flatten

FORM = {"goal": "g", "findings_with_sources": ["f"], "files_changed": [], "failures": []}
PROJECT = """
import json, sys
from pathlib import Path
from ctx_magic.context.projection import project
from ctx_magic.context.view import View
from ctx_magic.journal.file import Journal
journal = Journal(Path(sys.argv[1]))
journal.load()
reply = journal.events[int(sys.argv[2])]
request = project(View(journal.branch(reply.parent)), reply.sent)
print(json.dumps([request.system, request.tools, request.messages]))
"""


def wants_summary(blocks):
    last = [block for block in blocks if block.role == "user"][-1]
    return last.kind == "text" and "call context_summarize" in last.text


def random_call(random):
    size = random.choice((10, 600, 900, 5000, 30_000))
    words = f"é{random.random()} "
    plan = [{"text": words, "status": random.choice(("todo", "done"))}]
    return random.choice(
        [
            *[call("python_run", code=f"print({words!r} * {size // 20})")] * 4,
            call("python_run", code=f"raise ValueError({words!r} * {size // 200})"),
            call("python_run", code="1"),
            call("file_write", path="a.md", content=words * min(60, size // 20)),
            call("file_read", path=random.choice(("long.txt", "a.png", "missing"))),
            call("plan_update", items=plan),
            call("result_submit", value="not a number"),
        ]
    )


def random_history(api, folder, seed):
    """Run some cells. Returns the agent, and each request's record."""
    random = Random(seed)
    (folder / "long.txt").write_text("".join(f"line {n}\r\n" for n in range(3000)))
    Image.new("RGB", (900, 900)).save(folder / "a.png")

    def script(_, blocks):
        if wants_summary(blocks):
            return call("context_summarize", **FORM, where_work_stands="w")
        if random.random() < 0.1:
            return random.choice((say("An answer."), call("result_submit", value=1), Reply([])))
        return sum((random_call(random) for _ in range(random.choice((1, 1, 2, 10)))), say("So."))

    api.script = script
    agent = Agent(
        approve="auto",
        budget=1000,
        model=random.choice(("claude-opus-5-6", "claude-opus-5-6", "claude-haiku-4-5")),
        context_limit=random.choice((6_800, 20_000, 60_000)),
    )
    records = []
    with time_machine.travel(time.time()) as clock:
        for cell in range(6):
            clock.shift(random.choice((0, 0, 600)))
            result = agent.run(
                f"Words of cell {cell}.",
                schema=random.choice((None, None, int)),
                noise=random.random(),
                seed=random.randrange(9),
                tools=random.choice(("", "", "python_,plan_")),
                max_turns=random.choice((2, 8, 16)),
            )
            assert result.status in ("done", "max_turns") or "no value" in result.message
            records += result.turns
    return agent, records


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", "12"))))
def test_any_history_keeps_the_promises(api, folder, seed):
    agent, records = random_history(api, folder, seed)
    assert api.refusals == []
    assert max(bill.prompt for bill in api.bills) <= agent.settings.context_limit
    assert all(f"Words of cell {cell}." in api.seen() for cell in range(6))

    previous, first_shown, arguments = [], {}, {}
    for request, record in zip(api.requests, records, strict=True):
        if wants_summary(blocks := flatten(request)):
            previous = [] if record["reduction"] else previous
            continue
        bodies = [block.body for block in blocks]
        if not record["reduction"]:
            assert bodies[: len(previous)] == previous
        previous = bodies
        while record["purpose"] == "discarded" and blocks[len(previous) - 1].role == "system":
            previous.pop()  # a nudge has to go before a closing system message
        for block in (b for b in blocks if b.kind not in THINKING):
            if block.kind == "tool_use":
                arguments.setdefault(block.body["id"], block.body["input"])
            elif block.kind == "tool_result":
                key = block.body["tool_use_id"]
                if first_shown.setdefault(key, block.text) != block.text:
                    check_way_back(folder, block, first_shown[key], arguments[key])


def check_way_back(folder, block, shown, arguments):
    pointers = re.findall(r"\[(\w*) ?moved to (\S+)\]", block.text)
    assert pointers
    for what, path in pointers:
        data = (folder / path).read_bytes()
        if what == "image":
            assert data == (folder / "a.png").read_bytes()
        elif what:
            assert data.decode() == arguments[what]
        elif "cut here" in shown:
            assert path in shown
        else:
            assert data.decode() in shown
            assert len(shown) - len(data.decode()) < 120  # only the wrapper is gone
    if block.body.get("is_error"):
        assert shown[:100] in block.text


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_a_journal_gives_the_same_bytes_in_another_process(api, folder, seed):
    agent, records = random_history(api, folder, seed)
    journal, sent = agent.conversation.journal.path, api.requests[-1]
    again = subprocess.check_output(
        [sys.executable, "-c", PROJECT, journal, str(records[-1]["event"])],
        env=os.environ | {"PYTHONHASHSEED": str(seed)},
        text=True,
    )
    assert again.strip() == json.dumps([sent["system"], sent["tools"], sent["messages"]])
