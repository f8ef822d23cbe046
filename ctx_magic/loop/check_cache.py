"""Remembers the latest check of an answer, so that it is made only once.

An answer is checked before it may be sent back, for its result, and for its cell.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from ctx_magic.loop.conversation import Conversation

T = TypeVar("T")


class LastCheck(Generic[T]):
    """The outcome of one kind of check, for each conversation that is still in use."""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Conversation, tuple[object, T]] = WeakKeyDictionary()

    def outcome(self, conversation: Conversation, subject: object, check: Callable[[], T]) -> T:
        """Return the remembered outcome if it is for this subject, or else make the check."""
        known = self._known.get(conversation)
        if known is None or known[0] != subject:
            known = self._known[conversation] = (subject, check())
        return known[1]
