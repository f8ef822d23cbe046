"""Stop and the time limit end a step, even inside a function of the user's that catches all."""

import pytest

from ctx_magic import Agent
from ctx_magic.execution import deadline
from tests.support.endpoint import call, say

AUTO = "%%agent --approve auto"
# Each loop gives up in the end, so that a fault fails the test and does not hang it.
LOOPS = {
    "retry": """
def work():
    for attempt in range(50):
        try: wait()
        except: pass""",
    "while": """
def work():
    while True:
        if len(waits) > 50: return
        try:
            wait()
        except BaseException:
            continue""",
    "helper": """
def fetch():
    try:
        return wait()
    except:
        return None
def work():
    return [fetch() for _ in range(50)]""",
    "nested": """
def work():
    for page in range(7):
        try:
            for attempt in range(7):
                try: wait()
                except: print("again")
        except: pass""",
}
INTERRUPTED = """import signal
waits = []
def wait():
    waits.append(1)
    signal.raise_signal(signal.SIGINT)"""
SLOW = "import time\nwaits = []\ndef wait():\n    waits.append(1)\n    time.sleep(5)"


@pytest.mark.parametrize("loop", LOOPS)
def test_one_interrupt_ends_a_loop_that_catches_everything(api, shell, loop):
    shell.run(INTERRUPTED + LOOPS[loop])
    api.play(call("python_run", code="work()"))
    assert "Interrupted" in shell.run(f"{AUTO}\nGo.").error
    assert shell["waits"] == [1]
    assert not shell.run("import gc; gc.collect()").error


def test_the_time_limit_ends_such_a_loop(api, shell):
    shell.run(SLOW + LOOPS["nested"])
    api.play(call("python_run", code="work()"), say("Too slow."))
    assert not shell.run(f"{AUTO} --timeout 0.2\nGo.").error
    assert "time limit" in api.results()[0]
    assert len(shell["waits"]) < 3


def test_a_function_that_handles_the_interrupt_by_name_gets_to_save_its_work(api, shell):
    train = """
def train():
    while True:
        try: wait()
        except KeyboardInterrupt: break
        except: pass
    return [len(waits) for _ in range(3)]"""
    shell.run(INTERRUPTED + train)
    api.play(call("python_run", code="model = train()"))
    assert "Interrupted" in shell.run(f"{AUTO}\nGo.").error
    assert shell["model"] == [1, 1, 1]


@pytest.mark.slow
def test_the_time_limit_holds_inside_a_module_that_is_slow_to_parse(api, shell, folder):
    padding = "x = [1, 2, 3]\n" * 10_000
    (folder / "large.py").write_text(f"{padding}{SLOW}{LOOPS['retry']}")
    shell.run("import runpy; work = runpy.run_path('large.py')['work']")
    api.play(call("python_run", code="work()"), say("Too slow."))
    assert not shell.run(f"{AUTO} --timeout 0.2\nGo.").error
    assert "time limit" in api.results()[0]


def test_awaited_code_is_stopped_even_if_the_limit_strikes_again_meanwhile(api, monkeypatch):
    monkeypatch.setattr(deadline, "RETRY_SECONDS", 0.015)
    steps = ("import asyncio", "await asyncio.sleep(0)\nwhile True: pass")
    api.play(*(call("python_run", code=code) for code in steps), say("Stopped."))
    api.play(call("python_run", code="await asyncio.sleep(0)\n6 * 7"), say("Done."))
    agent = Agent(approve="auto", noise=0)
    agent.run("Spin.", timeout=0.3)
    agent.run("Go on.", timeout=5)
    assert api.results()[-1].strip() == "42"
