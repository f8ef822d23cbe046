"""The files that one of the user's cells read and wrote, in the form that provenance folds.

This is apart from `cells.py`, which must load at once and so cannot import the journal.
"""

from __future__ import annotations

from itertools import islice
from pathlib import Path

from ctx_magic.execution.tracing import mentions
from ctx_magic.execution.tracing.cells import MAX_FILES, CellTrace
from ctx_magic.execution.tracing.states import OnDisk, known_state, signature
from ctx_magic.journal.events import FileChange, Trace
from ctx_magic.provenance.versions import Versions
from ctx_magic.workspace.files import is_data

CLOCK_LAG = 5_000_000  # nanoseconds by which a file's time may be behind the clock


def as_trace(cell: CellTrace, root: Path, versions: Versions | None = None) -> Trace:
    """Return a cell's trace in the form of a step's.

    A file that the cell only names counts as written if it was modified while the cell ran.
    Wildcards are expanded only with `versions`, which tell what the agent has changed since.
    """
    named, written = dict(cell.named), dict(cell.written)
    reads = {name: known_state(found) for name, found in cell.read.items()}
    patterns = cell.patterns if versions else []
    for pattern in patterns:
        matches = list(islice(mentions.expand(pattern, cell.folder), MAX_FILES))
        if {*cell.read, *cell.written}.isdisjoint(matches):
            named |= {name: signature(cell.folder / name) for name in matches}
    for name, found in named.items():
        if not found or name in written or cell.read.get(name) == found:
            continue
        if found[1] > cell.ended:
            original = versions and versions.original(name, OnDisk(cell.folder / name))
            reads[name] = original or ""
        elif cell.began and found[1] >= cell.began - CLOCK_LAG:
            written[name] = found
        else:
            reads.setdefault(name, known_state(found))
    paths = {name: str(cell.folder / name) for name in (*reads, *written)}
    names = {
        name: name if cell.folder == root else mentions.name_of(path, root)
        for name, path in paths.items()
        if is_data(path)
    }
    return Trace(
        reads={names[name]: found for name, found in reads.items() if name in names},
        changes=tuple(
            FileChange(path=names[name], before=None, after=known_state(found))
            for name, found in written.items()
            if name in names
        ),
    )
