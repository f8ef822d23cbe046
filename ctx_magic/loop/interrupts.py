"""Making sure that an interrupt ends the run, wherever it lands."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from ctx_magic.errors import Cancelled
from ctx_magic.loop.run import Run, Stopped


@contextmanager
def noting_interrupts(run: Run) -> Iterator[None]:
    """Flag an interrupt on the run, so that the run ends even if the exception is lost.

    A finalizer or a bare `except` can swallow `KeyboardInterrupt`, and interrupted clean-up code
    may raise something else in its place.
    """
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def note(number: int, frame: FrameType | None) -> None:
        try:
            usual(number, frame)
        except KeyboardInterrupt:
            run.was_interrupted = True  # Setting `stop` could deadlock on its own lock.
            raise

    try:
        signal.signal(signal.SIGINT, note)
        yield
    except Exception as error:
        if run.was_interrupted and not isinstance(error, Stopped):  # It has its own status.
            raise Cancelled from None
        raise
    finally:
        signal.signal(signal.SIGINT, usual)
