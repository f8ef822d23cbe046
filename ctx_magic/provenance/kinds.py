"""Sorting steps into those that may be run again, and actions, which happen only once."""

from __future__ import annotations

from collections.abc import Callable

from ctx_magic.journal.events import Effect, Trace

REASONS: dict[Effect, str] = {
    "network": "it uses the network",
    "program": "it starts a program",
    "sql": "it holds SQL that writes",
    "handle": "it holds a file open for writing",
    "outside": "it writes outside the workspace",
    "edit": "it opens a file to change it",
    "others": "other files changed while it ran",
    "unseen": "it may write a file that could not be found",
    "unconfined": "it was not confined",
    "unknown": "an earlier release recorded it",
}


def why_action(trace: Trace, is_own: Callable[[str, str], bool]) -> str:
    """Return why the step must happen only once, or "" if it may be run again.

    Creating a file is no action, nor is writing anew one that `is_own` in the state that it had.
    """
    for change in trace.changes:
        if not change.after:
            return f"it removes {change.path}"
        if change.how == "edit":
            return f"it edits {change.path} in place"
        is_read = change.before != change.after and change.path in trace.reads
        if change.before != "" and (is_read or not is_own(change.path, change.before or "")):
            return f"it writes over {change.path}"
    return next((REASONS[effect] for effect in trace.effects), "")


def only_changes_files(trace: Trace) -> bool:
    """Whether all that the step is known to do is to change the files in its trace."""
    return not (trace.once or trace.effects)


def altered_variables(trace: Trace) -> set[str]:
    """Return the variables that the step both used and changed, as `df["a"] = 1` does."""
    return trace.variables.keys() & trace.assigned.keys()
