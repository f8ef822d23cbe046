"""What a running cell is doing now: its latest steps, the arriving text, and progress bars."""

from __future__ import annotations

from markupsafe import Markup

from ctx_magic.evidence.bindings import plain_so_far
from ctx_magic.execution.output import Output
from ctx_magic.execution.python.base import last_frames
from ctx_magic.journal.events import Json
from ctx_magic.notebook.views import static
from ctx_magic.notebook.views.cell_state import CellState, StepState
from ctx_magic.notebook.views.escaping import EMPTY, as_html, join, markdown_as_html, tag
from ctx_magic.notebook.views.markup import QUIET, quiet, verbatim
from ctx_magic.notebook.views.steps import step_html
from ctx_magic.workspace.secrets import redact

MAX_STEPS = 40
MAX_STREAMED = 12_000  # characters
MAX_PRINTED = 2000  # characters
PRINTED_LINES = 12


class Activity:
    """What a running cell shows that is not in the journal: arriving text, notices and progress."""

    def __init__(self, state: CellState) -> None:
        self.state = state
        self.streamed = self.notice = self._printed = ""
        self.advice = ""  # what to install, if the widget did not load
        self.output: Output | None = None  # of the running step
        self._bars: dict[str, tuple[float, str]] = {}

    def progress(self, label: str, done: float, total: float, detail: str) -> None:
        """Update the progress bar with this label, or remove it once it is full."""
        if done < total:
            self._bars[label] = (done / total, detail)
        else:
            self._bars.pop(label, None)

    def poll(self) -> bool:
        """Read what the running step has printed, and return whether that has changed."""
        # Far more is redacted than is shown, so that no key is cut in two first.
        text = redact(last_frames(self.output.tail(16 * MAX_PRINTED))) if self.output else ""
        text = "\n".join(text[-MAX_PRINTED:].split("\n")[-PRINTED_LINES:])
        has_changed, self._printed = text != self._printed, text
        return has_changed

    def status(self) -> str:
        if self.state.replaying:
            return "Replaying"
        steps = (step for step in self.state.steps[-MAX_STEPS:] if isinstance(step, StepState))
        if running := next((step for step in steps if step.call.id and not step.result), None):
            return f"Running {running.call.name[:40]}"
        return "Writing" if self.streamed else "Working"

    def bundle(self, status: str | None, question: Markup = EMPTY) -> Json:
        """Return the plain HTML output, which is saved, and is seen where the widget is not."""
        return static.in_progress(self.state, status, self._text() + self._notices() + question)

    def parts(self, status: str) -> Json:
        """Return what the running cell's widget draws: its status, cost, text and latest steps.

        The keys are the names that the widget's script listens for. Each step has a key of its own,
        so that only a step that has changed is sent to the browser again.
        """
        steps = self.state.steps
        first = max(0, len(steps) - MAX_STEPS)
        return {
            "status": status,
            "running": True,
            "summary": as_html(self.state.cost),
            "text": self._text(),
            "notices": self._notices(),
            **{
                f"step {n}": step_html(steps[n], 20_000, 4000, False)
                for n in range(first, len(steps))
            },
        }

    def _text(self) -> Markup:
        printed = verbatim(self._printed, "printed") if self._printed else EMPTY
        return printed + markdown_as_html(plain_so_far(redact(self.streamed))[-MAX_STREAMED:])

    def _notices(self) -> Markup:
        parts = [static.label(self.state)]
        for label, (share, detail) in self._bars.items():
            bar = tag("progress", max=1, value=f"{share:.3f}")
            amount = tag("span", redact(detail) or f"{share:.0%}", style=QUIET)
            parts.append(tag("div", redact(label), " ", bar, " ", amount))
        parts += map(quiet, filter(None, [self.notice, self.advice]))
        return join(parts)
