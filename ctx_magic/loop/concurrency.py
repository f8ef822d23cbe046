"""How many requests of a group of sub-agents may be under way at once."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ctx_magic.errors import Cancelled
from ctx_magic.models.base import Transient


class ConcurrencyLimit:
    """A limit that halves when the server says 429, and grows by one per round of successes.

    With `is_cold`, one request goes first. The rest wait until its reply has begun, since only then
    can they read what it cached.
    """

    def __init__(self, width: float = math.inf, is_cold: bool = False) -> None:
        self._widest = self._width = width
        self._is_cold = is_cold
        self._inside = 0
        self.narrowings = 0
        self._changed = threading.Condition()

    @contextmanager
    def slot(self, stop: threading.Event) -> Iterator[int]:
        """Hold a slot for one request, waiting if necessary. Yield the ticket for `narrow`."""
        with self._changed:
            while self._inside + 1 > (1 if self._is_cold else self._width):
                if stop.is_set():
                    raise Cancelled
                self._changed.wait(0.05)
            self._inside += 1
            ticket = self.narrowings
        try:
            yield ticket
        except Transient as fault:
            if fault.throttled:
                self.narrow(ticket)
            raise
        else:
            self.warm()
            with self._changed:
                if ticket == self.narrowings:
                    self._width = min(self._widest, self._width + 1 / self._width)
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify(2)

    def warm(self) -> None:
        """Note that the prompt is now cached, so that the waiting requests may start."""
        with self._changed:
            if self._is_cold:
                self._is_cold = False
                self._changed.notify_all()

    def narrow(self, ticket: int) -> None:
        """Halve the limit. Requests with the same ticket started together, and count once."""
        with self._changed:
            if ticket == self.narrowings:
                self._width = max(1, min(self._width, self._inside) / 2)
                self.narrowings += 1
