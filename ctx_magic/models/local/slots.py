"""Assign conversations to the server's slots, each of which has its own KV cache."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Slots:
    """Tracks which slots are idle, and which conversation last used each."""

    def __init__(self, count: int) -> None:
        # Each idle slot with its last conversation, the longest idle first.
        self._idle: dict[int, str | None] = dict.fromkeys(range(count))
        self._freed = threading.Condition()

    @contextmanager
    def held(self, conversation: str, waiting: Callable[[], None]) -> Iterator[int]:
        """Hold the conversation's last slot if it is still its own, or else the longest idle."""
        slot = None
        try:
            with self._freed:
                while not self._idle:
                    waiting()
                    self._freed.wait(0.1)
                own = (slot for slot, last in self._idle.items() if last == conversation)
                slot = next(own, next(iter(self._idle)))
                del self._idle[slot]
            yield slot
        finally:
            if slot is not None:
                with self._freed:
                    self._idle[slot] = conversation
                    self._freed.notify()
