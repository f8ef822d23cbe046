"""Telling the threads that work for a step from those that the user has running."""

from __future__ import annotations

import sys
import threading

POOLS = ("concurrent.futures.thread", "multiprocessing.pool")
AWAIT_THREAD = "ctx-magic await"


def users_threads() -> set[threading.Thread]:
    """Return the threads that exist before a step, less those that could take work from it.

    Those are our thread for `await`, and the workers of any pool that is idle now.
    """
    frames = sys._current_frames()

    def is_idle_worker(thread: threading.Thread) -> bool:
        frame = frames.get(thread.ident or 0)
        return frame is not None and frame.f_globals.get("__name__") in POOLS

    others = set(threading.enumerate()) - {threading.current_thread()}
    return {
        thread for thread in others if thread.name != AWAIT_THREAD and not is_idle_worker(thread)
    }
