"""Admits a map's items as its budget allows, and shows how far it has come."""

from __future__ import annotations

import math
import threading
from collections import Counter
from functools import partial

from ctx_magic.loop.console import has_user
from ctx_magic.loop.run import Stopped
from ctx_magic.subagents.pool import Pool
from ctx_magic.subagents.relay import POLL
from ctx_magic.subagents.report import SubagentReport

FIRST_GUESS = 0.05  # dollars for an item, until one has ended
SAMPLE = 3  # items, from which the cost is projected
HOPELESS = 20  # items in a row that fail alike before any reply, as with a wrong key
MARGIN = 1.25
AGAIN = "Run it again to do the rest: finished items are kept."


class Pace:
    """Decides when a map may start another item, and shows its progress and cost.

    It covers one pass over `total` items, of which `reused` already have an answer.
    """

    def __init__(self, pool: Pool, label: str, total: int, reused: int) -> None:
        self._pool, self._run, self._label = pool, pool.run, label
        self._total, self._reused = total, reused
        self.halt: Stopped | None = None  # why no more items are started
        self._changed = threading.Condition()  # guards all below
        self._statuses: Counter[str] = Counter()  # of the items that this run has paid for
        self._dollars: float | None = 0.0
        self._under_way = 0
        self._may_ask = True
        self._streak = ("", 0)  # the last failure's message, and how often in a row it has come

    @property
    def _ended(self) -> int:
        return self._reused + self._statuses.total()

    def admit(self) -> bool:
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

    def count(self, report: SubagentReport, pool: Pool) -> None:
        """Add an ended item to the counts and the cost, and show the progress through `pool`."""
        with self._changed:
            self._statuses[report.child.status] += 1
            if self._dollars is None or any(r.dollars is None for r in report.requests):
                self._dollars = None
            else:
                self._dollars += report.dollars
            self.show(pool)

    def release(self, report: SubagentReport) -> None:
        """Note that an admitted item has ended, and wake the threads that wait in `admit`.

        This sets `halt` if the budget is spent or many items in a row have failed alike. It may
        also ask the user to raise the budget.
        """
        child, budget = report.child, self._run.budget
        with self._changed:
            self._under_way -= 1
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

    def show(self, pool: Pool) -> None:
        numbers = (self._ended, self._total, self._detail())
        pool.tell(partial(self._run.host.progress, self._label, *numbers))

    def end(self) -> None:
        self._run.host.progress(self._label, self._total, self._total, self._detail())

    def _is_hopeless(self, report: SubagentReport) -> bool:
        message = "" if report.requests else report.child.message
        previous, count = self._streak
        self._streak = (message, count + 1 if message == previous else 1)
        return bool(message) and self._streak[1] >= HOPELESS

    def _check_projection(self) -> None:
        """If the budget will not last, ask the user to raise it while the other workers wait.

        A refusal halts the map. With no user, give one warning and go on until the budget is spent.
        """
        budget, relay = self._run.budget, self._pool.relay
        to_do = self._total - self._ended
        still_to_pay = (self._projected() or 0) - (self._dollars or 0)
        if not to_do or still_to_pay * (1 - self._under_way / to_do) <= budget.left:
            return
        enough = math.ceil(100 * (budget.spent + MARGIN * still_to_pay + 2 * FIRST_GUESS)) / 100
        forecast = (
            f"All {self._total:,} items will cost about ${self._projected():.2f}, "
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
        return self._dollars * (1 + (self._total - self._ended) / ended)

    def _detail(self) -> str:
        parts = [f"{self._ended:,} of {self._total:,}"]
        if failed := self._statuses.total() - self._statuses["done"]:
            parts.append(f"{failed:,} not done")
        parts.append("cost unknown" if self._dollars is None else f"${self._dollars:.2f} so far")
        if projected := self._projected():
            parts.append(f"${projected:.2f} projected")
        return " · ".join(parts)
