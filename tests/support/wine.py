"""What the tests need in order to run on Windows' Python under Wine."""

import os
import sys
from pathlib import Path

import pytest


def pytest_runtest_setup(item):
    if "cluster" in item.fixturenames:
        pytest.skip("Wine's clock lacks the coarse tick that Dask waits for.")


@pytest.fixture(autouse=True)
def lacks_of_wine(folder, monkeypatch):  # It follows `folder`, for which pytest tries a link.
    """Skip a test at the moment that it needs what Wine lacks."""

    def skip(reason):
        return lambda *_, **__: pytest.skip(reason)

    monkeypatch.setattr("ctx_magic.tools.shell.run_process", skip("Wine has no PowerShell."))
    monkeypatch.setattr(os, "symlink", skip("Wine makes no links."))
    monkeypatch.setattr(os, "mkfifo", skip("Wine has no named pipes in folders."), raising=False)


@pytest.fixture(autouse=True)
def same_test_files(monkeypatch):
    """The tests' own files have the same bytes everywhere. Other code keeps Windows' defaults."""
    read, write = Path.read_text, Path.write_text

    def is_from_test():
        return sys._getframe(2).f_globals["__name__"].startswith("tests.")

    def read_text(path, encoding=None, errors=None):
        return read(path, encoding or ("utf-8" if is_from_test() else None), errors)

    def write_text(path, data, encoding=None, errors=None, newline=None):
        if is_from_test():
            encoding, newline = encoding or "utf-8", newline or "\n"
        return write(path, data, encoding, errors, newline)

    monkeypatch.setattr(Path, "read_text", read_text)
    monkeypatch.setattr(Path, "write_text", write_text)
