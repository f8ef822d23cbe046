import os
import signal
import sys

import pytest
from hypothesis import HealthCheck, settings

from ctx_magic import Agent
from tests.support.endpoint import Endpoint, call, say
from tests.support.kernel import Kernel

KEY = "sk-ant-test-0123456789abcdef"
CACHE = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
pytest_plugins = ["tests.support.wine"] if sys.platform == "win32" else []
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored


def pytest_itemcollected(item):
    """Mark as slow each test that needs a kernel, a browser or a real endpoint."""
    in_browser = item.path.parent.name == "browser"
    if in_browser or "new_kernel" in item.fixturenames or item.get_closest_marker("live"):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def folder(request, tmp_path, tmp_path_factory, monkeypatch):
    """An empty workspace, with none of the user's keys or settings in reach."""
    if request.node.get_closest_marker("live") is None:
        for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("XDG_CACHE_HOME", CACHE)
        home = str(tmp_path_factory.mktemp("home"))
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("USERPROFILE", home)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
    (workspace := tmp_path / "workspace").mkdir()
    monkeypatch.chdir(workspace)
    return workspace


@pytest.fixture
def api(folder, monkeypatch):
    """The endpoint that clients find by default. A test fails if it refused any request."""
    with Endpoint() as endpoint:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", endpoint.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield endpoint
    assert endpoint.refusals == []


@pytest.fixture
def agent(api):
    return Agent(approve="auto", noise=0)


@pytest.fixture
def use(api, agent):
    """Make one call, and return what the model is shown."""

    def use(name, /, **arguments):
        api.play(call(name, **arguments), say("Done."))
        assert agent.run("Go.").status == "done"
        return api.results()[-1]

    return use


@pytest.fixture
def new_kernel(folder):
    """Start a kernel in the workspace, with the extension loaded."""
    started = []

    def start(where=folder, **environment):
        started.append(kernel := Kernel(where, **environment))
        assert kernel.run("%load_ext ctx_magic").status == "ok"
        return kernel

    yield start
    for kernel in started:
        kernel.close()


@pytest.fixture
def kernel(api, new_kernel):
    return new_kernel()


@pytest.fixture
def shell(api):
    """An IPython shell in this process, with the extension loaded."""
    from tests.support.shell import Shell

    yield (started := Shell().restart())
    started.close()
