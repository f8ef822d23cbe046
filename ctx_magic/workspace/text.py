"""Bytes as text, and text in bounded pieces."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, TextIO

import chardet

SAMPLE = 1 << 20  # bytes from which an encoding is judged
MAX_SCANNED = 256 << 20  # bytes in which such a sample is looked for
WESTERN = "Windows-1252"
_BLOCK = 1 << 16
_ASCII = bytes(range(128))
_LOOK_ALIKES = ("utf-7", "hz")  # long dead, and ordinary ASCII can pass for them
_COLOURS = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_PADDING = re.compile(rb"\0{8,}")  # which a crash leaves in a log
_CERTAIN = 0.9  # chardet's confidence in what a file declares, and in Unicode
_HEAD_START = 0.02  # in confidence, which is mostly under 0.1 for a few short lines
# What other encodings look like when read as Windows-1252, and Western text seldom does.
_GARBLED = re.compile(
    r"""[\ufffdƒ†‡ˆ‹›˜¤¦¨¬¯¸ŸÐðÝýÞþ] | [À-ÿ]{3} | [^\0-\x7f]{4} | [a-zß-ÿ][À-ÖØ-Þ]
    | [^\W\d_] [^\0-\x7fÀ-ÿŠšŽžŒœµ’‘´–—…·°\xa0\xad] [a-zÀ-ÿ] | [£¥¼½¾³¹©®±][a-zß-ÿ]{2}""",
    re.VERBOSE,
)


def without_colours(data: bytes) -> bytes:
    return _COLOURS.sub(b"", data)


def encoding_of(data: bytes) -> str | None:
    """Return the encoding of the data, or None if it is binary."""
    return encoding_in(io.BytesIO(data))


def encoding_in(file: BinaryIO) -> str | None:
    """Return the encoding of a file, or None if it is binary.

    A long start in ASCII says nothing about the encoding, so the sample is taken after it.
    """
    name = _detect(sample := file.read(SAMPLE))
    if name != "ascii":
        return name
    while sample and sample.isascii() and file.tell() < MAX_SCANNED:
        sample = file.read(SAMPLE)
    name = None if sample.isascii() else _detect(_past_ascii(sample) + file.read(SAMPLE))
    return name or "utf-8"


def is_unicode(encoding: str) -> bool:
    """Whether this is ASCII or a UTF encoding, which is known from the bytes and not guessed."""
    return encoding.lower().startswith(("utf", "ascii"))


def _past_ascii(sample: bytes) -> bytes:
    """Drop the sample's ASCII start, but for a little that keeps the first word whole."""
    return sample[max(0, len(sample) - len(sample.lstrip(_ASCII)) - 100) :]


def _detect(sample: bytes) -> str | None:
    sample = without_colours(sample[:SAMPLE])
    best = _guesses(sample)[0]
    if best["mime_type"] == "application/octet-stream":
        bare = _PADDING.sub(b"", sample).rstrip(b"\0\x1a")  # DOS ends a file with Ctrl-Z
        if len(bare) < len(sample) and b"\n" in bare and b"\0" not in bare:
            best = _guesses(sample := bare)[0]
    if (name := best["encoding"]) is None or is_unicode(name) or best["confidence"] >= _CERTAIN:
        return name
    return "ascii" if sample.isascii() else _legacy(sample)


def _legacy(sample: bytes) -> str:
    """Guess a legacy encoding from the lines that are not ASCII.

    With little evidence the commonest one wins, which is Windows-1252. chardet knows words and not
    signs, so it would take `20 °C` for Chinese.
    """
    lines = b"\n".join(dict.fromkeys(line for line in sample.splitlines() if not line.isascii()))
    guesses, western = _guesses(lines), lines.decode("cp1252", "replace")
    own = next((g["confidence"] for g in guesses if g["encoding"] == WESTERN), 0)
    is_behind = guesses[0]["confidence"] - own > _HEAD_START and re.search("[À-ÖØ-öø-ÿ]", western)
    return (guesses[0]["encoding"] or WESTERN) if is_behind or _GARBLED.search(western) else WESTERN


def _guesses(sample: bytes) -> list[chardet.DetectionDict]:
    return chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=SAMPLE, exclude_encodings=_LOOK_ALIKES
    )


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


def strings(value: object) -> Iterator[str]:
    """Yield every string value in JSON data."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


@dataclass(frozen=True)
class Page:
    """A piece of a text file, and where the next piece starts."""

    text: str
    last: int  # the number of its last line
    following: tuple[int, int] | None  # the line and column at which the next page starts


def read_page(file: TextIO, line: int, column: int, most_lines: int | None, size: int) -> Page:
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
        return Page(text[:size], line, (line, column + size))
    if most_lines and text.count("\n", 0, end) >= most_lines:
        end = len(text) - len(text.split("\n", most_lines)[-1])
    last = line + text.count("\n", 0, max(0, end - 1))
    return Page(text[:end], last, (last + 1, 1) if end < len(text) else None)
