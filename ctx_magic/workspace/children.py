"""Start a process so that it, and all that it starts, ends with the kernel however that ends.

On POSIX, a watcher in the child's process group reads a pipe that only we hold open, and kills the
group when the pipe closes. On Windows, the child is in a job whose only handle is ours.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import psutil

# The pipe comes in as standard error, which is then sent on to its real place.
WATCHER = '(read _ <&2; kill -KILL 0) </dev/null >/dev/null & exec "$@" 2>{}'
CREATE_SUSPENDED = 4


class ChildProcess(subprocess.Popen[bytes]):
    """A process that no interrupt of the kernel reaches. Call `end`, even after it has exited.

    Its standard error joins its standard output, unless it `hides_errors`.
    """

    def __init__(self, words: Sequence[str], *, hides_errors: bool = False, **options: Any) -> None:
        self._has_ended = False
        if sys.platform == "win32":
            errors = subprocess.DEVNULL if hides_errors else subprocess.STDOUT
            # It waits until it is in the job, so that no child of its own can start outside.
            flags = CREATE_SUSPENDED | subprocess.CREATE_NO_WINDOW
            super().__init__(words, stderr=errors, creationflags=flags, **options)
            self._job = _job_with(self._handle)
            psutil.Process(self.pid).resume()
        else:
            script = WATCHER.format("/dev/null" if hides_errors else "&1")
            watched = ["/bin/sh", "-c", script, "sh", *words]
            super().__init__(watched, stderr=_lifeline()[0], start_new_session=True, **options)

    def end(self) -> int:
        """Kill the process and those that it started, and return its exit status."""
        if not self._has_ended:  # Afterwards its id may be another's.
            self._has_ended = True
            if sys.platform == "win32":
                self._job.Close()
            else:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.pid, signal.SIGKILL)
        if self.stdin:
            with suppress(OSError):
                self.stdin.close()
        return self.wait()


if sys.platform == "win32":

    def _job_with(process: int) -> Any:
        """Put the process in a new job, which kills its members when its handle is closed."""
        import win32job

        job = win32job.CreateJobObject(None, "")
        kind = win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(job, kind)
        limits["BasicLimitInformation"]["LimitFlags"] = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(job, kind, limits)
        win32job.AssignProcessToJobObject(job, process)
        return job

else:

    @cache
    def _lifeline() -> tuple[int, int]:
        os.register_at_fork(after_in_child=_let_go)
        return os.pipe()

    def _let_go() -> None:
        """Close a fork's copy of the pipe, which would keep the kernel's children alive."""
        if _lifeline.cache_info().currsize:
            for descriptor in _lifeline():
                os.close(descriptor)
            _lifeline.cache_clear()
