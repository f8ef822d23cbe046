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
    """The run's record takes the line's place. If no run starts, the line is taken away."""
    if hasattr(shell, "kernel"):  # a terminal cannot update what it has shown
        _unclaimed.append(display(STARTING, raw=True, display_id=True))
    try:
        yield
    finally:
        while _unclaimed:
            _unclaimed.pop().update(NOTHING, raw=True)


def claim() -> str:
    """The display id of the line, which is shown now if it was not before."""
    handle = _unclaimed.pop() if _unclaimed else display(STARTING, raw=True, display_id=True)
    return str(handle.display_id)
