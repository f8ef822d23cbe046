"""Deliver clicks to our widgets while a cell runs.

A kernel queues a widget's messages behind the running cell. ipykernel 7 reads them on a thread of
their own first, so ours are taken there. That needs a private attribute: where it is missing, no
widget is shown in a running cell, and `input()` and the kernel's interrupt do the job.
Only `delivered` replaces the attribute, and pyproject.toml bounds ipykernel's version for its sake.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


def can_arrive(kernel: Any) -> bool:
    """Whether this kernel has the thread and the private attribute that `delivered` needs."""
    stream = getattr(kernel, "shell_stream", None)
    has_thread = getattr(kernel, "shell_channel_thread", None) is not None
    return has_thread and callable(getattr(stream, "_recv_callback", None))


@contextmanager
def delivered(kernel: Any, handlers: Mapping[str, Callable[[Any], None]]) -> Iterator[None]:
    """Pass each comm's messages to its handler at once. Handlers must not block.

    They run on the kernel's reading thread. The comm object is bypassed, because it would fire
    `post_execute`, which flushes half-drawn figures.
    """
    session, stream = kernel.session, kernel.shell_stream
    usual = stream._recv_callback

    def receive(frames: list[Any]) -> Any:
        try:
            parts = session.feed_identities(frames, copy=False)[1]
            head = session.deserialize(parts, content=False, copy=False)  # checks the signature
            is_comm = head["msg_type"] == "comm_msg"
            comm_id = session.unpack(head["content"])["comm_id"] if is_comm else ""
        except (ValueError, LookupError, TypeError):  # the kernel reports a bad message itself
            comm_id = ""
        if handler := handlers.get(comm_id):
            return handler(session.deserialize(parts, copy=False)["content"]["data"])
        return usual(frames)

    stream._recv_callback = receive
    try:
        yield
    finally:
        stream._recv_callback = usual
