"""An interrupt can land anywhere, also in a library's clean-up or where errors are ignored."""

import signal
import threading

import pytest

from tests.support.endpoint import call, say

INTERRUPT = "import signal; signal.raise_signal(signal.SIGINT)"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    "code", [f"try: {INTERRUPT}\nexcept: pass", f"class A:\n def __del__(_): {INTERRUPT}\nA();"]
)
def test_an_interrupt_that_is_swallowed_still_ends_the_run(api, agent, code):
    api.play(call("python_run", code=f"{code}\nx = 1"), say("Done."))
    usual = signal.getsignal(signal.SIGINT)
    assert (agent.run("Go.").status, len(api.requests)) == ("interrupted", 1)
    assert signal.getsignal(signal.SIGINT) is usual
    assert agent.resume().text == "Done."


@pytest.mark.parametrize("spoils_clean_up", [False, True])
def test_an_interrupt_as_a_thread_starts_is_an_interrupt(api, agent, monkeypatch, spoils_clean_up):
    start = threading.Thread.start

    def interrupted(thread):
        if "_drain" not in thread.name:
            return start(thread)
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            if spoils_clean_up:
                threading.Lock().release()  # as in a wait that is cut at the wrong moment

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    api.play(call("shell_run", command="true"), say("Done."))
    assert agent.run("Go.").status == "interrupted"
    assert agent.resume().text == "Done."
