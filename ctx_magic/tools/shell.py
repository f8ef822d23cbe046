"""The tool that runs shell commands, in a sandbox where it can."""

from __future__ import annotations

import re

from pydantic import PositiveFloat

from ctx_magic.execution.output import MAX_BYTES
from ctx_magic.execution.processes import SHELL, command_environment, run_process, shell_words
from ctx_magic.execution.sandbox import Unconfinable, confinement
from ctx_magic.execution.tracing.commands import could_be_confined
from ctx_magic.execution.tracing.files import FileTracer
from ctx_magic.execution.tracing.guard import Forbidden
from ctx_magic.execution.tracing.mentions import in_command
from ctx_magic.journal.events import Trace
from ctx_magic.provenance.kinds import REASONS
from ctx_magic.tools.base import Outcome, Step, tool
from ctx_magic.tools.effects import settled, temporary_backups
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
    named.could_write = named.is_compiled = not is_confined
    with temporary_backups() as backups:
        tracer, code = FileTracer(root, named, backups, step.is_alone), None
        try:
            with tracer.watching(is_python=False):
                code = run_process(words, root, seconds, step.output, step.stop)
        finally:
            trace = settled(step, tracer.trace, backups)
            step.trace = _sorted(trace, command, is_confined, has_ended=code is not None)
    text, facts = step.output.text(), {"exit code": str(code)} if code else {}
    if code is None:
        limit = f"{MAX_BYTES:,} bytes of output" if step.output.is_full else f"{seconds:g} s"
        facts = {"stopped": f"at the limit of {limit}"}
    if is_confined and (code or "/tmp" in command or "Read-only file system" in text):
        facts["confined"] = HINT
    return Outcome(text, failed=code != 0, cut_short=code is None, facts=facts)


def _sorted(trace: Trace, command: str, is_confined: bool, *, has_ended: bool) -> Trace:
    """Mark the command as an action, unless it changed nothing and a confined repeat could do."""
    if not has_ended:
        return trace.replace(action="it was cut short", once=True)
    if SHELL != "bash":  # No other system could repeat it, and this one could not confine it.
        effects = (*trace.effects, "unconfined")
        return trace.replace(action=REASONS["unconfined"], effects=effects, shell=SHELL)
    if is_confined:
        return trace.replace(repeatable=True)
    is_reader = not (trace.changes or trace.effects or trace.folders) and could_be_confined(command)
    return trace.replace(
        repeatable=is_reader,
        action="" if is_reader else REASONS["unconfined"],
        effects=(*trace.effects, "unconfined"),
    )


def _sandbox_prefix(step: Step, command: str, unconfined: bool) -> list[str]:
    """Return the sandbox's command prefix, or none if running unconfined is approved."""
    if step.workspace.sandbox_command is not None:
        return step.workspace.sandbox_command
    action = Action("shell", "Run a shell command, unconfined", command)
    is_free = unconfined or REACHES_OUT.search(command) or step.settings.approve == "auto"
    if step.guard or not is_free:
        try:
            return confinement(step.workspace, command_environment())
        except Unconfinable as reason:
            action = Action("shell", f"Run a shell command (unconfined, since {reason})", command)
    if step.guard:
        raise Forbidden("it cannot be confined now")
    step.approvals.require(action)
    return []
