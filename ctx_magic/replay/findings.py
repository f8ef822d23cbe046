"""What a replay has found out so far, and how it names a step to the user."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from ctx_magic.journal.events import StepRecord
from ctx_magic.workspace.paths import without_hashes

MAX_QUOTED = 50  # characters of a step's code


@dataclass
class Findings:
    """What a replay has found changed, stale or impossible to check, and its counts of steps.

    Each dictionary serves as an ordered set of sentences.
    """

    causes: dict[str, None] = field(default_factory=dict)  # the inputs that have changed
    stale: dict[str, None] = field(default_factory=dict)  # differences that no request would mend
    unchecked: dict[str, None] = field(default_factory=dict)
    checked: Counter[str] = field(default_factory=Counter)  # "repeated" and "traced" steps


def describe(step: StepRecord) -> str:
    """Name a step for the user, as in: the command “wc -l a.csv”."""
    kinds = {"python_run": "the Python step", "shell_run": "the command"}
    lines = without_hashes(step.argument).splitlines()
    telling = [line for line in lines if not line.startswith(("import ", "from ", "#"))] or lines
    words = " ".join(" ".join(telling).split())
    if len(words) > MAX_QUOTED:
        words = f"{words[:MAX_QUOTED]}…"
    return f"{kinds.get(step.tool, step.tool)} “{words}”"
