"""The request and the prices that the context shares with a model of any provider."""

from __future__ import annotations

from dataclasses import dataclass, field

from ctx_magic.journal.events import Json, Mask, Usage


@dataclass(frozen=True)
class Prices:
    """What one token costs. Only the ratios matter for timing a compaction."""

    input: float
    output: float
    read: float
    write: float
    write_1h: float

    def of(self, usage: Usage) -> float:
        """Return the cost of these tokens."""
        return (
            usage.uncached * self.input
            + usage.output * self.output
            + (usage.read or 0) * self.read
            + ((usage.written or 0) - usage.written_1h) * self.write
            + usage.written_1h * self.write_1h
        )


@dataclass(frozen=True)
class Request:
    """A prompt in the shape of the Messages API, with its cache breakpoints in place."""

    system: list[Json]
    tools: list[Json]
    messages: list[Json]
    mask: Mask
    tokens: int = 0  # our estimate of its size
    sizes: dict[str, int] = field(default_factory=dict)  # the same, by kind of content
    lifetime: int = 300  # the seconds for which its end stays cached
    previous_id: str | None = None  # the last reply, for the provider's cache diagnostics
    conversation: str = ""  # a stable id, by which a server finds the cache that it holds
    answer_schema: Json | None = None  # for result_submit, where decoding can be bound by it
