"""Stores the items that earlier maps finished, so that none is paid for twice."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from typing import cast

from ctx_magic.execution.tracing.states import OnDisk, state
from ctx_magic.journal.events import FORMAT, Child, FileChange, Frozen, Refresh, Totals, Trace
from ctx_magic.journal.migration import text_in, upgrade_map_entry
from ctx_magic.journal.seal import Notary
from ctx_magic.journal.steps import changes_in, steps_of
from ctx_magic.journal.store import Store
from ctx_magic.loop.run import Run
from ctx_magic.provenance.history import FileHistory, Timed, timed_traces, with_traces
from ctx_magic.replay import workers
from ctx_magic.replay.player import Mode, Player
from ctx_magic.tools.base import Outcome
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact


class FinishedItem(Frozen):
    key: str  # or "" for an item that did not finish, and may still have changed files
    child: Child | None = None  # None withdraws the key's earlier answer
    changes: tuple[FileChange, ...] = ()
    given: dict[str, str] = {}  # noqa: RUF012  # its input files, before the map changed any
    store: str = ""  # the conversation that holds the versions of its files
    spent: Totals | None = None  # on the item, in this run and those that had left it unfinished
    unfinished: str = ""  # the key of an item that did not finish


class FinishedItems:
    """The finished items of one prompt, from `ctx_store/maps/` and from the journal.

    Each line is sealed, as a journal's are, since the code in it gets run again. The checks look at
    the files on disk, so make all of them before the first worker starts.
    """

    def __init__(self, run: Run, job: str) -> None:
        self._run, self._root = run, run.workspace.root
        self._path = self._root / STORE / "maps" / f"{job[:16]}.jsonl"
        self._writing, self._notary = threading.Lock(), Notary()
        self._repeats: dict[str, Outcome] = {}
        journal = run.conversation.journal
        self._known = {
            event.key: (FinishedItem(key=event.key, child=event), event.id in journal.foreign)
            for event in journal.events
            if isinstance(event, Child) and event.key and event.status == "done"
        }
        steps: list[Timed] = []
        self._given: dict[str, str] = {}
        self.spent_on_unfinished: dict[str, Totals | None] = {}
        for entry, is_foreign in self._entries():
            self.spent_on_unfinished[entry.unfinished] = entry.spent
            self.spent_on_unfinished.pop(entry.key, None)
            self._known[entry.key] = (entry, is_foreign)
            steps += timed_traces([entry.child] if entry.child else [])
            steps.append((0, Trace(changes=entry.changes, repeatable=entry.child is not None)))
            self._given |= entry.given
        self._history = FileHistory(steps, ordered=False)
        self._is_slow = workers.is_slow(e.child for e, _ in self._known.values() if e.child)
        self.unexplained: set[str] = set()  # the keys of items that differed for no known cause

    def original(self, name: str) -> str:
        """Return a file's state before the map itself changed it, or "" if the map made it."""
        given, now = self._given.get(name), OnDisk(self._root / name)
        if given is None or not self._history.leads_to(name, given, now):
            given = self._history.original(name, now)
        if given is None:
            given = state(now.path, float("inf"))
        self._given[name] = given
        return given

    def find(self, key: str) -> Child | None:
        """Return the stored answer with this key, or None if there is none or it is out of date.

        To tell, the item's steps are run again as in a refresh. An answer that is out of date is
        withdrawn from the file, so that it is not found again.
        """
        entry, is_foreign = self._known.get(key, (None, False))
        if entry is None or (child := entry.child) is None:
            return None
        store = Store(self._root, entry.store) if entry.store else self._run.conversation.store
        steps = steps_of(child)
        player = Player(self._run, self._history, steps, store=store, repeats=self._repeats)
        player.mode, differs = Mode.REFRESH, False
        with closing(player):
            skip = workers.reason_to_skip(child, player, self._is_slow)
            if is_foreign and self._run.settings.approve != "auto":
                skip = "it was recorded elsewhere"
            played = (player.play(step, is_foreign=is_foreign, skip=skip) for step in steps)
            differs = any(step.difference for step in played)
        findings, report = player.findings, player.files.report
        if changes := tuple(player.files.changes):
            self._run.record(Refresh(causes=tuple(findings.causes), changes=changes))
            child = cast(Child, with_traces(child, player.renewed))
            if not is_foreign:
                self._append(entry.model_copy(update={"child": child, "changes": changes}))
        if not (differs or report.unapplied or report.missing):
            notes = {"stale": tuple(findings.stale), "unchecked": tuple(findings.unchecked)}
            return child.model_copy(update={**notes, "earlier": entry.spent})
        if differs and not findings.causes:
            self.unexplained.add(key)
        # Withdraw the answer, or a later write could pass the change off as the map's own.
        self._append(FinishedItem(key=key))
        return None

    def add(self, child: Child, spent: Totals) -> None:
        """Store an item's answer, or only its cost and file changes if it did not finish."""
        changes = tuple(changes_in([child]))
        given = {c.path: self._given[c.path] for c in changes if c.path in self._given}
        entry = FinishedItem(
            key="",
            changes=changes,
            given=given,
            store=self._run.conversation.store.name,
            spent=spent + (child.earlier or Totals()),
        )
        if child.status == "done":
            dated = child.model_copy(update={"time": time.time()})  # A reused item keeps its time.
            self._append(entry.model_copy(update={"key": child.key, "child": dated}))
        elif changes or spent.prompt:
            self._append(entry.model_copy(update={"unfinished": child.key}))

    def _entries(self) -> Iterator[tuple[FinishedItem, bool]]:
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("a+b") as file:
            file.seek(0)
            line = b"\n"
            for line in file:
                with suppress(ValueError, LookupError, TypeError):  # A broken line is skipped.
                    fields = upgrade_map_entry(json.loads(line), partial(text_in, self._path))
                    body = line.partition(b'",')[2].rstrip()
                    yield (
                        FinishedItem.model_validate(fields),
                        fields.get("seal") != self._notary.seal(body),
                    )
            file.write(b"" if line.endswith(b"\n") else b"\n")

    def _append(self, entry: FinishedItem) -> None:
        fields = redact(entry).model_dump_json(exclude_defaults=True).encode()
        body = b'"format":%d,%s' % (FORMAT, fields[1:])
        with self._writing, self._path.open("ab") as file:
            file.write(b'{"seal":"%s",%s\n' % (self._notary.seal(body).encode(), body))
