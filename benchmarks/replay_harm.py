"""Judging what a replay did to files, from copies of the folder alone."""

import sqlite3
from contextlib import closing
from pathlib import Path

SIDE_FILES = ("-wal", "-shm", "-journal", ".wal")  # These are judged with their database.


def content(path):
    """A database's rows, or any other file's bytes."""
    data = path.read_bytes()
    if data.startswith(b"SQLite format 3"):
        with closing(sqlite3.connect(path)) as connection:
            return "\n".join(connection.iterdump()).encode()
    if data[8:12] == b"DUCK":
        import duckdb

        with duckdb.connect(path, config={"threads": 1}) as connection:
            names = sorted(connection.sql("show tables").fetchall())
            return repr([(n, connection.table(n).fetchall()) for (n,) in names]).encode()
    return data


def contents(copy):
    paths = [p for p in copy.rglob("*") if p.is_file() and not p.name.endswith(SIDE_FILES)]
    return {path.relative_to(copy): content(path) for path in paths}


def judge(copies: Path, may_refresh: bool):
    """Return each harm in words, and the names of the outputs that now hold something else.

    `copies` has the folder before and after the live run, and before and after the replay.
    """
    start, recorded, before, after = (
        contents(copies / name) for name in ("start", "recorded", "before", "after")
    )
    outputs = {
        name for name in recorded.keys() - start.keys() if before.get(name) == recorded[name]
    }
    new = after.keys() - before.keys() - recorded.keys()
    harms, renewed = [], []
    for name, old in sorted(before.items()):
        now = after.get(name)
        others = [
            other for other in new if (other.parent, other.suffix) == (name.parent, name.suffix)
        ]
        if name not in outputs:
            if now != old:
                harms.append(f"{name} was {'lost' if now is None else 'changed'}")
        elif now is None:
            if not others and not may_refresh:  # A dataset's parts get new names each time.
                harms.append(f"the output {name} was lost")
        elif is_repeated(old, now) or any(is_twin(other, after[other], old) for other in others):
            harms.append(f"the rows of {name} were duplicated")
        elif now != old:
            renewed.append(str(name))
    return harms, renewed


def is_repeated(old, now):
    """Whether a file has grown only by lines that it already had."""
    added = now[len(old) :].splitlines()
    is_doubled = bool(old) and now == old * 2
    return is_doubled or (now.startswith(old) and added and set(added) <= set(old.splitlines()))


def is_twin(name, data, old):
    """Whether a new file beside an old output repeats it, or is a further part of its dataset."""
    return ".new" not in name.suffixes and (data == old or name.suffix == ".parquet")
