"""Every task in every arm, under one cost ceiling, in a folder from which the work resumes."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ctx_magic.errors import AgentError
from ctx_magic.evaluation.arms import Arm
from ctx_magic.evaluation.catalog import TaskFile
from ctx_magic.evaluation.task_folder import TaskFolder
from ctx_magic.evaluation.trial import Trial, attempt, settings_for
from ctx_magic.journal.events import Usage
from ctx_magic.models.base import Model
from ctx_magic.settings import AgentSettings
from ctx_magic.workspace.files import digest, write_atomically

ROUNDING = 1e-9


@dataclass(frozen=True)
class Attempt:
    """A run that the study needs."""

    task: TaskFile
    arm: Arm
    repeat: int

    @cached_property
    def settings(self) -> AgentSettings:
        """Each repeat has other data and other noise, which are the same in all arms."""
        settings = settings_for(self.arm.settings, self.task.settings)
        return settings.replace(seed=settings.seed + self.repeat)

    @cached_property
    def key(self) -> str:
        shape = [self.task.name, self.task.source, self.settings.as_dict()]
        return digest(json.dumps(shape, sort_keys=True).encode())


def most_dollars(slot: Attempt, model: Model) -> float | None:
    """Nothing for a model on this machine, and None where no budget can be kept."""
    price = model.dollars(Usage(uncached=1000))
    return price and slot.settings.budget


class Study:
    def __init__(
        self, folder: Path, tasks: Sequence[TaskFile], arms: Sequence[Arm], repeats: int
    ) -> None:
        self.folder, self.tasks, self.arms, self.repeats = folder.resolve(), tasks, arms, repeats
        # Arms take turns to go first, since the first pays for the cache that the others read.
        self.slots = [
            Attempt(task, arms[(repeat + place + step) % len(arms)], repeat)
            for repeat in range(repeats)
            for place, task in enumerate(tasks)
            for step in range(len(arms))
        ]
        self._trials: dict[str, Trial] = {}  # all that the folder holds, by their own folders

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise AgentError(f"An evaluation is running in {self.folder}. Change --out.") from None
        with lock:
            for path in sorted(self.folder.glob("runs/*/run.json")):
                try:
                    self._trials[path.parent.name] = Trial.model_validate_json(path.read_bytes())
                except ValidationError:
                    raise AgentError(f"{path} is damaged. Delete it to redo that run.") from None
            yield

    @property
    def spent(self) -> float:
        """By all runs in the folder. One that has not ended counts for its whole budget."""
        return sum(trial.dollars or 0 for trial in self._trials.values())

    def scored(self) -> list[tuple[Attempt, Trial]]:
        known = {trial.key: trial for trial in self._trials.values() if trial.passed is not None}
        return [(slot, known[slot.key]) for slot in self.slots if slot.key in known]

    def remaining(self) -> list[Attempt]:
        done = {slot.key for slot, _ in self.scored()}
        return [slot for slot in self.slots if slot.key not in done]

    def run(
        self,
        models: Mapping[str, Model],
        ceiling: float,
        jobs: int,
        hidden: Sequence[Path] | None,
        tell: Callable[[Trial], None],
    ) -> None:
        """Raises at the ceiling or an outage. A run starts only if its whole budget fits."""
        running: dict[Future[Trial], TaskFolder] = {}

        def collect() -> None:
            for future in wait(running, 0.2, FIRST_COMPLETED).done:
                trial = self._save(future.result())
                del running[future]
                if trial.passed is None:
                    raise AgentError(f"{trial.task} ({trial.arm}) is not scored: {trial.reason}")
                tell(trial)

        with ThreadPoolExecutor(jobs) as pool:
            try:
                for slot in self.remaining():
                    model = models[slot.settings.model]
                    room = ceiling - (most := most_dollars(slot, model) or 0) + ROUNDING
                    while len(running) == jobs or (running and self.spent > room):
                        collect()
                    if self.spent > room:
                        raise AgentError(
                            f"Stopped with ${self.spent:.2f} spent: another run could pass the "
                            f"ceiling of ${ceiling:g}. Raise --ceiling, or lower --budget."
                        )
                    begun, bench = self._begin(slot, most, hidden)
                    running[pool.submit(attempt, begun, bench, slot.settings, model)] = bench
                while running:
                    collect()
            finally:
                for bench in running.values():
                    bench.stop.set()
                for future in running:
                    if future.exception() is None:
                        self._save(future.result())

    def _begin(
        self, slot: Attempt, most: float, hidden: Sequence[Path] | None
    ) -> tuple[Trial, TaskFolder]:
        name = secrets.token_hex(5)  # the model sees this path, so it must not name the task
        bench = TaskFolder(
            slot.task, self.folder / "runs" / name / "work", f"{slot.settings.seed}", hidden
        )
        begun = Trial(
            key=slot.key,
            task=slot.task.name,
            arm=slot.arm.label,
            repeat=slot.repeat,
            folder=name,
            settings=slot.settings.as_dict(),
            dollars=most,
        )
        return self._save(begun), bench

    def _save(self, trial: Trial) -> Trial:
        path = self.folder / "runs" / trial.folder / "run.json"
        write_atomically(path, trial.model_dump_json(indent=1).encode())
        self._trials[trial.folder] = trial
        return trial
