"""Deliver clicks to our widgets while a cell runs.

A kernel queues a widget's messages behind the running cell. ipykernel 7 reads them on a thread of
their own first, so ours are taken there. That needs a private attribute: where it is missing, no
widget is shown in a running cell, and `input()` and the kernel's interrupt do the job.
A page that is opened meanwhile asks for the state of all widgets, and that is answered there too.
Only `delivered` replaces the attribute, and pyproject.toml bounds ipykernel's version for its sake.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

CONTROL = "jupyter.widget.control"  # the comm through which a new page asks for the widgets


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

    controls: set[str] = set()

    def receive(frames: list[Any]) -> Any:
        try:
            parts = session.feed_identities(frames, copy=False)[1]
            head = session.deserialize(parts, content=False, copy=False)  # checks the signature
            kind = head["msg_type"]
            content = session.unpack(head["content"]) if kind.startswith("comm_") else {}
            comm_id = content.get("comm_id", "")
        except (ValueError, LookupError, TypeError, AttributeError):
            return usual(frames)  # The kernel reports a bad message itself.
        if kind == "comm_msg" and (handler := handlers.get(comm_id)):
            return handler(session.deserialize(parts, copy=False)["content"]["data"])
        if kind == "comm_open" and content.get("target_name") == CONTROL:
            controls.add(comm_id)
            message = session.deserialize(parts, copy=False)
            return kernel.comm_manager.comm_open(stream, None, message)
        if kind == "comm_msg" and comm_id in controls:
            comm = kernel.comm_manager.get_comm(comm_id)
            if answer := getattr(comm, "_msg_callback", None):
                return answer(session.deserialize(parts, copy=False))
        return usual(frames)

    stream._recv_callback = receive
    try:
        yield
    finally:
        stream._recv_callback = usual
