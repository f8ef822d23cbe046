"""The tricks that act on the whole process, or on another thread, do their job and no more."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ctx_magic.execution import deadline
from ctx_magic.execution.output import Output
from ctx_magic.execution.python.namespace import borrowed_process


def test_the_folder_and_streams_are_borrowed_and_restored_after_an_interrupt(tmp_path):
    def state():
        return Path.cwd(), os.fstat(1).st_ino, os.fstat(2).st_ino, sys.stdout.write, sys.stdin

    before, output = state(), Output()
    with pytest.raises(KeyboardInterrupt), borrowed_process(tmp_path, output):
        assert Path.cwd() == tmp_path.resolve()
        print("one")
        os.write(2, b"two\n")
        print("three")
        raise KeyboardInterrupt
    assert output.text() == "one\ntwo\nthree\n"
    assert state() == before


def test_a_time_limit_stops_a_thread_that_is_not_the_main_one():
    released = threading.Event()

    def spin():
        while not released.is_set():
            pass

    with ThreadPoolExecutor(1) as pool:
        try:
            error = pool.submit(deadline.within, 0.01, spin).exception(30)
        finally:
            released.set()
        assert isinstance(error, deadline.TimeUp)
        assert pool.submit(deadline.within, 30, lambda: 1).result() == 1


def test_a_timer_that_fires_as_the_work_ends_raises_nothing_later(monkeypatch):
    timers, thrown = [], []
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        monkeypatch.setattr(threading.Timer, "start", lambda timer: timers.append(timer))
        monkeypatch.setattr(deadline, "throw_into", thrown.append)
        pool.submit(deadline.within, 30, int).result()
    (timer,) = timers
    timer.function(*timer.args)
    assert thrown == []
