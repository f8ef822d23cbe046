"""The interface through which tools run the model's Python."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from ctx_magic.execution.output import Output
from ctx_magic.execution.tracing.python import Tracer
from ctx_magic.journal.events import Json


@dataclass
class Execution:
    """What a piece of Python did, beside what it printed."""

    failed: bool = False
    cut_short: bool = False  # a limit stopped it
    images: list[bytes] = field(default_factory=list)
    plots: list[str] = field(default_factory=list)  # a hash of what each image shows
    displays: list[Json] = field(default_factory=list)  # other figures, as MIME bundles


class Python(Protocol):
    """Runs code in a kernel, a plain namespace or another process."""

    made: set[str]  # the variables that the agent created, as against the user

    def run(self, code: str, seconds: float, output: Output, tracer: Tracer) -> Execution:
        """Run the code in the tracer's folder, and leave its trace in the tracer."""

    def variables(self) -> dict[str, object]:
        """Return the user's variables by name."""

    def notes(self, recent_cells: int) -> list[str]:
        """Return facts about the session for the model, such as the user's last error."""
