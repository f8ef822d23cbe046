"""Waiting for blocking work in a way that a time limit, Stop or an interrupt can end."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from ctx_magic.errors import Cancelled

T = TypeVar("T")
POLL = 0.05


def pause(seconds: float, stop: threading.Event) -> None:
    """Wait for so long, or until `stop` is set. On Windows, one long wait hears no interrupt."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and not stop.wait(min(left, POLL)):
        pass


def wait_for(work: Callable[[], T], seconds: float, stop: threading.Event) -> T:
    """Run `work` in a thread and return its result, or raise `TimeoutError` or `Cancelled`.

    The thread is not stopped, so after an error the caller must close what the work blocks on.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    deadline = time.monotonic() + seconds
    while not wait([future], POLL).done:
        if stop.is_set():
            raise Cancelled
        if time.monotonic() > deadline:
            raise TimeoutError
    return future.result()
