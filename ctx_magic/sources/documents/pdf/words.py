"""A word and its box on the page, and the ways in which words are marked and joined into lines."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise

BREAK_HYPHEN = "\ufffe"  # how PDFium gives a hyphen that ended a line

Box = tuple[float, float, float, float]  # left, top, right and bottom, from the page's top left


@dataclass(slots=True, eq=False)
class Word:
    """Some text, its box, and what parts it from the word before: nothing, a space or a newline."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    before: str = " "
    index: int = -1  # of its first character on the page

    @property
    def size(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def is_in(self, box: Box) -> bool:
        return box[0] <= (self.left + self.right) / 2 <= box[2] and box[1] <= self.middle <= box[3]

    def extend(self, other: Word) -> None:
        self.text += other.text
        self.left, self.right = min(self.left, other.left), max(self.right, other.right)


def enclose(words: list[Word], opening: str, closing: str) -> None:
    """Add `opening` and `closing` around the words, by changing their text in place.

    The marks are closed and opened again at each line break and each wide gap.
    """
    words[0].text = opening + words[0].text
    for word, following in pairwise(words):
        if following.before == "\n" or following.left - word.right > word.size:
            word.text += closing
            following.text = opening + following.text
    words[-1].text += closing


def insert_beside(new: Word, words: list[Word]) -> bool:
    """Insert `new` into `words`, beside the nearest word on the same line of the page.

    Return False, and insert nothing, if that line has no words.
    """
    level = [word for word in words if new.top <= word.middle <= new.bottom]
    if not level:
        return False
    neighbour = min(level, key=lambda word: max(word.left - new.right, new.left - word.right))
    position = words.index(neighbour)
    if neighbour.left < new.left:
        position += 1
    else:
        new.before, neighbour.before = neighbour.before or "\n", " "
    new.top, new.bottom = neighbour.top, neighbour.bottom
    words.insert(position, new)
    return True


def joined(words: list[Word]) -> str:
    """Return the words as lines. A word that was broken at the end of a line is whole again."""
    text = "".join(word.before + word.text for word in words).strip()
    text = re.sub(rf"(?<=[a-z]){BREAK_HYPHEN}\s(?=[a-z])", "", text)
    return re.sub(rf"{BREAK_HYPHEN}\s?", "-", text)


def visual_lines(words: list[Word]) -> list[list[Word]]:
    """Group words by their height on the page, whatever the order in which they were drawn."""
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.middle):
        if lines and word.middle - lines[-1][0].middle < 0.4 * min(word.size, lines[-1][0].size):
            lines[-1].append(word)
        else:
            lines.append([word])
    return [sorted(line, key=lambda word: word.left) for line in lines]
