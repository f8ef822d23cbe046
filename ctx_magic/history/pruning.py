"""Choosing what to delete from `ctx_store/`, and deleting it."""

from __future__ import annotations

import os
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from ctx_magic.errors import AgentError
from ctx_magic.history.hints import SavedNotebook
from ctx_magic.history.inventory import (
    JOURNAL,
    Inventory,
    StoredConversation,
    files_in,
    named_in,
    private_versions,
)
from ctx_magic.journal.store import COPIES
from ctx_magic.workspace.paths import STORE, walk

DAY = 86_400


def by_name(inventory: Inventory, names: Sequence[str]) -> list[StoredConversation]:
    """Return the conversations with these names. An unknown name raises `AgentError`."""
    known = {found.name: found for found in inventory.conversations}
    if unknown := [name for name in names if name not in known]:
        raise AgentError(f"There is no conversation {unknown[0]!r}. `ctx-magic store` lists them.")
    return [known[name] for name in dict.fromkeys(names)]


def abandoned(inventory: Inventory, days: float, *, scripts: bool) -> list[StoredConversation]:
    """Return the old conversations whose notebook is gone, and not just renamed or moved.

    With `scripts`, the old ones that no cell made are among them.
    """
    root = inventory.root
    old = [found for found in inventory.conversations if found.used < time.time() - days * DAY]
    notebooks = [saved for path in walk(root) if (saved := SavedNotebook.at(path))] if old else []

    def is_abandoned(found: StoredConversation) -> bool:
        if found.marks is None:
            return scripts
        if not found.notebook or (root / found.notebook).exists():
            return False
        return not any(saved.holds(cell) for saved in notebooks for cell in found.marks.cells)

    return list(filter(is_abandoned, old))


@contextmanager
def held(conversation: StoredConversation) -> Iterator[BaseFileLock | None]:
    """Lock the conversation against runs. Yield None if a run holds the lock already."""
    lock = FileLock((conversation.folder / JOURNAL).with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        yield None
        return
    try:
        yield lock
    finally:
        lock.release()


def version_files(conversation: StoredConversation) -> dict[Path, int]:
    """Return the size of each file version, with those of its sub-agents."""
    paths = (
        (Path(path), size) for path, size in files_in(conversation.folder) if "versions" in path
    )
    return {path: size for path, size in paths if _is_version(path, conversation.folder)}


def unshared_private(inventory: Inventory, pruned: list[StoredConversation]) -> set[Path]:
    """Return the private versions that these conversations name, and nothing else in the store."""
    folders = {found.folder for found in pruned}
    going: list[str] = []
    staying: list[str] = []
    for top in (inventory.root / STORE).iterdir():
        if top.name != "outputs.jsonl":  # It names states, but needs no version of them.
            journals = going if top in folders else staying
            journals += (path for path, _ in files_in(top) if path.endswith(".jsonl"))
    named = named_in(going, private_versions())
    return named - named_in(staying, named)


def delete(conversation: StoredConversation, lock: BaseFileLock) -> None:
    """Delete a conversation. It is renamed first, so that a new run never meets half of it."""
    doomed = conversation.folder.with_name(f".pruned-{secrets.token_hex(4)}")
    if os.name == "nt":  # It renames no folder with an open file, be that our lock or a new run's.
        lock.release()
    conversation.folder.rename(doomed)
    (doomed / JOURNAL).unlink()
    shutil.rmtree(doomed)


def _is_version(path: Path, folder: Path) -> bool:
    """Whether the path is a stored file version of this conversation or of a sub-agent.

    Such a path is `versions/KEY` or a named copy, after `agents/NAME` for each level of sub-agents.
    """
    parts = path.relative_to(folder).parts
    return (
        len(parts) % 2 == 0
        and parts[-2] in ("versions", COPIES)
        and set(parts[:-2:2]) <= {"agents"}
    )
