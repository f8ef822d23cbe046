"""`ctx-magic mcp`, against real servers that the tests start."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ctx_magic import AgentError
from ctx_magic.cli.commands import mcp
from ctx_magic.workspace import secrets
from tests.support.command import ctx_magic
from tests.support.endpoint import call, say
from tests.support.kernel import wait_for
from tests.support.site import Site

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
TOKEN = "tok-5f1d09c3e2"
SAMPLE = {"command": sys.executable, "args": [SERVER], "env": {"SERVICE_TOKEN": TOKEN}}


def configure(**servers):
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))


@pytest.fixture
def run(capsys, monkeypatch):
    """The command's output, from this process, which saves importing the client each time."""
    monkeypatch.setattr(secrets, "_guarded", {})
    configure(sample=SAMPLE)

    def run(*words):
        mcp.command(list(words), result_action="return_value", exit_on_error=False)
        return capsys.readouterr().out

    return run


def test_help_teaches_the_way_in():
    assert "mcp.json" in ctx_magic("mcp", "--help").stdout


@pytest.mark.slow
def test_tools_are_listed_described_and_called(run, folder):
    assert run("servers") == "sample\tstdio\n"
    assert "add(a, b?)\tAdd two numbers.\n" in run("tools", "sample")
    assert json.loads(run("schema", "sample", "add"))["inputSchema"]["required"] == ["a"]
    assert run("call", "sample", "add", '{"a": 2}', "-o", "sum.txt") == ""
    assert (folder / "sum.txt").read_text() == "3\n"
    saved = run("call", "sample", "picture").split()[-1].rstrip("]")
    assert (folder / saved).read_bytes() == b"\x89PNG pixels"
    with pytest.raises(AgentError, match="add failed"):
        run("call", "sample", "add")


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_resources_are_read_over_http(run, transport, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    configure(web={"type": transport, "url": f"http://127.0.0.1:{port}/{path}"})

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, SERVER, transport, str(port)]) as server:
        try:
            wait_for(is_up)
            assert (
                run("resources", "web")
                == "notes://today\tToday's notes\nnotes://day/{number}\tday\n"
            )
            assert run("read", "web", "notes://today") == "Café at nine.\n"
        finally:
            server.kill()


@pytest.mark.slow
def test_dead_and_silent_servers_give_short_errors(run):
    with Site() as gone:
        pass
    python = {"command": sys.executable}
    configure(
        missing={"command": "no-such-program"},
        dies=python | {"args": ["-c", "raise SystemExit('no licence')"]},
        mute=python | {"args": ["-c", "import sys; sys.stdin.read()"]},
        gone={"url": gone.url},
        unset={"command": "x", "env": {"A": "${NOT_SET_ANYWHERE}"}},
    )
    for server, seconds, expected in [
        ("missing", "30", "No such file"),
        ("dies", "30", "no licence"),
        ("mute", "1", "no answer in 1 s"),
        ("gone", "30", "failed: .*connect"),
        ("unset", "30", "NOT_SET_ANYWHERE"),
        ("mutt", "30", "Did you mean mute"),
    ]:
        with pytest.raises(AgentError, match=expected) as error:
            run("tools", server, "--timeout", seconds)
        assert len(str(error.value)) < 300


def test_a_wrong_file_is_explained_without_its_keys(run, folder):
    configure(bad={"env": {"SERVICE_TOKEN": TOKEN}})
    failed = ctx_magic("mcp", "servers")
    assert (
        failed.returncode == 1 and "command or url" in failed.stderr and TOKEN not in failed.stderr
    )
    with pytest.raises(AgentError, match="JSON object"):
        run("call", "bad", "add", "a=1")
    (folder / "mcp.json").unlink()
    with pytest.raises(AgentError, match="No MCP server is set up"):
        run("servers")


def test_a_noisy_server_called_from_a_kernel_logs_to_a_file(api, kernel, folder):
    configure(sample=SAMPLE)
    api.play(call("shell_run", command="ctx-magic mcp call sample chatter"), say("Done."))
    assert kernel.run("%%agent --approve auto --noise 0\nGo.").status == "ok"
    assert api.results() == ["Logged with [redacted credential of sample].\n"]
    log = (folder / "ctx_store" / ".mcp" / "sample.log").read_text()
    assert len(log) > 1_000_000 and TOKEN not in log


def test_a_published_server_is_called_from_a_cell(api, kernel):
    pytest.importorskip("mcp_server_time")
    configure(time={"command": "mcp-server-time"})
    zones = {"source_timezone": "UTC", "time": "03:00", "target_timezone": "Asia/Tokyo"}
    command = f"ctx-magic mcp call time convert_time '{json.dumps(zones)}' | grep +09:00"
    api.play(call("shell_run", command=command), say("Noon."))
    assert kernel.run("%%agent --approve auto\nGo.").status == "ok"
    assert "T12:00:00+09:00" in api.results()[0]
