"""A fresh folder for one attempt at a task, the cage around it, and the check of what it holds."""

from __future__ import annotations

import json
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ctx_magic.agent.task import adapter
from ctx_magic.errors import AgentError
from ctx_magic.evaluation import checker
from ctx_magic.evaluation.catalog import BUILT_IN, TaskFile
from ctx_magic.execution.output import Output
from ctx_magic.execution.processes import command_environment, run_process
from ctx_magic.execution.sandbox import Unconfinable, enclosure
from ctx_magic.tools.answers import mistakes
from ctx_magic.workspace.paths import STORE, Workspace
from ctx_magic.workspace.secrets import redact

CHECK_SECONDS = 120
LONGEST_OBJECTION = 400


class TaskFolder:
    """`hidden` are task files that model code must not see. With None, it is not confined."""

    def __init__(
        self, task: TaskFile, folder: Path, seed: str, hidden: Sequence[Path] | None
    ) -> None:
        self.task, self.stop = task, threading.Event()
        (folder / STORE).mkdir(0o700, parents=True)
        self.workspace = Workspace(folder)
        self.cage: list[str] = []
        if hidden is not None:
            paths = [BUILT_IN, *(path for path in hidden if path.parent != BUILT_IN)]
            try:
                self.cage = enclosure(self.workspace, command_environment(), paths)
            except Unconfinable as reason:
                raise AgentError(f"The model's code cannot be confined: {reason}.") from None
        self.workspace.cage = self.cage
        self._expected = task.set_up(self.workspace.root, seed)

    def objection(self, answer: Any) -> str:
        """Why the check fails, or "" if it passes. Call it once the model's code has ended."""
        if schema := adapter(self.task.schema):
            answer = schema.dump_python(answer, mode="json", by_alias=True)
        root, output = self.workspace.root, Output()
        order = root / STORE / "check.json"
        order.parent.mkdir(exist_ok=True)
        order.write_text(
            json.dumps([self.task.source, str(self.task.path), answer, self._expected])
        )
        words = [*self.cage, sys.executable, "-P", "-m", checker.__name__, str(order)]
        try:
            code = run_process(words, root, CHECK_SECONDS, output, self.stop)
        finally:
            order.unlink(missing_ok=True)
        if code is None:
            return f"the check did not end in {CHECK_SECONDS} s, or printed without end"
        last = output.text().strip().rpartition("\n")[2] or f"the check ended with status {code}"
        return redact(last)[:LONGEST_OBJECTION] if code else ""


def prove(task: TaskFile, seed: str, hidden: Sequence[Path] | None) -> bool:
    """Raises unless `right` passes and `wrong` fails. False if the task lacks one of the two."""
    solutions = [name for name in ("right", "wrong") if hasattr(task.module, name)]
    for solution in solutions:
        with tempfile.TemporaryDirectory() as folder:
            bench = TaskFolder(task, Path(folder), seed, hidden)
            answer = task.call(solution, bench.workspace.root)
            try:
                schema = adapter(task.schema)
                answer = schema.validate_python(answer) if schema else str(answer or "")
            except ValidationError as error:
                raise AgentError(
                    f"{task.path}: what {solution} returns does not fit SCHEMA: {mistakes(error)}"
                ) from None
            objection = bench.objection(answer)
        if solution == "right" and objection:
            raise AgentError(f"{task.path}: the right solution fails: {objection}")
        if solution == "wrong" and not objection:
            raise AgentError(f"{task.path}: the wrong solution passes. Make the check stricter.")
    return len(solutions) == 2
