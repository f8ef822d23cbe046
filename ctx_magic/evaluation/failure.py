"""What is kept of a failed run, so that the page can show what went wrong."""

from __future__ import annotations

import json
from typing import Any

from pydantic import BaseModel

from ctx_magic.evaluation.differences import Difference
from ctx_magic.evaluation.task_folder import TaskFolder
from ctx_magic.journal.events import Event, Observation, Reply, StepRecord
from ctx_magic.loop.result import Result
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip

MAX_STEPS = 30  # The latest are kept.
MAX_TEXT = 600  # characters


class StepSummary(BaseModel, frozen=True):
    """One call of the model's, with its main argument and its result cut short."""

    number: int
    tool: str
    argument: str
    result: str
    failed: bool


class Failure(BaseModel, frozen=True):
    """The answer of a failed run, where it differs from the expected one, and the steps to it."""

    answer: str = ""
    differences: list[Difference] = []
    steps: list[StepSummary] = []

    @classmethod
    def of(cls, folder: TaskFolder, result: Result, events: list[Event]) -> Failure:
        answer = result.text
        if folder.task.schema is not None and result.status == "done":
            answer = json.dumps(folder.as_json(result.value), ensure_ascii=False)
        return cls(
            answer=clip(redact(answer), MAX_TEXT),
            differences=folder.differences,
            steps=_steps(events)[-MAX_STEPS:],
        )


def _steps(events: list[Event]) -> list[StepSummary]:
    inputs: dict[str, Any] = {
        call.id: call.input for event in events if isinstance(event, Reply) for call in event.calls
    }
    observations = (event for event in events if isinstance(event, Observation))
    return [
        StepSummary(
            number=number,
            tool=seen.tool,
            argument=clip(StepRecord(tool=seen.tool, input=inputs[seen.call]).argument, MAX_TEXT),
            result=clip(seen.text, MAX_TEXT),
            failed=seen.failed,
        )
        for number, seen in enumerate(observations, 1)
    ]
