"""An FTS5 index of a corpus's passages. It is a cache: it follows the files, and may be deleted.

Each folder and glob has an index of its own. A word's weight depends on the other passages, so a
shared index would make a ranking depend on what had been searched before.
"""

from __future__ import annotations

import os
import re
import sqlite3
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import TypeVar

from ctx_magic.sources.documents import ocr
from ctx_magic.sources.documents.converter import CACHE
from ctx_magic.sources.documents.marks import PLACE
from ctx_magic.sources.documents.normalize import LETTER, UNSPACED
from ctx_magic.sources.documents.remarks import REMARK
from ctx_magic.sources.search.corpus import Corpus, Source
from ctx_magic.workspace.files import digest, signature_of
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact

PASSAGE = 3000  # characters, or about a page
MAX_INDEXED = 20_000_000  # characters of one file
BATCH = 200  # files to a transaction, so that a search that runs out of time keeps its work
SCHEMA = """
CREATE TABLE IF NOT EXISTS files (
    name TEXT PRIMARY KEY, signature TEXT, skipped TEXT, gap TEXT, guess TEXT
);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, name TEXT, start INT, end INT);
CREATE INDEX IF NOT EXISTS by_name ON passages (name);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(text, tokenize='porter unicode61');
"""
NOTES = """
SELECT name, skipped, gap, guess FROM files WHERE skipped || gap || guess != '' ORDER BY name
"""
_RUN = re.compile(rf"(?:{UNSPACED}|[\uac00-\ud7af])(?:\n?(?:{UNSPACED}|[\uac00-\ud7af]))*")
_BREAK = re.compile(rf"-\n(?<={LETTER}-\n)\s*(\w+)")

T = TypeVar("T")


def as_words(text: str) -> str:
    """Return the text in the form in which it is indexed and asked for.

    Scripts without spaces become overlapping pairs of characters. A word that is hyphenated at a
    line's end counts both in parts and whole.
    """
    if not text.isascii():
        text = _RUN.sub(_pairs, re.sub("\u00ad\\s*", "", unicodedata.normalize("NFKC", text)))
    breaks = _BREAK.finditer(text)
    whole = [text[max(0, b.start() - 30) : b.start()].split()[-1] + b[1] for b in breaks]
    return " ".join([text, *whole])


def _pairs(run: re.Match[str]) -> str:
    text = run[0].replace("\n", "")
    return f" {' '.join(text[n : n + 2] for n in range(len(text)))} "


def with_index(corpus: Corpus, query: Callable[[sqlite3.Connection], T]) -> T:
    """Bring the corpus's index up to date, and return what `query` gives for it.

    If the index cannot be saved in the store, it is built in memory. What could not be searched is
    noted in the corpus, for its report.
    """
    root = corpus.workspace.root
    scope = f"{corpus.workspace.name(corpus.top)}\n{corpus.glob}\n{bool(ocr.program())}"
    path = root / CACHE / f"index-{digest(os.fsencode(scope))[:16]}.sqlite"
    if (root / STORE).is_dir():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            return _run(str(path), corpus, query)
        except (OSError, sqlite3.OperationalError):
            pass  # The store is read-only, full or busy.
        except sqlite3.DatabaseError:
            with suppress(OSError):
                path.unlink()  # It is damaged.
    return _run(":memory:", corpus, query)


def _run(path: str, corpus: Corpus, query: Callable[[sqlite3.Connection], T]) -> T:
    with closing(sqlite3.connect(path, timeout=30)) as database:
        database.executescript(SCHEMA)
        _update(database, corpus)
        result = query(database)
        for name, *notes in database.execute(NOTES).fetchall():
            corpus.account(os.fsdecode(name), *notes)
    return result


def _update(database: sqlite3.Connection, corpus: Corpus) -> None:
    """Index the files that are new or have changed, and forget those that are gone.

    Names are stored as bytes, since a file's name need not be valid text.
    """
    known = {os.fsdecode(n): s for n, s in database.execute("SELECT name, signature FROM files")}
    signatures = {}
    for name, path in corpus.paths.items():
        with suppress(OSError):
            signatures[name] = str(signature_of(path.stat()))
    for name in known.keys() - signatures.keys():
        _forget(database, os.fsencode(name))
    changed = [name for name, signature in signatures.items() if known.get(name) != signature]
    for count, source in enumerate(corpus.sources(changed), 1):
        _forget(database, key := os.fsencode(source.name))
        for start, end, text in _passages(source):
            row = database.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?)", (key, start, end))
            database.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (row.lastrowid, text))
        signature = "" if source.may_recover else signatures[source.name]
        notes = (source.skipped, source.gap, source.guess)
        database.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", (key, signature, *notes))
        if count % BATCH == 0:
            database.commit()
    database.commit()


def _forget(database: sqlite3.Connection, name: bytes) -> None:
    own = "SELECT id FROM passages WHERE name = ?"
    database.executemany(
        "DELETE FROM words WHERE rowid = ?", database.execute(own, [name]).fetchall()
    )
    database.execute("DELETE FROM passages WHERE name = ?", [name])
    database.execute("DELETE FROM files WHERE name = ?", [name])


def text_of(source: Source) -> str:
    """Return as much of a file's text as is indexed, without secrets.

    Any part that is missing or cut off is noted in `source.gap`.
    """
    if source.file is None:
        return ""
    source.note_missing(text := source.file.read(MAX_INDEXED))
    if source.file.read(1):
        source.gap = (
            f"only its first {MAX_INDEXED:,} characters are ranked. A pattern searches all."
        )
        text = text[: text.rfind("\n") + 1]
    return text if source.is_document else redact(text)


def _passages(source: Source) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the end and the words to index of each passage of a file.

    Passages are of similar length, end at a line break where possible, and never span two pages.
    """
    text = text_of(source)
    marks = [found.start() for found in PLACE.finditer(text)] if source.is_document else []
    for start, stop in zip([0, *marks], [*marks, len(text)], strict=True):
        while start < stop:
            size = (stop - start) // ((stop - start) // PASSAGE + 1)
            end = start + size
            ends = (text.find(gap, end, min(stop, end + size // 2)) + 1 for gap in "\n ")
            end = next(filter(None, ends), end)
            yield start, end, as_words(REMARK.sub("", PLACE.sub("", text[start:end], 1)))
            start = end
