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

HEADER = ["Success", "95% interval", "Change", "Recovered", "Turns", "Cost", "Hit rate"]
LEGEND = (
    "Change is in points, on the same tasks: against the model's baseline, or for a baseline "
    "against the first model's.",
    "Recovered counts the passes among runs in which a tool call failed. Turns and cost are means "
    "for a run.",
)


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
    scored = study.scored()
    runs = Counter((attempt.task.name, attempt.repeat) for attempt, _ in scored)
    trials: dict[str, list[Trial]] = defaultdict(list)
    for attempt, trial in scored:
        if runs[attempt.task.name, attempt.repeat] == len(study.arms):
            trials[attempt.arm.label].append(trial)
    found = []
    first = baseline = study.arms[0]
    for arm in study.arms if trials else ():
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
    return (
        f"{tasks}, {counted(len(trials), 'run')} in each arm. "
        f"{dollars(study.spent)} is spent in all.{unfinished if left else ''}"
    )


def table(study: Study, found: list[Score]) -> str:
    """Return the scores as a table for the terminal."""
    rows = [["Arm", *HEADER], *([score.arm.label, *score.cells()] for score in found)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
    return "\n".join([*lines, "", extent(study, found), *LEGEND])


def _rates(trials: list[Trial]) -> dict[str, float]:
    verdicts = defaultdict(list)
    for trial in trials:
        verdicts[trial.task].append(bool(trial.passed))
    return {task: fmean(passes) for task, passes in verdicts.items()}
