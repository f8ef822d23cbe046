"""Turns a list, a table's rows or files into the items of a map."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.execution.tracing.states import state
from ctx_magic.journal.events import Json, Search
from ctx_magic.loop.run import Run
from ctx_magic.sources.documents.converter import Converter, identity_of
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.records.duplicates import Duplicate, Pair, duplicates
from ctx_magic.sources.records.exports import KNOWN, is_table, lists_references, read_export
from ctx_magic.sources.records.reference import Reference, are_parts, is_retracted_file
from ctx_magic.subagents.maps import rulings
from ctx_magic.subagents.maps.item_text import labelled, records, text_of
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import OFFICE_LOCK, Workspace, is_secret, walk
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, some, strings

MAX_ITEMS = 100_000
TAKES = "Give a list, a DataFrame, a folder or a pattern such as papers/*.pdf."
DATA = (".csv", ".tsv", ".json", ".jsonl", ".log", ".xlsx")
LONG = 200  # characters of text in an item, from which its fields need evidence
MAX_TITLE = 80  # characters in a caption
MAX_CHARACTERS = 20_000_000  # of a file, in which quotations are looked for


@dataclass(frozen=True)
class MapItem:
    """One item: its text, or else a file with the name by which the worker knows it."""

    text: str = ""
    file: Path | None = None
    name: str = ""

    def reads(self) -> dict[str, str]:
        """Return the state of the item's file by its name, or nothing if the item is text."""
        return {self.name: state(self.file, float("inf"))} if self.file else {}

    def fingerprint(self, original: Callable[[str], str] | None = None) -> str:
        """Return a hash of the item. `original` gives a file's state before the map changed it."""
        was = original(self.name) if original and self.file else ""
        return digest(json.dumps([self.text, {self.name: was} if was else self.reads()]).encode())

    @cached_property
    def is_document(self) -> bool:
        """Whether it is a file or holds a long text, so that its fields need evidence."""
        return bool(self.file) or any(len(text) >= LONG for text in strings(self._decoded()))

    @cached_property
    def reference(self) -> Reference:
        """What the item says of a work, if it is a record or a table's row."""
        row = self._decoded()
        return Reference.of(row) if isinstance(row, dict) else Reference()

    @property
    def caption(self) -> str:
        """A record's first author, year and title, or "" for an item with no title."""
        work = self.reference
        return " · ".join(filter(None, [work.title and work.name, clip(work.title, MAX_TITLE)]))

    @property
    def is_retracted(self) -> bool:
        return self.reference.is_retracted or is_retracted_file(self.name)

    def words(self, run: Run, most: int = MAX_CHARACTERS) -> str:
        """Return the item's text, in which quotations are looked up.

        A file is converted to text and cut at `most` characters. For a row, the strings in it come
        first, without JSON's escapes, and then the JSON itself.
        """
        if self.file:
            with (
                Converter(run.workspace.root, run.stop) as converter,
                converter.open(self.file) as file,
            ):
                return file.read(most)
        if isinstance(row := self._decoded(), str):
            return row
        return "\n\n".join([*strings(row), self.text])

    def shown_to(self, run: Run) -> str:
        """Return the message that gives the item to a worker.

        Its text is included if it fits, which saves a turn. Otherwise the worker gets a path to
        read. Less of a data file is included, since that is for Python to work on.
        """
        is_data = self.file and self.file.suffix.lower() in DATA
        room = run.limits.page // 2 if is_data else run.limits.page * 2  # bytes
        if self.file is None:
            if len(self.text.encode(errors="replace")) <= room:
                return _tagged(self.text)
            return _tagged(f"It is long. Read it in {run.conversation.store.keep(self.text)}")
        with suppress(Unreadable):  # such as an image, which the worker can look at
            if len((text := self.words(run, room + 1)).encode()) <= room:
                guess = identity_of(self.file).guessed_encoding
                how = f" (read as {guess}, a guess)" if guess else ""
                return _tagged(f"The file {self.name}{how}, in full:\n{text}")
        return _tagged(f"The file {self.name}")

    def _decoded(self) -> Any:
        with suppress(ValueError):
            if self.text.startswith(("{", "[")):
                return json.loads(self.text)
        return self.text


@dataclass(frozen=True)
class MapItems:
    """All the items of one map, with their labels."""

    items: list[MapItem]
    labels: Any  # one for each item: a table's own index, or a list
    duplicates: dict[int, Duplicate] = field(default_factory=dict)  # by position
    ruled: dict[Pair, bool] = field(default_factory=dict)  # whether a person holds them to be one
    searches: tuple[Search, ...] = ()  # from which the records came
    exports: dict[str, str] = field(default_factory=dict)  # the files of the records -> their state
    notes: tuple[str, ...] = ()  # what the user should know of how the items were read

    @classmethod
    def of(cls, items: Any, workspace: Workspace, is_users: bool = True) -> MapItems:
        """Build the items from a collection, a table, a file, a folder or a glob pattern.

        Exports of references, or a single table's file, give one item for each record.
        `is_users` is false if the model chose the items, and then only files that need no approval
        are accepted.
        """
        if isinstance(items, str | os.PathLike):
            return cls._of_pattern(os.fspath(items), workspace, is_users)
        _check_size(items)  # before a table's rows are built
        labels, values = _unpacked(items)
        _check_size(values := list(islice(values, MAX_ITEMS + 1)))
        are_names = all(isinstance(v, str) and _is_file(v, workspace) for v in values)
        contents = labelled(items) if hasattr(items, "iloc") and items.ndim == 1 else values
        pieces = [
            _file(value, workspace, is_users)
            if are_names or isinstance(value, os.PathLike)
            else MapItem(text_of(contents[position], position))
            for position, value in enumerate(values)
        ]
        files = {item.file: item for item in pieces if item.file}
        if labels is None and len(files) == len(pieces) and _are_exports(files):
            return cls._of_records(files, workspace)
        texts = redact([item.text for item in pieces])  # before any leaves for an executor
        pieces = [replace(item, text=text) for item, text in zip(pieces, texts, strict=True)]
        if labels is None:
            labels = [item.name or position for position, item in enumerate(pieces)]
        return cls(pieces, labels)

    @classmethod
    def _of_pattern(cls, pattern: str, workspace: Workspace, is_users: bool) -> MapItems:
        """Build the items from the files that match, or from their records if they are exports."""
        paths = _matching(pattern, workspace, is_users)
        _check_size(paths)
        files = {path: _file(path, workspace, is_users) for path in paths}
        is_one_file = os.path.isfile(workspace.root / os.path.expanduser(pattern))
        others = [file.name for path, file in files.items() if not lists_references(path)]
        if not others or (is_one_file and is_table(paths[0])):
            return cls._of_records(files, workspace)
        if len(others) < len(files):
            raise AgentError(
                f"{pattern!r:.200} has exports of references, and also {some(others)}, which is no "
                f"export in {KNOWN}. To map over the records, move it or give a narrower pattern. "
                "To have each file as one item, give a list of them."
            )
        note = f"{others[0]} is one item, since it is no export in {KNOWN}."
        return replace(cls.of(paths, workspace, is_users), notes=(note,) if is_one_file else ())

    @classmethod
    def _of_records(cls, files: dict[Path, MapItem], workspace: Workspace) -> MapItems:
        """Build an item for each record of these exports."""
        read = {file.name: read_export(path) for path, file in files.items()}
        found = [record for export in read.values() for record in export.records]
        if not found:
            raise AgentError(f"There is no record in {some(read)}.")
        counts = (f"{len(export.records):,} in {name}" for name, export in read.items())
        notes = [f"Records: {some(counts, 20)}."] if len(read) > 1 else []
        notes += [f"{name} {export.note}" for name, export in read.items() if export.note]
        batch = replace(
            cls.of(found, workspace),
            exports={name: was for file in files.values() for name, was in file.reads().items()},
            searches=tuple(export.search for export in read.values() if export.search),
            notes=tuple(notes),
        )
        # In another table, rows that share a title may each need their own answer.
        are_references = are_parts(found[0]) or all(map(lists_references, files))
        return batch._with_duplicates(found, workspace) if are_references else batch

    def _with_duplicates(self, found: list[Json], workspace: Workspace) -> MapItems:
        """Return the items with their duplicates known."""
        references = [Reference.of(record) for record in found]
        keys = rulings.keys_of(item.fingerprint() for item in self.items)
        ruled = rulings.on(keys, workspace.root)
        inputs = _file(rulings.FILE, workspace, True).reads() if ruled else {}
        copies = duplicates(references, ruled)
        return replace(self, duplicates=copies, ruled=ruled, exports=self.exports | inputs)

    def warnings(self) -> list[str]:
        """Return the notes on how the items were read, and one on any retracted papers."""
        retracted = [
            f"{label} ({item.reference.name})" if item.reference.name else str(label)
            for position, (label, item) in enumerate(zip(self.labels, self.items, strict=True))
            if item.is_retracted and position not in self.duplicates
        ]
        notes = [f"These items are retracted papers: {some(retracted, 10)}."] if retracted else []
        return [*self.notes, *notes]

    def fingerprint(self, original: Callable[[str], str] | None = None) -> str:
        parts = [item.fingerprint(original) for item in self.items]
        parts += map(str, sorted(self.ruled.items()))
        return digest(" ".join(parts).encode())


def named_files(text: str, workspace: Workspace) -> list[MapItem]:
    """Return the workspace's files that a prompt or code mentions, such as a rubric."""
    words = dict.fromkeys(re.findall(r"[\w./-]{1,200}\.\w{1,10}\b|(?<=`)[^`\n]{1,200}(?=`)", text))
    paths = [Path(os.path.realpath(workspace.root / word)) for word in words if word.isprintable()]
    return [
        MapItem(file=path, name=workspace.name(path))
        for path in paths
        if os.path.isfile(path) and workspace.read_risk(path) is None
    ]


def _are_exports(paths: Collection[Path]) -> bool:
    """Whether a list of files stands for their records. A list of tables stands for the files."""
    return not all(map(is_table, paths)) and all(map(lists_references, paths))


def _check_size(items: Any) -> None:
    if isinstance(items, Sized) and not isinstance(items, bytes) and len(items) > MAX_ITEMS:
        raise AgentError(f"A map takes at most {MAX_ITEMS:,} items. Map over parts of them.")


def _tagged(text: str) -> str:
    """Wrap text in an item tag, escaping tags with which it could pass for instructions."""
    for tag in ("</item", "<harness", "</harness"):
        text = text.replace(tag, f"&lt;{tag[1:]}")
    return f"<item>\n{text}\n</item>"


def _matching(pattern: str, workspace: Workspace, is_users: bool) -> list[Path]:
    full_path = workspace.root / os.path.expanduser(pattern)
    if not is_users and (risk := workspace.read_risk(workspace.resolve(pattern))):
        raise AgentError(f"{pattern!r:.200} cannot be mapped over, since {risk}.")
    if pattern and os.path.isdir(full_path):
        found = list(walk(full_path))
    elif os.path.isfile(full_path):
        return [full_path]
    else:
        names = glob.glob(os.path.expanduser(pattern), root_dir=workspace.root, recursive=True)
        found = [workspace.root / name for name in sorted(names)]
        is_for_store = workspace.in_store(full_path)
        found = [path for path in found if is_for_store or not workspace.in_store(path)]
    found = [p for p in found if p.name != rulings.FILE and not p.name.startswith(OFFICE_LOCK)]
    if not (files := [path for path in found if path.is_file() and not is_secret(path)]):
        raise AgentError(f"No variable or file matches {pattern!r:.200}. {TAKES}")
    return files


def _unpacked(items: Any) -> tuple[Any, Iterable[Any]]:
    """Return the items' own labels, or None if they have none, and their values."""
    if hasattr(items, "to_dicts"):  # Polars
        return None, items.to_dicts()
    if hasattr(items, "iloc"):
        return items.index, items.tolist() if items.ndim == 1 else records(items)
    if isinstance(items, Mapping):
        return list(items), (v if isinstance(v, os.PathLike) else {k: v} for k, v in items.items())
    if isinstance(items, set | frozenset):
        return (ordered := sorted(items, key=str)), ordered
    if isinstance(items, bytes) or not isinstance(items, Iterable):
        raise AgentError(f"A {type(items).__name__} cannot be mapped over. {TAKES}")
    return None, items


def _is_file(name: str, workspace: Workspace) -> bool:
    return os.path.isfile(workspace.root / name)


def _file(path: str | os.PathLike[str], workspace: Workspace, is_users: bool) -> MapItem:
    full_path = workspace.resolve(os.fspath(path))
    if not full_path.is_file():
        raise AgentError(f"{path} is not a file. Take it out of the items.")
    if (risk := workspace.read_risk(full_path)) and (is_secret(full_path) or not is_users):
        raise AgentError(f"{path} cannot be an item, since {risk}.")
    return MapItem(file=full_path, name=workspace.name(full_path))
