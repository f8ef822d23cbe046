"""Check the installation and, with --live, your endpoint."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from pathlib import Path

from ctx_magic.cli.diagnostics import Finding
from ctx_magic.cli.diagnostics.install import check_install
from ctx_magic.cli.diagnostics.live import LiveCheck
from ctx_magic.loop.console import has_user, visible
from ctx_magic.settings import AgentSettings
from ctx_magic.workspace.secrets import redact


def command(
    *,
    live: bool = False,
    model: str | None = None,
    base_url: str | None = None,
    provider: str | None = None,
    yes: bool = False,
) -> int:
    """Check the install, kernel, widgets and sandbox. The status is 1 if a check failed.

    Args:
        live: Also send a few small requests, after stating their cost, to check streaming, tools,
            the cache, masks, a first image and a request after compaction.
        model: The model to check, as for %%agent.
        base_url: Its endpoint.
        provider: Its provider: bedrock, vertex, foundry, or openai for any compatible server.
        yes: At a terminal, don't wait for a yes before the live checks.
    """
    given = {"model": model, "base_url": base_url, "provider": provider}
    route = {name: value for name, value in given.items() if value}
    failures = _report(check_install(AgentSettings().replace(**route)))
    if live:
        with tempfile.TemporaryDirectory() as folder:
            live_check = LiveCheck(Path(folder), **route)
            print(f"\n{live_check.cost()}", flush=True)
            if not yes and has_user() and not live_check.user.confirm("Go on?"):
                return 1
            failures += _report(live_check.findings())
            if live_check.spent:
                print(f"They cost ${live_check.spent:.2f}.")
    return int(failures > 0)


def _report(findings: Iterable[Finding]) -> int:
    failures = 0
    for check, verdict, detail in findings:
        print(f"{verdict:<7}{check:<12}{visible(redact(detail))}", flush=True)
        failures += verdict == "failed"
    return failures
