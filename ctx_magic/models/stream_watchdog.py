"""Giving up a stream while it says nothing, as it may for minutes when a model thinks."""

from __future__ import annotations

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx2

from ctx_magic.models.base import Listener

POLL = 0.1  # seconds


@contextmanager
def abandonable(response: httpx2.Response, listener: Listener) -> Iterator[None]:
    """Break off the response once the listener no longer waits for it.

    An interrupt does that for the main thread. Any other reads on until its socket is shut.
    """
    network = response.extensions.get("network_stream")
    if network is None or threading.current_thread() is threading.main_thread():
        yield
        return
    over = threading.Event()

    def watch() -> None:
        try:
            while not over.wait(POLL):
                listener.waiting()
        except KeyboardInterrupt:
            with suppress(OSError):
                network.get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    threading.Thread(target=watch, name="ctx-magic stream", daemon=True).start()
    try:
        yield
    finally:
        over.set()
