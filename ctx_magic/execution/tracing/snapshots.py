"""Saving the small variables that a step leaves, in case a replay has to skip it."""

from __future__ import annotations

import io
import math
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import cloudpickle

from ctx_magic.execution.tracing.handles import database_files
from ctx_magic.journal.events import Trace
from ctx_magic.journal.store import Store

MAX_BYTES = 5_000_000  # in the variables of a step that can usually be run again
MAX_ACTION_BYTES = 200_000_000


class _Bounded(io.BytesIO):
    room = 0

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self.room:
            raise OverflowError
        return super().write(data)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: _Bounded) -> None:
        super().__init__(file)
        self._room = file.room

    def reducer_override(self, value: object) -> Any:
        """Pickle what can be opened again, and refuse huge arrays."""
        if type(value) is sqlite3.Connection or type(value).__name__ == "DuckDBPyConnection":
            return _connection(value)
        if isinstance(value, io.IOBase) and value.closed:  # `with open(...) as f` leaves one.
            return type(None), ()
        if type(value).__name__ == "Figure" and hasattr(value, "savefig"):
            raise OverflowError  # It is slow to save, and would be shown as it is loaded.
        if type(value) is sqlite3.Cursor:
            return sqlite3.Cursor, (value.connection,)
        shape = getattr(value, "shape", None) if hasattr(type(value), "__array__") else None
        is_sized = isinstance(shape, tuple) and all(type(length) is int for length in shape)
        if shape and is_sized and math.prod(shape) > self._room // 4:
            raise OverflowError  # some tables copy themselves whole before they write a byte
        return super().reducer_override(value)


def _connection(value: Any) -> Any:
    """Return the call that reopens a connection to a database."""
    paths = database_files(value)
    library = "sqlite3" if type(value) is sqlite3.Connection else "duckdb"
    if paths is None:  # It has been closed.
        return type(None), ()
    if len(paths) == 1:
        return lambda file: __import__(library).connect(file), tuple(paths)
    if paths or library != "sqlite3":
        return NotImplemented

    def in_memory(data: bytes) -> sqlite3.Connection:
        connection = sqlite3.connect(":memory:")
        connection.deserialize(data)
        return connection

    return in_memory, (value.serialize(),)


def with_saved(trace: Trace, values: Mapping[str, object], store: Store) -> Trace:
    """Pickle the step's small variables into the store, and return the trace with their hashes.

    A step that touches no file and is no action is always run again, so nothing of it is saved.
    """
    if not (trace.action or trace.reads or trace.patterns or trace.changes):
        return trace
    saved, room = {}, MAX_ACTION_BYTES if trace.action else MAX_BYTES
    for name in sorted(trace.assigned.keys() & values.keys()):
        with suppress(Exception):  # an object's own pickling may raise anything
            buffer = _Bounded()
            buffer.room = room
            _Pickler(buffer).dump(values[name])
            room -= buffer.tell()
            saved[name] = store.keep_version(buffer.getvalue())
    return trace.replace(saved=saved)
