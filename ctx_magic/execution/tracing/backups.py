"""Copies of files as they were before a step changed them, from which undo's versions are made."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ctx_magic.execution.tracing.states import signature

MAX_IN_ADVANCE = 50  # files


@dataclass
class Backups:
    """A folder of copies, so that a sub-agent's process can add to it. It has limited room."""

    folder: Path
    room: int  # bytes

    def copy_of(self, path: str | Path) -> Path:
        return self.folder / hashlib.sha1(os.fsencode(os.path.realpath(path))).hexdigest()

    def keep(self, path: str | Path) -> None:
        found, copy = signature(path), self.copy_of(path)
        if found and found[0] <= self.room and not copy.exists():
            with suppress(OSError):
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
                self.room -= found[0]

    def keep_smallest(self, paths: Iterable[Path]) -> None:
        """Copy some of the files that may be changed with no warning."""
        sizes = {path: found[0] for path in paths if (found := signature(path))}
        for path in sorted(sizes, key=sizes.__getitem__)[:MAX_IN_ADVANCE]:
            self.keep(path)
