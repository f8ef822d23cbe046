"""A conversation's folder, `ctx_store/<name>/`, and the files that are kept in it."""

from __future__ import annotations

import json
import re
import secrets
import time
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_data_dir

from ctx_magic.errors import AgentError
from ctx_magic.workspace.files import digest, write_atomically
from ctx_magic.workspace.paths import STORE, is_secret_path, make_store
from ctx_magic.workspace.secrets import holds_secret

COPIES = "undone"  # the folder for the versions that undo tells the user of


class Store:
    """Holds a conversation's journal, its long results, and versions of the user's files."""

    def __init__(self, root: Path, name: str | None = None) -> None:
        self.root = root
        self.name = name or f"{time.strftime('%y%m%d')}-{secrets.token_hex(3)}"
        self.folder = root / STORE / self.name

    def create(self) -> None:
        try:
            make_store(self.root)
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise AgentError(
                f"Cannot keep a journal in {self.root}: {error.strerror}. "
                "Make the folder writable, or set workspace to another one."
            ) from None

    def keep(self, content: str | bytes, suffix: str = ".txt") -> str:
        """Save content under its hash, and return its path from the workspace."""
        data = content.encode() if isinstance(content, str) else content
        name = f"results/{digest(data)[:10]}{suffix}"
        self._put_once(name, data)
        return self.address(name)

    def keep_version(self, data: bytes, name: str = "") -> str:
        """Save one version of the user's file at the path `name`, and return its hash.

        A version of a secrets file, or one that holds a secret, is kept outside the workspace.
        Once it is there, the same bytes stay there under any name.
        """
        key = digest(data)
        private = private_folder() / key
        if data and (private.exists() or is_secret_path(Path(name)) or holds_secret(data)):
            private.parent.mkdir(0o700, parents=True, exist_ok=True)
            _put_version(private, data)
            private.chmod(0o600)
        else:
            _put_version(self.folder / "versions" / key, data)
        return key

    def has_version(self, key: str) -> bool:
        return bool(self._copies(key))

    def version(self, key: str) -> bytes:
        """Return the saved version whose hash is `key`, or raise if it is lost or damaged."""
        for path in self._copies(key):
            if digest(data := path.read_bytes()) == key:
                return data
        raise AgentError(
            f"{self.address('versions')} has lost a file, or holds it damaged. --fresh asks anew."
        )

    def is_shareable(self, key: str) -> bool:
        """Whether this version is whole, lies only in `ctx_store/`, and holds no secret."""
        path = self.folder / "versions" / key
        if self._copies(key) != [path]:
            return False
        data = path.read_bytes()
        if digest(data) != key or holds_secret(data):
            return False
        return not data or key not in _versions_of_secrets_files(self.folder / "journal.jsonl")

    def named_copy(self, key: str, name: str) -> str:
        """Copy a version under its file's name, so that a person can open it. Return the path."""
        data, file = self.version(key), Path(name)
        names = (f"{COPIES}/{file.stem}-{number}{file.suffix}" for number in count(1))
        free = next(name for name in names if not (self.folder / name).exists())
        write_atomically(self.folder / free, data)
        return self.address(free)

    def read_json(self, name: str) -> Any:
        """Return the content of an optional JSON file, or None if it is missing or damaged."""
        try:
            return json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, name: str, text: str) -> None:
        write_atomically(self.folder / name, text.encode())

    def append(self, name: str, text: str) -> None:
        with (self.folder / name).open("a", encoding="utf-8") as file:
            file.write(text)

    def address(self, name: str) -> str:
        """Return the path of a file in the store, relative to the workspace."""
        return f"{STORE}/{self.name}/{name}"

    def _copies(self, key: str) -> list[Path]:
        if not re.fullmatch("[0-9a-f]{64}", key):
            return []
        paths = (self.folder / "versions" / key, private_folder() / key)
        return [path for path in paths if path.is_file()]

    def _put_once(self, name: str, data: bytes) -> None:
        if not (self.folder / name).exists():
            write_atomically(self.folder / name, data)


def private_folder() -> Path:
    """Return the folder, outside the workspace, for file versions that hold secrets."""
    return Path(jupyter_data_dir(), "ctx_magic_versions")


def _put_version(path: Path, data: bytes) -> None:
    """Write the version unless it is there, which also mends a damaged copy."""
    if not path.exists() or path.read_bytes() != data:
        write_atomically(path, data)


def _versions_of_secrets_files(journal: Path) -> set[str]:
    """Return the hashes of the versions that the journal records under a secrets file's name.

    They may lie in `ctx_store/`, since format 1 stored them like any other version. So does
    `keep_version` when it is given no name.
    """
    return _read_secret_versions(journal, journal.stat().st_size) if journal.exists() else set()


@lru_cache(maxsize=16)
def _read_secret_versions(journal: Path, size: int) -> set[str]:
    """Scan the journal for the hashes of secrets files.

    `size` serves only as part of the cache's key, so that a journal that has grown is read again.
    """
    found: set[str] = set()

    def note(record: dict[str, Any]) -> None:
        named = [(record.get("path"), record.get(side)) for side in ("before", "after")]
        for name, key in [*named, *record.items()]:
            is_version = isinstance(name, str) and isinstance(key, str) and len(key) == 64
            if is_version and is_secret_path(Path(str(name))):
                found.add(str(key))

    for line in journal.read_bytes().splitlines():
        with suppress(ValueError):  # A kill can leave the last line cut short.
            json.loads(line, object_hook=note)
    return found
