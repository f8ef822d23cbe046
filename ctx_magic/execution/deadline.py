"""Puts a time limit on Python code that runs in the calling thread."""

from __future__ import annotations

import ctypes
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

T = TypeVar("T")
RETRY_SECONDS = 0.05  # seconds between tries, for code that catches everything


class TimeUp(BaseException):
    """The time limit has passed.

    It is not an `Exception`, so that `except Exception` in the limited code lets it through.
    """


def within(seconds: float, work: Callable[[], T]) -> T:
    """Do the work or raise `TimeUp`. One long call into C runs to its end first."""
    if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
        return _by_signal(seconds, work)
    thread, finishing = threading.current_thread(), threading.Lock()

    def expire() -> None:
        with finishing:  # `TimeUp` must not land in the caller after this function has returned.
            if not timer.finished.is_set():
                throw_into(thread)

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        return work()
    finally:
        with finishing:
            timer.cancel()


def throw_into(thread: threading.Thread) -> None:
    """Raise `TimeUp` in a thread when it next runs Python code.

    Signals reach only the main thread, and Windows has no timer signal, so nothing else can stop
    code that must share the user's variables. This calls `PyThreadState_SetAsyncExc` from CPython's
    documented C API. It cannot interrupt a call into C, and it can land in a `finally` block of the
    limited code. It is known to hold for CPython 3.11 and 3.14.
    """
    identity = ctypes.c_ulong(thread.ident or 0)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(identity, ctypes.py_object(TimeUp))


def _by_signal(seconds: float, work: Callable[[], T]) -> T:
    def limited() -> T:
        return work()

    def on_alarm(_: int, frame: FrameType | None) -> None:
        while frame:  # raise only inside the work, never in the clean-up after it
            if frame.f_code is limited.__code__:
                raise TimeUp
            frame = frame.f_back

    handler = signal.signal(signal.SIGALRM, on_alarm)
    timer = signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8), RETRY_SECONDS)
    try:
        return limited()
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
