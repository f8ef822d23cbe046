"""One agent cell, recorded and then run again."""

import shutil
from pathlib import Path

import pytest

from tests.support.endpoint import call, say
from tests.support.plots import INLINE

needs_bubblewrap = pytest.mark.skipif(
    not shutil.which("bwrap"), reason="Commands cannot be confined without bubblewrap."
)
AUTO, OLD, NEW = "--approve auto", "The old answer.", "The new answer."


def python(code, **more):
    return call("python_run", code=code, **more)


def bash(command):
    return call("shell_run", command=command)


def write(path, content):
    return call("file_write", path=path, content=content)


def put(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def texts(folder):
    """As `files`, but with the line ends of Linux, on which the released fixtures were written."""
    return {name: data.replace(b"\r\n", b"\n") for name, data in files(folder).items()}


def files(folder):
    """Each file's content by its name, apart from the store's."""
    paths = [path for path in folder.rglob("*") if "ctx_store" not in path.parts]
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in paths if p.is_file()}


class Rerun:
    """The model gives the replies that are queued, and after those the answer NEW."""

    def __init__(self, api, shell):
        self.api, self.shell = api, shell
        self.setup, self.prompt, self._sent = "", "Go.", 0
        api.script = lambda *_: api.queue.popleft() if api.queue else say(NEW)

    @property
    def result(self):
        return self.shell["r"]

    @property
    def requests(self):
        """How many the last run sent."""
        return len(self.api.requests) - self._sent

    def record(self, *steps, setup="", prompt="Go.", flags=AUTO, answers=None):
        self.setup, self.prompt = setup, prompt
        self.api.play(*steps, say(OLD))
        ran = self.again(flags, answers=answers)
        assert not ran.error, ran.error
        assert self.result.text == OLD, self.result.text
        assert not any("Traceback" in result for result in self.api.results()), self.api.results()
        return ran

    def again(self, flags=AUTO, restart=True, answers=None):
        if restart:
            assert not self.shell.restart().run(f"{INLINE}\n{self.setup}", "setup").error
        self._sent = len(self.api.requests)
        return self.shell.run(f"%%agent {flags} --to r\n{self.prompt}", "cell", answers)

    def assert_free(self, flags=AUTO, restart=True):
        ran = self.again(flags, restart)
        assert not ran.error, ran.error
        found = (self.result.text, self.requests, self.result.replayed, self.result.stale)
        assert found == (OLD, 0, True, []), found

    def assert_refreshed(self, restart=True):
        ran = self.again(restart=restart)
        assert not ran.error, ran.error
        found = (self.result.text, self.requests, self.result.replayed, self.result.stale)
        assert found == (NEW, 1, False, []), found
