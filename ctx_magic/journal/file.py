"""The journal on disk: one JSON event a line, only ever appended to."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar, cast

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import FORMAT, Event
from ctx_magic.journal.migration import Migration, text_in
from ctx_magic.journal.seal import LENGTH, Notary

E = TypeVar("E", bound=Event)
EVENT: TypeAdapter[Event] = TypeAdapter(Event)
_SEAL = b',"seal":"%s"}\n'
_SEAL_SIZE = len(_SEAL % (b"0" * LENGTH))


class Busy(AgentError):
    """Another process is writing the journal."""


class Journal:
    """A journal file and its events. An event's id is its line number, counted from 0.

    Append only inside `locked()`. Each line ends in a seal, which is a signature of all the lines
    up to it. A line that was written elsewhere, or changed since, is therefore known as foreign.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.events: list[Event] = []
        self.foreign: set[int] = set()  # the ids of the events that bear no seal of this user's
        self.torn: Path | None = None  # where a half-written last line was set aside
        self._size = 0
        self._hash = hashlib.sha256()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take the write lock, or raise `Busy`, and read what other writers have added."""
        lock = FileLock(self.path.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise Busy(
                f"Another run is using {self.path}. Wait for it, or start a new conversation."
            ) from None
        try:
            self.path.touch(0o600)
            if self.is_behind:
                self.load()
            yield
            with self.path.open("ab") as file:
                os.fsync(file.fileno())
        finally:
            lock.release()

    @property
    def is_behind(self) -> bool:
        """Whether the file has changed in size since it was last read or written here."""
        return self.path.stat().st_size != self._size

    @property
    def is_busy(self) -> bool:
        """Whether another writer holds the lock.

        To find out, this takes the lock briefly, which also reads what others have added.
        """
        try:
            with self.locked():
                return False
        except Busy:
            return True

    def load(self) -> None:
        """Read the file, and move a half-written last line aside. Only a writer may call this."""
        if rest := self.read():
            self.torn = self.path.with_name(f"torn-line-{time.time_ns()}.txt")
            self.torn.write_bytes(rest)
            os.truncate(self.path, self._size)

    def read(self) -> bytes:
        """Read the complete lines, which needs no lock. Return any bytes that follow them."""
        lines: list[bytes] = []
        foreign, running, size, rest = set(), hashlib.sha256(), 0, b""
        with self.path.open("rb") as file:
            for line in file:
                if not line.endswith(b"\n"):
                    rest = line
                    break
                lines.append(line)
                running.update(line[:-_SEAL_SIZE])
                if not line.endswith(self._ending(running.digest())):
                    foreign.add(len(lines) - 1)
                size += len(line)
        events = self._parse(lines)
        self.events, self.foreign, self._hash, self._size = events, foreign, running, size
        return rest

    def append(self, event: E, parent: int | None, *, trusted: bool = True) -> E:
        """Append an event and return it with its id. Unless copied, it gets the present time."""
        timed = event if event.copied else event.model_copy(update={"time": time.time()})
        return cast(E, self.copy_in(timed, parent, trusted=trusted))

    def copy_in(self, event: Event, parent: int | None, *, trusted: bool) -> Event:
        """Append an event with its time unchanged. Unless `trusted`, it is marked as foreign."""
        appended = event.model_copy(update={"id": len(self.events), "parent": parent})
        body, running = EVENT.dump_json(appended)[:-1], self._hash.copy()
        running.update(body)
        line = body + (self._ending(running.digest()) if trusted else _SEAL % (b"0" * LENGTH))
        with self.path.open("ab") as file:
            file.write(line)
        self.events.append(appended)
        if not trusted:
            self.foreign.add(appended.id)
        self._hash, self._size = running, self._size + len(line)
        return appended

    def branch(self, head: int | None, after: int = -1) -> list[Event]:
        """Return the events that lead to `head`, from the root or from just past `after`."""
        path = []
        while head is not None and head > after:
            path.append(self.events[head])
            head = path[-1].parent
        return path[::-1]

    @cached_property
    def _notary(self) -> Notary:
        return Notary()

    def _ending(self, digest: bytes) -> bytes:
        return _SEAL % self._notary.seal(digest).encode()

    def _parse(self, lines: list[bytes]) -> list[Event]:
        events: list[Event] = []
        data, number = [], 0
        try:
            for number, line in enumerate(lines):  # noqa: B007, since an error names it
                data.append(fields := json.loads(line))
                check_format(fields.get("format", 1), self.path)
            migration = Migration(partial(text_in, self.path))
            for number, fields in enumerate(data):  # noqa: B007
                migration.upgrade(fields)
            for number, fields in enumerate(data):
                events.append(event := EVENT.validate_python(fields))
                is_root = event.parent is None and event.kind == "start"
                if event.id != number or not (event.parent in range(number) if number else is_root):
                    raise ValueError
        except (ValueError, LookupError, TypeError, AttributeError):
            raise AgentError(
                f"Line {number + 1} of {self.path} is damaged. The file was left as it is. "
                "Restore it from a backup, or start a new conversation with --new."
            ) from None
        return events


def check_format(found: int, path: Path) -> None:
    """Refuse a file that a newer release wrote."""
    if found > FORMAT:
        raise AgentError(
            f"{path} has format {found}, and this release reads up to {FORMAT}. Upgrade ctx-magic."
        )
