"""Keeping the versions of the files that a step of Python or shell changes, and sorting it."""

from __future__ import annotations

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ctx_magic.execution.tracing.backups import Backups
from ctx_magic.execution.tracing.contents import stable_digest
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.journal.events import Trace
from ctx_magic.provenance.kinds import why_action
from ctx_magic.tools.base import Step

MAX_KEPT = 20_000_000  # bytes in the versions of files that one step keeps, before and after


@contextmanager
def temporary_backups() -> Iterator[Backups]:
    folder = Path(tempfile.gettempdir(), f"ctx-magic-{secrets.token_hex(8)}")
    try:
        yield Backups(folder, MAX_KEPT)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def settled(step: Step, trace: Trace, backups: Backups) -> Trace:
    """Store the versions of the changed files, and return the trace with its `action` set."""
    root, store = step.workspace.root, step.store
    outputs = outputs_of(root)
    action = why_action(trace, outputs.is_own)
    outputs.add(trace.changes)
    rooms = [MAX_KEPT, MAX_KEPT]
    for change in trace.changes:
        path = step.workspace.resolve(change.path)
        versions = [(change.after, path), (change.before, backups.copy_of(path))]
        for side, (state, file) in enumerate(versions):
            is_hash = state and ":" not in state
            if is_hash and step.workspace.holds(path) and not store.has_version(state or ""):
                with suppress(OSError):
                    if (size := file.stat().st_size) <= rooms[side]:
                        rooms[side] -= size
                        store.keep_version(file.read_bytes(), change.path)
    digests = {name: stable_digest(root / name, state) for name, state in trace.reads.items()}
    return trace.replace(action=action, contents={n: d for n, d in digests.items() if d})
