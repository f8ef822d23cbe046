"""Carrying marks through a Markdown parser, so that each format can draw them in its own way.

A mark is one character for private use. It follows the number that it belongs to, or takes the
place of a citation, so the text parses as it did without it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
FIRST, LAST = 0xF0000, 0x10FFFD
MARK = re.compile(f"[{chr(FIRST)}-{chr(LAST)}]")


class Marks(Generic[T]):
    """The things that the marks in some texts stand for."""

    def __init__(self) -> None:
        self.items: list[T] = []

    def add(self, item: T) -> str:
        """Return a new mark that stands for the item."""
        self.items.append(item)
        return chr(FIRST + len(self.items) - 1)

    def insert(self, text: str, items: Sequence[tuple[int, T]]) -> str:
        """Return the text with a new mark for each item, at that item's position.

        The positions must be in rising order. Any mark already in the text becomes U+FFFD.
        """
        text, pieces, taken = MARK.sub("\ufffd", text), [], 0
        for position, item in items:
            pieces += [text[taken:position], self.add(item)]
            taken = position
        return "".join([*pieces, text[taken:]])

    def split(self, text: str) -> Iterator[tuple[str, T | None]]:
        """Yield each piece of the text with the item whose mark follows it, or None at the end."""
        for piece, mark in zip(MARK.split(text), [*MARK.findall(text), ""], strict=True):
            yield piece, self.items[ord(mark) - FIRST] if mark else None

    def draw(self, text: str, drawn: Callable[[str, T], str]) -> str:
        """Replace each mark and the text since the previous one with `drawn(that text, item)`."""
        return "".join(
            piece if item is None else drawn(piece, item) for piece, item in self.split(text)
        )
