"""What `ctx_store/` holds. Nothing here writes, and no link inside the store is followed."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.history.conversation_index import BOOKMARKS, Bookmarks
from ctx_magic.journal.store import private_folder
from ctx_magic.workspace.paths import STORE

JOURNAL = "journal.jsonl"
KINDS = {
    JOURNAL: "journal",
    "results": "results",
    "versions": "file versions",
    "agents": "sub-agents",
}
_KEY = re.compile(rb'"([0-9a-f]{64})"')


@dataclass
class StoredConversation:
    """A summary of one conversation's folder."""

    folder: Path
    marks: Bookmarks | None  # It is None if no cell made the conversation, as with `Agent.run`.
    used: float
    prompts: list[str] = field(default_factory=list)
    ratings: int = 0
    sizes: Counter[str] = field(default_factory=Counter)  # These are bytes, by kind of file.
    private: set[Path] = field(default_factory=set)  # Its journal names these private versions.

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def notebook(self) -> str:
        return self.marks.notebook if self.marks else ""


@dataclass
class Inventory:
    """A summary of everything in one workspace's store."""

    root: Path
    conversations: list[StoredConversation]  # The least recently used comes first.
    others: dict[str, tuple[int, int]]  # It maps any other entry to its file count and bytes.


def take_inventory(root: Path) -> Inventory:
    if not (root / STORE).is_dir():
        raise AgentError(f"{root} has no {STORE}/. Run this in a workspace, or give --workspace.")
    conversations, others, private = [], {}, private_versions()
    for path in sorted((root / STORE).iterdir()):
        if not path.is_symlink() and _is_plain(path / JOURNAL):
            conversations.append(_conversation(path, private))
        elif path.name != ".gitignore":
            sizes = [size for _, size in files_in(path)]
            others[path.name] = (len(sizes), sum(sizes))
    return Inventory(root, sorted(conversations, key=lambda found: found.used), others)


def files_in(top: Path) -> Iterator[tuple[str, int]]:
    """Yield the path and size of a file, or of each under a folder. A link counts as a file."""
    folders = []
    with suppress(FileNotFoundError):
        if top.is_symlink() or not top.is_dir():
            yield str(top), top.lstat().st_size
        else:
            folders.append(str(top))
    while folders:
        with suppress(FileNotFoundError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry.path, entry.stat(follow_symlinks=False).st_size


def private_versions() -> set[Path]:
    """Return the versions that are kept outside the workspace. All workspaces share the folder."""
    return set(filter(_is_plain, private_folder().glob("*")))


def named_in(journals: Iterable[str | Path], versions: set[Path]) -> set[Path]:
    """Return those of the versions that any of these journals names."""
    if not versions:
        return set()
    keys: set[bytes] = set()
    for journal in journals:
        if _is_plain(Path(journal)):
            with open(journal, "rb") as file:
                keys.update(key for line in file for key in _KEY.findall(line))
    return {path for path in versions if path.name.encode() in keys}


def _conversation(folder: Path, private: set[Path]) -> StoredConversation:
    journal, marks = folder / JOURNAL, _marks(folder / BOOKMARKS)
    used = max(journal.stat().st_mtime, marks.used if marks else 0)
    found = StoredConversation(folder, marks, used, private=named_in([journal], private))
    for path in folder.iterdir():
        found.sizes[KINDS.get(path.name, "other")] += sum(size for _, size in files_in(path))
    with journal.open("rb") as file:
        # Only these lines are parsed, so a long or damaged journal is still listed quickly.
        for line in (line for line in file if b'"prompt"' in line or b'"rating"' in line):
            with suppress(ValueError, LookupError, TypeError):
                event = json.loads(line)
                if event["kind"] == "rating":
                    found.ratings += 1
                elif event["kind"] == "prompt" and not event.get("continues"):
                    found.prompts.append(str(event["text"]))
    return found


def _marks(path: Path) -> Bookmarks | None:
    if not os.path.lexists(path):
        return None
    with suppress(OSError, ValueError):
        if _is_plain(path):
            return Bookmarks.model_validate_json(path.read_bytes())
    return Bookmarks()


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
