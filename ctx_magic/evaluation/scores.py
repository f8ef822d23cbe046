"""The figures of each arm, and the table that the terminal and the page both show."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

from ctx_magic.evaluation import intervals
from ctx_magic.evaluation.arms import BASELINE, Arm
from ctx_magic.evaluation.intervals import Estimate
from ctx_magic.evaluation.study import Study
from ctx_magic.evaluation.trial import Trial
from ctx_magic.notebook.views.markup import dollars
from ctx_magic.workspace.text import counted

COLUMNS = {  # Each column of the table, and what it means.
    "Success": "The share of runs that passed the task's check, averaged over the tasks. A run "
    "that is refused, or that ends at its budget or turn limit, fails.",
    "95% interval": "The range in which the success on all tasks like these probably lies. More "
    "tasks narrow it, and more repeats of the same ones hardly do.",
    "Change": "The difference in success on the same tasks, in percentage points, with its 95% "
    "interval. An arm is compared with its model's baseline, and a baseline with the first "
    "model's. If the interval spans zero, the change may be chance.",
    "Recovered": "Of the runs in which a tool call failed, how many passed all the same.",
    "Turns": "The mean number of the agent's own replies in a run, without those of sub-agents "
    "and without summaries.",
    "Cost": "The mean cost of a run at list prices, with its sub-agents and summaries.",
    "Hit rate": "The share of prompt tokens that were read from the cache, which costs far less.",
}
HEADER = list(COLUMNS)


@dataclass(frozen=True)
class Score:
    """The results of one arm."""

    arm: Arm
    trials: list[Trial]
    success: Estimate
    change: Estimate | None

    def cells(self) -> list[str]:
        """Return the arm's row of the table, with one text for each column of `HEADER`."""
        trials, (value, low, high) = self.trials, self.success
        passes_after_error = [trial.passed for trial in trials if trial.errors]
        costs = [trial.dollars for trial in trials if trial.dollars is not None]
        cached = [trial.cached_tokens for trial in trials if trial.cached_tokens is not None]
        sent = sum(trial.prompt_tokens for trial in trials if trial.cached_tokens is not None)
        points = [round(100 * number) for number in self.change or ()]
        return [
            f"{value:.0%}",
            f"{low:.0%} to {high:.0%}",
            "{:+} ({:+} to {:+})".format(*points) if points else "",
            f"{passes_after_error.count(True)} of {len(passes_after_error)}"
            if passes_after_error
            else "no errors",
            f"{fmean(trial.turns for trial in trials):.1f}",
            dollars(fmean(costs)) if len(costs) == len(trials) else "unknown",
            f"{sum(cached) / sent:.0%}" if sent else "unknown",
        ]


def scores(study: Study) -> list[Score]:
    """Score each arm on the attempts that all arms have run, so that like is compared with like."""
    reported = study.reported()
    runs = Counter((trial.task, trial.repeat) for trial in reported)
    trials: dict[str, list[Trial]] = defaultdict(list)
    for trial in reported:
        if runs[trial.task, trial.repeat] == len(study.arms):
            trials[trial.arm].append(trial)
    if not trials:
        return []
    found = []
    first = baseline = study.arms[0]
    for arm in study.arms:
        if arm.variant == BASELINE:
            reference, baseline = first, arm
        else:
            reference = baseline
        own, other = _rates(trials[arm.label]), _rates(trials[reference.label])
        change = intervals.difference([own[task] - other[task] for task in own])
        success = intervals.share(list(own.values()))
        found.append(Score(arm, trials[arm.label], success, None if arm is first else change))
    return found


def extent(study: Study, found: list[Score]) -> str:
    """Say how many tasks and runs were scored, what was spent, and what is left to run."""
    trials, left = found[0].trials, len(study.remaining())
    tasks = counted(len({trial.task for trial in trials}), "task")
    unfinished = f" Unfinished: {counted(left, 'run')} to go, and only what all arms ran is scored."
    spent = f"{dollars(study.spent)} is spent in all"
    if any(trial.dollars is None for score in found for trial in score.trials):
        spent += ", besides the runs whose prices are unknown"
    runs = counted(len(trials), "run")
    return f"{tasks}, {runs} in each arm. {spent}.{unfinished if left else ''}"


def table(study: Study, found: list[Score]) -> str:
    """Return the scores as a table for the terminal."""
    rows = [["Arm", *HEADER], *([score.arm.label, *score.cells()] for score in found)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
    return "\n".join([*lines, "", extent(study, found), "The page explains each column."])


def _rates(trials: list[Trial]) -> dict[str, float]:
    verdicts = defaultdict(list)
    for trial in trials:
        verdicts[trial.task].append(bool(trial.passed))
    return {task: fmean(passes) for task, passes in verdicts.items()}
