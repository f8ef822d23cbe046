"""Searching the user's files, documents included."""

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
    expression: re.Pattern[str]
    shown: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    gaps: list[str] = field(default_factory=list)  # what could not be searched, and why
    skipped: Counter[str] = field(default_factory=Counter)  # files that never are, by kind
    selected: int = 0
    lines: dict[str, list[str]] = field(default_factory=dict)  # what is shown of each file

    def search(self, file: TextIO, name: str, is_document: bool) -> None:
        number, place, scans = 1, "", 0
        while block := file.read(SAMPLE) + file.readline(SAMPLE):
            lines, passed = block.removesuffix("\n").split("\n"), 0
            for index, found in enumerate(map(self.expression.search, lines)):
                if found:
                    self.counts[name] += 1
                    if len(self.shown) < MAX_SHOWN:
                        if is_document:
                            place, passed = _place(lines[passed : index + 1], place), index
                        self.shown.append(f"{name}:{number + index}: {place}{_excerpt(found)}")
                        self.lines.setdefault(name, []).append(self.shown[-1])
            number += block.count("\n")
            if is_document:
                scans += block.count(ONLY_IMAGE)
                place = _place(lines[passed:], place) if len(block) >= SAMPLE else place
        if scans:
            self.gaps.append(f"{name}: it has {scans} page(s) that are images.")

    def outcome(self) -> Outcome:
        total, lines = (
            self.counts.total(),
            self.shown or ["No match." if self.selected else NO_FILE],
        )
        if total > MAX_SHOWN:
            lines = ["Too many to show. Matching lines in each file:"]
            self.lines = {name: [f"{name}: {count}"] for name, count in self.counts.most_common()}
            lines += [line for (line,) in self.lines.values()]
        if self.gaps:
            more = len(self.gaps) - MAX_GAPS
            lines += ["Not searched:", *self.gaps[:MAX_GAPS], *[f"and {more} more"] * (more > 0)]
        facts = {"matching lines": str(total), "files": str(len(self.counts))}
        if not total:
            facts |= {f"{kind} files skipped": str(n) for kind, n in self.skipped.items()}
        return Outcome("\n".join(lines), facts=facts)


@tool()
def file_search(step: Step, pattern: str, path: str = ".", glob: str = "*") -> Outcome:
    """Find the lines that match a Python regular expression, in a file or under a folder,
    documents too. Start it with (?i) to ignore case."""
    try:
        findings = Matches(re.compile(pattern))
    except (re.error, ValueError, OverflowError) as error:
        raise AgentError(f"The pattern is not a regular expression: {error}") from None
    top = readable(step, path)
    step.trace = Trace(repeatable=True)
    top.stat()
    try:
        with Converter(step.workspace.root, step.stop) as converter:
            search = partial(_search, step, converter, top, glob, findings)
            searched = within(step.settings.timeout, search)
    except TimeUp:
        step.trace = Trace()
        raise AgentError(TOO_SLOW) from None
    outcome = findings.outcome()
    step.trace = _trace(step, findings, searched, f"{step.workspace.name(top)}/{glob}")
    return outcome


def _trace(step: Step, findings: Matches, searched: list[Path], scope: str) -> Trace:
    """Only the files with a match count as read. The rest are one corpus, with one hash."""
    hasher, root = Hasher(), step.workspace.root
    reads = {name: hasher.state(root / name) for name in findings.lines}
    outputs = outputs_of(root)
    names = (name for name in map(step.workspace.name, searched) if is_data(name))
    corpus = "".join(f"{n} {hasher.state(root / n)}\n" for n in names if not outputs.is_own(n))
    return Trace(
        repeatable=True,
        reads=reads,
        found={name: _hash("\n".join(lines)) for name, lines in findings.lines.items()},
        corpus={scope: _hash(corpus)},
    )


def _hash(text: str) -> str:
    return digest(text.encode(errors="replace"))[:16]


def _search(
    step: Step, converter: Converter, top: Path, glob: str, findings: Matches
) -> list[Path]:
    places = [top] if top.is_file() else list(_files(step, top, glob, findings))
    findings.selected, loud_from, is_shown = len(places), time.monotonic() + QUIET, False
    try:
        for done, place in enumerate(places):
            if step.stop.is_set():
                raise Cancelled
            name = step.workspace.name(place)
            if is_shown := time.monotonic() > loud_from:
                step.host.progress("Searching", done, len(places), name)
            try:
                identity = identity_of(place)
                if identity.kind not in ("image", "binary") or place == top:
                    raw = step.workspace.in_store(place) and place.suffix == ".txt"
                    with converter.open(place, raw) as file:
                        findings.search(file, name, identity.is_document)
                else:
                    findings.skipped[identity.kind] += 1
            except Unreadable as reason:
                findings.gaps.append(f"{name}: it {reason}")
            except OSError as error:
                findings.gaps.append(f"{name}: {error.strerror}.")
    finally:
        if is_shown:
            step.host.progress("Searching", len(places), len(places))
    return places


def _files(step: Step, top: Path, glob: str, findings: Matches) -> Iterator[Path]:
    """Like `paths.walk`, but it tells what it passes over. Links are not followed out of `top`."""

    def leaves(place: Path) -> bool:
        if is_out := place.is_symlink() and not Path(os.path.realpath(place)).is_relative_to(top):
            findings.gaps.append(f"{step.workspace.name(place)}: {LINK}")
        return is_out

    def closed(error: OSError) -> None:
        findings.gaps.append(f"{step.workspace.name(Path(error.filename))}: {error.strerror}.")

    glob = re.sub(r"^(\./)+", "", glob.lower().replace("\\", "/")).replace("**/", "*")
    fits = re.compile("|".join(map(translate, _alternatives(glob or "*")))).match
    for parent, folders, names in os.walk(top, onerror=closed):
        seen = (name for name in sorted(folders) if name[0] != "." and name not in NOT_WALKED)
        folders[:] = [name for name in seen if not leaves(Path(parent, name))]
        for place in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            path = "/".join(place.parts[len(top.parts) :])
            if (fits(place.name.lower()) or fits(path.lower())) and not leaves(place):
                if is_secret(Path(os.path.realpath(place)) if place.is_symlink() else place):
                    findings.skipped["secrets"] += 1
                elif place.is_file():
                    yield place


def _alternatives(glob: str) -> list[str]:
    """`*.{csv,txt}` is `*.csv` and `*.txt`."""
    if not (found := re.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        return [glob]
    choices = (glob[: found.start()] + part + glob[found.end() :] for part in found[1].split(","))
    return [each for choice in choices for each in _alternatives(choice)]


def _place(lines: list[str], otherwise: str) -> str:
    """The last page, slide or sheet that these lines begin."""
    marks = (found for line in reversed(lines) if (found := PLACE.match(line)))
    return next((f"[{found[1]}] " for found in marks), otherwise)


def _excerpt(found: re.Match[str]) -> str:
    """A secret is redacted first, since a part of one would not be recognised."""
    if (line := redact(found.string)) != found.string:
        found = found.re.search(line) or re.search(r"\[redacted |$", line) or found
    return found.string[max(0, found.start() - AROUND) : found.start() + 2 * AROUND].strip()
