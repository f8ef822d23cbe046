"""Runs a command so that none of its processes outlives the step or the kernel."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from pathlib import Path

from ctx_magic.errors import Cancelled
from ctx_magic.execution.output import Output
from ctx_magic.workspace.children import ChildProcess
from ctx_magic.workspace.secrets import shell_environment
from ctx_magic.workspace.waiting import POLL

SHELL = "powershell" if sys.platform == "win32" else "bash"


def shell_words(command: str) -> list[str]:
    """Return the arguments that run a command in this platform's shell."""
    if SHELL == "powershell":
        return ["powershell", "-NoProfile", "-NonInteractive", "-Command", command]
    return [shutil.which("bash") or "/bin/sh", "-c", command]


def command_environment() -> dict[str, str]:
    """Return the environment for commands, without secrets and with our Python first on PATH."""
    environment = shell_environment()
    environment.setdefault("PYTHONIOENCODING", "utf-8")  # On Windows, print("Δ") would fail.
    environment["PATH"] = os.pathsep.join(
        [
            str(Path(sys.executable).parent),  # so that `python` and `ctx-magic` are the kernel's
            sysconfig.get_path("scripts"),
            environment.get("PATH", os.defpath),
            sysconfig.get_path("scripts", sysconfig.get_preferred_scheme("user")),
        ]
    )
    return environment


def run_process(
    words: list[str], folder: Path, seconds: float, output: Output, stop: threading.Event
) -> int | None:
    """Run a command. Return its exit code, or None if it hit the time or output limit."""
    process = ChildProcess(
        words,
        cwd=folder,
        env=command_environment(),
        bufsize=0,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    )
    reader = threading.Thread(target=_drain, args=(process, output), daemon=True)
    exited = threading.Thread(target=process.wait, daemon=True)
    deadline = time.monotonic() + seconds
    try:
        reader.start()
        exited.start()
        while exited.is_alive():
            if stop.is_set():
                raise Cancelled
            if output.is_full or time.monotonic() > deadline:
                return None
            exited.join(POLL)
        reader.join(POLL)  # a process substitution may still be writing
    finally:
        process.end()
        if reader.is_alive():  # an interrupt may have come before its start
            reader.join(0.25)
    return None if output.is_full else process.returncode


def _drain(process: ChildProcess, output: Output) -> None:
    assert process.stdout
    with process.stdout:
        while not output.is_full and (piece := process.stdout.read(1 << 16)):
            output.add(piece)
