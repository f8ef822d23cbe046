"""Deciding which sub-agents' Python to run again."""

from __future__ import annotations

from collections.abc import Iterable

from ctx_magic.journal.events import Child, StepRecord
from ctx_magic.provenance.inputs import inputs_of
from ctx_magic.provenance.kinds import altered_variables
from ctx_magic.replay.player import Player

START_SECONDS = 0.5  # for one process
MAX_SECONDS = 5.0  # for the Python of all the workers of one map


def is_slow(children: Iterable[Child]) -> bool:
    """Whether running the Python of all these sub-agents again would take long."""
    scripts = (steps for child in children if (steps := _python(child)))
    return (
        sum(START_SECONDS + sum(s.trace.seconds for s in steps) for steps in scripts) > MAX_SECONDS
    )


def reason_to_skip(child: Child, player: Player, is_slow: bool) -> str:
    """Return why this sub-agent's Python is skipped in the replay, or "" if it is to be run.

    Only the workers of a slow map are skipped. One whose files have changed is run even so, since
    that is cheaper than a request.
    """
    steps = _python(child)
    is_in_doubt = any(player.would_differ(step.trace) for step in steps)
    is_item = child.position is not None
    return "running every worker would be slow" if is_item and is_slow and not is_in_doubt else ""


def changes_ahead(child: Child, step: StepRecord, player: Player) -> list[str]:
    """Return a sub-agent's changed inputs, if this step of it would alter one of its variables.

    A sub-agent that sees something else starts again, and would then alter that variable twice.
    """
    if step.process or not step.trace.repeatable or not altered_variables(step.trace):
        return []
    if altered_variables(step.trace).isdisjoint(inputs_of(s.trace for s in child.steps).variables):
        return []
    doubts = player.variables.differences(step, is_skipped=False)
    for later in child.steps:
        if later.time >= step.time:
            doubts += player.files.differences(later.trace)
    return [str(change) for change in player.note_causes(doubts)]


def _python(child: Child) -> list[StepRecord]:
    return [step for step in child.steps if step.process and step.tool == "python_run"]
