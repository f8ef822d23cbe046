"""Backs up and classifies the file changes that Python and shell steps make."""

from __future__ import annotations

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctx_magic.execution.tracing.backups import Backups
from ctx_magic.execution.tracing.outputs import Outputs, outputs_of
from ctx_magic.journal.events import Trace
from ctx_magic.tools.base import Step

MAX_KEPT = 20_000_000  # bytes in the versions of files that one step keeps, before and after


@contextmanager
def backups_for(step: Step) -> Iterator[Backups]:
    """Yield the replay's backups if it is repeating the step, or else temporary ones for undo."""
    if step.backups:
        yield step.backups
        return
    folder = Path(tempfile.gettempdir(), f"ctx-magic-{secrets.token_hex(8)}")
    try:
        yield Backups(folder, strict=False, room=MAX_KEPT)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def settled(step: Step, trace: Trace, backups: Backups) -> Trace:
    """Store the versions of the changed files, and return the trace with its `action` set."""
    if not trace.changes:
        return trace
    outputs = outputs_of(step.workspace.root)
    action = trace.action or _action(
        trace, outputs, {change.path for change in step.expected.changes}
    )
    outputs.add(trace.changes)
    store, rooms = step.store, [MAX_KEPT, MAX_KEPT]
    for change in trace.changes:
        path = step.workspace.resolve(change.path)
        versions = [(change.after, path), (change.before, backups.copy_of(path))]
        for side, (state, file) in enumerate(versions if not step.backups else versions[:1]):
            if (
                state
                and ":" not in state
                and step.workspace.holds(path)
                and not store.has_version(state)
            ):
                with suppress(OSError):
                    if (size := file.stat().st_size) <= rooms[side]:
                        rooms[side] -= size
                        store.keep_version(file.read_bytes(), change.path)
    return trace.replace(action=action)


def _action(trace: Trace, outputs: Outputs, expected: set[str]) -> str:
    """Return why the changes are unsafe to repeat, or "" if they are safe.

    Creating a file is safe, and so is rewriting one of the agent's own outputs.
    """
    for change in trace.changes:
        if not change.after:
            return f"it removes {change.path}"
        if change.how == "edit":
            return f"it edits {change.path} in place"
        is_output = change.path in expected or outputs.is_own(change.path, change.before or "")
        is_anew = is_output and (change.how == "write" or change.path in expected)
        if change.before not in ("", change.after) and not is_anew:
            return f"it writes over {change.path}"
    return ""
