"""Writing files safely, and listing those of a workspace."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.workspace.paths import NOT_WALKED, OFFICE_LOCK

MAX_LISTED = 20_000
BUSY_WAITS = (0.01, 0.05, 0.2, 0.5)  # seconds
SHARED = ".ctx.json"  # how the name of a shared conversation ends
NOT_DATA = (".ipynb", SHARED)
BUNDLE = b"ctx-magic export"  # the comment that ends the archive of an export
REPORT = b"<!-- ctx-magic report -->"  # how a report ends, which for Word is the archive's comment
MARKED = (".zip", ".html", ".docx", ".md", ".tex", ".png")

Signature = tuple[int, int, int, int]  # size, the two times in nanoseconds, and inode
Listing = dict[str, Signature]


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that readers find the old content or the new, even after a kill."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        draft.write_bytes(data)
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        when_free(path, lambda: os.replace(draft, path))
    finally:
        draft.unlink(missing_ok=True)


def when_free(path: Path, change: Callable[[], object]) -> None:
    """Replace, move or remove a file, which Windows refuses while any program has it open.

    A virus scanner soon lets go, and Excel does not.
    """
    for wait in BUSY_WAITS:
        try:
            change()
            return
        except PermissionError:
            if sys.platform != "win32":
                raise
        time.sleep(wait)
    raise AgentError(
        f"{path.name} is open in another program, or read-only. Close it, and try again."
    )


def is_data(path: str) -> bool:
    """Whether this is data, and not a notebook, a shared file, an export, a report or a lock."""
    if path.lower().endswith(MARKED) and os.path.isfile(path):
        with suppress(OSError):
            return not _has_mark(path, signature_of(os.stat(path)))
    return not (path.endswith(NOT_DATA) or os.path.basename(path).startswith(OFFICE_LOCK))


@lru_cache(maxsize=MAX_LISTED)
def _has_mark(path: str, signature: Signature) -> bool:
    with open(path, "rb") as file:
        file.seek(max(0, signature[0] - 2 * len(REPORT)))
        return file.read().rstrip().endswith((BUNDLE, REPORT))


def signature_of(status: os.stat_result) -> Signature:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def listing(root: Path) -> Listing:
    """Return the signature of each data file, those nearest the top first, up to a limit."""
    return dict(islice(_scan(root), MAX_LISTED))


def _scan(root: Path) -> Iterator[tuple[str, Signature]]:
    """Yield each data file's name and signature. It runs often, so it makes no `Path` objects."""
    folders = deque([(str(root), "")])
    while folders:
        folder, prefix = folders.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name[0] == "." or entry.name in NOT_WALKED or not is_data(entry.path):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append((entry.path, f"{prefix}{entry.name}/"))
                elif entry.is_file():  # On Windows, `entry.stat` has no inode, and old times.
                    yield prefix + entry.name, signature_of(os.stat(entry))
