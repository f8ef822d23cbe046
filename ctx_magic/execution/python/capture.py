"""Collecting what child processes and compiled code print, which never passes `sys.stdout`."""

from __future__ import annotations

import os
import selectors
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from ctx_magic.execution.output import Output

WHOLE_PIPE = 1 << 20  # bytes: one read empties it
POLL = 0.002  # seconds


@contextmanager
def captured(output: Output) -> Iterator[None]:
    """Send file descriptors 1 and 2 into `output`, in order with all else that is added to it.

    Child processes and compiled code write to the descriptors directly, so only `os.dup2` can catch
    their output. That affects the whole process: call this only through `borrowed_process`, which
    holds the lock. It is known to hold for CPython 3.11 and 3.14 on Linux, and 3.12 under Wine.
    """
    with ExitStack() as stack:
        source, sink = os.pipe()
        stack.callback(os.close, sink)
        stack.callback((reader := _PipeReader(source, output)).detach)
        output.catch_up = reader.catch_up
        for number, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
            if stream and not stream.closed:
                stream.flush()
            stack.callback(os.close, usual := os.dup(number))
            stack.callback(os.dup2, usual, number)
            os.dup2(sink, number)
        yield


class _PipeReader:
    """Copies a pipe into a step's output.

    After the step it reads on and discards, for as long as a leftover process may print. At the
    output limit it closes the pipe, which ends a command that prints without end.
    """

    def __init__(self, source: int, output: Output) -> None:
        self._source, self._owner = source, os.getpid()
        self._output: Output | None = output
        self._is_over = False
        self._reading = threading.RLock()
        if sys.platform != "win32":
            os.set_blocking(source, False)
        threading.Thread(target=self._follow, name="ctx-magic output", daemon=True).start()

    def catch_up(self) -> None:
        if os.getpid() != self._owner:  # a fork would take what is its parent's
            return
        with self._reading, suppress(BlockingIOError):
            if not self._is_over:
                data = _read_now(self._source)
                if self._output:
                    self._output.append(data)
                self._is_over = not data or bool(self._output and self._output.is_full)

    def detach(self) -> None:
        with self._reading:
            self.catch_up()
            self._output = None

    def _follow(self) -> None:
        while not self._is_over:
            _await_data(self._source)
            self.catch_up()
        os.close(self._source)


if sys.platform == "win32":  # Its pipes cannot be waited on, and before Python 3.12 always block.
    import _winapi
    import msvcrt

    def _read_now(pipe: int) -> bytes:
        try:
            size = _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0]
        except BrokenPipeError:
            return b""
        if not size:
            raise BlockingIOError
        return os.read(pipe, int(size))

    def _await_data(pipe: int) -> None:
        time.sleep(POLL)

else:

    def _read_now(pipe: int) -> bytes:
        return os.read(pipe, WHOLE_PIPE)

    def _await_data(pipe: int) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            selector.select()
