"""The files that an export reads and makes."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import psutil

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Event
from ctx_magic.journal.store import Store
from ctx_magic.replay import names, ownership
from ctx_magic.replay.recordings import changes, was_absent
from ctx_magic.replay.states import may_vary, state
from ctx_magic.workspace.files import NOT_DATA
from ctx_magic.workspace.paths import Workspace, is_secret, walk

LARGEST_BUNDLE = 1_000_000_000  # bytes
WHOLE = float("inf")
DATELESS = (".png", ".jpg", ".jpeg", ".gif", ".wav", ".npy", ".parquet", ".feather", ".arrow")
_COMPUTED = re.compile(
    r"""\b(?:read_\w+|open|load|loadtxt|imread)\(\s*(?!r?['"][^'"]*['"]\s*[,)])\w"""
)
_WRITES = re.compile(r"""\.to_\w+\(|save\w*\(|dump\(|write\w*\(|['"][wx]b?['"]|%%writefile""")


class Provenance:
    def __init__(self, workspace: Workspace, events: list[Event], stores: list[Store]) -> None:
        self._workspace, self._stores = workspace, stores
        self.inputs: dict[str, str] = {}  # path -> its hash before the first cell
        self.made: dict[str, str] = {}  # path -> the state in which it was left
        self.warnings: list[str] = []
        self._spelled: dict[str, str] = {}  # a file outside -> the relative path that leads there
        self._before = {  # the agent's first change to each file
            change.path: "" if was_absent(change) else change.before
            for _, change in list(changes(events))[::-1]
        }

    def version(self, key: str) -> bytes | None:
        return next((s.version(key) for s in self._stores if s.is_shareable(key)), None)

    def read(self, files: dict[str, str]) -> None:
        for real, found in files.items():
            name = self._spelled.get(real, real)
            if found and real not in self.made and name not in self.inputs:
                self.inputs[name] = (
                    state(self._workspace.root / name, WHOLE) if ":" in found else found
                )

    def read_named(self, code: str, *, is_shell: bool = False) -> list[Path]:
        """Count as inputs the files that the code names. Returns those of the store."""
        stored = []
        for path, place in self._named(code, is_shell):
            name = self._workspace.name(place)
            if not (self._workspace.holds(place) or os.path.isabs(os.path.expanduser(path))):
                self._spelled[name] = Path(os.path.normpath(path)).as_posix()
                self.inputs.pop(name, None)
            if self._workspace.in_store(place):
                stored.append(place)
            elif (before := self._before.get(name)) != "":
                self.read({name: before or state(place, WHOLE)})
        return stored

    def read_modules(self) -> None:
        """The user's own modules that this kernel has imported."""
        for place in filter(None, map(ownership.source_of, list(sys.modules.values()))):
            name = self._workspace.name(place)
            is_data = self._workspace.holds(place) and ownership.is_data(place, self._workspace)
            if is_data and self._before.get(name) != "":
                self.read({name: self._before.get(name) or state(place, WHOLE)})

    def warn_of(self, code: str) -> None:
        """What would keep a cell of the user's from running in another folder."""
        if re.search(r"(?m)^\s*%cd\b|\bchdir\(", code):
            self.warnings.append(
                "A cell of yours changes folder, and the export starts in the agent's workspace. "
                "Take that line out of the export if it leads there."
            )
        if _COMPUTED.search(code) and not any(self._named(code, False)):
            self.warnings.append(
                "A cell of yours may read a path that it computes, which cannot be traced. To make "
                "such files inputs, name them in that cell, as in: # reads 'data/*.csv'"
            )

    def note_written(self, code: str) -> None:
        """Nothing watches the user's cells, so go by the lines that look as if they write."""
        began = psutil.Process().create_time() - 1
        for line in filter(_WRITES.search, code.splitlines()):
            for place in names.paths_in(line, self._workspace, is_shell="%%" in line):
                is_new = place.is_file() and place.stat().st_mtime > began
                if is_new and self._workspace.holds(place) and not re.search(r"read|load", line):
                    name = self._workspace.name(place)
                    self.made[name] = self._before.get(name) or state(place, WHOLE)

    def outputs(self) -> dict[str, str | None]:
        """Each one's hash, or None where its bytes hold a date or depend on a library's version."""
        found: dict[str, str | None] = {}
        for name, made in self.made.items():
            place = self._workspace.root / name
            if made and place.is_file():
                varies = ":" in made or may_vary(place)
                found[name] = None if varies else made
        return found

    def renderings(self) -> dict[str, str]:
        """The hashes of binary files that the same code and libraries make alike."""
        return {
            name: self.made[name]
            for name, found in self.outputs().items()
            if found is None and name.lower().endswith(DATELESS) and ":" not in self.made[name]
        }

    def bundle(self) -> dict[str, bytes]:
        files, places = {}, {name: self._workspace.resolve(name) for name in self.inputs}
        if (
            sum(place.stat().st_size for place in places.values() if place.exists())
            > LARGEST_BUNDLE
        ):
            raise AgentError(
                "The input files are over 1 GB. Export to .ipynb, and send them apart."
            )
        for name, place in places.items():
            is_kept = any(store.has_version(self.inputs[name]) for store in self._stores)
            is_private = is_secret(place) or (is_kept and self.version(self.inputs[name]) is None)
            if is_private or not self._workspace.holds(place):
                why = "may hold secrets" if is_private else "is outside the workspace"
                self.warnings.append(f"Left out {name}, which {why}.")
            elif state(place, WHOLE) == self.inputs[name]:
                files[name] = place.read_bytes()
            elif (data := self.version(self.inputs[name])) is not None:
                files[name] = data
            else:
                raise AgentError(
                    f"Nothing was written: {name} has changed since it was read. "
                    "Restart, Run All, and export again."
                )
        return files

    def _named(self, code: str, is_shell: bool) -> Iterator[tuple[str, Path]]:
        """Each file's path as the code spells it, and its real place."""
        workspace = self._workspace
        for path, place in names.spelled_in(code, workspace, is_shell=is_shell):
            is_folder = (
                workspace.holds(place) and place != workspace.root and not workspace.in_store(place)
            )
            inside = (
                islice(walk(place), names.MOST_MATCHES) if is_folder and place.is_dir() else [place]
            )
            for file in inside:
                if (
                    file.is_file()
                    and ownership.is_data(file, workspace)
                    and not file.name.endswith(NOT_DATA)
                ):
                    yield path, file
