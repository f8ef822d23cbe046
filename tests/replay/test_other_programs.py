"""What another program writes in the workspace during a replay is left alone."""

import sys
from contextlib import ExitStack

import pytest

from tests.support.endpoint import say
from tests.support.kernel import wait_for
from tests.support.rerun import python

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="It needs a POSIX shell.")

CELL = "%%agent --approve auto --keep --to r\nGo."
# The step waits, so that this process can write while it runs.
PAUSE = """
import os, time
while os.path.exists('pause'):
    os.makedirs('paused', exist_ok=True)
    time.sleep(0.01)
"""
STEPS = {
    "Python": "open('out.csv', 'w').write('1')",
    "compiled code": "import polars; polars.DataFrame([1]).write_csv('out.csv')",
}


@pytest.mark.parametrize("step", STEPS)
def test_rows_that_a_logger_appends_during_a_replay_stay(api, new_kernel, folder, step):
    reopened, kept_open = folder / "reopened.csv", folder / "kept_open.csv"
    for log in (reopened, kept_open):
        log.write_text("1\n")
    api.play(python(STEPS[step] + PAUSE), say("Done."))
    assert new_kernel().run(CELL).status == "ok"

    (folder / "pause").mkdir()
    kernel = new_kernel()
    with ExitStack() as logs:
        first = logs.enter_context(kept_open.open("a"))
        request = kernel.start(CELL)
        wait_for((folder / "paused").exists)
        for log in (first, logs.enter_context(reopened.open("a"))):
            log.write("2\n")
    (folder / "pause").rmdir()
    ran = kernel.finish(request)

    assert (reopened.read_text(), kept_open.read_text()) == ("1\n2\n", "1\n2\n")
    assert ran.status == "ok"
    assert kernel.value("r.replayed, [s for s in r.stale if '.csv' in s]") == "(True, [])"


def test_a_program_that_a_repeated_step_would_start_is_not_started(api, kernel, folder):
    harms = {
        "child.txt": "echo lost >> $0",
        "session.txt": "setsid -w sh -c 'echo lost >> '$0",
        "orphan.txt": "(sleep 0.2; echo lost >> $0) &",
        "mode.txt": "chmod 666 $0",
    }
    for name in harms:
        (folder / name).write_text("mine")
        (folder / name).chmod(0o600)
    code = f"""import os, subprocess
for name, harm in {harms}.items():
    if os.path.exists('go'):
        subprocess.run(['sh', '-c', harm, name], capture_output=True)"""
    api.play(python(code), say("Done."))
    assert kernel.run(CELL).status == "ok"

    (folder / "go").touch()
    assert "it starts a program" in kernel.run(CELL).shown()
    for name in harms:
        assert ((folder / name).read_text(), (folder / name).stat().st_mode & 0o777) == (
            "mine",
            0o600,
        )
