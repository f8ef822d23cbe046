"""Taking back what one run did to files, even if its cell has since been edited or rewound."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from ctx_magic.errors import AgentError
from ctx_magic.execution.tracing.handles import open_for_writing
from ctx_magic.execution.tracing.states import OnDisk, has_state, signature, state
from ctx_magic.history.conversation_index import Bookmarks, ConversationIndex
from ctx_magic.history.hints import Hints
from ctx_magic.history.run_changes import RunChanges, Written, journal_of, runs_in
from ctx_magic.journal.store import Store
from ctx_magic.provenance.versions import Versions
from ctx_magic.workspace.files import write_atomically
from ctx_magic.workspace.paths import STORE, Workspace

UNDONE = "undone.json"  # It lists one event id for each of a conversation's undone runs.
# This file maps a path to the state in which undo left it, and to when the undone run began.
LEFT = f"{STORE}/undo.json"
MAX_KEPT = 200_000_000  # Undo does not replace or remove a file with more bytes than this.
_LEFT = TypeAdapter(dict[str, tuple[str, float]])


@dataclass
class UndoReport:
    """The lines to show the user, and the names of the files that were restored or removed."""

    lines: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)


def reachable(conversations: ConversationIndex, hints: Hints) -> Iterator[Store]:
    """Yield the stores that undo may act on: this notebook's, and those that no cell made.

    `Agent.run` makes the second kind.
    """
    of_cells = conversations.all()
    for path in (conversations.root / STORE).glob("*/journal.jsonl"):
        marks = of_cells.get(path.parent.name)
        if marks is None or _is_ours(marks, conversations, hints):
            yield Store(conversations.root, path.parent.name)


def _is_ours(marks: Bookmarks, conversations: ConversationIndex, hints: Hints) -> bool:
    """Whether the bookmarks are this notebook's, under its present name or a former one."""
    if marks.notebook == conversations.name_of(hints.notebook):
        return True
    can_tell = bool(hints.notebook and hints.cell and marks.cells)
    is_gone = not (conversations.root / marks.notebook).is_file()
    return can_tell and is_gone and conversations.is_renamed(marks, hints)


def undo(stores: Iterable[Store]) -> UndoReport:
    """Undo the latest run that had effects, and that has not been undone."""
    runs, unread = _latest_first(stores)
    for run in runs:
        if not (parts := _not_undone(run)):
            continue
        if journal_of(run.store).is_busy:
            raise AgentError(f"Cannot undo {run.title} while its conversation is running.")
        files, report = _by_path(parts), UndoReport([*unread, f"Undoing {run.title}."])
        _FileRestorer(run.store, files, report).run()
        report.lines += _caveats(parts)
        _mark_undone(run, files)
        return report
    nothing = "There is nothing to undo: no run is left in which the agent changed anything."
    raise AgentError("\n".join([*unread, nothing]))


def _latest_first(stores: Iterable[Store]) -> tuple[list[RunChanges], list[str]]:
    """Return the runs that had effects, and a line for each journal that cannot be read."""
    runs: list[RunChanges] = []
    unread = []
    for _, store in sorted({store.folder: store for store in stores}.items()):
        try:
            runs += runs_in(store) if journal_of(store).path.exists() else []
        except (AgentError, OSError) as error:
            unread.append(f"Passed over the conversation {store.name}. {error}")
    runs = sorted((run for run in runs if run.last_effect), key=lambda run: run.last_effect)
    # A conversation that goes on in a copy has its earlier runs in both journals.
    once = {run.began: run for run in runs}
    continued = {part.began for run in runs for part in run.parts()[1:]}
    whole = (run for run in once.values() if run.began not in continued)
    return sorted(whole, key=lambda run: -run.last_effect), unread


def _not_undone(run: RunChanges) -> list[RunChanges]:
    """Return the parts of the run that are still to be undone, the latest first.

    The parts are the run itself and the earlier runs that it continued.
    """
    undone, parts = set(run.store.read_json(UNDONE) or ()), run.parts()
    for count, part in enumerate(parts):
        if not undone.isdisjoint(part.events):
            return parts[:count] or (parts if _is_redone(parts) else [])
    return parts


def _is_redone(parts: list[RunChanges]) -> bool:
    """Whether a file is again as the run left it, as when a replay has restored an output."""
    root, left = parts[0].store.root, _left(parts[0].store.root)
    for name, writes in _by_path(parts).items():
        first, last = writes[0].change, writes[-1].change
        if not last.after or last.after == first.before or not has_state(root / name, last.after):
            continue
        if name not in left:  # Format 1 kept no such record, and undid only the file tools.
            if first.before == "" and first.how == "write":
                return True
        elif left[name][1] > parts[0].began or not has_state(root / name, left[name][0]):
            return True
    return False


def _mark_undone(run: RunChanges, names: Iterable[str]) -> None:
    root, undone = run.store.root, run.store.read_json(UNDONE) or []
    left = _left(root) | {name: (state(root / name), run.began) for name in names}
    write_atomically(root / LEFT, json.dumps(left).encode())
    run.store.write(UNDONE, json.dumps(sorted({*undone, run.events[0]})))


def _left(root: Path) -> dict[str, tuple[str, float]]:
    try:
        return _LEFT.validate_json((root / LEFT).read_bytes())
    except (OSError, ValueError):
        return {}


def _by_path(parts: list[RunChanges]) -> dict[str, list[Written]]:
    files = defaultdict(list)
    for write in sorted((w for part in parts for w in part.writes), key=lambda w: w.time):
        files[write.change.path].append(write)
    return files


def _caveats(parts: list[RunChanges]) -> Iterator[str]:
    """Yield a sentence for each kind of effect that undo could not take back."""
    if not any(part.writes for part in parts):
        yield "It has no recorded change to a file."
    if any(part.is_cut_short for part in parts):
        yield "A step was cut short, so it may have changed files that undo does not know of."
    if variables := sorted({name for part in parts for name in part.variables}):
        yield f"Undo does not restore variables. These changed: {', '.join(variables)}."
    if any(part.has_run_code for part in parts):
        yield "Whatever else its code did, apart from the files named here, still stands."


class _FileRestorer:
    """Puts one run's files back. What it replaces or removes is first kept as a version."""

    def __init__(self, store: Store, files: dict[str, list[Written]], report: UndoReport) -> None:
        self._store, self._files, self._report = store, files, report
        self._workspace, self._open = Workspace(store.root), set(open_for_writing(store.root))
        self._by_result = {writes[-1].change.after: name for name, writes in files.items()}

    def run(self) -> None:
        """Restore the files, and add a line for each to the report.

        Files that the run created are removed last, since one may be the only copy of a moved file.
        """
        is_new = {name: writes[0].change.before == "" for name, writes in self._files.items()}
        lost = ""
        for name in sorted(self._files, key=is_new.__getitem__):
            try:
                line = self._restore(name, lost)
            except (AgentError, OSError) as error:
                line = f"Cannot restore {name}: {getattr(error, 'strerror', None) or error}"
            self._report.lines.append(line)
            is_removed = not self._files[name][-1].change.after
            if is_removed and not is_new[name] and not (self._store.root / name).exists():
                lost = name

    def _restore(self, name: str, lost: str) -> str:
        """Restore one file, and return a line that says what was done or why nothing was.

        `lost` is a file that the run removed, and that could not be brought back.
        """
        writes, path = self._files[name], self._workspace.resolve(name)
        original = writes[0].change.before
        if original is not None and has_state(path, original):
            return f"{name} is already as it was."
        earlier = partial(
            _whereabouts, writes[0].store, original or "", name, "What it held before"
        )
        if not (trail := _trail(path, writes)):
            what = "changed" if path.exists() else "deleted"
            return f"Left {name}, which was {what} after the agent wrote it.{earlier()}"
        if obstacle := self._obstacle(name, path, trail):
            return f"Left {name}: {obstacle}.{earlier()}"
        if not (target := next((w for w in reversed(trail) if self._can_reach(w)), None)):
            return f"Cannot restore {name}: its earlier version is not in the store."
        wanted = target.change.before
        if lost and not wanted:
            return f"Left {name}, since it may hold what was in {lost}."
        data = target.store.version(wanted) if wanted else None
        replaced = self._store.keep_version(path.read_bytes(), name) if path.exists() else ""
        _put(path, data)
        self._report.restored.append(name)
        line = f"{'Restored' if wanted else 'Removed'} {name}."
        if target is not trail[-1]:
            line += " It is as it was in the middle of the run: the store has no earlier version."
        elif wanted != original:
            line += f" It is as you left it in the middle of the run.{earlier()}"
        return line + _whereabouts(self._store, replaced, name, "The agent's version")

    def _obstacle(self, name: str, path: Path, trail: list[Written]) -> str:
        """Return the reason why the file must be left alone, or "" if there is none."""
        if not self._workspace.holds(path):
            return "it is outside the workspace"
        if (self._store.root / name).is_symlink():
            return "it is a link"
        risk = self._workspace.write_risk(path)
        if risk and any(write.is_foreign for write in trail):
            return f"{risk}, and the recording was made elsewhere"
        if name in self._open:
            return "this kernel has it open"
        if (found := signature(path)) and found[0] > MAX_KEPT:
            return "it is too large to keep a version of"
        return ""

    def _can_reach(self, write: Written) -> bool:
        """Whether the file can be put back as it was before this change.

        If the store lacks that version but the run moved the content to another file, this saves
        that file's content in the store as the missing version.
        """
        wanted = write.change.before
        if wanted is None:
            return False
        if not wanted or write.store.has_version(wanted):
            return True
        name = self._by_result.get(wanted, "")
        if ":" in wanted or not self._workspace.holds(moved := self._workspace.resolve(name)):
            return False
        if is_there := state(moved) == wanted:
            write.store.keep_version(moved.read_bytes(), write.change.path)
        return is_there


def _whereabouts(store: Store, key: str, name: str, subject: str) -> str:
    """Return a sentence that says where a version of a file is kept, or "" if it is not kept."""
    if not store.has_version(key):
        return ""
    if (store.folder / "versions" / key).is_file():
        return f" {subject} is in {store.named_copy(key, name)}."
    return f" {subject} may hold a secret, so it is kept in Jupyter's data folder."


def _trail(path: Path, writes: list[Written]) -> list[Written]:
    """Return the writes that led to the file's present state, the latest first."""
    by_change = {id(write.change): write for write in writes}
    versions = Versions(write.change for write in writes)
    return [by_change[id(c)] for c in versions.trail(writes[0].change.path, OnDisk(path))]


def _put(path: Path, data: bytes | None) -> None:
    """Write the file, or remove it if `data` is None.

    An existing file keeps its mode. The mode of a removed file is not known, so one that comes back
    is made readable only by its owner.
    """
    if data is None:
        path.unlink(missing_ok=True)
        return
    is_back = not path.exists()
    write_atomically(path, data)
    if is_back:
        path.chmod(0o600)
