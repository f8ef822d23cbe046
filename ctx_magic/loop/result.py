"""What a run gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.context import statistics
from ctx_magic.evidence.claims import stated
from ctx_magic.evidence.tracing import Number
from ctx_magic.journal.events import Citation, End, Event, Json, Observation, Status
from ctx_magic.loop.check_cache import LastCheck
from ctx_magic.loop.conversation import Conversation
from ctx_magic.tools.answers import validated

_LAST_TRACING = LastCheck[list[Number]]()


@dataclass(frozen=True)
class Result:
    """The outcome of a run: its status, answer and cost.

    Its repr is the same live and replayed, so that a cell that shows one can be verified.
    """

    status: Status
    text: str = ""
    value: Any = None  # the validated object, if there was a schema
    cost: float | None = field(default=0.0, repr=False)  # dollars, or None if they are unknown
    message: str = ""  # why a run that is not done stopped, and what to do about it
    turns: list[Json] = field(default_factory=list, repr=False)  # one for each request
    citations: list[Citation] = field(default_factory=list, repr=False)
    evidence: dict[str, Citation] = field(default_factory=dict, repr=False)  # by field of `value`
    numbers: list[Number] = field(default_factory=list, repr=False)  # each with its source
    coverage: str = field(default="", repr=False)  # how much of a folder was read
    replayed: bool = field(default=False, repr=False)  # nothing was sent or spent for it
    stale: list[str] = field(default_factory=list, repr=False)  # changes since a kept answer
    unchecked: list[str] = field(default_factory=list, repr=False)  # what a replay could not check
    events: list[Event] = field(default_factory=list, repr=False, compare=False)  # of this run

    def __str__(self) -> str:
        return self.text or self.message

    def __fingerprint__(self) -> object:
        """A result is the same whether it was live or replayed."""
        return self.status, self.text, self.value

    @classmethod
    def of(
        cls,
        events: list[Event],
        schema: TypeAdapter[Any] | None,
        conversation: Conversation | None = None,
    ) -> Result:
        """Build the result from the events of one run, the last of which is its `End`."""
        end, value = events[-1], None
        assert isinstance(end, End)
        for event in events:
            if schema and isinstance(event, Observation) and is_delivery(event):
                value = validated(schema, event.details["value"])
        cost = statistics.totals(events).dollars
        turns = statistics.turns(events)
        return cls(
            end.status,
            end.text,
            value,
            cost,
            end.message,
            turns,
            list(end.citations),
            numbers=numbers_of(conversation, end) if conversation else [],
            coverage=end.coverage,
            events=events,
        )


def numbers_of(conversation: Conversation, end: End) -> list[Number]:
    """Return the numbers of a run, judged by the history that the model had at the time."""

    def judge() -> list[Number]:
        return stated(conversation.journal.branch(end.parent), conversation.store, end)

    subject = (end.parent, end.text, end.citations, end.bindings)
    return list(_LAST_TRACING.outcome(conversation, subject, judge)) if end.text else []


def is_delivery(observation: Observation) -> bool:
    """Whether this is the result of a successful result_submit call."""
    return observation.tool == "result_submit" and not observation.failed
