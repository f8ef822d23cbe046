"""Telling the user's own files and modules from those of libraries and the system."""

from __future__ import annotations

import os
import site
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from ctx_magic.workspace.paths import NOT_WALKED, STORE

SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/var/cache", "/System", "/Library")
CACHES = (NOT_WALKED - {STORE}) | {".cache", ".ipynb_checkpoints", ".venv"}


def is_users(path: str, root: Path) -> bool:
    """Whether an absolute path is the user's, and not a library's, a cache's or the system's."""
    is_inside = path.startswith(f"{root}{os.sep}") or path == str(root)
    parts = path.removeprefix(str(root)).split(os.sep)
    return CACHES.isdisjoint(parts) and (is_inside or not is_installed(path))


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
    tops = (*libraries, *SYSTEM)
    return tuple({f"{form}{os.sep}" for top in tops for form in (top, os.path.realpath(top))})
