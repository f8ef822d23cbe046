"""Converts a file or a download to text, and caches the result by the hash of the content."""

from __future__ import annotations

import hashlib
import io
import json
import os
import pickle
import re
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TextIO

from ctx_magic.sources.documents import ocr
from ctx_magic.sources.documents.file_types import LISTED, PARSERS, Identity, Unreadable, identify
from ctx_magic.workspace.children import ChildProcess
from ctx_magic.workspace.files import digest, write_atomically
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import MAX_EXAMINED, guess_note, some
from ctx_magic.workspace.waiting import wait_for

CACHE = f"{STORE}/.converted/12"  # the number goes up when the text of a document would change
LARGEST = 100_000_000  # bytes in a document
SECONDS = 60  # for one document
OCR_SECONDS = 240  # more for a PDF, if it may be read by OCR
NO_PARSER = {
    "image": "is an image, with no text to read.",
    "binary": "is binary. Open it with Python.",
}
TEXT, REASON = ".txt", ".unreadable"


class Overdue(Unreadable):
    """The parser timed out or crashed. That may not happen again, so it is not cached."""


class NotCached(Exception):
    """A converter that may only read the cache was asked for a document that is not in it."""


def identity_of(path: Path) -> Identity:
    return _inspect(path)[0]


def encoding_warning(files: Mapping[str, Path]) -> str:
    """Return words for the user on those of these files whose encoding is a guess, or ""."""
    guesses = {}
    for name, path in files.items():
        with suppress(OSError):
            if encoding := identity_of(path).guessed_encoding:
                guesses[name] = encoding
    if not guesses:
        return ""
    first, *others = guesses
    with files[first].open(encoding=guesses[first], errors="replace") as file:
        words = f"{first} {guess_note(guesses[first], file.read(MAX_EXAMINED))}"
    return f"{words} It is a guess for {some(others)} too." if others else words


def _inspect(path: Path) -> tuple[Identity, str]:
    """Return a file's type and, for a document, its hash. An unchanged file is not read again."""
    status = path.stat()
    return _inspect_cached(
        path, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    )


@lru_cache(maxsize=50_000)
def _inspect_cached(path: Path, size: int, *_: int) -> tuple[Identity, str]:
    with path.open("rb") as file:
        identity = identify(file, path.suffix)
        if not identity.is_document or size > LARGEST:
            return identity, ""
        file.seek(0)
        return identity, hashlib.file_digest(file, "sha256").hexdigest()


class Converter:
    """Converts documents in a worker process, which stops at the end of the `with` block.

    Results are cached in the workspace's store, if there is one that can be written.
    """

    def __init__(
        self, root: Path, stop: threading.Event | None = None, only_cached: bool = False
    ) -> None:
        self._root, self._stop, self._only_cached = root, stop or threading.Event(), only_cached
        self._worker: ChildProcess | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self, path: Path, raw: bool = False) -> TextIO:
        """Open the text of a file. `raw` gives a page's or notebook's source, or Word's changes."""
        identity, key = _inspect(path)
        if identity.encoding and (raw or not identity.is_document):
            return path.open(encoding=identity.encoding, errors="replace")
        if identity.kind in NO_PARSER:
            raise Unreadable(NO_PARSER[identity.kind])
        if raw and identity.kind == "docx":
            return io.StringIO(_normalised(self._run_job(PARSERS["docx"], _load(path), True)))
        if kept := self._read_cache(_cache_key(key, identity)):
            return kept
        if self._only_cached:
            raise NotCached
        if not key and identity.kind in LISTED:  # too large to load, and there is no need to
            return io.StringIO(_normalised(self._run_job(PARSERS[identity.kind], path)))
        return io.StringIO(self.text(_load(path), identity))

    def text(self, data: bytes, identity: Identity, url: str = "") -> str:
        """Return the text of a document. Given its `url`, an HTML page is cut to its main text."""
        if identity.kind in NO_PARSER:
            raise Unreadable(NO_PARSER[identity.kind])
        content = data.decode(identity.encoding, "replace") if identity.encoding else data
        if identity.kind == "text":
            return _normalised(str(content))
        key, job = _cache_key(digest(data), identity), [PARSERS[identity.kind], content]
        if url and identity.kind == "html":
            key += f"-{digest(f'{url} {identity.encoding}'.encode())[:16]}"
            job = ["html_pages.main_text", content, url]
        if kept := self._read_cache(key):
            with kept:
                return kept.read()
        try:
            text = _normalised(self._run_job(*job))
        except Unreadable as reason:
            if not isinstance(reason, Overdue):
                self._write_cache(key + REASON, redact(str(reason)))
            raise
        self._write_cache(key + TEXT, text)
        return text

    def picture(self, path: Path, page: int) -> bytes:
        """Return one page of a PDF as a PNG image."""
        return bytes(self._run_job("pdf.reader.picture", _load(path), page))

    def bookmarks(self, path: Path) -> list[str]:
        """Return the entries of a PDF's own table of contents, each with its page."""
        with suppress(Unreadable):
            return _normalised(self._run_job("pdf.reader.bookmarks", _load(path))).splitlines()
        return []

    def paper_details(self, path: Path) -> dict[str, Any]:
        """Return what a PDF's or a JATS article's metadata says, in the fields of CSL JSON."""
        job = {"pdf": "of_pdf", "nxml": "of_jats"}.get(identity_of(path).kind)
        return json.loads(self._run_job(f"paper_details.{job}", _load(path))) if job else {}

    def _read_cache(self, key: str) -> TextIO | None:
        base = os.path.join(self._root, CACHE, key)
        with suppress(OSError):
            return open(base + TEXT, encoding="utf-8")
        with suppress(OSError), open(base + REASON, encoding="utf-8") as file:
            raise Unreadable(file.read())
        return None

    def _write_cache(self, name: str, text: str) -> None:
        with suppress(OSError):
            if (self._root / STORE).is_dir():
                write_atomically(self._root / CACHE / name, text.encode())

    def _run_job(self, *job: object) -> Any:
        # -P keeps the user's own modules off the worker's import path.
        worker = self._worker = self._worker or ChildProcess(
            [sys.executable, "-P", "-m", "ctx_magic.sources.documents.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            hides_errors=True,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread counts as memory
        )

        def exchange() -> Any:
            assert worker.stdin and worker.stdout
            pickle.dump(job, worker.stdin)
            worker.stdin.flush()
            return pickle.load(worker.stdout)

        seconds = SECONDS + (OCR_SECONDS if job[0] == PARSERS["pdf"] and ocr.program() else 0)
        try:
            answer = wait_for(exchange, seconds, self._stop)
        except TimeoutError:
            self.close()
            raise Overdue(f"took over {seconds} s to convert, the limit.") from None
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            raise Overdue("crashed its parser. It may be damaged or too large.") from None
        if isinstance(answer, Unreadable):
            raise answer
        return answer

    def close(self) -> None:
        """End the worker. Another starts if it is needed again."""
        worker, self._worker = self._worker, None
        if worker:
            with suppress(OSError), worker:
                worker.end()


def _cache_key(content_hash: str, identity: Identity) -> str:
    """Return the cache's name for a document's text. For a PDF, it tells whether OCR is there."""
    has_ocr = identity.kind == "pdf" and ocr.program()
    return f"{content_hash}-{identity.kind}{'-ocr' if has_ocr else ''}"


def _load(path: Path) -> bytes:
    if path.stat().st_size > LARGEST:
        raise Unreadable(f"is over {LARGEST // 10**6} MB, the limit for a document. Split it.")
    return path.read_bytes()


def _normalised(text: str) -> str:
    return redact(re.sub("\r\n?", "\n", text))
