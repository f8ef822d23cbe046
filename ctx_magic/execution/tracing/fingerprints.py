"""Hashes of values that are the same in another process, taken under a time limit.

A fingerprint is `outline.hash`. The outline covers a sample that depends on the value alone, and
the hash covers everything. When time runs out the hash is left out, so a timeout never looks like
a change.
"""

from __future__ import annotations

import marshal
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from operator import length_hint
from typing import Any

from xxhash import xxh3_64

from ctx_magic.execution.tracing.object_parts import PLAIN, Buffers, Definition, Items, parts_of

PARTIAL = "?"
TIME_LIMIT = 0.1  # seconds
MAX_DEPTH = 80
OUTLINE_ITEMS = 2048  # The items of a container share their container's allowance.
MAX_SAMPLE = 64  # items of one container, or windows on one buffer
WINDOW_ROWS = 256
BATCH_ITEMS = 2048
MAX_BATCH_LENGTH = 1 << 20


def fingerprint(value: object) -> str:
    """Return the fingerprint of one value."""
    return fingerprints({"": value})[""]


def fingerprints(values: Mapping[str, object], *, whole: bool = False) -> dict[str, str]:
    """Return the fingerprint of each value, by name, within one time limit for them all.

    Every value is sampled first. Then as many as time allows are hashed whole, the smallest first.
    With `whole` there is no limit.
    """
    deadline = float("inf") if whole else time.monotonic() + TIME_LIMIT
    found = dict.fromkeys(values, PARTIAL)
    outlines: dict[str, _Hasher] = {}
    with suppress(_OutOfTime):
        for name, value in values.items():
            outline = outlines[name] = _Hasher(deadline).add(value, OUTLINE_ITEMS)
            found[name] = f"{outline.digest}.{PARTIAL if outline.skipped else outline.marked}"
        for name in sorted(outlines, key=lambda name: outlines[name].skipped):
            if outlines[name].skipped:
                hasher = _Hasher(deadline).add(values[name], None)
                found[name] = f"{outlines[name].digest}.{hasher.marked}"
    return found


def is_sample(mark: str) -> bool:
    """Whether time ran out before the whole value was hashed."""
    return mark.rpartition(".")[2] == PARTIAL


def differs(old: str, new: str) -> bool | None:
    """Return True if the value surely changed, False if it surely did not, and else None."""
    if "." not in old or "." not in new:
        return None
    for was, now in zip(old.split("."), new.split("."), strict=False):
        if was != now and PARTIAL not in (was, now):
            return True
    return None if old.endswith(PARTIAL) or new.endswith(PARTIAL) else False


class _OutOfTime(BaseException):
    """The time limit has passed. It must get past the handler for a value's own errors."""


class _Hasher:
    """Hashes one value by walking through its parts.

    The methods' `allowance` is how many items may be sampled, or None to hash every item.
    """

    def __init__(self, deadline: float, ancestors: Iterable[int] = ()) -> None:
        self.skipped = 0
        self.is_partial = False
        self._deadline = deadline
        self._hash = xxh3_64()
        self._ancestors = list(ancestors)
        self._definitions: dict[object, int] = {}

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()

    @property
    def marked(self) -> str:
        return self.digest + PARTIAL if self.is_partial else self.digest

    def add(self, value: Any, allowance: int | None) -> _Hasher:
        self._check_time()
        if type(value) in PLAIN and length_hint(value) <= WINDOW_ROWS:
            self._write(value)
        elif id(value) in self._ancestors:
            self._write(["cycle", self._ancestors.index(id(value))])
        elif len(self._ancestors) > MAX_DEPTH:
            self.is_partial = True
        elif allowance == 0:
            self.skipped += 1
        else:
            self._ancestors.append(id(value))
            try:
                for part in parts_of(value):
                    self._add_part(part, allowance)
            except Exception:  # A connection has no parts, and a user's class may raise anything.
                self.is_partial = True
            self._ancestors.pop()
            self._write(["end"])
        return self

    def _add_part(self, part: object, allowance: int | None) -> None:
        if isinstance(part, Buffers):
            self._add_buffers(part, allowance)
        elif isinstance(part, Items):
            self._write(part.count)
            if isinstance(part.source, set | frozenset):
                self._add_set(part.source, allowance)
            else:
                self._add_items(part, allowance)
        elif isinstance(part, Definition):
            is_new = part.value not in self._definitions
            self._write(self._definitions.setdefault(part.value, len(self._definitions)))
            if is_new:
                for inner in part.parts:
                    self._add_part(inner, allowance)
        else:
            self.add(part, allowance)

    def _add_items(self, items: Items, allowance: int | None) -> None:
        step, end = 1, items.count
        if allowance is not None and items.count:
            if isinstance(items.source, Iterator | deque):  # These cannot jump ahead.
                end = min(end, 50_000)
            step = -(-end // min(MAX_SAMPLE, allowance))
            taken = len(range(0, end, step))
            self.skipped += 50 * (items.count - taken)  # An item costs as much as many rows.
            allowance //= max(taken, 2)
        chosen = _select(items.source, end, step)
        while batch := list(islice(chosen, 1 if callable(items.source) else BATCH_ITEMS)):
            self._check_time()
            if set(map(type, batch)) <= PLAIN and sum(map(length_hint, batch)) < MAX_BATCH_LENGTH:
                self._write(batch)
            else:
                for item in batch:
                    self.add(item, allowance)

    def _add_set(self, members: set[Any] | frozenset[Any], allowance: int | None) -> None:
        """Hash a set as the sum of its members' hashes, since their order varies by process."""
        if allowance is not None and len(members) > allowance:
            self.skipped += 50 * len(members)
            return
        total = 0
        for member in members:
            share = allowance and allowance // len(members)
            inner = _Hasher(self._deadline, self._ancestors).add(member, share)
            total += inner._hash.intdigest()
            self.skipped += inner.skipped
            self.is_partial |= inner.is_partial
        self._write(total)

    def _add_buffers(self, buffers: Buffers, allowance: int | None) -> None:
        spans = [(0, buffers.rows)]
        if allowance is not None:
            windows = min(MAX_SAMPLE, 1 + allowance // 16)
            if buffers.rows > windows * WINDOW_ROWS:
                last = buffers.rows - WINDOW_ROWS
                starts = [last * n // max(windows - 1, 1) for n in range(windows)]
                spans = [(start, start + WINDOW_ROWS) for start in starts]
                self.skipped += buffers.rows
        # Each kind of buffer has its own hash, so it does not matter where the chunks end.
        streams = (xxh3_64(), xxh3_64(), xxh3_64())
        for start, end in spans:
            for at in range(start, end, buffers.step):
                for chunk in buffers.read(at, min(at + buffers.step, end)):
                    self._check_time()
                    for stream, data in zip(streams, chunk, strict=False):
                        stream.update(data)
        self._write([buffers.rows, *(stream.digest() for stream in streams)])

    def _write(self, plain: Any) -> None:
        self._hash.update(marshal.dumps(plain, 2))  # Later versions also record object identity.

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime


def _select(source: Callable[[int], object] | Iterable[object], end: int, step: int) -> Any:
    if callable(source):
        return map(source, range(0, end, step))
    if step > 1 and not isinstance(source, Iterator | deque):
        return iter(source[::step])  # type: ignore[index]
    return islice(source, 0, end, step)
