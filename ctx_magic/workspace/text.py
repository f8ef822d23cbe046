"""Bytes as text, and text in bounded pieces."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, TextIO

SAMPLE = 1 << 20  # characters in a block of a file that is read piece by piece
MAX_EXAMINED = 16 << 20  # bytes from which an encoding is judged
_BLOCK = 1 << 16
_COLOURS = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
# chardet takes its candidates as equally likely, so each rare one would claim some Western tables.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{number}" for number in range(1250, 1257)),
    *("koi8-r", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


def without_colours(data: bytes) -> bytes:
    return _COLOURS.sub(b"", data)


def encoding_of(data: bytes) -> str | None:
    """Return the encoding of the data, or None if it is binary. ASCII is given as UTF-8."""
    import chardet  # Each worker that parses a document would load it for nothing.

    found = chardet.detect(
        without_colours(data), include_encodings=_ENCODINGS, max_bytes=MAX_EXAMINED
    )
    return "utf-8" if found["encoding"] == "ascii" else found["encoding"]


def encoding_in(file: BinaryIO) -> str | None:
    """Return the encoding of a file, or None if it is binary."""
    return encoding_of(file.read(MAX_EXAMINED))


def is_unicode(encoding: str) -> bool:
    """Whether this is ASCII or a UTF encoding, which is known from the bytes and not guessed."""
    return encoding.lower().startswith(("utf", "ascii"))


def guess_note(encoding: str | None, text: str) -> str:
    """Return words that say how a file was read if its encoding is a guess, and otherwise ""."""
    if not encoding or is_unicode(encoding):
        return ""
    letter = re.search(r"[^\W\x00-\x7f]", text) or re.search(r"[^\x00-\x7f]", text)
    example = ""
    if letter:
        before = re.split(r"\W", text[max(0, letter.start() - 20) : letter.start()])[-1]
        after = re.split(r"\W", text[letter.end() : letter.end() + 20])[0]
        example = f', which gives "{before}{letter[0]}{after}"'
    return f"is read as {encoding}, a guess{example}. If that is wrong, save it as UTF-8."


def clip(text: str, most: int, mark: str = "…") -> str:
    """Keep `most` characters from the start and end of the text, with a mark for the middle."""
    if len(text) <= most:
        return text
    return f"{text[: most - most // 2]}{mark}{text[len(text) - most // 2 :]}"


def some(names: Iterable[str], most: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def counted(number: int, noun: str) -> str:
    """Return the number with its noun, such as "1 step" or "2 steps"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def strings(value: object) -> Iterator[str]:
    """Yield every string value in JSON data."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


@dataclass(frozen=True)
class TextChunk:
    """A piece of a text file, and where the next piece starts."""

    text: str
    last: int  # the number of its last line
    following: tuple[int, int] | None  # the line and column at which the next page starts


def read_page(file: TextIO, line: int, column: int, most_lines: int | None, size: int) -> TextChunk:
    """Read up to `size` characters in constant memory. `line` and `column` count from 1.

    A page ends at the end of a line, unless one line fills it.
    """
    number = 1
    while line - number > _BLOCK and (piece := file.read(_BLOCK)):  # it cannot hold the line
        number += piece.count("\n")
    while number < line and (piece := file.readline(SAMPLE)):
        number += piece.endswith("\n")
    passed = 1
    while passed < column and (piece := file.readline(min(SAMPLE, column - passed))):
        passed += len(piece)
        if piece.endswith("\n"):
            line, column = line + 1, 1
    text = file.read(size + 1)
    end = len(text) if len(text) <= size else text.rfind("\n", 0, size) + 1
    if not end and text:
        return TextChunk(text[:size], line, (line, column + size))
    if most_lines and text.count("\n", 0, end) >= most_lines:
        end = len(text) - len(text.split("\n", most_lines)[-1])
    last = line + text.count("\n", 0, max(0, end - 1))
    return TextChunk(text[:end], last, (last + 1, 1) if end < len(text) else None)
