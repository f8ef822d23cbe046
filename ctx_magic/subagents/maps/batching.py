"""Runs a map's workers in rounds, with one batch of requests between each round and the next.

No thread waits for a batch. A worker stops at its request, and later goes on from its own journal,
in this process or another. So a restart is only a longer wait between two rounds.
"""

from __future__ import annotations

import json
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Reply
from ctx_magic.loop.budget import Budget, charge
from ctx_magic.loop.run import Run, Stopped
from ctx_magic.models import batches
from ctx_magic.models.base import Transient
from ctx_magic.models.batches import BatchApi, Gone, Rejected, Unanswered
from ctx_magic.subagents.child import Assignment, store_name
from ctx_magic.subagents.maps.batched_model import BatchedModel, Deferred
from ctx_magic.subagents.maps.forecast import BATCH_PRICE
from ctx_magic.subagents.maps.open_batches import OpenBatch, OpenBatches
from ctx_magic.subagents.maps.pace import AGAIN
from ctx_magic.subagents.pool import Pool
from ctx_magic.workspace.waiting import pause

FIRST_WAIT, MAX_WAIT = 0.5, 30.0  # seconds between two looks at a batch
SUBMISSIONS = 3  # of one request that expires or meets an overloaded server
CLOCK_ERROR = 24 * 3600  # seconds by which this machine's clock may differ from the server's
NOTE = "Your Python starts anew on each turn: files last, and variables do not."
LEFT_RUNNING = "The batch goes on at the provider. Run the map again to collect it."


class BatchRounds:
    """Runs the workers of a map in rounds, and sends each round's requests as batches.

    `assignments` holds each item's assignment under the item's key. `work` runs one worker and
    records its report.
    """

    def __init__(
        self,
        run: Run,
        state: OpenBatches,
        assignments: dict[str, Assignment],
        work: Callable[[Pool, str, Assignment], None],
    ) -> None:
        self._run, self._state, self._assignments, self._work = run, state, assignments, work
        self._api = BatchApi(Pool(run).worker_model())
        self._answers: dict[str, Reply | AgentError] = {}  # by the request's name
        self._queue: dict[str, Deferred] = {}  # by the item's key
        self._unfinished = set(assignments)
        self._submitted: Counter[str] = Counter()  # the names of the requests that this run sent
        self._has_warned = False

    def run(self) -> None:
        """Go on until every item has ended. Raise `Stopped` if the budget allows no request."""
        ready = list(self._assignments)
        try:
            while True:
                for batch in self._state.holding(self._unfinished):
                    self._collect(batch)
                self._advance(ready)
                if not self._queue:
                    return
                ready = self._submit_affordable()
        except KeyboardInterrupt:
            self._leave()
            raise

    def _advance(self, keys: list[str]) -> None:
        """Run these items' workers, until each has ended or has another request."""
        pool, home = Pool(self._run), self._run.conversation.store

        def job(key: str) -> None:
            assignment = self._assignments[key]
            store = self._state.workers.setdefault(key, store_name(home, assignment.name))
            role = f"{assignment.role} {NOTE}"
            try:
                self._work(pool, key, replace(assignment, role=role, store=store, prepare=prepare))
                self._unfinished.remove(key)
            except Deferred as request:
                self._queue[key] = request.with_traceback(None)

        def prepare(run: Run) -> None:
            # The map's budget binds when a batch is submitted. By now, the reply is paid for.
            run.model, run.budget = BatchedModel(self._api, run, self._answers), Budget(math.inf)
            # A compaction timed by the cache would change the history under a reply on its way.
            run.settings = run.settings.replace(compaction="full", errors="kept")

        pool.work(job, keys)
        self._state.collected(set(keys), set(keys) - self._unfinished)

    def _submit_affordable(self) -> list[str]:
        """Submit the requests whose highest cost the budget covers, and return their keys."""
        budget, keys, reserved = self._run.budget, [], 0.0
        for key, request in self._queue.items():
            if reserved + request.dollars <= budget.left:
                keys.append(key)
                reserved += request.dollars
        if not keys:
            spent = f"${budget.spent:.2f} of the budget of ${budget.limit:g} (--budget)"
            raise Stopped("budget", f"Stopped with {spent} spent. {AGAIN}")
        if len(keys) < len(self._queue) and not self._has_warned:
            self._has_warned = True
            enough = math.ceil(budget.spent + sum(each.dollars for each in self._queue.values()))
            self._run.host.notify(
                f"The budget covers the longest possible replies to {len(keys):,} of "
                f"{len(self._queue):,} requests, so they go in one batch after another. "
                f"With --budget {enough} they would go at once."
            )
        part: dict[str, Deferred] = {}
        size = 0
        for key in keys:
            length = len(json.dumps((request := self._queue.pop(key)).parameters))
            if part and (len(part) == batches.MAX_REQUESTS or size + length > batches.MAX_BYTES):
                self._submit(part)
                part, size = {}, 0
            part[key], size = request, size + length
        self._submit(part)
        return keys

    def _submit(self, requests: dict[str, Deferred]) -> None:
        self._run.check_stop()
        keys = {request.name: key for key, request in requests.items()}
        self._state.batches.append(batch := OpenBatch(time=time.time(), size=len(keys), keys=keys))
        self._state.save()
        self._submitted.update(list(keys))
        try:
            batch.id = self._api.submit({each.name: each.parameters for each in requests.values()})
        except (Rejected, Transient) as error:
            if isinstance(error, Rejected) or error.throttled:
                self._state.collected(requests, ())
                raise AgentError(f"The batch was not accepted. {error}") from None
            self._run.host.notify(f"{error} Looking whether the batch has arrived.")
            return
        self._state.save()
        self._run.host.notify(
            f"Submitted {batch.id}, with {batch.size:,} requests. Most batches end within an hour. "
            "You may close the notebook, and run this again later to collect it."
        )

    def _collect(self, batch: OpenBatch) -> None:
        """Wait for a batch, keep its replies for the workers, and charge them to the budget.

        A request that got no reply becomes an error if it is invalid or has been tried often
        enough. Otherwise its worker will submit it again.
        """
        try:
            results = self._results(batch.id, batch.size) if batch.id else self._search(batch)
        except Gone:
            raise AgentError(
                f"The provider no longer has {batch.id}, or this key cannot see it. "
                f"To submit its requests again, delete {self._state.name}."
            ) from None
        for name in batch.keys:
            result = results.get(name, Unanswered("lost", "Its batch did not reach the server."))
            tries = self._submitted[name]
            if isinstance(result, Reply):
                self._answers[name] = result
                if tries:  # An earlier run's batch was under that run's budget.
                    listed = self._api.model.dollars(result.usage)
                    self._run.budget.spend(BATCH_PRICE * charge(result.usage, listed))
            elif result.kind == "invalid" or tries >= (
                1 if result.kind == "canceled" else SUBMISSIONS
            ):
                self._answers[name] = AgentError(result.message)

    def _search(self, batch: OpenBatch) -> dict[str, Reply | Unanswered]:
        """Look at the provider for a batch whose id never came back, and return its results.

        The id is saved if the batch is found. If it is not, the result is empty.
        """
        try:
            candidates = self._api.made_since(batch.time - CLOCK_ERROR, batch.size)
        except AgentError as error:
            raise AgentError(
                f"A batch may have been submitted, and the provider's list could not be read. "
                f"{error} Run this again, or delete {self._state.name} to submit it anew."
            ) from None
        for candidate in candidates:
            results = self._results(candidate, batch.size)
            if any(isinstance(results.get(name), Reply) for name in batch.keys):
                batch.id = candidate
                self._state.save()
                return results
        return {}

    def _results(self, batch: str, size: int) -> dict[str, Reply | Unanswered]:
        """Wait until a batch has ended, through any network outage, and return its results."""
        host, wait, left = self._run.host, FIRST_WAIT, size
        try:
            while True:
                try:
                    if (open_requests := self._api.open_requests(batch)) is None:
                        return self._api.results(batch)
                    left, detail = open_requests, f"{batch}: {open_requests:,} under way"
                except Transient as fault:
                    detail = f"{fault} Still trying."
                host.progress("Batch", min(size - left, size - 1), size, detail)
                pause(wait, self._run.stop)
                self._run.check_stop()
                wait = min(1.5 * wait, MAX_WAIT)
        finally:
            host.progress("Batch", size, size)

    def _leave(self) -> None:
        """Cancel the open batches if the user pressed Stop, and otherwise leave them running.

        Jupyter also interrupts a kernel before a restart, which must not cancel hours of waiting.
        The Stop button sets the stop flag just after it interrupts, so this waits briefly for that
        flag.
        """
        if not (waiting := [b.id for b in self._state.holding(self._unfinished) if b.id]):
            return
        notice = LEFT_RUNNING
        if self._run.stop.wait(0.2):
            with suppress(AgentError):
                for batch in waiting:
                    self._api.cancel(batch)
                notice = "The batch is cancelled. Run the map again to collect what it had done."
        self._run.host.notify(notice)
