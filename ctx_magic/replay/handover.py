"""Where a refresh stops taking the recorded steps over, and hands the rest to the model.

These rules apply only once some result has turned out to differ.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ctx_magic.journal.events import Call, Child, Event, FileChange, StepRecord
from ctx_magic.replay.comparison.text_output import repeated_value
from ctx_magic.replay.findings import describe
from ctx_magic.replay.player import CODE, Played
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.text import strings

PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".eps", ".gif", ".html")
ALWAYS_KEPT = ("plan_", "result_", "file_write", "file_edit")  # The model is asked to revise them.


@dataclass
class Handover:
    """The first recorded event that a refresh does not take over, and why."""

    event: Event
    reason: str


def reason_before(
    step: StepRecord, call: Call | None, moved: set[str], above: Iterable[FileChange]
) -> str:
    """Return why the step must not be run on the new results, or "".

    `call` is the agent's own call that led to the step, `moved` are the values that have gone
    from earlier results, and `above` are the changes that the cells above made to files.
    """
    if call is None or call.name.startswith(ALWAYS_KEPT):
        return ""
    if call.input.get("mode") == "shared":
        return "a sub-agent saw the old results"
    said = step.argument if call.name in CODE else "\n".join(strings(call.input))
    old_results = (value for value in moved if value.startswith(f"{STORE}/") and value in said)
    if value := repeated_value(said, moved) or next(old_results, ""):
        return f"{describe(step)} repeats {value}, from a result that has changed"
    # The user's cells may have loaded such a file, so writing over it can be an edit in place.
    replaced = {(c.path, c.before) for c in step.trace.changes if not c.path.endswith(PICTURES)}
    for change in above if replaced else ():
        if (change.path, change.after) in replaced:
            return f"{describe(step)} writes over {change.path}, which an earlier cell made"
    return ""


def reason_after(event: Event, step: StepRecord, played: Played, *, redo: bool) -> str:
    """Return why a step that has just been played cannot be taken over, or ""."""
    if played.difference and isinstance(event, Child):
        return "a sub-agent would see something else"
    if played.difference and not played.outcome:
        return f"{describe(step)} is not run again by itself"
    if played.outcome and played.outcome.trace.action and not redo:
        return f"{describe(step)} is an action now: {played.outcome.trace.action}"
    return ""
