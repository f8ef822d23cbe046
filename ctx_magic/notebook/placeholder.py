"""A line that shows as soon as a cell starts, before the slow imports of a first run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from IPython.display import display

NOTHING = {"text/html": "", "text/plain": ""}
STARTING = {"text/html": '<div style="opacity:0.75">Starting…</div>', "text/plain": "Starting…"}

_unclaimed: list[Any] = []


@contextmanager
def shown(shell: Any) -> Iterator[None]:
    """Show the line until a run's output replaces it. If no run starts, remove it."""
    if hasattr(shell, "kernel"):  # a terminal cannot update what it has shown
        _unclaimed.append(display(STARTING, raw=True, display_id=True))
    try:
        yield
    finally:
        while _unclaimed:
            _unclaimed.pop().update(NOTHING, raw=True)


def claim() -> str:
    """Take over the "Starting…" line for a run's output, and return its display id.

    If no such line is showing, one is displayed first.
    """
    handle = _unclaimed.pop() if _unclaimed else display(STARTING, raw=True, display_id=True)
    return str(handle.display_id)
