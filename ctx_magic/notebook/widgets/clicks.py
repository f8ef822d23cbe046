"""Deliver clicks to our widgets while a cell runs.

A kernel queues a widget's messages behind the running cell. ipykernel 7 reads them on a thread of
their own first, so ours are taken there. ipykernel 6 has no such thread, so we lend it one.
Both need a private attribute. Where it is missing, no widget is shown in a running cell, and
`input()` and the kernel's interrupt do the job.
A page that is opened meanwhile asks for the state of all widgets, and that is answered there too.
Only `delivered` replaces the attribute, and pyproject.toml bounds ipykernel's version for its sake.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from ctx_magic.notebook.display_slot import ExecuteRequest

CONTROL = "jupyter.widget.control"  # the comm through which a new page asks for the widgets
READ_INTERVAL = 0.02  # seconds


def can_arrive(kernel: Any) -> bool:
    """Whether `delivered` works in this kernel.

    ipykernel 6 is lent a thread only under JupyterLab, since services such as Colab alter it.
    """
    if not callable(getattr(getattr(kernel, "shell_stream", None), "_recv_callback", None)):
        return False
    is_version_6 = hasattr(kernel, "schedule_dispatch")
    return _has_reader(kernel) or (is_version_6 and ExecuteRequest.of(kernel).is_jupyterlab)


@contextmanager
def delivered(kernel: Any, handlers: Mapping[str, Callable[[Any], None]]) -> Iterator[None]:
    """Inside this block, pass each message for a comm in `handlers` to its handler at once.

    Handlers run on the kernel's reading thread, so they must not block. The comm object is
    bypassed, because it would fire `post_execute`, which flushes half-drawn figures.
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
        with nullcontext() if _has_reader(kernel) else _reading(stream):
            yield
    finally:
        stream._recv_callback = usual


def _has_reader(kernel: Any) -> bool:
    return getattr(kernel, "shell_channel_thread", None) is not None


@contextmanager
def _reading(stream: Any) -> Iterator[None]:
    """Read the stream on a thread, while the cell blocks the event loop that usually reads it.

    Messages that are not ours go to the kernel's queue, and wait there in order.
    """
    from zmq import POLLIN

    over = threading.Event()

    def read() -> None:
        while not over.wait(READ_INTERVAL):
            with suppress(Exception):  # The stream has logged it, and later clicks must arrive.
                stream.flush(POLLIN)

    thread = threading.Thread(target=read, name="ctx-magic clicks", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
