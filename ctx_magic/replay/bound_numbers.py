"""Working an answer's bound numbers out again, since they may rest on what no step printed."""

from __future__ import annotations

from collections.abc import Iterator

from ctx_magic.evidence.expressions import Refused, parse
from ctx_magic.journal.events import Binding, End
from ctx_magic.loop.binding import scope_of
from ctx_magic.loop.run import Run
from ctx_magic.replay.recordings import Recording


def recorded(recording: Recording) -> list[Binding]:
    """Return the bindings that held for the recorded answer, and that read variables."""
    bindings = (end.bindings or ()) if isinstance(end := recording[-1], End) else ()
    return [b for b in bindings if b.verdict == "computed" and b.variables]


def values_now(run: Run, recording: Recording) -> Iterator[tuple[Binding, float | None]]:
    """Yield each such binding with its present value, or None if that cannot be worked out."""
    bindings = recorded(recording)
    scope = scope_of(run, recording) if bindings else None
    for binding in bindings:
        try:
            yield binding, scope.evaluate(parse(binding.expression)) if scope else None
        except Refused:
            yield binding, None


def news(binding: Binding, value: float) -> str:
    return f"{binding.expression}, given as {binding.text}, is now {value:.6g}"
