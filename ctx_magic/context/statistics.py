"""Where each token and dollar went, and why the cache missed."""

from __future__ import annotations

from collections.abc import Iterable

from ctx_magic.context.view import View
from ctx_magic.journal.events import Child, Compaction, Event, Json, Prompt, Reply, Summary
from ctx_magic.journal.events import Totals as Totals

KINDS = ("system", "tools", "user", "notes", "replies", "thinking", "results", "errors", "images")
NEARLY_ALL = 0.98
CACHE_BLOCK = 128  # Some servers cache only whole blocks of this many tokens.


def miss_cause(view: View, reply: Reply, shortest_cached: int) -> str:
    """Return why the previous request was not read whole from the cache, or "" if it was.

    `reply.miss` holds the provider's own diagnosis, if it gave one.
    """
    usage, previous = reply.usage, view.last_turn
    if usage.read is None or usage.read >= usage.prompt:
        return ""
    if previous is None:
        return "" if usage.read else "first request"
    causes = list(dict.fromkeys(view.breaks))
    held = previous.usage.held
    is_whole = usage.read >= NEARLY_ALL * held or usage.read >= max(1, held - CACHE_BLOCK)
    if not causes and is_whole:
        return ""
    if view.last and view.expired(reply.sent):
        causes.insert(0, f"expired after {(reply.sent - view.last.sent) / 60:.0f} minutes")
    if not causes and previous.usage.prompt < shortest_cached:
        causes = [f"this model caches no prompt under {shortest_cached:,} tokens"]
    return "; ".join(causes) or reply.miss or "the prefix was unchanged, but the server had lost it"


def turns(events: Iterable[Event]) -> list[Json]:
    """Return one flat record for each request. None stands for an unknown value.

    `purpose` is turn, summary, keep-alive, search, sub-agent, discarded (an unusable reply) or
    lost (a dead Dask worker's). `prompt`, `read`, `written`, `uncached`, `output` and `freed` are
    tokens, and each `size_…` is an estimate of them. `dollars` is the cost at list prices, `saved`
    what the cache saved, and `miss` why it missed. `first_token` is in seconds. `reduction` names
    any compaction or summary before the request.
    """
    records: list[Json] = []
    reductions: list[Compaction | Summary] = []
    for event in events:
        if isinstance(event, Compaction | Summary):
            reductions.append(event)
        elif isinstance(event, Reply) and not event.copied:
            usage = event.usage
            records.append(
                {
                    "request": len(records) + 1,
                    "event": event.id,
                    "purpose": event.purpose,
                    "agent": event.agent,
                    "model": event.model,
                    "calls": ", ".join(call.name for call in event.calls),
                    "prompt": usage.prompt,
                    "read": usage.read,
                    "written": usage.written,
                    "uncached": usage.uncached,
                    "output": usage.output,
                    "hit_rate": _totals_of(event).hit_rate,
                    "dollars": event.dollars,
                    "estimated": _is_estimated(event),
                    "saved": _saved(event),
                    "first_token": event.first_token,
                    "miss": event.miss,
                    "reduction": ", ".join(dict.fromkeys(r.kind for r in reductions)),
                    "freed": sum(reduction.freed for reduction in reductions),
                    **{f"size_{kind}": event.sizes.get(kind, 0) for kind in KINDS},
                }
            )
            reductions = []
    return records


class Ledger:
    """Adds up what events cost. Every view of cost is made by this class.

    A continued run and an item of a map carry what was spent on them before. That is counted
    unless the ledger has seen the earlier part itself. A copied request cost nothing.
    """

    def __init__(self) -> None:
        self.own = Totals()  # of the requests among the events
        self._earlier = Totals()
        self._has_prompt = False
        self._items: set[str] = set()

    def add(self, event: Event) -> None:
        if isinstance(event, Reply) and not event.copied:
            self.own += _totals_of(event)
        elif isinstance(event, Prompt):
            if event.earlier and not (self._has_prompt or event.copied):
                self._earlier += event.earlier
            self._has_prompt = True
        elif isinstance(event, Child):
            if event.earlier and event.key not in self._items:
                self._earlier += event.earlier
            self._items.add(event.key)

    @property
    def totals(self) -> Totals:
        return self.own + self._earlier


def totals(events: Iterable[Event]) -> Totals:
    ledger = Ledger()
    for event in events:
        ledger.add(event)
    return ledger.totals


def run_totals(branch: list[Event]) -> Totals:
    """Return the totals of a branch's last run, with the runs that it continues."""
    openings = [i for i, e in enumerate(branch) if isinstance(e, Prompt) and not e.continues]
    return totals(branch[max(openings, default=0) :])


def _totals_of(reply: Reply) -> Totals:
    return Totals(
        dollars=reply.dollars,
        saved=_saved(reply),
        turns=int(reply.purpose in ("turn", "sub-agent")),
        prompt=reply.usage.prompt,
        read=reply.usage.read,
        estimated=_is_estimated(reply),
    )


def _is_estimated(reply: Reply) -> bool:
    return reply.estimated or reply.purpose == "lost"


def _saved(reply: Reply) -> float | None:
    if reply.dollars is None or reply.dollars_uncached is None:
        return None
    return reply.dollars_uncached - reply.dollars
