"""The files that a search covers, their text, and an account of what it could not cover."""

from __future__ import annotations

import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path
from typing import TextIO

from ctx_magic.errors import Cancelled
from ctx_magic.sources.documents.converter import Converter, identity_of
from ctx_magic.sources.documents.file_types import LISTED, Unreadable
from ctx_magic.sources.documents.marks import ONLY_IMAGE, PLACE
from ctx_magic.sources.documents.pool import ConverterPool
from ctx_magic.sources.documents.remarks import CUT_OFF, HIDDEN_CELLS, NO_MAP
from ctx_magic.workspace.paths import NOT_WALKED, STORE, Workspace, is_secret
from ctx_magic.workspace.text import some

MAX_GAPS = 10
# These hold only copies and settings, so a report does not say that they were skipped.
UNMENTIONED = {
    STORE,
    ".git",
    ".gitignore",
    ".env",
    ".ipynb_checkpoints",
    ".DS_Store",
    "__pycache__",
}
LINK = "it is a link that leads out. Give it as the path."
NO_FILE = "No match. No file was searched: check the path and glob. Hidden files are skipped."
GUESSED = "The encoding is a guess, so accents and signs may be misread:"
# For each mark of the converter, what is wrong with the part of a document where it stands.
MISSING = {
    ONLY_IMAGE: "only an image",
    NO_MAP: "a font that may read as gibberish",
    HIDDEN_CELLS: "hidden rows or columns",
    CUT_OFF: "a part too long to unpack",
}
_PLACE_OR_MISSING = re.compile("|".join([PLACE.pattern, *map(re.escape, MISSING)]), re.MULTILINE)

Progress = Callable[[int, int, str], None]  # given how many files are done, of how many, and a name


@dataclass
class Source:
    """One file of a search. `gap` says what of it cannot be searched, and why."""

    name: str
    path: Path
    file: TextIO | None = None
    is_document: bool = False
    skipped: str = ""  # its kind, if files of that kind are never searched
    gap: str = ""
    guess: str = ""  # its encoding, if that had to be guessed
    may_recover: bool = False  # whether another try could succeed
    _missing: dict[str, list[str]] = field(default_factory=dict)  # the places of each mark
    _place: str = "the text"  # the page or sheet that was reached last

    def note_missing(self, text: str) -> None:
        """List in `gap` the unreadable parts that the converter has marked in this next text."""
        if not self.is_document:
            return
        if not any(mark in text for mark in MISSING):
            text = text[text.rfind("\n[page ") + 1 :]  # Only its last place matters.
        for found in _PLACE_OR_MISSING.finditer(text):
            if found[1]:
                self._place = found[1]
            else:
                self._missing.setdefault(found[0], []).append(self._place)
        parts = [f"{MISSING[mark]} ({some(places)})" for mark, places in self._missing.items()]
        if parts:
            self.gap = f"it has {' and '.join(parts)}."


class Corpus:
    """The files under `top` that fit a glob. Links that lead out are not followed, except for the
    workspace's linked data folders.
    """

    def __init__(
        self, workspace: Workspace, top: Path, glob: str, stop: threading.Event, progress: Progress
    ) -> None:
        self.workspace, self.top, self.glob = workspace, top, glob
        self._stop, self._progress = stop, progress
        self.gaps: list[str] = []
        self.skipped: Counter[str] = Counter()
        self.guesses: dict[str, str] = {}  # the encodings, by name
        self._folders_skipped: list[str] = []
        self._accounted: set[str] = set()
        self.paths = {workspace.name(top): top} if top.is_file() else dict(self._walk())

    def sources(self, names: list[str]) -> Iterator[Source]:
        """Yield the named files as open text, and close each when the next is asked for.

        Documents are converted on several cores.
        """
        with ConverterPool(self.workspace.root, self._stop) as pool:
            opened = pool.map(self._open, names)
            for done, source in enumerate(opened):
                try:
                    if self._stop.is_set():
                        raise Cancelled
                    self._progress(done, len(names), source.name)
                    yield source
                finally:
                    if source.file:
                        source.file.close()

    def account(self, name: str, skipped: str, gap: str, guess: str) -> None:
        """Note for the report what was not searched in a file, or may have been misread."""
        if name in self._accounted:
            return
        self._accounted.add(name)
        if guess:
            self.guesses[name] = guess
        if skipped:
            self.skipped[skipped] += 1
        if gap:
            self.gaps.append(f"{name}: {gap}")

    def report(self, lines: list[str]) -> str:
        """Return a search's lines, followed by what was not searched."""
        lines = lines or ["No match." if self.paths else NO_FILE]
        if self.guesses:
            named = (f"{name} ({guess})" for name, guess in self.guesses.items())
            lines = [*lines, f"{GUESSED} {some(named)}"]
        gaps = self.unsearched()
        return "\n".join([*lines, "Not searched:", *gaps] if gaps else lines)

    def unsearched(self) -> list[str]:
        """Return a line for each part that the search has passed over."""
        gaps = self.gaps[:MAX_GAPS]
        if len(self.gaps) > MAX_GAPS:
            gaps.append(f"and {len(self.gaps) - MAX_GAPS} more")
        gaps += [f"{kind} files skipped: {count}" for kind, count in sorted(self.skipped.items())]
        if self._folders_skipped:
            gaps.append(f"folders skipped, unless given as the path: {some(self._folders_skipped)}")
        return gaps

    def _open(self, converter: Converter, name: str) -> Source:
        source = Source(name, path := self.paths[name])
        try:
            identity = identity_of(path)
            if identity.kind in ("image", "binary") and path != self.top:
                source.skipped = identity.kind
                return source
            raw = name.endswith(".txt") and self.workspace.in_store(path)
            source.file, source.is_document = converter.open(path, raw), identity.is_document
            source.guess = identity.guessed_encoding
            if identity.kind in LISTED:
                source.gap = "only the names of its files or columns were searched."
        except Unreadable as reason:
            source.gap, source.may_recover = f"it {reason}", type(reason) is not Unreadable
        except OSError as error:
            source.gap, source.may_recover = f"{error.strerror}.", True
        return source

    def _walk(self) -> Iterator[tuple[str, Path]]:
        fits = glob_matcher(self.glob)
        linked, prefix = self.workspace.linked_folders(), self.workspace.name(self.top)
        prefix = "" if prefix == "." else f"{prefix.rstrip('/')}/"
        folders, entered = [(self.top, "")], [self.top]
        while folders:
            folder, relative = folders.pop()
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError as error:
                self.gaps.append(f"{self.workspace.name(folder)}: {error.strerror}.")
                continue
            inner = []
            for entry in (entry for entry in entries if entry.name not in UNMENTIONED):
                path, name, is_folder = folder / entry.name, relative + entry.name, entry.is_dir()
                is_selected = fits(name)
                if not (is_folder or is_selected):
                    continue
                if is_folder and (entry.name[0] == "." or entry.name in NOT_WALKED):
                    self._folders_skipped.append(prefix + name)
                    continue
                if entry.name[0] == ".":
                    self.skipped["hidden"] += 1
                    continue
                real = Path(os.path.realpath(path)) if entry.is_symlink() else path
                if entry.is_symlink() and not any(map(real.is_relative_to, entered)):
                    if path not in linked:
                        self.gaps.append(f"{prefix}{name}: {LINK}")
                        continue
                    entered.append(real)
                elif entry.is_symlink() and is_folder:
                    continue  # It is searched under its own name.
                if is_folder:
                    inner.append((path, f"{name}/"))
                elif is_secret(real):
                    self.skipped["secrets"] += 1
                elif entry.is_file():
                    yield prefix + name, path
            folders += reversed(inner)


def glob_matcher(glob: str) -> Callable[[str], bool]:
    """Return a test of whether a relative path, or its last part, fits the glob in any case."""
    glob = re.sub(r"^(\./)+", "", glob.lower().replace("\\", "/")).replace("**/", "*")
    match = re.compile("|".join(map(translate, _alternatives(glob or "*")))).match
    return lambda path: bool(match(path.lower()) or match(path.rpartition("/")[2].lower()))


def _alternatives(glob: str) -> list[str]:
    """Expand braces, so that `*.{csv,txt}` gives `*.csv` and `*.txt`."""
    if not (found := re.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        return [glob]
    choices = (glob[: found.start()] + part + glob[found.end() :] for part in found[1].split(","))
    return [each for choice in choices for each in _alternatives(choice)]
