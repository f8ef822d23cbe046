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
        """Wait for an idle slot, and yield its number while holding it.

        It is the slot that this conversation used last, if no other has used it since. Otherwise it
        is the one that has been idle longest.
        """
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
