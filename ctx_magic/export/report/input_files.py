"""The files behind a report: those that the user's own cells read, and those that have changed."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.execution.tracing.mentions import name_of
from ctx_magic.execution.tracing.states import has_state, signature, state
from ctx_magic.journal.events import Event
from ctx_magic.journal.steps import changes_in, traces_in
from ctx_magic.workspace.files import Signature, is_data
from ctx_magic.workspace.paths import STORE


def read_by_cells(traces: Iterable[CellTrace], root: Path) -> dict[str, str]:
    """Return the state of each file that the user's cells read or named, and did not make.

    A cell's trace holds no hash. So the state is "" for a file that has changed since.
    """
    found: dict[Path, Signature] = {}
    written: set[Path] = set()
    for trace in traces:
        written |= {trace.folder / name for name in trace.written if name not in trace.read}
        for name, was in (trace.named | trace.read).items():
            if was and trace.folder / name not in written:
                found[trace.folder / name] = was
    return {
        name: state(path) if signature(path) == was else ""
        for path, was in found.items()
        if is_data(name := name_of(str(path), root)) and not name.startswith(f"{STORE}/")
    }


def changed_since(run: list[Event], branch: list[Event], root: Path) -> list[str]:
    """Return the files that a run read and that differ now, other than by the agent's own work."""
    own = {change.path for change in changes_in(branch)}
    reads = {name: was for _, trace in traces_in(run) for name, was in trace.reads.items()}
    return [
        name
        for name, was in reads.items()
        if was and name not in own and not name.startswith(f"{STORE}/")
        if has_state(root / name, was) is False
    ]
