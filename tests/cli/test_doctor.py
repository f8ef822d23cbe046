import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ctx_magic.cli.diagnostics import install
from ctx_magic.cli.diagnostics.live import CHECKS, LiveCheck
from tests.support import ledger
from tests.support.endpoint import Fault, call, say


def doctor(*words):
    done = subprocess.run(
        [sys.executable, "-m", "ctx_magic", "doctor", *words],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    verdicts = {c: v for v, c in re.findall(r"^(ok|note|failed) +(\S+)", done.stdout, re.M)}
    return done, verdicts


def quote(request, blocks):
    return say([block.text for block in blocks if block.kind == "tool_result"][-1])


def healthy():
    """Replies to the checks' five prompts, in eight requests."""
    reads = [call("file_read", path=path) for path in ("code.txt", "square.png", "table.csv")]
    first = [reads[0], quote, say("I cannot."), reads[1], say("Blue."), say("done")]
    return [*first, say("A code and a square.") + reads[2], say("done")]


def verdicts_of(folder, **route):
    return {check: verdict for check, verdict, _ in LiveCheck(folder, **route).findings()}


@pytest.mark.slow
def test_a_sound_install_passes_and_sends_nothing(api):
    done, verdicts = doctor()
    assert done.returncode == 0, done.stdout + done.stderr
    assert {verdicts[check] for check in ("install", "kernel", "endpoint")} == {"ok"}
    assert {"widgets", "sandbox", "llama.cpp"} <= set(verdicts)
    assert api.headers == []


@pytest.mark.slow
def test_a_kernel_of_another_python_fails():
    """This one stands for a Python without ctx-magic, as it cannot import it."""
    (spec := Path(os.environ["JUPYTER_DATA_DIR"], "kernels", "python3")).mkdir(parents=True)
    start = "import sys; sys.modules['ctx_magic'] = None; import ipykernel.kernelapp as app; "
    argv = [sys.executable, "-c", f"{start}app.launch_new_instance()", "-f", "{connection_file}"]
    (spec / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "Other"}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", os.environ["JUPYTER_DATA_DIR"])
        done, verdicts = doctor()
    assert (done.returncode, verdicts["kernel"], verdicts["endpoint"]) == (1, "failed", "note")
    assert "ipykernel install" in done.stdout


def test_missing_packages_and_front_ends_fail(monkeypatch):
    monkeypatch.setattr(
        install.metadata, "requires", lambda _: ["pydantic<1", "no-such; extra=='x'"]
    )
    monkeypatch.setattr(install, "jupyter_path", lambda _: [])
    assert re.match(r"It needs pydantic<1 \(found [\d.]+\)\.", install._packages().detail)
    assert "pip install jupyterlab_widgets anywidget" in install._widgets().detail


@pytest.mark.slow
def test_live_checks_state_their_cost_and_pass_on_a_sound_endpoint(api):
    api.play(*healthy())
    done, verdicts = doctor("--live")
    assert [verdicts[check] for check in CHECKS] == ["ok"] * len(CHECKS), done.stdout
    assert done.stdout.index("at most $1.00") < done.stdout.index("streaming")
    assert "moved to" in api.seen()
    assert len(api.requests) == 9


@pytest.mark.parametrize(
    ("index", "replies", "failing"),
    [
        (1, [say("It is 12.")], {"tools"}),
        (2, [call("file_read", path="closed.txt"), say("No.")], {"masks"}),
        (4, [say("Red.")], {"image"}),
        (7, [Fault(400, "invalid_request_error")], {"compaction", "notes", "estimate"}),
        (0, [Fault(401, "authentication_error")], set(CHECKS)),
    ],
)
def test_each_live_check_can_fail(api, folder, index, replies, failing):
    script = healthy()
    script[index : index + 1] = replies
    api.play(*script)
    assert {c for c, verdict in verdicts_of(folder).items() if verdict == "failed"} == failing


def test_a_cache_that_misses_fails(api, folder):
    def forgetful(request, blocks):
        api._ledger = type(api._ledger)()
        return call("file_read", path="code.txt")

    api.play(forgetful, *healthy()[1:])
    assert verdicts_of(folder)["cache"] == "failed"


def test_an_estimate_that_is_too_low_fails(api, folder, monkeypatch):
    usual = ledger.tokens
    monkeypatch.setattr(ledger, "tokens", lambda text: usual(text) + 60 * text.count("観"))
    api.play(*healthy())
    assert verdicts_of(folder)["estimate"] == "failed"


def test_an_older_model_gets_a_prompt_long_enough_to_cache(api, folder):
    api.play(*healthy()[:5], *healthy()[6:])
    verdicts = verdicts_of(folder, model="claude-haiku-4-5")
    assert (verdicts["cache"], verdicts["masks"]) == ("ok", "note")


@pytest.mark.slow
def test_pytest_runs_the_live_checks_only_when_asked(api, pytestconfig, tmp_path):
    api.play(*healthy())
    words = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'inner'}"]
    for more, outcome in ([], "10 deselected"), (["-m", "live"], "10 passed"):
        done = subprocess.run(
            [*words, "tests/agent/test_live.py", *more],
            cwd=pytestconfig.rootpath,
            capture_output=True,
            text=True,
        )
        assert outcome in done.stdout
