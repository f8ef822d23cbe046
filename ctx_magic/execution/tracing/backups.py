"""Copies of files as they were before a step changed them.

All the state is in the backup folder, so a sub-agent's process can add to it, and another process
can put the files back after a kill. Each file has a copy, and an entry `COPY.json` that names it.
An entry with no copy stands for a file that did not exist.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ctx_magic.execution.tracing.states import signature

MAX_COPIED_FILES = 200  # with more files or bytes than these, leases are quicker than copies
MAX_COPIED_BYTES = 16_000_000
MAX_OPTIONAL_FILES = 50  # that are copied in advance where no copy is required
MAX_BYTES = 2_000_000_000


class Unguarded(BaseException):
    """A file cannot be backed up. It is no `Exception`, so that the step's code cannot hide it."""


@dataclass(frozen=True)
class Backup:
    path: Path
    copy: Path
    is_moved: bool  # the copy is the original file itself
    existed: bool
    is_changed: bool


@dataclass
class Backups:
    """A folder of backups.

    A file that cannot be copied raises `Unguarded` if `strict` is set, and otherwise is skipped.
    """

    folder: Path
    strict: bool = True
    room: int = MAX_BYTES
    _kept: set[str] = field(default_factory=set)  # saves looking in the folder

    def copy_of(self, path: str | Path) -> Path:
        return self.folder / hashlib.sha1(os.fsencode(path)).hexdigest()

    def has(self, path: str | Path) -> bool:
        return os.path.exists(f"{self.copy_of(path)}.json")

    def keep(self, path: str, *, move: bool = False) -> None:
        """Back up a file, a link or a folder without its contents, unless that has been done.

        With `move`, the file itself is moved into the backup folder. A missing file is noted as
        such.
        """
        if self.has(path):
            return
        copy, found = self.copy_of(path), signature(path)
        size = found[0] if found and not (move or os.path.islink(path)) else 0
        try:
            if size > self.room:
                raise OSError(0, "it is too large to copy")
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            if os.path.isdir(path) and not os.path.islink(path):
                copy.mkdir(exist_ok=True)
            elif (found or os.path.islink(path)) and not move:
                shutil.copy2(path, copy, follow_symlinks=False)
            entry = {"path": path, "signature": found, "is_moved": move}
            copy.with_suffix(".json").write_text(json.dumps(entry))
            if found and move:
                shutil.move(path, copy)
            self.room -= size
            self._kept.add(path)
        except OSError as error:
            if self.strict:
                raise Unguarded(f"{path} cannot be backed up: {error.strerror}") from None

    @contextmanager
    def guarding(self, paths: Iterable[str], foreign: set[str] | None = None) -> Iterator[None]:
        """Make sure that any of these files that changes during the block has a backup.

        Usually the files are copied at once. For strict backups on Linux, a helper process
        (`leases.py`) instead copies each just before it is written, if the files are many or large
        or `foreign` is given.

        Give a set as `foreign` if other programs may be using the files. The helper does not back
        up a file that an unrelated program writes, and its path is added to the set at the end.
        """
        wanted = (path for path in paths if path not in self._kept)
        sizes = {path: found[0] for path in wanted if (found := signature(path))}
        copies = {path: self.copy_of(path) for path in sizes}
        is_few = len(copies) <= MAX_COPIED_FILES
        is_small = sum(sizes[path] for path in copies) <= MAX_COPIED_BYTES
        needs_leases = copies and (foreign is not None or not (is_few and is_small))
        if not needs_leases or not self.strict or sys.platform != "linux":
            self._keep_all(list(copies), sizes)
            yield
            return
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        words = [sys.executable, "-I", "-S", str(Path(__file__).with_name("leases.py"))]
        pipe = subprocess.PIPE
        with subprocess.Popen(words, stdin=pipe, stdout=pipe, start_new_session=True) as holder:
            assert holder.stdin and holder.stdout
            holder.stdin.write(json.dumps(list(copies.items()), default=str).encode() + b"\n")
            holder.stdin.flush()
            answer = holder.stdout.readline()
            try:
                self._keep_all(json.loads(answer) if answer else list(copies), sizes)
                yield
            finally:
                with suppress(OSError):  # a fork of this process may hold the pipe open
                    holder.stdin.write(b"\n")
                    holder.stdin.close()
                if foreign is not None:
                    foreign.update(json.loads(holder.stdout.readline() or "[]"))

    def entries(self) -> Iterator[Backup]:
        for file in self.folder.glob("*.json"):
            # A kill left the entry half written, before its file was changed.
            with suppress(ValueError):
                entry = json.loads(file.read_text())
                path, copy, now = entry["path"], file.with_suffix(""), signature(entry["path"])
                is_changed = (now and list(now)) != entry["signature"] or (
                    os.path.lexists(copy) and not os.path.lexists(path)
                )
                yield Backup(
                    Path(path),
                    copy,
                    entry.get("is_moved", False),
                    bool(entry["signature"]),
                    is_changed,
                )

    def note_new(self, path: str) -> None:
        """Record that this file did not exist before the step, so that a rollback removes it."""
        if not self.has(path):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            entry = {"path": path, "signature": None}
            self.copy_of(path).with_suffix(".json").write_text(json.dumps(entry))

    def forget(self, entry: Backup) -> None:
        entry.copy.with_suffix(".json").unlink()
        with suppress(OSError):  # it has been moved back, or it stands for a folder
            entry.copy.unlink()
        self._kept.discard(str(entry.path))

    def _keep_all(self, paths: list[str], sizes: dict[str, int]) -> None:
        """Back up those of the files that the user may write, the smallest first.

        If `strict` is set, raise `Unguarded` when they do not all fit. Otherwise copy no more than
        `MAX_OPTIONAL_FILES`.
        """
        paths = sorted((path for path in paths if os.access(path, os.W_OK)), key=sizes.__getitem__)
        if self.strict and sum(sizes[path] for path in paths) > self.room:
            raise Unguarded(f"it could change {paths[-1]}, and that is too much to back up")
        for path in paths if self.strict else paths[:MAX_OPTIONAL_FILES]:
            self.keep(path)
