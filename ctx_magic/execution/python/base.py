"""The interface through which tools run the model's Python."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Protocol

from ctx_magic.errors import Cancelled
from ctx_magic.execution.output import Output
from ctx_magic.execution.tracing.python import Tracer
from ctx_magic.journal.events import Json

SVG = "image/svg+xml"
FIGURES = (SVG, "application/vnd.plotly", "application/vnd.vega")  # prefixes of MIME types


@dataclass
class Execution:
    """What a piece of Python did, beside what it printed."""

    failed: bool = False
    cut_short: bool = False  # a limit stopped it
    finished: int | None = None  # how many of its statements had run when it raised an exception
    images: list[bytes] = field(default_factory=list)
    plots: list[str] = field(default_factory=list)  # a hash of what each image shows
    displays: list[Json] = field(default_factory=list)  # all else that it showed, as MIME bundles

    @property
    def details(self) -> Json:
        """What the step's observation keeps for the user alone."""
        return {"displays": self.displays} if self.displays else {}


class Interrupted(Cancelled):
    """An interrupt ended the code. `execution` holds what it had shown by then."""

    def __init__(self, execution: Execution) -> None:
        super().__init__()
        self.execution = execution


def last_frames(text: str) -> str:
    """Drop the text that a carriage return writes over, such as a progress bar's old frames."""
    return re.sub(r"(?m)^.*\r(?=[^\r\n])", "", text) if "\r" in text else text


class Python(Protocol):
    """Runs code in a kernel, a plain namespace or another process."""

    made: set[str]  # the variables that the agent created, as against the user
    touched: set[str]  # those that its steps have made or used

    def run(self, code: str, seconds: float, output: Output, tracer: Tracer) -> Execution:
        """Run the code in the tracer's folder, and leave its trace in the tracer."""

    def variables(self) -> dict[str, object]:
        """Return the user's variables by name."""

    def notes(self, recent_cells: int) -> list[str]:
        """Return facts about the session for the model, such as the user's last error."""
