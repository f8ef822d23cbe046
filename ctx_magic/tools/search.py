"""The tool that searches the user's files, documents included."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import translate
from functools import partial
from pathlib import Path
from typing import TextIO

from ctx_magic.errors import AgentError, Cancelled
from ctx_magic.execution.deadline import TimeUp, within
from ctx_magic.execution.tracing.outputs import outputs_of
from ctx_magic.execution.tracing.states import Hasher
from ctx_magic.journal.events import Trace
from ctx_magic.sources.documents.converter import Converter, identity_of
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.marks import ONLY_IMAGE, PLACE
from ctx_magic.tools.base import Outcome, Step, tool
from ctx_magic.tools.files import readable
from ctx_magic.workspace.files import digest, is_data
from ctx_magic.workspace.paths import NOT_WALKED, is_secret
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import SAMPLE

MAX_SHOWN = 100
MAX_GAPS = 10
AROUND = 100  # characters on each side of a match
QUIET = 0.5  # seconds before progress is shown
LINK = "it is a link that leads out. Give it as the path."
NO_FILE = "No match. No file was searched: check the path and glob. Hidden files are skipped."
TOO_SLOW = (
    "The search ran out of time. Narrow it or simplify the pattern. "
    "The documents converted so far are kept, so another try gets further."
)


@dataclass
class Matches:
    """The matches of one search, and the files that it could not search."""

    expression: re.Pattern[str]
    shown: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    gaps: list[str] = field(default_factory=list)  # what could not be searched, and why
    skipped: Counter[str] = field(default_factory=Counter)  # files that never are, by kind
    selected: int = 0
    lines: dict[str, list[str]] = field(default_factory=dict)  # what is shown of each file

    def search(self, file: TextIO, name: str, is_document: bool) -> None:
        number, label, scans = 1, "", 0
        while block := file.read(SAMPLE) + file.readline(SAMPLE):
            lines, passed = block.removesuffix("\n").split("\n"), 0
            for index, found in enumerate(map(self.expression.search, lines)):
                if found:
                    self.counts[name] += 1
                    if len(self.shown) < MAX_SHOWN:
                        if is_document:
                            label, passed = _section_label(lines[passed : index + 1], label), index
                        self.shown.append(f"{name}:{number + index}: {label}{_excerpt(found)}")
                        self.lines.setdefault(name, []).append(self.shown[-1])
            number += block.count("\n")
            if is_document:
                scans += block.count(ONLY_IMAGE)
                label = _section_label(lines[passed:], label) if len(block) >= SAMPLE else label
        if scans:
            self.gaps.append(f"{name}: it has {scans} page(s) that are images.")

    def outcome(self) -> Outcome:
        total = self.counts.total()
        lines = self.shown or ["No match." if self.selected else NO_FILE]
        if total > MAX_SHOWN:
            lines = ["Too many to show. Matching lines in each file:"]
            self.lines = {name: [f"{name}: {count}"] for name, count in self.counts.most_common()}
            lines += [line for (line,) in self.lines.values()]
        if self.gaps:
            lines += ["Not searched:", *self.gaps[:MAX_GAPS]]
            if len(self.gaps) > MAX_GAPS:
                lines.append(f"and {len(self.gaps) - MAX_GAPS} more")
        facts = {"matching lines": str(total), "files": str(len(self.counts))}
        if not total:
            facts |= {f"{kind} files skipped": str(n) for kind, n in self.skipped.items()}
        return Outcome("\n".join(lines), facts=facts)


@tool()
def file_search(step: Step, pattern: str, path: str = ".", glob: str = "*") -> Outcome:
    """Find the lines that match a Python regular expression, in a file or under a folder,
    documents too. Start it with (?i) to ignore case."""
    try:
        matches = Matches(re.compile(pattern))
    except (re.error, ValueError, OverflowError) as error:
        raise AgentError(f"The pattern is not a regular expression: {error}") from None
    top = readable(step, path)
    step.trace = Trace(repeatable=True)
    top.stat()
    try:
        with Converter(step.workspace.root, step.stop) as converter:
            search = partial(_search, step, converter, top, glob, matches)
            searched = within(step.settings.timeout, search)
    except TimeUp:
        step.trace = Trace()
        raise AgentError(TOO_SLOW) from None
    outcome = matches.outcome()
    step.trace = _trace(step, matches, searched, f"{step.workspace.name(top)}/{glob}")
    return outcome


def _trace(step: Step, matches: Matches, searched: list[Path], scope: str) -> Trace:
    """Return a trace in which only files with a match count as read.

    All searched data files also share one hash.
    """
    hasher, root = Hasher(), step.workspace.root
    reads = {name: hasher.state(root / name) for name in matches.lines}
    outputs = outputs_of(root)
    names = (name for name in map(step.workspace.name, searched) if is_data(name))
    corpus = "".join(f"{n} {hasher.state(root / n)}\n" for n in names if not outputs.is_own(n))
    return Trace(
        repeatable=True,
        reads=reads,
        found={name: _hash("\n".join(lines)) for name, lines in matches.lines.items()},
        corpus={scope: _hash(corpus)},
    )


def _hash(text: str) -> str:
    return digest(text.encode(errors="replace"))[:16]


def _search(step: Step, converter: Converter, top: Path, glob: str, matches: Matches) -> list[Path]:
    paths = [top] if top.is_file() else list(_files(step, top, glob, matches))
    matches.selected, progress_from, is_shown = len(paths), time.monotonic() + QUIET, False
    try:
        for done, path in enumerate(paths):
            if step.stop.is_set():
                raise Cancelled
            name = step.workspace.name(path)
            if is_shown := time.monotonic() > progress_from:
                step.host.progress("Searching", done, len(paths), name)
            try:
                identity = identity_of(path)
                if identity.kind not in ("image", "binary") or path == top:
                    raw = step.workspace.in_store(path) and path.suffix == ".txt"
                    with converter.open(path, raw) as file:
                        matches.search(file, name, identity.is_document)
                else:
                    matches.skipped[identity.kind] += 1
            except Unreadable as reason:
                matches.gaps.append(f"{name}: it {reason}")
            except OSError as error:
                matches.gaps.append(f"{name}: {error.strerror}.")
    finally:
        if is_shown:
            step.host.progress("Searching", len(paths), len(paths))
    return paths


def _files(step: Step, top: Path, glob: str, matches: Matches) -> Iterator[Path]:
    """Yield the files to search, and note those that are skipped.

    Links that lead out of `top` are not followed.
    """

    def leaves(path: Path) -> bool:
        if is_out := path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(top):
            matches.gaps.append(f"{step.workspace.name(path)}: {LINK}")
        return is_out

    def closed(error: OSError) -> None:
        matches.gaps.append(f"{step.workspace.name(Path(error.filename))}: {error.strerror}.")

    glob = re.sub(r"^(\./)+", "", glob.lower().replace("\\", "/")).replace("**/", "*")
    fits = re.compile("|".join(map(translate, _alternatives(glob or "*")))).match
    for parent, folders, names in os.walk(top, onerror=closed):
        visible = (name for name in sorted(folders) if name[0] != "." and name not in NOT_WALKED)
        folders[:] = [name for name in visible if not leaves(Path(parent, name))]
        for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            relative = "/".join(path.parts[len(top.parts) :])
            if (fits(path.name.lower()) or fits(relative.lower())) and not leaves(path):
                if is_secret(Path(os.path.realpath(path)) if path.is_symlink() else path):
                    matches.skipped["secrets"] += 1
                elif path.is_file():
                    yield path


def _alternatives(glob: str) -> list[str]:
    """Expand braces, so that `*.{csv,txt}` gives `*.csv` and `*.txt`."""
    if not (found := re.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        return [glob]
    choices = (glob[: found.start()] + part + glob[found.end() :] for part in found[1].split(","))
    return [each for choice in choices for each in _alternatives(choice)]


def _section_label(lines: list[str], otherwise: str) -> str:
    """Return the label of the last page, slide or sheet that begins in these lines."""
    marks = (found for line in reversed(lines) if (found := PLACE.match(line)))
    return next((f"[{found[1]}] " for found in marks), otherwise)


def _excerpt(found: re.Match[str]) -> str:
    """Return the text around a match.

    Secrets are redacted before the cut, since a part of one would not be recognised.
    """
    if (line := redact(found.string)) != found.string:
        found = found.re.search(line) or re.search(r"\[redacted |$", line) or found
    return found.string[max(0, found.start() - AROUND) : found.start() + 2 * AROUND].strip()
