"""Confining a shell command with bubblewrap, so that it can run without approval.

A confined command sees the system's programs, the Python environment, a scratch /tmp, and the
workspace and its linked data folders read-only, with their secrets files masked. It has no
network, and none of the user's environment variables.
"""

from __future__ import annotations

import os
import shutil
import site
import subprocess
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from ctx_magic.workspace.paths import (
    SECRET_FOLDERS,
    STORE,
    Workspace,
    holds_private_key,
    is_secret_name,
)

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
OF_ETC = ("alternatives", "fonts", "group", "ld.so.cache", "localtime", "magic", "passwd")
PASSED_ON = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "LD_LIBRARY_PATH", "PYTHONPATH")
SCRATCH_BYTES = 1 << 30
MAX_ENTRIES = 100_000  # in a workspace, which is searched for secrets before each command
MAX_MASKED = 500
MAX_OPENED = 2000  # This many files, those nearest the top, are searched for a private key.


class Unconfinable(Exception):
    """A command cannot be confined here. The message says why."""


@cache
def probe() -> str:
    """Return why commands cannot be confined on this machine, or "" if they can."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed" if sys.platform == "linux" else "it needs Linux"
    try:
        done = subprocess.run([*_base(), "true"], capture_output=True, text=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start: {error}"
    return f"bubblewrap does not work: {done.stderr.strip()}" if done.returncode else ""


def confinement(workspace: Workspace, environment: dict[str, str]) -> list[str]:
    """Return the arguments to put before a command to confine it."""
    root, words = str(workspace.root), _workspace_arguments(workspace, "--ro-bind", environment)
    words += _masks(root)
    for link, target in workspace.linked_folders().items():
        # It is mounted where the link points, since that path may itself lead through a link.
        pointed_at = os.path.normpath(link.parent / os.readlink(link))
        with suppress(Unconfinable):  # A folder that cannot be checked for secrets stays unseen.
            if Path(pointed_at).resolve() == target and not workspace.holds(Path(pointed_at)):
                words += ["--ro-bind", str(target), pointed_at, *_masks(pointed_at)]
    return [*words, "--remount-ro", "/", "--"]


def _masks(root: str) -> list[str]:
    words = []
    for number, entry in enumerate(_hidden(root)):
        if number == MAX_MASKED:
            raise Unconfinable("the workspace has too many secrets files to mask")
        is_folder = entry.is_dir(follow_symlinks=False)
        words += ["--tmpfs", entry.path] if is_folder else ["--ro-bind", os.devnull, entry.path]
    return words


def writable_confinement(
    workspace: Workspace, environment: dict[str, str], hidden: Iterable[Path]
) -> list[str]:
    """Return the arguments that confine a command to a throwaway workspace, which it may write.

    Only the store is read-only. The `hidden` paths are masked, but secrets files are not.
    """
    store, words = (
        str(workspace.root / STORE),
        _workspace_arguments(workspace, "--bind", environment),
    )
    words += ["--ro-bind", store, store]
    for path in hidden:
        words += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    return [*words, "--remount-ro", "/", "--"]


def _workspace_arguments(workspace: Workspace, bind: str, environment: dict[str, str]) -> list[str]:
    if reason := probe():
        raise Unconfinable(reason)
    if workspace.is_broad:
        raise Unconfinable("the workspace is your home folder or above")
    root = str(workspace.root)
    # With --clearenv, bubblewrap's own variables could still be read in /proc/1/environ.
    words = ["env", "-i", *_base(), bind, root, root, "--chdir", root]
    for name, value in {"HOME": "/tmp", **{n: environment.get(n) for n in PASSED_ON}}.items():
        words += ["--setenv", name, value] if value else []
    return words


def _base() -> list[str]:
    python = {
        sys.prefix,
        sys.base_prefix,
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    }
    home = Path.home()
    shown = [*SYSTEM, *(f"/etc/{name}" for name in OF_ETC)]
    shown += sorted(path for path in python if not home.is_relative_to(path))
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--dev", "/dev"),
        *("--proc", "/proc", "--size", str(SCRATCH_BYTES), "--tmpfs", "/tmp"),
        *(word for path in shown for word in ("--ro-bind-try", path, path)),
    ]


def _hidden(root: str) -> Iterator[os.DirEntry[str]]:
    """Yield the entries to mask.

    These are secrets, repositories (whose history can hold one), and sockets and pipes (which lead
    out of the sandbox).
    """
    folders, entry_count, files = deque([root]), 0, 0
    while folders:
        try:
            entries = list(os.scandir(folders.popleft()))
        except OSError as error:
            raise Unconfinable(f"{error.filename} cannot be searched for secrets") from None
        if (entry_count := entry_count + len(entries)) > MAX_ENTRIES:
            raise Unconfinable(f"the workspace has over {MAX_ENTRIES:,} files to check")
        for entry in entries:
            if entry.is_symlink():
                continue  # its target is either out of sight or judged by itself
            if not entry.is_dir():
                files += 1
                has_key = files <= MAX_OPENED and holds_private_key(entry.path)
                if has_key or not entry.is_file() or is_secret_name(entry.name):
                    yield entry
            elif entry.name in SECRET_FOLDERS or entry.name == ".git":
                yield entry
            elif entry.name not in (STORE, "site-packages"):
                folders.append(entry.path)
