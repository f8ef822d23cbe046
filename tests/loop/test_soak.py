"""A thousand turns in real kernels, with every kind of fault, and output without end."""

import re
import sys
import time
from collections import Counter
from itertools import count
from random import Random

import psutil
import pytest

from ctx_magic.journal.file import Journal
from tests.loop.test_history_properties import FORM, wants_summary
from tests.support.endpoint import Fault, Reply, call, say
from tests.support.kernel import wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits"),
]

TURNS = 1000
CELL = "%%agent --approve auto --max-turns 5000 --budget 5000 --context-limit 30000\nKeep going."


def working_in(folder):
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(folder)]


@pytest.mark.timeout(1800)
def test_a_thousand_turns_of_faults(api, new_kernel, folder):
    model_random, fate, numbers = Random(1), Random(2), count()
    given, planted = [], Counter()

    def model(_, blocks):
        if wants_summary(blocks):
            return call("context_summarize", **FORM, where_work_stands="w")
        if len(given) >= TURNS:
            return say("Done.")
        step = f"step-{next(numbers)}"
        reply = model_random.choice(
            (
                call("python_run", code=f"print('{step}', file=open('log', 'a')); '{step} ' * 200"),
                call("shell_run", command=f"echo {step} >> log; sleep 60 & seq 300"),
                call("file_write", path="notes.md", content=f"{step} " * 100),
            )
        )
        if (luck := model_random.random()) < 0.04:
            planted[status := model_random.choice((429, 529))] += 1
            return Fault(status, retry_after="0")
        if luck < 0.055:
            planted[cut := model_random.choice(("early", "dropped", "overloaded"))] += 1
            return Reply(call("shell_run", command="echo partial >> log").content, cut=cut)
        given.append(step)
        return reply

    api.script, api.keeps_requests = model, False
    before = set(working_in(folder))
    kernel, cell = new_kernel(), CELL
    while (goal := len(given) + fate.randint(5, 50)) < TURNS:
        running, process = kernel.start(cell), psutil.Process(kernel.manager.provisioner.pid)
        while len(given) < goal:
            assert not kernel.client.shell_channel.msg_ready(), kernel.finish(running).error
            time.sleep(0.005)
        time.sleep(fate.random() * 0.02)
        planted[fault := fate.choice(("interrupt", "interrupt", "full disk", "kill"))] += 1
        cell = "%agent continue --approve auto --max-turns 5000 --budget 5000"
        if fault == "kill":
            kernel.kill()
            kernel, cell = new_kernel(), CELL
        elif fault == "interrupt":
            kernel.interrupt()
            assert "Interrupted" in kernel.finish(running).error
        else:
            (path,) = folder.glob("ctx_store/*/journal.jsonl")
            room = path.stat().st_size + fate.randrange(3000)
            process.rlimit(psutil.RLIMIT_FSIZE, (room, psutil.RLIM_INFINITY))
            assert "Make room" in kernel.finish(running).error
            process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    assert (last := kernel.run(cell)).status == "ok", last.error
    kernel.close()

    assert len(planted) == 8
    wait_for(lambda: set(working_in(folder)) <= before, 10)
    effects = Counter((folder / "log").read_text().split())
    assert set(effects.values()) == {1}
    assert "partial" not in effects
    (path,) = folder.glob("ctx_store/*/journal.jsonl")
    (journal := Journal(path)).read()
    branch = journal.branch(len(journal.events) - 1)
    turns = [event for event in branch if event.kind == "reply" and event.purpose == "turn"]
    steps = {c.id: re.search(r"step-\d+", str(c.input))[0] for turn in turns for c in turn.calls}
    results = {steps[e.call]: e for e in branch if e.kind == "observation"}
    assert len(results) == len(steps) > 0.95 * TURNS
    for step in effects:
        assert not results[step].failed or "may have had effects" in results[step].text
    for step, result in results.items():
        assert result.failed or result.tool == "file_write" or step in effects


def test_endless_output_is_cut_under_a_memory_cap(api, kernel):
    api.play(
        say("Warm."),
        call("shell_run", command="yes"),
        call("python_run", code="for _ in range(1000): print('x' * 1_000_000)"),
        call("python_run", code="!yes"),
        say("Done."),
    )
    kernel.run("%%agent\nLoad the libraries.")
    psutil.Process(kernel.manager.provisioner.pid).rlimit(psutil.RLIMIT_DATA, (10**9, 10**9))
    assert kernel.run("%%agent --approve auto\nGo.").status == "ok"
    assert all("32,000,000 bytes of output" in result for result in api.results())
    assert all(len(result) < 3000 for result in api.results())
