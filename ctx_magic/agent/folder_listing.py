"""The short listing of the workspace with which a cell's agent begins."""

from __future__ import annotations

import os
from contextlib import suppress

from ctx_magic.workspace.files import is_data
from ctx_magic.workspace.paths import NOT_WALKED, Workspace, is_secret_name
from ctx_magic.workspace.text import clip, some

MAX_NAMED = 15
MAX_NAME = 60  # characters


def folder_listing(workspace: Workspace) -> list[str]:
    """Return the names at the top of the workspace, in order.

    Hidden files and secrets files are left out, and so are notebooks, which saving changes. A home
    folder is not listed, since reading there needs approval.
    """
    names = []
    with suppress(OSError):
        for entry in [] if workspace.is_broad else list(os.scandir(workspace.root)):
            is_shown = not entry.name.startswith(".") and entry.name not in NOT_WALKED
            if is_shown and is_data(entry.path) and not is_secret_name(entry.name):
                names.append(f"{entry.name}/" if entry.is_dir() else entry.name)
    return sorted(name for name in names if name.isprintable())


def folder_note(names: list[str]) -> str:
    """Return the listing as a sentence. A name is data, so it must not close the harness's tag."""
    shown = (clip(name, MAX_NAME).replace("<", "\\u003c") for name in names)
    return f"The folder has: {some(shown, MAX_NAMED)}."
