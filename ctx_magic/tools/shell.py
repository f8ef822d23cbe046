"""The tool that runs shell commands, in a sandbox where it can."""

from __future__ import annotations

import re

from pydantic import PositiveFloat

from ctx_magic.execution.output import MAX_BYTES
from ctx_magic.execution.processes import command_environment, run_process, shell_words
from ctx_magic.execution.sandbox import Unconfinable, confinement
from ctx_magic.execution.tracing.backups import Unguarded
from ctx_magic.execution.tracing.files import FileTracer
from ctx_magic.execution.tracing.mentions import in_command
from ctx_magic.tools.base import Outcome, Step, tool
from ctx_magic.tools.effects import backups_for, settled
from ctx_magic.tools.host import Action

REACHES_OUT = re.compile(r"\bctx-magic\s+(mcp|transcribe)\b(?!\s+--help\s*$)")
HINT = "read-only, offline, secrets hidden; unconfined=true asks the user to lift that"


@tool(command=2000)
def shell_run(
    step: Step, command: str, seconds: PositiveFloat = 120, unconfined: bool = False
) -> Outcome:
    """Run a command in a new shell, killed after 120 seconds by default. Set unconfined to write,
    go online or leave the folder. For speech and the user's MCP servers, see ctx-magic --help."""
    cage = _sandbox_prefix(step, command, unconfined)
    seconds = min(seconds, step.settings.timeout)
    step.begin()
    words, root = [*cage, *shell_words(command)], step.workspace.root
    is_confined = bool(cage) and step.workspace.sandbox_command is None
    named = in_command(command, root)
    named.may_write = named.could_write = not is_confined
    with backups_for(step) as backups:
        tracer, code = FileTracer(root, backups, (), step.is_alone), None
        try:
            with tracer.watching(named, is_python=False):
                code = run_process(words, root, seconds, step.output, step.stop)
        finally:
            action = "it was cut short" if is_confined else "it was not confined"
            trace = settled(step, tracer.trace, backups)
            is_safe = is_confined and code is not None
            step.trace = trace.replace(
                repeatable=is_safe, action="" if is_safe else action, once=code is None
            )
    text, facts = step.output.text(), {"exit code": str(code)} if code else {}
    if code is None:
        limit = f"{MAX_BYTES:,} bytes of output" if step.output.is_full else f"{seconds:g} s"
        facts = {"stopped": f"at the limit of {limit}"}
    if is_confined and (code or "/tmp" in command or "Read-only file system" in text):
        facts["confined"] = HINT
    return Outcome(text, failed=code != 0, cut_short=code is None, facts=facts)


def _sandbox_prefix(step: Step, command: str, unconfined: bool) -> list[str]:
    """Return the sandbox's command prefix, or none if running unconfined is approved."""
    if step.workspace.sandbox_command is not None:
        return step.workspace.sandbox_command
    action = Action("shell", "Run a shell command, unconfined", command)
    is_free = unconfined or REACHES_OUT.search(command) or step.settings.approve == "auto"
    if step.backups or not is_free:
        try:
            return confinement(step.workspace, command_environment())
        except Unconfinable as reason:
            action = Action("shell", f"Run a shell command (unconfined, since {reason})", command)
    if step.backups:
        raise Unguarded("it cannot be confined now")
    step.approvals.require(action)
    return []
