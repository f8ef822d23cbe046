"""Runs one tool call.

Wrong arguments, an `AgentError` and an `OSError` become a failed result that the model can act on.
Any other exception is a bug of ours, so it is raised.
"""

from __future__ import annotations

import re
from contextlib import nullcontext
from dataclasses import replace
from threading import Lock
from weakref import WeakKeyDictionary

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Mask
from ctx_magic.tools import TOOLS
from ctx_magic.tools.answers import mistakes
from ctx_magic.tools.approvals import Denied
from ctx_magic.tools.base import Outcome, Step, WrongArguments
from ctx_magic.tools.host import NobodyToAsk
from ctx_magic.workspace.paths import Workspace
from ctx_magic.workspace.secrets import placeholder_in
from ctx_magic.workspace.text import strings

WRITERS = ("file_write", "file_edit")  # one at a time, or sub-agents would lose each other's edits
ACTING = (*WRITERS, "python_run", "shell_run")
NUL_FREE = ("path", "glob", "over", "command", "code", "url")  # These arguments cannot hold a NUL.
_SURROGATE = re.compile("[\ud800-\udfff]")
_WRITING: WeakKeyDictionary[Workspace, Lock] = WeakKeyDictionary()


def dispatch(step: Step, mask: Mask) -> Outcome:
    """Run the step's call if the mask allows it, and return the outcome with its trace."""
    outcome = _call(step, mask)
    return replace(outcome, trace=step.trace)


def _call(step: Step, mask: Mask) -> Outcome:
    name = step.call.name
    if name not in mask.allowed or name not in TOOLS:
        open_now = ", ".join(mask.allowed) or "none"
        return Outcome(f"{name} is not open now, so it was not run. Open: {open_now}.", failed=True)
    if name in ACTING and (secret := placeholder_in("\n".join(strings(step.call.input)))):
        return Outcome(
            f"This was not run: it holds the stand-in for {secret}, which would take the place of "
            "the real value. Edit around that value, or have code read it from where it is kept.",
            failed=True,
        )
    try:
        _check_characters(step.call.input)
        with _WRITING.setdefault(step.workspace, Lock()) if name in WRITERS else nullcontext():
            return TOOLS[name](step)
    except WrongArguments as wrong:
        return Outcome(f"Wrong arguments for {name}: {mistakes(wrong.error)}", failed=True)
    except (OSError, AgentError) as error:
        if isinstance(error, NobodyToAsk) or (name.startswith("agent_") and step.stop.is_set()):
            raise  # it ends the run, or has already stopped the sub-agents
        if isinstance(error, OSError):
            path = step.call.input.get("path") or error.filename or name
            return Outcome(f"{path}: {error.strerror or error}", failed=True)
        return Outcome(str(error), failed=True, declined=isinstance(error, Denied))


def _check_characters(arguments: Json) -> None:
    """Refuse characters that the operating system or UTF-8 cannot take."""
    for name, value in arguments.items():
        text = "".join(strings(value))
        if name in NUL_FREE and "\0" in text:
            raise AgentError(f"`{name}` holds a NUL character. Remove it, and try again.")
        if _SURROGATE.search(text):
            raise AgentError(f"`{name}` holds a lone surrogate. Write the whole character.")
