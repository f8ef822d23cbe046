"""Runs one prompt over many items, each in a fresh context."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.context.statistics import totals
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Child, Json
from ctx_magic.loop.run import Run, Stopped
from ctx_magic.settings import AgentSettings
from ctx_magic.sources.documents.converter import encoding_warning
from ctx_magic.subagents.child import Assignment
from ctx_magic.subagents.maps import audit
from ctx_magic.subagents.maps.corrections import own_id
from ctx_magic.subagents.maps.executors import ExecutorClient
from ctx_magic.subagents.maps.field_evidence import reported
from ctx_magic.subagents.maps.finished_items import FinishedItems
from ctx_magic.subagents.maps.forecast import forecast
from ctx_magic.subagents.maps.items import MapItems, named_files
from ctx_magic.subagents.maps.open_batches import OpenBatches
from ctx_magic.subagents.maps.pace import Pace
from ctx_magic.subagents.maps.summary import summary
from ctx_magic.subagents.maps.worker import assignment_for, unread, work_on
from ctx_magic.subagents.pool import Pool, open_tools, worker_settings
from ctx_magic.subagents.report import SubagentReport
from ctx_magic.subagents.schemas import misfit, named_fields
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.text import clip

SHAPING = AgentSettings.tagged("shapes_item")  # Stored keys depend on their order.
# The parts of a record's answer that its duplicates get.
LENT = {"status", "message", "text", "value", "evidence", "derived", "absent", "unsupported"}
UNCHECKED = "-unchecked"  # ends the key of an item that was done with the setting `evidence` off


class MapRun:
    """One map: a pass over all its items, and then any passes of an audit."""

    def __init__(
        self,
        run: Run,
        prompt: str,
        batch: MapItems,
        schema: TypeAdapter[Any] | None,
        call: str = "",
        prefix: str = "",  # of its workers' names
    ) -> None:
        self.run, self.batch, self.call, self.prefix = run, batch, call, prefix
        self.assignment = assignment_for(prompt, schema, open_tools(run, "agent_", "user_"))
        self.children: dict[int, Child] = {}  # by position
        self.halt: Stopped | None = None  # why no more items are started

    def run_all(self, executor: Any = None, is_fresh: bool = False) -> None:
        """Run every item that has no reusable answer, or all of them if `is_fresh` is set."""
        run, total = self.run, len(self.batch.items)
        settings = run.settings
        if settings.audit and settings.worker_model in ("", settings.model):
            raise AgentError("--audit checks a cheaper model's work. Name one with --worker-model.")
        if settings.batch and executor:
            raise AgentError("A batch runs at the provider. Drop either batch or executor.")
        files = {item.name: item.file for item in self.batch.items if item.file}
        for note in filter(None, [*self.batch.warnings(), encoding_warning(files)]):
            run.host.notify(note)
        unique = [position for position in range(total) if position not in self.batch.duplicates]
        first_pass = _Pass(self, run, dict.fromkeys(unique, ""))
        try:
            self.halt = first_pass.do(executor, is_fresh)
            if settings.audit and not self.halt:
                self._audit(executor, is_fresh)
        finally:
            first_pass.answer_duplicates()
        done = sum(child.status == "done" for child in self.children.values())
        if total and not (done or self.halt):
            self.halt = Stopped("failed", f"No item was finished. {self.children[0].message}")

    def digest(self) -> tuple[str, str]:
        """Save the results. Return their counts, and a summary with the path of their file."""
        children = dict(sorted(self.children.copy().items()))
        return summary(self.run, self.assignment, self.batch, children, str(self.halt or ""))

    def _audit(self, executor: Any, is_fresh: bool) -> None:
        """Have the main model redo some items, and offer the rest if it often disagrees."""
        settings = self.run.settings
        main = replace(self.run, settings=settings.replace(worker_model=""))
        reasons = audit.choose(self.children, settings.audit, settings.seed)
        self.halt = _Pass(self, main, reasons).do(executor, is_fresh)
        report = audit.AuditReport(self.assignment.schema, self.children.values())
        rest = {position: "all" for position in sorted(self.children) if position not in reasons}
        question = f"{report} Redo the other {len(rest):,} with {settings.model}?"
        if rest and report.is_poor and not self.halt and self.run.approvals.confirm(question):
            self.halt = _Pass(self, main, rest).do(executor, is_fresh)


class _Pass:
    """Runs some of a map's items with one model, and reuses the answers that are stored.

    A map makes one pass over all its items, and an audit makes more. `reasons` maps the position of
    each item in this pass to why an audit redoes it, such as "sample", or to "" in the first pass.
    """

    def __init__(self, owner: MapRun, run: Run, reasons: dict[int, str]) -> None:
        self._map, self._run, self._reasons = owner, run, reasons
        self._items, self._assignment = owner.batch.items, owner.assignment
        self._finished = finished = FinishedItems(run, self._job([]))
        named = named_files(self._assignment.task, run.workspace)
        job = self._job(
            [p.fingerprint(finished.original) for p in named if finished.original(p.name)]
        )
        self._hashes = [item.fingerprint(finished.original) for item in self._items]
        self._keys = _keys(job, self._hashes)
        self._is_checked = run.settings.evidence or not self._assignment.schema

    def do(self, executor: Any, is_fresh: bool) -> Stopped | None:
        """Reuse or run each item, and return why the pass stopped early, if it did."""
        run, self._is_fresh = self._run, is_fresh
        missing = [p for p in self._reasons if is_fresh or not self._reuse(p)]
        is_audit = any(self._reasons.values())
        if not is_audit and (
            costs := forecast(run, self._assignment, [self._items[p] for p in missing])
        ):
            run.host.notify(costs)
        pool, total = Pool(run, is_cold=True), len(self._reasons)
        self._pace = pace = Pace(pool, "Audit" if is_audit else "Map", total, total - len(missing))
        state = OpenBatches(run.workspace.root, self._job([]))
        try:
            # What is already submitted is collected, even by a run that asks for no batch.
            if run.settings.batch or state.holding({self._key(p) for p in self._reasons}):
                with state.locked():
                    self._in_batches(state, missing)
            else:
                self._at_once(pool, executor, missing)
        except Stopped as stop:
            return stop
        finally:
            pace.end()
        children = (self._map.children.get(position) for position in missing)
        is_whole = all(c and c.status == "done" and bool(c.audit) == is_audit for c in children)
        return None if is_whole else pace.halt

    def answer_duplicates(self) -> None:
        """Give each duplicate the answer of the record that stands for it, with no worker."""
        unstarted = Child(name="", status="interrupted", message="Not started.")
        for position, duplicate in self._map.batch.duplicates.items():
            answered = self._map.children.get(duplicate.of, unstarted)
            child = Child(
                **answered.model_dump(include=LENT),
                **self._place_in_map(position, answered),
                name=self._name(position),
                call=self._map.call,
                duplicate_of=duplicate.of,
                duplicate_reason=duplicate.reason,
            )
            self._map.children[position] = self._run.conversation.record(child)

    def _at_once(self, pool: Pool, executor: Any, missing: list[int]) -> None:
        remote = ExecutorClient(pool, executor, self._assignment) if executor and missing else None
        work = remote.work_on if remote else partial(work_on, pool, call=self._map.call)

        def job(position: int) -> None:
            if self._pace.admit():
                reads = (item := self._items[position]).reads()
                report = work(self._assignment_at(position), item)
                self._finish(pool, position, report, reads, is_unseen=bool(remote))
                self._pace.release(report)

        self._pace.show(pool)
        pool.work(job, missing)

    def _in_batches(self, state: OpenBatches, missing: list[int]) -> None:
        from ctx_magic.subagents.maps.batching import BatchRounds

        positions = {self._key(position): position for position in missing}
        reads = {key: self._items[position].reads() for key, position in positions.items()}

        def work(pool: Pool, key: str, assignment: Assignment) -> None:
            report = work_on(pool, assignment, self._items[positions[key]], self._map.call)
            self._finish(pool, positions[key], report, reads[key], is_unseen=False)

        reused = {self._key(position) for position in self._reasons} - positions.keys()
        state.collected(reused, reused)  # A kill may have come just after they were finished.
        if positions:
            assignments = {key: self._assignment_at(p) for key, p in positions.items()}
            BatchRounds(self._run, state, assignments, work).run()

    def _finish(
        self,
        pool: Pool,
        position: int,
        report: SubagentReport,
        reads: dict[str, str],
        is_unseen: bool,
    ) -> None:
        """Store and record an item that a worker has ended."""
        child, key, finished = report.child, self._key(position), self._finished
        is_again = key in finished.unexplained
        report = report.replace(
            key=key,
            earlier=None if self._is_fresh else finished.spent_on_unfinished.get(key),
            trace=child.trace.replace(reads=child.trace.reads | reads),
            steps=tuple(s.model_copy(update={"refreshed": is_again}) for s in child.steps),
            **self._place_in_map(position, child),
        )
        finished.add(report.child, totals(report.requests))
        self._keep(position, report.child)
        pool.file(report, self._map.call, is_unseen=is_unseen)
        self._pace.count(report, pool)

    def _reuse(self, position: int) -> bool:
        found = map(self._finished.find, dict.fromkeys([self._keys[position], self._key(position)]))
        schema = self._assignment.schema
        if (child := next(filter(None, found), None)) is None or misfit(schema, child.value):
            return False
        with suppress(OSError):  # An earlier release called such an item done.
            if not child.own_id and unread(self._items[position], child, self._run):
                return False
        now = {"name": self._name(position), "call": self._map.call, "reused": True, "copied": True}
        now["duplicate_of"] = None  # An earlier release gave duplicates workers of their own.
        now |= self._place_in_map(position, child)
        if child.unsupported is None:  # It was done before evidence was checked.
            lacks = schema and self._is_checked and self._items[position].is_document
            now["unsupported"] = reported(named_fields(schema, child)) if lacks else ()
        self._keep(position, child := self._run.conversation.record(child.model_copy(update=now)))
        self._run.host.show_child(self._map.call, child.name, child)
        return True

    def _keep(self, position: int, child: Child) -> None:
        """Make this the item's result, unless it is a failure and an earlier pass finished it."""
        earlier = self._map.children.get(position)
        if earlier is None or child.status == "done" or earlier.status != "done":
            self._map.children[position] = child

    def _place_in_map(self, position: int, child: Child) -> Json:
        """Return the fields of a `Child` that depend on this map, such as position and label."""
        label, earlier = str(self._map.batch.labels[position]), self._map.children.get(position)
        return {
            "position": position,
            "label": "" if label == str(position) else clip(label, 200),
            "item": self._hashes[position][:16],
            "own_id": own_id(self._items[position], self._map.batch.labels, position),
            "caption": self._items[position].caption,
            "audit": self._reasons.get(position, ""),
            "disputed": audit.disputed(self._assignment.schema, earlier, child) if earlier else {},
        }

    def _key(self, position: int) -> str:
        is_unchecked = not self._is_checked and self._items[position].is_document
        return self._keys[position] + (UNCHECKED if is_unchecked else "")

    def _name(self, position: int) -> str:
        name = f"{self._map.prefix}item {position}"
        return f"{name}, redone" if self._reasons.get(position) else name

    def _assignment_at(self, position: int) -> Assignment:
        return replace(self._assignment, name=self._name(position))

    def _job(self, named: list[str]) -> str:
        """Return a hash of the prompt, schema and settings that all the items share.

        `named` holds the fingerprints of the files that the prompt mentions, which are hashed too.
        """
        assignment, settings = self._assignment, worker_settings(self._run.settings)
        schema = assignment.schema.json_schema() if assignment.schema else None
        shaping = [getattr(settings, name) for name in SHAPING]
        return digest(json.dumps([assignment.task, schema, named, shaping]).encode())


def _keys(job: str, fingerprints: Iterable[str]) -> list[str]:
    """Return a key for each item. Equal items are numbered, so that each gets its own answer."""
    counts: Counter[str] = Counter()
    keys = []
    for fingerprint in fingerprints:
        counts[fingerprint] += 1
        keys.append(digest(f"{job} {fingerprint} {counts[fingerprint]}".encode())[:32])
    return keys
