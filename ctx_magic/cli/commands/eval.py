"""Judge models, and each technique, on tasks whose results are checked by a program."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ctx_magic.errors import AgentError
from ctx_magic.evaluation.arms import arms
from ctx_magic.evaluation.catalog import select
from ctx_magic.evaluation.page import page
from ctx_magic.evaluation.scores import scores, table
from ctx_magic.evaluation.study import Study, max_dollars
from ctx_magic.evaluation.task_folder import prove
from ctx_magic.evaluation.trial import Trial
from ctx_magic.execution.python import python_for
from ctx_magic.execution.sandbox import probe
from ctx_magic.loop.console import Console, visible
from ctx_magic.models import Connection
from ctx_magic.models.base import Model
from ctx_magic.notebook.views.markup import dollars
from ctx_magic.workspace.files import write_atomically
from ctx_magic.workspace.text import counted

Words = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]
Switch = Annotated[bool, Parameter(negative=(), show_default=False)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    """The flags of `ctx-magic eval`."""

    model: Words = ()
    """A model to judge. Repeat the flag to compare several."""
    ablate: Words = ()
    """Also run with one of these changed: recitation, planner, noise, compaction, errors, all."""
    set: Words = ()
    """NAME=VALUE, a setting for every run, such as effort=low, provider=openai or base_url=URL."""
    repeats: int = 1
    """Runs of each task in each arm, each on another sample of the data."""
    budget: float = 1.0
    """The most dollars for one run."""
    ceiling: float | None = None
    """The most dollars for all runs in the folder, earlier ones included."""
    jobs: int = 1
    """How many runs go on at once."""
    out: Path = Path("ctx-eval")
    """The folder for runs and report.html. The same command resumes from it."""
    yes: Switch = False
    """Accept the stated cost without being asked."""
    unconfined: Switch = False
    """Let the model's code run with your own rights, without bubblewrap."""
    list: Switch = False
    """Only list the tasks."""
    prove: Switch = False
    """Only prove each check, on the task's right and wrong solutions. No model is asked."""


DEFAULTS = EvalOptions()


def command(*tasks: str, options: EvalOptions = DEFAULTS) -> None:
    """Judge models, and each technique, on tasks whose results are checked by a program.

    It states the most that it can cost, and asks before it spends anything.

    Args:
        tasks: Your own task files or folders of them, or built-in tasks by name or kind. By
            default all the built-in ones, which `all` also names.
    """

    chosen = select(tasks)
    if options.list:
        width = max(len(task.name) for task in chosen)
        print("\n".join(f"{t.name:{width}}  {t.kind:10}  {t.summary}" for t in chosen))
        return
    if options.prove:
        hidden = None if options.unconfined or probe() else [task.path for task in chosen]
        for task in chosen:
            is_proved = prove(task, "0", hidden)
            print(
                f"{task.name}: {'proved' if is_proved else 'not proved: it needs both solutions'}"
            )
        return
    for name in ("repeats", "jobs", "budget", "ceiling"):
        if (value := getattr(options, name)) is not None and not 0 < value < math.inf:
            raise AgentError(f"--{name} must be a number above 0, not {value}.")
    compared = arms(options.model, options.ablate, options.set, options.budget)
    study = Study(options.out, chosen, compared, options.repeats)
    with study.opened():
        try:
            if study.remaining():
                _run(study, options)
        except KeyboardInterrupt:
            raise AgentError("Interrupted. The same command goes on from here.") from None
        finally:
            _report(study)


def _run(study: Study, options: EvalOptions) -> None:
    user, attempts = Console(python_for({}), study.folder), study.remaining()
    hidden = None if options.unconfined else [task.path for task in study.tasks]
    if hidden and (reason := probe()):
        risk = f"The model's code cannot be confined ({reason}), so it would run with your rights."
        if not user.confirm(f"{risk} Go on?"):
            raise AgentError(f"{risk} To allow that, use --unconfined.")
        hidden = None
    for task in study.tasks:
        if not task.is_built_in:
            prove(task, "0", hidden)
    routes = {attempt.settings.model: attempt.settings for attempt in attempts}
    approve = "auto" if options.yes else "ask"  # for the download of a local model
    models = {name: Connection().to(s.replace(approve=approve), user) for name, s in routes.items()}
    ceiling = _agreed_ceiling(study, options, models, user)
    numbers = count(len(study.attempts) - len(attempts) + 1)

    def print_result(trial: Trial) -> None:
        cost = "" if trial.dollars is None else f", {dollars(trial.dollars)}"
        verdict = "passed" if trial.passed else f"failed: {trial.reason:.100}"
        progress = f"[{next(numbers)}/{len(study.attempts)}]"
        _say(visible(f"{progress} {trial.task} ({trial.arm}{cost}) {verdict}"))

    study.run(models, ceiling, options.jobs, hidden, print_result)


def _agreed_ceiling(
    study: Study, options: EvalOptions, models: dict[str, Model], user: Console
) -> float:
    """State the highest possible cost, get the user's consent, and return the ceiling."""
    attempts = study.remaining()
    bounds = [(s.settings.model, max_dollars(s, models[s.settings.model])) for s in attempts]
    unpriced = ", ".join(sorted({name for name, bound in bounds if bound is None}))
    if unpriced and options.ceiling:
        raise AgentError(f"--ceiling cannot hold, since the prices of {unpriced} are unknown.")
    total = sum(bound or 0 for _, bound in bounds)
    if options.ceiling:
        total = min(total, max(0, options.ceiling - study.spent))
    _say(f"{counted(len(attempts), 'run')} to do, of {len(study.attempts)}, in {study.folder}.")
    per_run = f", and ${options.budget:g} for one run" if total else ""
    _say(f"Cost ceiling: ${total:.2f}{per_run}.")
    if unpriced:
        _say(f"That leaves out {unpriced}, whose prices are unknown.")
        _say("Only max_turns and a cap in tokens limit it, unless you give --set prices=IN,OUT.")
    if (total or unpriced) and not (options.yes or user.confirm("Start?")):
        raise AgentError("Nothing was spent. To accept that cost unasked, use --yes.")
    return options.ceiling or math.inf


def _report(study: Study) -> None:
    if found := scores(study):
        write_atomically(path := study.folder / "report.html", page(study, found).encode())
        print(f"\n{table(study, found)}\nThe page: {path}")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
