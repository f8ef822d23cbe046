"""Shell commands under bubblewrap. Everything that they try to reach is the test's own."""

import os
import socket

import pytest

from ctx_magic import Agent
from ctx_magic.execution import sandbox
from tests.support.endpoint import call, say

needs_bubblewrap = pytest.mark.skipif(
    bool(sandbox.probe()) and not os.environ.get("CI"), reason=sandbox.probe()
)


@pytest.fixture
def shell(api):
    """Run a command under `ask`, with nobody to ask."""

    def shell(command):
        api.play(call("shell_run", command=command), say("Done."))
        assert Agent(noise=0).run("Go.").status == "done"
        return api.results()[-1]

    return shell


@pytest.mark.slow
@needs_bubblewrap
def test_reading_needs_no_approval(shell, folder):
    (folder / "a.txt").write_text("one\ntwo\n")
    assert shell("grep -n tw a.txt | awk -F: '{print $1}'") == "2\n"
    assert shell("python -c 'import pandas; print(6 * 7)'") == "42\n"
    assert "demo" in shell("ctx-magic --help")
    assert shell("sort -r a.txt > /tmp/b; head -1 /tmp/b").endswith("two\n")


@needs_bubblewrap
def test_nothing_is_written_and_the_model_learns_why(shell, folder):
    (folder / "a.txt").write_text("kept")
    result = shell("rm a.txt; echo x > b.txt; mount -o remount,rw . ; echo x > a.txt; touch ../c")
    assert (folder / "a.txt").read_text() == "kept"
    assert sorted(os.listdir(folder)) == ["a.txt", "ctx_store"]
    assert os.listdir(folder.parent) == ["workspace"]
    assert "unconfined=true" in result


@needs_bubblewrap
def test_secrets_and_the_outside_are_out_of_sight(shell, folder, monkeypatch):
    monkeypatch.setenv("ANYTHING", "needle")
    for name in (".env", "deep/er/server.PEM", ".aws/config", ".git/config", "../outside", "open"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("needle\n")
    (folder / "link").symlink_to("../outside")
    found = shell(
        "grep -as needle /proc/*/environ; grep -Rs --exclude-dir=ctx_store needle ..; true"
    )
    assert found.splitlines() == ["../workspace/open:needle"]


@needs_bubblewrap
def test_there_is_no_network(shell):
    with socket.create_server(("127.0.0.1", 0)) as port, socket.socket(socket.AF_UNIX) as named:
        named.bind("ours.sock")
        named.listen()
        by_port = f"socket.create_connection({port.getsockname()})".replace("'", '"')
        by_name = 'socket.socket(socket.AF_UNIX).connect("ours.sock")'
        for attempt in (by_port, by_name):
            assert "Error" in shell(f"python -c 'import socket; {attempt}'")


@pytest.mark.parametrize(
    "arguments", [{"command": "touch made", "unconfined": True}, {"command": "ctx-magic mcp list"}]
)
def test_running_free_asks(api, folder, arguments):
    api.play(call("shell_run", **arguments))
    assert "--approve auto" in Agent().run("Go.").message
    assert not (folder / "made").exists()


def test_without_bubblewrap_every_command_asks(api, monkeypatch):
    monkeypatch.setattr(sandbox, "probe", lambda: "bubblewrap is not installed")
    api.play(call("shell_run", command="ls"))
    assert "bubblewrap is not installed" in Agent().run("Go.").message
