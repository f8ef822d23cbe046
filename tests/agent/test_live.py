"""`pytest -m live`: the checks of `ctx-magic doctor --live`, on your endpoint and at your cost.

Choose the endpoint with CTX_MAGIC_LIVE_MODEL, CTX_MAGIC_LIVE_BASE_URL and CTX_MAGIC_LIVE_PROVIDER.
"""

import os

import pytest

from ctx_magic.cli.diagnostics.live import CHECKS, LiveCheck

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("live"), pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def findings(request, tmp_path_factory):
    names = {name: f"CTX_MAGIC_LIVE_{name.upper()}" for name in ("model", "base_url", "provider")}
    route = {name: os.environ[key] for name, key in names.items() if key in os.environ}
    trial = LiveCheck(tmp_path_factory.mktemp("live"), **route)
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print(f"\n{trial.cost()}")
    return {finding.check: finding for finding in trial.findings()}


@pytest.mark.parametrize("check", CHECKS)
def test_the_endpoint(findings, check):
    _, verdict, detail = findings[check]
    if verdict == "note":
        pytest.skip(detail)
    assert verdict == "ok", detail
