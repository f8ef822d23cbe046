"""Finds a file whose name was not typed quite as it is on disk."""

from __future__ import annotations

import difflib
import os
import unicodedata
from pathlib import Path

from ctx_magic.workspace.paths import Workspace


def as_on_disk(path: Path) -> Path:
    """Return the existing path that looks the same as this one, if there is exactly one.

    For example, a screenshot's name may hold a narrow space. Otherwise return the path as it is.
    """
    if os.path.lexists(path) or path == path.parent:
        return path
    parent = as_on_disk(path.parent)
    same = [name for name in _names(parent) if _look(name) == _look(path.name)]
    return Path(os.path.realpath(parent / same[0])) if len(same) == 1 else path


def suggestion(workspace: Workspace, path: Path) -> str:
    """Return the most similar name beside a missing file, if it can be read without approval."""
    similar = difflib.get_close_matches(path.name, _names(path.parent), 1, cutoff=0.8)
    if not similar or workspace.read_risk(found := path.with_name(similar[0])):
        return ""
    return workspace.name(found)


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _look(name: str) -> str:
    return unicodedata.normalize("NFKC", name).replace("’", "'")
