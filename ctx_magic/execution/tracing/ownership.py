"""Telling the user's own files and modules from those of libraries and the system."""

from __future__ import annotations

import os
import site
import sys
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType

from ctx_magic.workspace.paths import NOT_WALKED, STORE

SYSTEM = (
    *("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/var/cache"),
    *("/System", "/Library", "/opt/homebrew", "~/Library/Caches", "~/Library/Fonts"),
    *("%SystemRoot%", r"%LOCALAPPDATA%\Microsoft\Windows\Fonts"),
)
CACHES = (NOT_WALKED - {STORE}) | {".cache", ".ipynb_checkpoints", ".venv"}

_temporary: set[str] = set()  # the paths that `tempfile` has made up for steps


def note_temporary(path: str) -> None:
    if os.path.dirname(path) == tempfile.tempdir:
        _temporary.add(os.path.basename(path))


def _in_temporary_folder(path: str) -> str:
    """Return the name of the entry in the system's temporary folder that holds the path, or ""."""
    for top in _spellings(f"{tempfile.tempdir}"):  # `gettempdir` may be the call that was heard.
        if path.startswith(top):
            return path.removeprefix(top).partition(os.sep)[0]
    return ""


@cache
def _spellings(folder: str) -> tuple[str, str]:
    """Return the two ways in which a path may begin. On macOS, /var is a link to /private/var."""
    return f"{folder}{os.sep}", f"{os.path.realpath(folder)}{os.sep}"


def is_outside(name: str, root: Path) -> bool:
    """Whether a file lies outside the workspace, and is no scratch file in the temporary folder."""
    path = os.path.realpath(root / name)
    scratch = _in_temporary_folder(os.path.abspath(root / name))
    is_scratch = bool(scratch) and scratch != _in_temporary_folder(str(root))
    return not (is_scratch or path.startswith(f"{root}{os.sep}"))


def is_users(path: str, root: Path) -> bool:
    """Whether an absolute path is the user's, and not a library's, a cache's or the system's."""
    is_inside = path.startswith(f"{root}{os.sep}") or path == str(root)
    parts = path.removeprefix(str(root)).split(os.sep)
    if not is_inside and (is_installed(path) or _in_temporary_folder(path) in _temporary):
        return False
    return CACHES.isdisjoint(parts)


def is_users_code(value: object) -> bool:
    """Whether a function or class was written in the notebook, or in a module of the user's."""
    return getattr(value, "__module__", None) == "__main__" or source_of(value) is not None


def source_of(value: object) -> Path | None:
    """The file of a module, function or class of the user's own, as against a library's."""
    name = getattr(value, "__name__" if isinstance(value, ModuleType) else "__module__", None)
    file = getattr(sys.modules.get(str(name)), "__file__", None) if name != "__main__" else None
    return _own_source(file) if isinstance(file, str) and file.endswith(".py") else None


@cache
def _own_source(file: str) -> Path | None:
    return None if is_installed(path := os.path.realpath(file)) else Path(path)


def is_installed(path: str) -> bool:
    return f"{path}{os.sep}".startswith(_installed()) or "site-packages" in path


@cache
def _installed() -> tuple[str, ...]:
    libraries = [sys.prefix, sys.base_prefix, site.getuserbase(), str(Path(__file__).parents[2])]
    system = filter(os.path.isabs, (os.path.expanduser(os.path.expandvars(f)) for f in SYSTEM))
    return tuple({form for top in (*libraries, *system) for form in _spellings(top)})
