"""Saving the small variables that an action leaves, so that a replay can restore them."""

from __future__ import annotations

import io
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

import cloudpickle

from ctx_magic.journal.store import Store

MAX_BYTES = 5_000_000  # in one variable
MAX_STEP_BYTES = 20_000_000


class _Bounded(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_BYTES:
            raise OverflowError
        return super().write(data)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        """Pickle a database connection as the call that reopens it, and refuse huge arrays."""
        if type(value) is sqlite3.Connection:
            path = value.execute("pragma database_list").fetchone()[2]
            return (sqlite3.connect, (path,)) if path else NotImplemented
        if type(value).__name__ == "DuckDBPyConnection":
            query = "select path from duckdb_databases() where database_name = current_database()"
            (path,) = cast(Any, value).cursor().execute(query).fetchone()
            return (
                (lambda file: __import__("duckdb").connect(file), (path,))
                if path
                else NotImplemented
            )
        if type(value) is sqlite3.Cursor:
            return sqlite3.Cursor, (value.connection,)
        shape = getattr(value, "shape", None) if hasattr(type(value), "__array__") else None
        if isinstance(shape, tuple) and shape and shape[0] > MAX_BYTES // 4:
            raise OverflowError  # some tables copy themselves whole before they write a byte
        return super().reducer_override(value)


def save(values: Mapping[str, object], store: Store) -> dict[str, str]:
    """Pickle each small variable into the store, and return the hash of each by its name.

    Variables that are too large or cannot be pickled are left out.
    """
    saved, room = {}, MAX_STEP_BYTES
    for name, value in values.items():
        with suppress(Exception):  # an object's own pickling may raise anything
            _Pickler(buffer := _Bounded()).dump(value)
            if (room := room - buffer.tell()) >= 0:
                saved[name] = store.keep_version(buffer.getvalue())
    return saved
