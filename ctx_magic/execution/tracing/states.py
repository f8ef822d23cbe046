"""The state of a file: its hash, or for a huge one `size:mtime`, "" for no file, or "?"."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from dataclasses import dataclass
from pathlib import Path

from ctx_magic.workspace.files import Signature, signature_of

MAX_HASHED = 200_000_000  # bytes in one file, and in all the files of one step
MAX_THOROUGH = 4_000_000_000  # bytes in the files of a step that writes
MAX_SECONDS = 0.2  # for hashing the files of one step
MIN_HASHED = 20  # files are hashed whatever the time, so that a busy machine changes nothing
MAX_CACHED = 200_000

_hashes: dict[Signature, str] = {}


def signature(path: str | Path) -> Signature | None:
    """Return what changes whenever the file does, or None if it is no regular file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return signature_of(status) if stat.S_ISREG(status.st_mode) else None


def known_state(found: Signature | None) -> str:
    """Return the state of a file with this signature, without reading the file."""
    return "" if found is None else _hashes.get(found) or f"{found[0]}:{found[1]}"


def state(path: str | Path, max_bytes: float = MAX_HASHED) -> str:
    found = signature(path)
    if found is None or found in _hashes or found[0] > max_bytes:
        return known_state(found)
    began = time.time_ns()
    try:
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return known_state(found)
    # A file can change twice within one tick of the file system's clock, and keep its signature.
    tick = 20_000_000 if found[2] % 1_000_000_000 else 2_000_000_000
    if began - max(found[1], found[2]) > tick:
        if len(_hashes) >= MAX_CACHED:
            _hashes.clear()
        _hashes[found] = digest
    return digest


def has_state(path: str | Path, recorded: str) -> bool | None:
    """Whether the file is in the recorded state.

    Return None if only its time differs, and no hash was recorded that could settle it.
    """
    if recorded == "?":
        return None
    if ":" not in recorded:
        return state(path, float("inf") if recorded else -1) == recorded
    if (found := signature(path)) is None or not recorded.startswith(f"{found[0]}:"):
        return False
    return recorded == f"{found[0]}:{found[1]}" or None


@dataclass(frozen=True)
class OnDisk:
    """The states that surely describe a file as it is now. It is hashed only if need be."""

    path: Path

    def __contains__(self, recorded: object) -> bool:
        return bool(self.matches(str(recorded)))

    def matches(self, state: str) -> bool | None:
        return has_state(self.path, state)


class Hasher:
    """Computes the states of files, within one step's limits on bytes and time for hashing.

    Past those limits, a state is the file's size and time instead of its hash.
    """

    def __init__(self, *, is_thorough: bool = False) -> None:
        self._bytes = MAX_THOROUGH if is_thorough else MAX_HASHED
        self._seconds = float("inf") if is_thorough else MAX_SECONDS
        self._files = 0

    def state(self, path: str | Path) -> str:
        found = signature(path)
        self._files += 1
        is_late = self._seconds < 0 and self._files > MIN_HASHED
        if found is None or found in _hashes or found[0] > self._bytes or is_late:
            return known_state(found)
        began = time.monotonic()
        digest = state(path, self._bytes)
        self._bytes -= found[0]
        self._seconds -= time.monotonic() - began
        return digest
