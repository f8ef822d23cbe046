"""Let Stop and an interrupt end a request while its server is silent, as it may be for minutes.

A blocked read hears no interrupt on Windows, and none outside the main thread anywhere. So each
read of a connection is made as a series of short ones.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import httpcore2
import httpx2

from ctx_magic.models.base import Listener

POLL = 0.1  # seconds

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def interruptible(request: httpx2.Request) -> None:
    """A client's hook, by which the wait for a response's headers can be interrupted too."""

    def on_event(name: str, details: dict[str, Any]) -> None:
        if name.endswith(("connect_tcp.complete", "start_tls.complete")):
            _read_briefly(details["return_value"])

    request.extensions.setdefault("trace", on_event)


@contextmanager
def abandonable(response: httpx2.Response, listener: Listener) -> Iterator[None]:
    """Call the listener now and then while this response brings no data. It may raise."""
    if network := response.extensions.get("network_stream"):
        _read_briefly(network)
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _read_briefly(network: Any) -> None:
    network.read = partial(_read, network)


def _read(network: Any, max_bytes: int, timeout: float | None = None) -> bytes:
    deadline = time.monotonic() + (timeout or math.inf)
    while True:
        try:
            return bytes(type(network).read(network, max_bytes, POLL))
        except httpcore2.ReadTimeout:
            if time.monotonic() > deadline:
                raise
        if listener := _listener.get():
            listener.waiting()
