"""Stop and the time limit act on a step as Jupyter's interrupt acts on a cell."""

from ctx_magic import Agent
from ctx_magic.execution import deadline
from tests.support.endpoint import call, say

AUTO = "%%agent --approve auto"
# The loop gives up in the end, so that a fault fails the test and does not hang it.
RETRY = """
def work():
    for attempt in range(5):
        try: wait()
        except {}: pass"""
INTERRUPTED = """import signal
waits = []
def wait():
    waits.append(1)
    signal.raise_signal(signal.SIGINT)"""
SLOW = "import time\nwaits = []\ndef wait():\n    waits.append(1)\n    time.sleep(5)"


def test_one_interrupt_ends_a_loop_that_catches_errors(api, shell):
    shell.run(INTERRUPTED + RETRY.format("Exception"))
    api.play(call("python_run", code="work()"))
    assert "Interrupted" in shell.run(f"{AUTO}\nGo.").error
    assert shell["waits"] == [1]


def test_the_time_limit_ends_such_a_loop(api, shell):
    shell.run(SLOW + RETRY.format("Exception"))
    api.play(call("python_run", code="work()"), say("Too slow."))
    assert not shell.run(f"{AUTO} --timeout 0.2\nGo.").error
    assert "time limit" in api.results()[0]
    assert shell["waits"] == [1]


def test_code_that_catches_the_interrupt_finishes_its_step_and_then_the_run_ends(api, shell):
    api.play(call("python_run", code=INTERRUPTED + RETRY.format("BaseException") + "\nwork()"))
    assert "Interrupted" in shell.run(f"{AUTO}\nGo.").error
    assert (len(shell["waits"]), len(api.requests)) == (5, 1)


def test_a_clause_that_catches_everything_catches_a_cancelled_task(api):
    code = """import asyncio
task = asyncio.ensure_future(asyncio.sleep(9))
task.cancel()
try:
    await task
except BaseException as error:
    print("Caught", type(error).__name__)"""
    api.play(call("python_run", code=code), say("Done."))
    Agent(approve="auto", noise=0).run("Cancel it.")
    assert api.results()[0].strip() == "Caught CancelledError"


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


def test_awaited_code_is_stopped_even_if_the_limit_strikes_again_meanwhile(api, monkeypatch):
    monkeypatch.setattr(deadline, "RETRY_SECONDS", 0.015)
    steps = ("import asyncio", "await asyncio.sleep(0)\nwhile True: pass")
    api.play(*(call("python_run", code=code) for code in steps), say("Stopped."))
    api.play(call("python_run", code="await asyncio.sleep(0)\n6 * 7"), say("Done."))
    agent = Agent(approve="auto", noise=0)
    agent.run("Spin.", timeout=0.3)
    agent.run("Go on.", timeout=5)
    assert api.results()[-1].strip() == "42"
