"""Where a refresh stops taking the recorded steps over, and hands the rest to the model.

These rules apply only once some result has turned out to differ.
"""

from __future__ import annotations

from dataclasses import dataclass

from ctx_magic.journal.events import Call, Child, Event, StepRecord
from ctx_magic.journal.steps import CODE
from ctx_magic.replay.comparison.literals import repeated_value
from ctx_magic.replay.findings import describe
from ctx_magic.replay.player import Played
from ctx_magic.replay.recordings import Recording
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.text import strings

ALWAYS_KEPT = ("plan_", "result_", "file_write", "file_edit")  # The model is asked to revise them.


@dataclass
class Handover:
    """The first recorded event that a refresh does not take over, and why."""

    event: Event
    reason: str


def reason_before(step: StepRecord, call: Call | None, moved: set[str]) -> str:
    """Return why the step must not be run on the new results, or "".

    `call` is the agent's own call that led to the step, and `moved` are the values that have gone
    from earlier results.
    """
    if call is None or call.name.startswith(ALWAYS_KEPT):
        return ""
    if call.input.get("mode") == "shared":
        return "a sub-agent saw the old results"
    said = step.argument if call.name in CODE else "\n".join(strings(call.input))
    old_results = (value for value in moved if value.startswith(f"{STORE}/") and value in said)
    if value := repeated_value(said, moved) or next(old_results, ""):
        return f"{describe(step)} repeats {value}, from a result that has changed"
    return ""


def after(event: Event, step: StepRecord, played: Played, recording: Recording) -> Handover | None:
    """Return where the model takes over after a step that differs, if it must."""
    if isinstance(event, Child):
        return Handover(event, "a sub-agent would see something else")
    if not played.outcome:
        return Handover(event, f"{describe(step)} is not run again by itself")
    has_broken = played.outcome.failed and (played.outcome.cut_short or not step.failed)
    if has_broken and event is not recording[-1]:
        return Handover(recording[recording.index(event) + 1], f"{describe(step)} fails")
    return None
