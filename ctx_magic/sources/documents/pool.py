"""Converts many documents at once, with one worker process to a core."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Self, TypeVar

from ctx_magic.errors import Cancelled
from ctx_magic.sources.documents.converter import Converter, NotCached
from ctx_magic.workspace.waiting import POLL

T = TypeVar("T")
R = TypeVar("R")
MAX_WORKERS = 4  # Each may take 2 GB of memory.
AHEAD = 32  # files that are open before their turn


class ConverterPool:
    """Converters whose workers start when they are needed, and end with the `with` block."""

    def __init__(self, root: Path, stop: threading.Event) -> None:
        self._root, self._stop, self._closed = root, stop, threading.Event()
        self._threads = ThreadPoolExecutor(min(MAX_WORKERS, os.cpu_count() or 1))
        self._converters: dict[int, Converter] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._threads.shutdown(cancel_futures=True)
        for converter in self._converters.values():
            converter.close()

    def map(self, work: Callable[[Converter, T], R], items: list[T]) -> Iterator[R]:
        """Yield the results in order. Work that needs only the cache is done in this thread."""
        cache = Converter(self._root, only_cached=True)
        pending: deque[Future[R]] = deque()
        for item in items:
            try:
                future = Future[R]()
                future.set_result(work(cache, item))
            except NotCached:
                future = self._threads.submit(self._convert, work, item)
            pending.append(future)
            while pending and (pending[0].done() or len(pending) > AHEAD):
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _convert(self, work: Callable[[Converter, T], R], item: T) -> R:
        own = Converter(self._root, self._closed)
        return work(self._converters.setdefault(threading.get_ident(), own), item)

    def _result(self, future: Future[R]) -> R:
        while not wait([future], POLL).done:
            if self._stop.is_set():
                raise Cancelled
        return future.result()
