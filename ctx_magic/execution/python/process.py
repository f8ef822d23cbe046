"""Runs Python in a separate process, for a sub-agent that works beside others."""

from __future__ import annotations

import base64
import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import cloudpickle

from ctx_magic.errors import Cancelled
from ctx_magic.execution.output import MAX_BYTES, Output
from ctx_magic.execution.processes import command_environment
from ctx_magic.execution.python.base import Execution
from ctx_magic.execution.python.namespace import NamespacePython
from ctx_magic.execution.tracing.guard import Forbidden
from ctx_magic.execution.tracing.python import Tracer
from ctx_magic.journal.events import Trace
from ctx_magic.sources.apis import set_apart
from ctx_magic.workspace.children import ChildProcess
from ctx_magic.workspace.waiting import POLL

GRACE = 5  # seconds past the time limit, in which the process may start, or stop the code itself
LONGEST_ANSWER = 8 * MAX_BYTES
LOST = "The next step gets a new process, without this one's variables."


class ProcessPython:
    """Runs code in a separate Python process.

    The process starts at the first step, with copies of the variables in `given`, and ends at
    `close`. `cage` is the sandbox's command, which is put before the process's own.
    """

    def __init__(
        self, given: dict[str, object], stop: threading.Event, cage: Sequence[str] = ()
    ) -> None:
        self._given, self._stop, self._sandbox_prefix = given, stop, cage
        self._process: ChildProcess | None = None
        self.made: set[str] = set()
        self.touched: set[str] = set()

    def variables(self) -> dict[str, object]:
        return self._given

    def notes(self, recent_cells: int) -> list[str]:
        return []

    def run(self, code: str, seconds: float, output: Output, tracer: Tracer) -> Execution:
        copies = {} if self._process else self._start(tracer.root, output)
        assert self._process
        with ThreadPoolExecutor(1) as executor:
            answer = executor.submit(_exchange, self._process, (copies, code, seconds, tracer))
            deadline = time.monotonic() + seconds + GRACE
            is_late = False
            while not (wait([answer], POLL).done or is_late or self._stop.is_set()):
                is_late = time.monotonic() > deadline
            if answer.done() and not answer.exception():
                done, printed, tracer.trace, refusal = answer.result()
                if refusal:
                    raise Forbidden(refusal)
                output.add(printed)
                return done
            status = self.close()
        if self._stop.is_set():
            raise Cancelled
        late = f"Stopped at the time limit of {seconds:g} s."
        output.add_line(f"{late if is_late else f'Python ended with status {status}.'} {LOST}")
        return Execution(failed=True, cut_short=True)

    def close(self) -> int | None:
        """End the process. Return its exit status, or None if it was not running."""
        process, self._process = self._process, None
        if process is None:
            return None
        status = process.end()
        assert process.stdout
        process.stdout.close()
        return status

    def _start(self, folder: Path, output: Output) -> dict[str, bytes]:
        self._process = ChildProcess(
            [*self._sandbox_prefix, sys.executable, "-P", "-m", __name__],
            cwd=folder,
            env=command_environment() | {"MPLBACKEND": "agg"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            hides_errors=True,
        )
        copies = {}
        for name, value in self._given.items():
            try:
                copies[name] = cloudpickle.dumps(value)
            except Exception as error:  # an object's own pickling may raise anything
                output.add_line(f"[{name} could not be copied to this process: {error}]")
        return copies


def _exchange(process: ChildProcess, request: object) -> tuple[Execution, str, Trace, str]:
    """Send one request to the process and read its answer.

    The answer is JSON, since a pickle would let the code run outside its process.
    """
    assert process.stdin and process.stdout
    pickle.dump(request, process.stdin)
    process.stdin.flush()
    execution, printed, trace, refusal = json.loads(process.stdout.readline(LONGEST_ANSWER))
    done = Execution(**execution | {"images": list(map(base64.b64decode, execution["images"]))})
    return done, str(printed), Trace.model_validate(trace), str(refusal)


def _serve() -> None:
    """Answer the parent's requests.

    They travel on private copies of the standard streams, so that the code cannot disturb them.
    """
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    sys.path.insert(0, os.getcwd())
    set_apart()
    python = NamespacePython({"__name__": "__main__"})
    with tempfile.TemporaryFile(buffering=0) as spilled:  # what C code and commands print
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in (1, 2):
            os.dup2(spilled.fileno(), stream)
        while True:
            copies, code, seconds, tracer = pickle.load(incoming)
            output = Output()
            for name, copy in copies.items():
                try:
                    python.namespace[name] = pickle.loads(copy)
                except Exception as error:
                    output.add_line(f"[{name} could not be copied to this process: {error}]")
            try:
                done, refusal = python.run(code, seconds, output, tracer), ""
            except Forbidden as reason:
                done, refusal = Execution(failed=True), str(reason)
            spilled.seek(0)
            output.add(spilled.read(MAX_BYTES))
            spilled.truncate(spilled.seek(0))
            images = [base64.b64encode(image).decode() for image in done.images]
            execution, trace = vars(done) | {"images": images}, tracer.trace.model_dump(mode="json")
            answer = json.dumps([execution, output.text(), trace, refusal])
            outgoing.write(f"{answer}\n".encode())
            outgoing.flush()


if __name__ == "__main__":
    _serve()
