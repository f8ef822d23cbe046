"""The guard of a replay: whatever its steps do to existing files is taken back at its end.

The steps run on the real files, since compiled libraries cannot be shown any others. Each file is
backed up before it is changed, and the originals return even if the kernel is killed.
"""

from __future__ import annotations

import filecmp
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from ctx_magic.execution.tracing.backups import Backup, Backups
from ctx_magic.workspace.paths import STORE

FOLDER = f"{STORE}/guards"
# The shell waits for a line. If the pipe closes without one, the kernel has died.
WATCHDOG = ["/bin/sh", "-c", 'read _ || exec "$@"', "sh", sys.executable, "-P", "-m", __name__]


class Guard:
    """The backups of one replay, and the process that restores them if the kernel dies."""

    def __init__(self, root: Path) -> None:
        self.backups = Backups(root / FOLDER / f"{os.getpid()}-{secrets.token_hex(4)}")
        self._watchdog: subprocess.Popen[bytes] | None = None

    def arm(self) -> None:
        """Start the process that puts the files back if this one dies."""
        if self._watchdog is None and os.name == "posix":
            self._watchdog = subprocess.Popen(
                [*WATCHDOG, str(self.backups.folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def put(self, path: Path, data: bytes | None) -> None:
        """Give a file other content, or with None hide it, until the guard is rolled back."""
        self.arm()
        self.backups.keep(str(path), move=True)
        if data is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)

    def roll_back(self) -> dict[Path, Path]:
        """Restore every file, and return where each one's replaced content is now kept."""
        return roll_back(self.backups)

    def close(self) -> None:
        """End the watchdog and delete the backup folder, unless a backup could not be restored."""
        if self._watchdog:
            self._watchdog.communicate(b"\n")
            self._watchdog = None
        if self.backups.folder.exists() and not any(self.backups.entries()):
            shutil.rmtree(self.backups.folder, ignore_errors=True)


def roll_back(backups: Backups) -> dict[Path, Path]:
    displaced, errors = {}, []
    for entry in sorted(backups.entries(), key=lambda entry: len(entry.path.parts)):
        try:
            if entry.is_changed and (aside := _put_back(entry)):
                displaced[entry.path] = aside
            backups.forget(entry)
        except OSError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return displaced


def abandoned(root: Path) -> list[Backup]:
    """Return the files that a replay changed and that nothing put back, as after a power cut."""
    folders = (f for f in (root / FOLDER).glob("*-*") if f.name.partition("-")[0].isdecimal())
    dead = (f for f in folders if not psutil.pid_exists(int(f.name.partition("-")[0])))
    return [e for f in dead for e in Backups(f).entries() if e.is_changed and e.copy.is_file()]


def _put_back(entry: Backup) -> Path | None:
    """Restore one backup, and return where the content that it replaced is now kept, if any.

    A file that was changed in place is restored in place, which keeps its links and owner.
    """
    path, copy, aside = entry.path, entry.copy, entry.copy.with_suffix(".new")
    if copy.is_dir() and not copy.is_symlink():
        path.mkdir(parents=True, exist_ok=True)
        return None
    if entry.is_moved and entry.existed and not os.path.lexists(copy):
        return None  # a kill came before the move
    is_plain = path.is_file() and copy.is_file() and not (path.is_symlink() or copy.is_symlink())
    if is_plain and not entry.is_moved:
        shutil.copyfile(path, aside)
        if not filecmp.cmp(path, copy, shallow=False):
            path.chmod(0o600)
            shutil.copyfile(copy, path)
        shutil.copystat(copy, path)
        return aside
    with suppress(FileNotFoundError):
        shutil.move(path, aside)
    if os.path.lexists(copy):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(copy, path)
    return aside if aside.is_file() else None


if __name__ == "__main__":
    roll_back(Backups(Path(sys.argv[1])))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
