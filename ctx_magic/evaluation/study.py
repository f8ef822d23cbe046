"""Runs every task in every arm under one cost ceiling, and saves each run so as to resume."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ctx_magic.context.instructions import SYSTEM
from ctx_magic.errors import AgentError
from ctx_magic.evaluation.arms import Arm
from ctx_magic.evaluation.catalog import OWN_SETTINGS, TaskFile
from ctx_magic.evaluation.task_folder import TaskFolder
from ctx_magic.evaluation.trial import Trial, settings_for
from ctx_magic.evaluation.trial import attempt as run_trial
from ctx_magic.journal.events import Usage
from ctx_magic.models.base import Model
from ctx_magic.models.local import is_local
from ctx_magic.settings import AgentSettings
from ctx_magic.tools import TOOLS
from ctx_magic.workspace.files import digest, write_atomically

ROUNDING = 1e-9


@dataclass(frozen=True)
class Attempt:
    """One run that the study has to make: a task, an arm, and the number of the repeat."""

    task: TaskFile
    arm: Arm
    repeat: int

    @cached_property
    def settings(self) -> AgentSettings:
        """The run's settings. The seed differs between repeats, and is the same in all arms."""
        settings = settings_for(self.arm.settings, self.task.settings)
        return settings.replace(seed=settings.seed + self.repeat)

    @cached_property
    def key(self) -> str:
        """A hash of all that shapes the run, by which a saved one is recognised."""
        settings = self.settings
        shape = [self.task.name, self.task.source, settings.as_dict(), _address(settings), _agent()]
        return digest(json.dumps(shape, sort_keys=True).encode())


def _address(settings: AgentSettings) -> str:
    """Return the address that the SDK would take from the environment, if any."""
    if settings.base_url or is_local(settings.model):
        return ""
    is_platform = settings.provider not in ("anthropic", "openai")
    prefix = f"anthropic_{settings.provider}" if is_platform else settings.provider
    return os.environ.get(f"{prefix.upper()}_BASE_URL", "")


def _shared(settings: Mapping[str, object]) -> dict[str, object]:
    """Return the settings that all the runs of an arm have in common."""
    return {name: v for name, v in settings.items() if name not in (*OWN_SETTINGS, "seed")}


@cache
def _agent() -> list[object]:
    """Return the package's version, system prompt and tool definitions, for an attempt's key."""
    return [metadata.version("ctx-magic"), SYSTEM, [tool.definition for tool in TOOLS.values()]]


def max_dollars(attempt: Attempt, model: Model) -> float | None:
    """Return the attempt's highest cost: 0 for a free model, and None if prices are unknown."""
    price = model.dollars(Usage(uncached=1000))
    return price and attempt.settings.budget


class Study:
    """The attempts of one evaluation, and the folder that holds their results."""

    def __init__(
        self, folder: Path, tasks: Sequence[TaskFile], arms: Sequence[Arm], repeats: int
    ) -> None:
        self.folder, self.tasks, self.arms, self.repeats = folder.resolve(), tasks, arms, repeats
        # Arms take turns to go first, since the first pays for the cache that the others read.
        self.attempts = [
            Attempt(task, arms[(repeat + index + step) % len(arms)], repeat)
            for repeat in range(repeats)
            for index, task in enumerate(tasks)
            for step in range(len(arms))
        ]
        self._trials: dict[str, Trial] = {}  # All saved runs, by the name of their folder.

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Lock the folder, and load the runs that it already holds."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise AgentError(f"An evaluation is running in {self.folder}. Change --out.") from None
        with lock:
            for path in sorted(self.folder.glob("runs/*/run.json"), key=os.path.getmtime):
                try:
                    self._trials[path.parent.name] = Trial.model_validate_json(path.read_bytes())
                except ValidationError:
                    raise AgentError(f"{path} is damaged. Delete it to redo that run.") from None
            yield

    @property
    def spent(self) -> float:
        """The cost of all runs in the folder. An unfinished run counts for its whole budget."""
        return sum(trial.dollars or 0 for trial in self._trials.values())

    def scored(self) -> list[tuple[Attempt, Trial]]:
        """Return the attempts that have a verdict, each with its saved run."""
        known = {trial.key: trial for trial in self._trials.values() if trial.passed is not None}
        return [(attempt, known[attempt.key]) for attempt in self.attempts if attempt.key in known]

    def reported(self) -> list[Trial]:
        """Return the scored runs, and the latest that the same arms have made of other tasks."""
        tasks = {task.name for task in self.tasks}
        arms = {arm.label: _shared(arm.settings.as_dict()) for arm in self.arms}
        others = {
            (trial.task, trial.arm, trial.repeat): trial
            for trial in self._trials.values()
            if trial.passed is not None
            and trial.task not in tasks
            and arms.get(trial.arm) == _shared(trial.settings)
        }
        own = [
            trial.model_copy(update={"arm": a.arm.label, "repeat": a.repeat})
            for a, trial in self.scored()
        ]
        return [*others.values(), *own]

    def remaining(self) -> list[Attempt]:
        done = {attempt.key for attempt, _ in self.scored()}
        return [attempt for attempt in self.attempts if attempt.key not in done]

    def run(
        self,
        models: Mapping[str, Model],
        ceiling: float,
        jobs: int,
        hidden: Sequence[Path] | None,
        on_result: Callable[[Trial], None],
    ) -> None:
        """Run the remaining attempts. Each starts only if its whole budget fits under the ceiling.

        It raises `AgentError` at the ceiling, or when a run cannot be scored, as in an outage.
        """
        running: dict[Future[Trial], TaskFolder] = {}

        def collect() -> None:
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                trial = self._save(future.result())
                del running[future]
                if trial.passed is None:
                    raise AgentError(f"{trial.task} ({trial.arm}) is not scored: {trial.reason}")
                on_result(trial)

        with ThreadPoolExecutor(jobs) as pool:
            try:
                for attempt in self.remaining():
                    model = models[attempt.settings.model]
                    reserved = max_dollars(attempt, model) or 0
                    room = ceiling - reserved + ROUNDING
                    while len(running) == jobs or (running and self.spent > room):
                        collect()
                    if self.spent > room:
                        raise AgentError(
                            f"Stopped with ${self.spent:.2f} spent: another run could pass the "
                            f"ceiling of ${ceiling:g}. Raise --ceiling, or lower --budget."
                        )
                    begun, task_folder = self._begin(attempt, reserved, hidden)
                    running[pool.submit(run_trial, begun, task_folder, attempt.settings, model)] = (
                        task_folder
                    )
                while running:
                    collect()
            finally:
                for task_folder in running.values():
                    task_folder.stop.set()
                for future in running:
                    if future.exception() is None:
                        self._save(future.result())

    def _begin(
        self, attempt: Attempt, reserved: float, hidden: Sequence[Path] | None
    ) -> tuple[Trial, TaskFolder]:
        name = secrets.token_hex(5)  # the model sees this path, so it must not name the task
        task_folder = TaskFolder(
            attempt.task, self.folder / "runs" / name / "work", f"{attempt.settings.seed}", hidden
        )
        begun = Trial(
            key=attempt.key,
            task=attempt.task.name,
            kind=attempt.task.kind,
            summary=attempt.task.summary,
            prompts=attempt.task.prompts,
            arm=attempt.arm.label,
            repeat=attempt.repeat,
            folder=name,
            settings=attempt.settings.as_dict(),
            dollars=reserved,
        )
        return self._save(begun), task_folder

    def _save(self, trial: Trial) -> Trial:
        path = self.folder / "runs" / trial.folder / "run.json"
        write_atomically(path, trial.model_dump_json(indent=1).encode())
        self._trials[trial.folder] = trial
        return trial
