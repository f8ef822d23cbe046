"""Reporting what Python is about to open, start or connect to, through its audit hook.

In this package, an access is "heard" if the hook reported it.
"""

from __future__ import annotations

import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import FrameType
from typing import Any, Literal

from ctx_magic.execution.tracing.ownership import is_installed, note_temporary

# "write" empties the file first, "touch" changes its mode or time, "database" may read or edit it,
# and the last two have no path.
Access = Literal[
    "read", "write", "edit", "remove", "touch", "database", "match", "mkdir", "program", "network"
]  # fmt: skip
Listener = Callable[[Access, str], None]

SIMPLE: dict[str, tuple[Access, int | None]] = {  # the access, and the argument that is a dir_fd
    "os.remove": ("remove", 1),
    "os.rmdir": ("remove", 1),
    "shutil.rmtree": ("remove", 1),
    "os.truncate": ("edit", None),
    "os.chmod": ("touch", 2),
    "os.utime": ("touch", 3),
    "sqlite3.connect": ("database", None),
    "glob.glob": ("match", None),
    "os.mkdir": ("mkdir", 2),
}
SPAWNS = (
    *("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn"),
    *("os.fork", "os.forkpty", "os.startfile"),
)
# Each takes one file and writes another. On Windows, `shutil.copy2` opens neither.
TRANSFERS: dict[str, Access] = {"os.rename": "remove", "_winapi.CopyFile2": "read"}
# These start only their own workers, or programs that describe the machine and draw text.
HARMLESS = {
    *("multiprocessing", "joblib", "loky", "distributed", "threadpoolctl"),
    *("platform", "ctypes", "uuid", "matplotlib"),
}
SENDS = ("socket.connect", "socket.sendto", "http.client.send", "smtplib.send", "ftplib.sendcmd")
TEMPORARY = ("tempfile.mkstemp", "tempfile.mkdtemp")
LISTINGS = ("os.listdir", "os.scandir", "pathlib.Path.glob", "pathlib.Path.rglob")
EVENTS = frozenset({"open", *TRANSFERS, *SIMPLE, *SPAWNS, *SENDS, *TEMPORARY, *LISTINGS})

_listeners: list[Listener] = []
_within = threading.local()


@contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    """Call the listener just before each access, in whichever thread makes it.

    The listener can stop the access by raising a `BaseException` that is no `Exception`.
    """
    _install()
    tempfile.gettempdir()  # Listeners read what this sets.
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@cache
def _install() -> None:
    sys.addaudithook(_audit)  # it cannot be removed, so it does next to nothing while idle


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _listeners or event not in EVENTS or getattr(_within, "hook", False):
        return
    _within.hook = True
    try:
        with suppress(Exception):  # whatever is raised here would be raised in the user's code
            caller = sys._getframe(1)
            for access, path in _accesses(event, arguments, caller):
                if not isinstance(path, int) and not _is_import(caller, access, path):
                    for listener in _listeners:
                        listener(access, os.fsdecode(path))
    finally:
        _within.hook = False


def _accesses(event: str, given: tuple[Any, ...], caller: FrameType) -> list[tuple[Access, Any]]:
    if event == "open":
        if not given[2] & (os.O_WRONLY | os.O_RDWR):
            return [("read", given[0])]
        return [("write" if given[2] & (os.O_TRUNC | os.O_EXCL) else "edit", given[0])]
    if event in SIMPLE:
        access, index = SIMPLE[event]
        is_from_descriptor = index is not None and given[index] not in (None, -1)
        return [] if is_from_descriptor else [(access, given[0])]  # rmtree has named its tree
    if event in TRANSFERS:
        return [(TRANSFERS[event], given[0]), ("write", given[1])]
    if event in TEMPORARY:
        note_temporary(os.fsdecode(given[0]))
        return []
    if event in SPAWNS or event in SENDS:
        is_local = event.startswith("socket.") and not isinstance(given[1], tuple)
        if is_local or _package_behind(caller) in HARMLESS:
            return []
        return [("program" if event in SPAWNS else "network", "")]
    if event.endswith("glob"):
        depth = "**" if event.endswith("rglob") else ""
        return [("match", os.path.join(given[0], depth, given[1]))]
    is_part_of_more = caller.f_globals.get("__name__") in ("glob", "shutil") or (
        caller.f_code.co_name == "_scandir"  # pathlib's own walk for a wildcard
    )
    return [] if is_part_of_more else [("match", os.path.join(os.fsdecode(given[0] or "."), "*"))]


def _package_behind(frame: FrameType | None) -> str:
    """Return the package that makes a call, looking through the modules that only pass it on."""
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if frame.f_code.co_name.endswith("socketpair"):  # Windows makes one by connecting.
            return "multiprocessing"
        if package not in ("subprocess", "os", "socket"):
            return package
        frame = frame.f_back
    return ""


def _is_import(frame: FrameType | None, access: Access, path: Any) -> bool:
    """Whether the import system or a library that is being imported makes the access."""
    if frame and "importlib" in frame.f_code.co_filename:
        return access != "read" or not str(path).endswith(".py")
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    is_loading = frame and frame.f_back and "importlib" in frame.f_back.f_code.co_filename
    return bool(frame and is_loading and is_installed(frame.f_code.co_filename))
