"""Finding the open files, mappings and connections that a step can reach through its variables.

Writing through one of these opens nothing, so the audit hook does not hear of it.
"""

from __future__ import annotations

import gc
import io
import logging
import mmap
import os
import socket
import sqlite3
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ctx_magic.execution.tracing.mentions import name_of
from ctx_magic.execution.tracing.object_parts import PLAIN
from ctx_magic.execution.tracing.ownership import is_users, is_users_code, source_of
from ctx_magic.journal.events import Effect
from ctx_magic.workspace.paths import STORE

MAX_OBJECTS = 5000
MAX_ITEMS = 200  # of one container
# The objects of these packages lead to the kernel's own streams, or to a pool of workers.
NOT_ENTERED = {"matplotlib", "IPython", "ipykernel", "ipywidgets", "distributed", "multiprocessing"}
DATABASE_LOGS = ("-wal", "-shm", "-journal", ".wal")


def effect_through(values: Iterable[object]) -> Effect | None:
    """Return what code could do through these values without opening anything, if anything."""
    for value in _reachable(values):
        with suppress(OSError, ValueError):  # It has been closed.
            if isinstance(value, io.FileIO) and value.writable() and value.fileno() > 2:
                status = os.fstat(value.fileno())
                if stat.S_ISREG(status.st_mode) and status.st_nlink:
                    return "handle"
            elif isinstance(value, mmap.mmap) and not memoryview(value).readonly:
                return "handle"
            elif isinstance(value, socket.socket) and isinstance(value.getpeername(), tuple):
                return "network"
    return None


def _reachable(values: Iterable[object]) -> Iterator[object]:
    waiting, seen = deque(values), dict[int, object]()
    while waiting and len(seen) < MAX_OBJECTS:
        value = waiting.popleft()
        kind = type(value)
        if kind in PLAIN or id(value) in seen:
            continue
        seen[id(value)] = value
        if str(kind.__module__).partition(".")[0] not in NOT_ENTERED:
            if issubclass(kind, io.FileIO | mmap.mmap | socket.socket):
                yield value
            waiting += islice(_held_by(value), MAX_ITEMS)


def _held_by(value: Any) -> Iterable[object]:
    kind = type(value)
    if value is logging or issubclass(kind, logging.Logger):
        return [*getattr(value, "handlers", ()), *logging.root.handlers]
    if issubclass(kind, ModuleType):
        return vars(value).values() if source_of(value) else ()
    if kind is FunctionType:
        used = map(value.__globals__.get, value.__code__.co_names)
        return [*used, value.__closure__, value.__defaults__] if is_users_code(value) else ()
    if issubclass(kind, type):
        return vars(value).values() if is_users_code(value) else ()
    if kind in (list, tuple, set):
        return list(islice(value, MAX_ITEMS))
    if hasattr(kind, "__array_interface__") and hasattr(kind, "base"):  # The collector misses it.
        return [value.base]
    return () if kind is FrameType else gc.get_referents(value)


def database_files(value: Any) -> list[str] | None:
    """Return the files behind a connection to SQLite or DuckDB, or None for any other value."""
    with suppress(Exception):  # It has been closed, or belongs to another thread.
        if type(value) is sqlite3.Cursor:
            value = value.connection
        if type(value) is sqlite3.Connection:
            return [row[2] for row in value.execute("pragma database_list") if row[2]]
        if type(value) is ModuleType and value.__name__ == "duckdb":
            value = value.default_connection()
        if type(value).__name__ == "DuckDBPyConnection":
            rows = value.cursor().execute("select path from duckdb_databases()").fetchall()
            return [path for (path,) in rows if path]
    return None


def has_pending_writes(value: Any) -> bool:
    """Whether the value is a connection to SQLite with changes that are not yet committed."""
    with suppress(sqlite3.Error):  # It has been closed.
        return type(value) is sqlite3.Connection and value.in_transaction
    return False


def is_database(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        start = file.read(16)
        return b"SQLite" in start or b"DUCK" in start or path.name.endswith(DATABASE_LOGS)
    return False


def open_for_writing(root: Path) -> list[str]:
    """Return the user's files that this process may write through an open descriptor."""
    import psutil

    held = psutil.Process().open_files()
    opened = (file for file in held if getattr(file, "mode", "") != "r" and file.fd not in (1, 2))
    names = (name_of(file.path, root) for file in opened if is_users(file.path, root))
    return [name for name in names if not name.startswith(f"{STORE}/") and "/." not in f"/{name}"]
