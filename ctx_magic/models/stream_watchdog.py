"""Cancel a stream while it is silent, as it may be for minutes when a model thinks."""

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
    """Close the response's socket if the listener cancels while no data is coming.

    The main thread needs no help, because an interrupt ends its read. Any other thread stays
    blocked until the socket is shut down.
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
