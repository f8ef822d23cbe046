"""Runs top-level `await` on our own event loop, since the kernel's is busy with the cell."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from concurrent.futures import wait
from contextlib import suppress
from functools import cache
from typing import Any

from ctx_magic.execution.deadline import TimeUp, throw_into
from ctx_magic.execution.tracing.threads import AWAIT_THREAD
from ctx_magic.workspace.waiting import POLL


@cache
def _loop() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """Return the event loop and its thread.

    All steps share it, so that a client made in one step still works in the next.
    """
    loop = asyncio.new_event_loop()

    def serve() -> None:
        while True:
            with suppress(TimeUp):  # It was meant for a coroutine that has ended or is waiting.
                return loop.run_forever()

    thread = threading.Thread(target=serve, name=AWAIT_THREAD, daemon=True)
    thread.start()
    return loop, thread


def finish(coroutine: Coroutine[Any, Any, object]) -> object:
    """Run a coroutine to its end and return its value. If the wait is interrupted, stop it."""
    if not _loop()[1].is_alive():
        _loop.cache_clear()
    loop, thread = _loop()
    ended = threading.Event()

    async def guarded() -> tuple[object, BaseException | None]:
        try:
            return await coroutine, None
        except BaseException as error:  # SystemExit would end the loop itself
            return None, error
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(guarded(), loop)
    try:
        while not wait([future], POLL).done:  # On Windows, nothing can end one long wait.
            pass
        value, error = future.result()
    finally:
        try:
            if future.cancel():
                ended.wait(0.02)
        finally:  # The time limit strikes repeatedly, so it may end that wait too.
            if not ended.is_set():
                throw_into(thread)  # It is computing, and will not see the cancellation.
    if error:
        raise error
    return value
