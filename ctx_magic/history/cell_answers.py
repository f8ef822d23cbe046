"""What an agent cell asks, and the answer that it gets."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ctx_magic.journal.events import Event
from ctx_magic.loop.conversation import Conversation
from ctx_magic.loop.result import Result
from ctx_magic.replay.recordings import last_prompt
from ctx_magic.subagents.maps.items import MapItems


@dataclass
class CellRequest:
    """What a cell asks."""

    prompt: str
    schema: Any = None
    settings: dict[str, Any] = field(default_factory=dict)  # These come from its flags.
    is_new: bool = False
    mode: str = ""  # It is "fresh", "keep", "redo" or empty.
    notes: list[str] = field(default_factory=list)
    error: str = ""  # The error that `%agent fix` asks about tells it apart from other fixes.
    over: tuple[str, Any] | None = None  # These are the argument of --map and its value.


@dataclass(frozen=True)
class Answer:
    """The outcome of answering one cell."""

    result: Result
    executed: list[Event]  # These ran in this kernel. It is empty if the answer was only shown.
    conversation: Conversation
    key: str  # This is the hash of the cell's prompt and settings.
    batch: MapItems | None = None  # These are the items, if the cell is a map.

    @cached_property
    def asked_at(self) -> float:
        """The time of the prompt, which all showings and continuations of one run share."""
        events = self.executed or self.result.events
        if not (events and events[-1].id):  # It failed before anything was recorded.
            return 0
        return last_prompt(self.conversation.journal.branch(events[-1].id)).time


@dataclass(frozen=True)
class AnswerInHistory:
    """An answer, with what an export needs to know of the cell that asked for it."""

    count: int  # This is the cell's execution count.
    answer: Answer
    target: str | None  # This variable holds the result.
    schema: str | None  # This is the argument of --schema, as it was written.
