"""Runs one prompt over many items, each in a fresh context."""

from __future__ import annotations

import json
import math
import threading
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.context.statistics import totals
from ctx_magic.journal.events import Child, Json
from ctx_magic.loop.console import has_user
from ctx_magic.loop.run import Run, Stopped
from ctx_magic.settings import AgentSettings
from ctx_magic.subagents.executors import ExecutorClient
from ctx_magic.subagents.finished_items import FinishedItems
from ctx_magic.subagents.items import MapItems, named_files
from ctx_magic.subagents.map_worker import assignment_for, work_on
from ctx_magic.subagents.pool import Pool, open_tools, worker_settings
from ctx_magic.subagents.relay import POLL
from ctx_magic.subagents.report import SubagentReport
from ctx_magic.subagents.schemas import as_json, misfit
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.text import clip

FIRST_GUESS = 0.05  # dollars for an item, until one has ended
SAMPLE = 3  # items, from which the cost is projected
HOPELESS = 20  # items in a row that fail alike before any reply, as with a wrong key
MARGIN = 1.25
SHOWN = 3  # results in the digest
SHAPING = AgentSettings.tagged("shapes_item")  # Stored keys depend on their order.
AGAIN = "Run it again to do the rest: finished items are kept."


class MapRun:
    """Schedules one map's items within the budget, and collects their results."""

    def __init__(
        self,
        run: Run,
        prompt: str,
        batch: MapItems,
        schema: TypeAdapter[Any] | None,
        call: str = "",
        prefix: str = "",  # of its workers' names
    ) -> None:
        self._run, self._batch, self._call, self._prefix = run, batch, call, prefix
        self._assignment = assignment_for(prompt, schema, open_tools(run, "agent_", "user_"))
        self._pool = Pool(run, is_cold=True)
        self.children: dict[int, Child] = {}  # by position
        self.halt: Stopped | None = None  # why no more items are started
        self._changed = threading.Condition()  # guards all below
        self._statuses: Counter[str] = Counter()  # of the items that this run has paid for
        self._dollars: float | None = 0.0
        self._under_way = 0
        self._may_ask = True
        self._streak = ("", 0)  # the last failure's message, and how often in a row it has come

    def run_all(self, executor: Any = None, is_fresh: bool = False) -> None:
        """Run every item that has no reusable answer, or all of them if `is_fresh` is set."""
        run, total = self._run, len(self._batch.items)
        finished = FinishedItems(run, self._job([]))
        named = named_files(self._assignment.task, run.workspace)
        job = self._job(
            [p.fingerprint(finished.original) for p in named if finished.original(p.name)]
        )
        keys = _keys(job, (item.fingerprint(finished.original) for item in self._batch.items))
        missing = [i for i, key in enumerate(keys) if is_fresh or not self._reuse(finished, i, key)]
        remote = (
            ExecutorClient(self._pool, executor, self._assignment) if executor and missing else None
        )
        work = remote.work_on if remote else partial(work_on, self._pool, call=self._call)

        def job_for(position: int) -> None:
            if not self._admit():
                return
            assignment = replace(self._assignment, name=self._name(position))
            reads = (item := self._batch.items[position]).reads()
            report = work(assignment, item)
            child, is_again = report.child, keys[position] in finished.unexplained
            report = report.replace(
                **self._position_fields(position),
                key=keys[position],
                earlier=None if is_fresh else finished.spent_on_unfinished.get(keys[position]),
                trace=child.trace.replace(reads=child.trace.reads | reads),
                steps=tuple(s.model_copy(update={"refreshed": is_again}) for s in child.steps),
            )
            finished.add(report.child, totals(report.requests))
            self.children[position] = report.child
            self._pool.file(report, self._call, is_unseen=bool(remote))
            self._count(report)

        try:
            self._progress()
            self._pool.work(job_for, missing)
        finally:
            run.host.progress("Map", total, total, self._detail())
        if (done := sum(child.status == "done" for child in self.children.values())) == total:
            self.halt = None
        elif not (done or self.halt):
            self.halt = Stopped("failed", f"No item was finished. {self.children[0].message}")

    def digest(self) -> str:
        """Save the results, and return a summary of a few lines with the path of their file."""
        total, children = len(self._batch.items), dict(sorted(self.children.copy().items()))
        statuses: Counter[str] = Counter(child.status for child in children.values())
        counts = {**statuses, "not started": total - len(children)}
        reused = sum(child.reused for child in children.values())
        rows = [self._row(position, child) for position, child in children.items()]
        lines = [json.dumps(row, ensure_ascii=False, default=str) for row in rows]
        path = self._run.conversation.store.keep("".join(f"{line}\n" for line in lines), ".jsonl")
        failures = [line for line, row in zip(lines, rows, strict=True) if "message" in row]
        examples = dict.fromkeys(clip(line, 200) for line in [*lines[:SHOWN], *failures[:1]])
        said = ", ".join(f"{number:,} {status}" for status, number in counts.items() if number)
        heading = f"{total:,} items: {said or 'none'}."
        if reused:
            heading += f" {reused:,} came from an earlier run."
        if self.halt:
            heading += f" {self.halt}"
        return "\n".join(
            [
                heading,
                f"The results are in `{path}`, one JSON line for each item.",
                *(["```", *examples, "```"] if examples else []),
            ]
        )

    def _row(self, position: int, child: Child) -> Json:
        row = {"item": self._batch.labels[position], "status": child.status}
        if child.status != "done":
            return row | {"message": child.message}
        if schema := self._assignment.schema:
            return row | {"value": as_json(schema, child.value)}
        return row | {"text": child.text}

    def _name(self, position: int) -> str:
        return f"{self._prefix}item {position}"

    def _position_fields(self, position: int) -> Json:
        label = str(self._batch.labels[position])
        return {"position": position, "label": "" if label == str(position) else clip(label, 200)}

    def _job(self, named: list[str]) -> str:
        """Return the hash of all that shapes every answer.

        `named` holds the fingerprints of the files that the prompt mentions.
        """
        assignment, settings = self._assignment, worker_settings(self._run.settings)
        schema = assignment.schema.json_schema() if assignment.schema else None
        shaping = [getattr(settings, name) for name in SHAPING]
        return digest(json.dumps([assignment.task, schema, named, shaping]).encode())

    def _reuse(self, finished: FinishedItems, position: int, key: str) -> bool:
        if (child := finished.find(key)) is None or misfit(self._assignment.schema, child.value):
            return False
        now = {"name": self._name(position), "call": self._call, **self._position_fields(position)}
        child = child.model_copy(update=now | {"reused": True, "copied": True})
        self.children[position] = child = self._run.conversation.record(child)
        self._run.host.show_child(self._call, child.name, child)
        return True

    def _admit(self) -> bool:
        """Wait until the budget can finish one more item, and return whether to start it."""
        with self._changed:
            while self._under_way and not self.halt:
                ended = self._statuses.total()
                each = MARGIN * (self._dollars or 0) / ended if ended else FIRST_GUESS
                if not each or (self._under_way + 1) * each <= self._run.budget.left:
                    break
                self._run.check_stop()
                self._changed.wait(POLL)
            if self.halt is None:
                self._under_way += 1
            return self.halt is None

    def _count(self, report: SubagentReport) -> None:
        child, budget = report.child, self._run.budget
        with self._changed:
            self._under_way -= 1
            self._statuses[child.status] += 1
            if self._dollars is None or any(r.dollars is None for r in report.requests):
                self._dollars = None
            else:
                self._dollars += report.dollars
            self._progress()
            self._run.check_stop()
            if child.status == "budget":
                spent = f"${budget.spent:.2f} of the budget of ${budget.limit:g} (--budget)"
                self.halt = self.halt or Stopped("budget", f"Stopped with {spent} spent. {AGAIN}")
            elif self._is_hopeless(report):
                why = f"{HOPELESS} items in a row failed. {child.message} {AGAIN}"
                self.halt = self.halt or Stopped("failed", why)
            elif self._may_ask and self._statuses.total() >= SAMPLE and not self.halt:
                self._check_projection()
            self._changed.notify_all()

    def _is_hopeless(self, report: SubagentReport) -> bool:
        message = "" if report.requests else report.child.message
        previous, count = self._streak
        self._streak = (message, count + 1 if message == previous else 1)
        return bool(message) and self._streak[1] >= HOPELESS

    def _check_projection(self) -> None:
        """If the budget will not last, ask the user to raise it while the other workers wait."""
        budget, relay = self._run.budget, self._pool.relay
        to_do = len(self._batch.items) - len(self.children)
        still_to_pay = (self._projected() or 0) - (self._dollars or 0)
        if not to_do or still_to_pay * (1 - self._under_way / to_do) <= budget.left:
            return
        enough = math.ceil(100 * (budget.spent + MARGIN * still_to_pay + 2 * FIRST_GUESS)) / 100
        forecast = (
            f"All {len(self._batch.items):,} items will cost about ${self._projected():.2f}, "
            f"and the budget is ${budget.limit:g}."
        )
        if not relay.call(has_user):
            self._may_ask = False
            relay.post(partial(relay.host.notify, f"{forecast} The map stops when that is spent."))
        elif relay.call(partial(relay.host.confirm, f"{forecast} Raise it to ${enough:.2f}?")):
            budget.limit = enough
        else:
            self.halt = Stopped("budget", f"{forecast} Raise --budget. {AGAIN}")

    def _projected(self) -> float | None:
        if self._dollars is None or not (ended := self._statuses.total()):
            return None
        return self._dollars * (1 + (len(self._batch.items) - len(self.children)) / ended)

    def _progress(self) -> None:
        numbers = (len(self.children), len(self._batch.items), self._detail())
        self._pool.tell(partial(self._run.host.progress, "Map", *numbers))

    def _detail(self) -> str:
        parts = [f"{len(self.children):,} of {len(self._batch.items):,}"]
        if failed := self._statuses.total() - self._statuses["done"]:
            parts.append(f"{failed:,} not done")
        parts.append("cost unknown" if self._dollars is None else f"${self._dollars:.2f} so far")
        if projected := self._projected():
            parts.append(f"${projected:.2f} projected")
        return " · ".join(parts)


def _keys(job: str, fingerprints: Iterable[str]) -> list[str]:
    """Return a key for each item. Equal items are numbered, so that each gets its own answer."""
    counts: Counter[str] = Counter()
    keys = []
    for fingerprint in fingerprints:
        counts[fingerprint] += 1
        keys.append(digest(f"{job} {fingerprint} {counts[fingerprint]}".encode())[:32])
    return keys
