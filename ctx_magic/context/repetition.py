"""Notice that the model makes the same call again and again, and gets the same result."""

from __future__ import annotations

from ctx_magic.context.view import View
from ctx_magic.journal.events import Call

MAX_REPEATS = 3  # The model is warned once a call has given the same result this often.
WINDOW = 8  # This many of the latest exchanges are searched for repeats.


def repeats(view: View, call: Call, text: str) -> int:
    """Count the times that the same call has recently given the same result in this run."""
    since = view.prompt.id if view.prompt else 0
    return sum(
        (earlier.name, earlier.input) == (call.name, call.input)
        for exchange in view.exchanges[-WINDOW:]
        for observation in exchange.observations
        if observation.id > since and observation.text == text
        for earlier in exchange.calls
        if earlier.id == observation.call
    )


def warning(view: View) -> str:
    """Return a warning if the latest turn repeated a call and its result too often, or else ""."""
    latest = view.exchanges[-1]
    calls = {call.id: call for call in latest.calls}
    for observation in latest.observations:
        if (times := repeats(view, calls[observation.call], observation.text)) >= MAX_REPEATS:
            return (
                f"The same {observation.tool} call has now given the same result {times} times. "
                "Unless you are waiting for something, try another way or say what blocks you."
            )
    return ""
