"""How much of a folder an answer rests on."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from ctx_magic.evidence.shown import CODE_TOOLS, Shown, shown_in
from ctx_magic.journal.events import Event
from ctx_magic.journal.steps import changes_in
from ctx_magic.sources.search.corpus import glob_matcher
from ctx_magic.workspace.files import is_data
from ctx_magic.workspace.paths import NOT_WALKED, Workspace, is_secret

PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")  # They are not counted as files to read.
MAX_FILES = 50_000


def coverage(events: list[Event], workspace: Workspace) -> str:
    """Return a phrase such as "read 16 of 639 files in papers/, searched all".

    It is empty unless the run searched a folder, or read several files.
    """
    steps, written = shown_in(events, workspace.root), {c.path for c in changes_in(events)}

    def is_source(name: str) -> bool:
        path = workspace.root / name
        return workspace.holds(path) and not workspace.in_store(path) and name not in written

    reads: dict[str, list[Shown]] = {}
    for step in (step for step in steps if step.tool == "file_read"):
        for name in filter(is_source, step.trace.reads):
            if (workspace.root / name).is_file():
                reads.setdefault(name, []).append(step)
    searches = [
        (top, step)
        for step in steps
        if step.tool == "file_search" and step.trace.corpus
        if (top := workspace.resolve(str(step.input.get("path", ".")))).is_dir()
        if is_source(workspace.name(top))
    ]
    if not searches and len(reads) < 2:
        return ""
    folders = [top for top, _ in searches] or [(workspace.root / name).parent for name in reads]
    folder = Path(os.path.commonpath(folders))
    paths = list(islice(_files(folder), MAX_FILES + 1))
    names = {path.relative_to(workspace.root).as_posix(): path for path in paths}
    files = {name: path for name, path in names.items() if is_data(name) and name not in written}
    if not 1 < len(files) <= len(paths) <= MAX_FILES:
        return ""

    read = reads.keys() & files.keys()
    where = "" if folder == workspace.root else f" in {workspace.name(folder)}/"
    parts = [f"read {len(read):,} of {len(files):,} files{where}"]
    if partly := sum(not _is_whole(reads[name]) for name in read):
        parts[0] += f" ({partly:,} in part)"
    by_code = {name for step in steps if step.tool in CODE_TOOLS for name in step.trace.reads}
    if opened := by_code & files.keys() - read:
        parts.append(f"ran code on {len(opened):,} more")
    if searches:
        count = len({p for top, step in searches for p in _covered(top, step, files.values())})
        parts.append("searched all" if count == len(files) else f"searched {count:,}")
        if any(step.trace.is_partial for _, step in searches):
            parts[-1] += " but for parts with no readable text"
    return ", ".join(parts)


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name not in NOT_WALKED]
        paths = (Path(parent, name) for name in names if name[0] != ".")
        yield from (p for p in paths if not is_secret(p) and p.suffix.lower() not in PICTURES)


def _covered(top: Path, search: Shown, paths: Iterable[Path]) -> set[Path]:
    """Return those of the paths that a search of the folder `top` took in."""
    fits = glob_matcher(str(search.input.get("glob") or "*"))
    return {p for p in paths if p.is_relative_to(top) and fits(p.relative_to(top).as_posix())}


def _is_whole(reads: list[Shown]) -> bool:
    """Whether the pages that were read leave no gap from the first line to the last."""
    spans = (re.match(r"(\d+)-(\d+)(, to the end)?", step.facts.get("lines", "")) for step in reads)
    reached = 0
    for first, last, is_end in sorted((int(s[1]), int(s[2]), bool(s[3])) for s in spans if s):
        if first > reached + 1:
            return False
        if is_end:
            return True
        reached = max(reached, last)
    return False
