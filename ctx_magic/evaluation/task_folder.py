"""A fresh, sandboxed folder for one attempt at a task, and the check of the result."""

from __future__ import annotations

import json
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ctx_magic.agent.task import adapter
from ctx_magic.errors import AgentError
from ctx_magic.evaluation import checker
from ctx_magic.evaluation.catalog import BUILT_IN, TaskFile
from ctx_magic.evaluation.differences import Difference
from ctx_magic.execution.output import Output
from ctx_magic.execution.processes import command_environment, run_process
from ctx_magic.execution.sandbox import Unconfinable, writable_confinement
from ctx_magic.tools.answers import mistakes
from ctx_magic.workspace.paths import STORE, Workspace
from ctx_magic.workspace.secrets import redact

CHECK_SECONDS = 120
MAX_REASON = 400  # characters


class TaskFolder:
    """The workspace of one attempt, filled by the task's setup.

    `hidden` lists task files that the model's code must not see. With None, there is no sandbox.
    """

    def __init__(
        self, task: TaskFile, folder: Path, seed: str, hidden: Sequence[Path] | None
    ) -> None:
        self.task, self.stop = task, threading.Event()
        (folder / STORE).mkdir(0o700, parents=True)
        self.workspace = Workspace(folder)
        self.sandbox_command: list[str] = []
        if hidden is not None:
            paths = [BUILT_IN, *(path for path in hidden if path.parent != BUILT_IN)]
            try:
                self.sandbox_command = writable_confinement(
                    self.workspace, command_environment(), paths
                )
            except Unconfinable as reason:
                raise AgentError(f"The model's code cannot be confined: {reason}.") from None
        self.workspace.sandbox_command = self.sandbox_command
        self.differences: list[Difference] = []  # those for which the check failed
        self.expected = task.set_up(self.workspace.root, seed)

    def as_json(self, answer: Any) -> Any:
        """Return an answer, which may be an instance of the task's schema, as JSON data."""
        schema = adapter(self.task.schema)
        return schema.dump_python(answer, mode="json", by_alias=True) if schema else answer

    def why_it_fails(self, answer: Any) -> str:
        """Return why the check fails, or "" if it passes. Call it after the model's code ends."""
        root, output = self.workspace.root, Output()
        job_file = root / STORE / "check.json"
        job_file.parent.mkdir(exist_ok=True)
        task, given = self.task, self.as_json(answer)
        job = [task.source, str(task.path), given, self.expected, task.schema is not None]
        job_file.write_text(json.dumps(job))
        command = [
            *self.sandbox_command,
            sys.executable,
            "-P",
            "-m",
            checker.__name__,
            str(job_file),
        ]
        try:
            code = run_process(command, root, CHECK_SECONDS, output, self.stop)
        finally:
            job_file.unlink(missing_ok=True)
        if code is None:
            return f"the check did not end in {CHECK_SECONDS} s, or printed without end"
        if not code:
            return ""
        last = output.text().strip().rpartition("\n")[2] or f"the check ended with status {code}"
        with suppress(ValueError, TypeError):  # A process that crashed has other last words.
            last, found = json.loads(last)
            self.differences = [Difference(*map(redact, each)) for each in found]
        return redact(last)[:MAX_REASON]


def prove(task: TaskFile, seed: str, hidden: Sequence[Path] | None) -> bool:
    """Test a task's check: raise unless its `right` solution passes and its `wrong` one fails.

    Return whether the task has both solutions.
    """
    solutions = [name for name in ("right", "wrong") if hasattr(task.module, name)]
    for solution in solutions:
        with tempfile.TemporaryDirectory() as folder:
            task_folder = TaskFolder(task, Path(folder), seed, hidden)
            answer = task.call(solution, task_folder.workspace.root)
            try:
                schema = adapter(task.schema)
                answer = schema.validate_python(answer) if schema else str(answer or "")
            except ValidationError as error:
                raise AgentError(
                    f"{task.path}: what {solution} returns does not fit SCHEMA: {mistakes(error)}"
                ) from None
            reason = task_folder.why_it_fails(answer)
        if solution == "right" and reason:
            raise AgentError(f"{task.path}: the right solution fails: {reason}")
        if solution == "wrong" and not reason:
            raise AgentError(f"{task.path}: the wrong solution passes. Make the check stricter.")
    return len(solutions) == 2
