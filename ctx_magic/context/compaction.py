"""When to shrink old results to pointers, and how far.

Dead text costs a cache read on every turn. Dropping it costs one rewrite of the tail that follows
it, so it goes in bulk. If each result has g tokens and a rewrite costs k reads, then compacting
every n turns costs g·n/2 + 4·g·k/n reads a turn, since four results of the tail are written again.
That is least when the dead text is √(k/2) times the tail, and nearly as low for a good way beyond.
We wait for √k, because the rewrite is certain and the saving is not: the work may end soon, and the
model may need the text again.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import sqrt

from ctx_magic.context.exchange import can_shrink
from ctx_magic.context.request import Limits, Prices
from ctx_magic.context.view import View
from ctx_magic.journal.events import Compaction

KEEP = 5  # the latest results, which stay whole
SMALL_PROMPT = 20_000
FULL = 0.92  # This share of the limit is full. The rest allows for notes and estimation error.
MAX_IMAGES = 60  # the API takes 100 on some models, and 32 MB in all
MAX_IMAGE_BYTES = 16_000_000


@dataclass(frozen=True)
class Forecast:
    """What compacting the first `cut` exchanges would do, in tokens."""

    cut: int
    before: int
    after: int
    rewritten: int  # cached now, and to be written again

    @property
    def freed(self) -> int:
        return self.before - self.after

    def because(self, reason: str) -> Compaction:
        """Return the event that carries out this compaction, with the given reason."""
        return Compaction(cut=self.cut, reason=reason, freed=self.freed)


def pays(freed: int, rewritten: int, rewritten_next: int, prices: Prices) -> bool:
    """Whether compacting now saves money.

    It must free enough tokens, and waiting a turn for a smaller rewrite must not be cheaper.
    """
    if not prices.read:
        return False
    k = max(0, prices.write - prices.read) / prices.read
    return freed >= rewritten * sqrt(k) and freed >= (rewritten - rewritten_next) * k


def tail_start(view: View, keep: int = KEEP) -> int:
    """Return the index of the first exchange that must stay whole to keep `keep` results.

    The latest exchange always stays whole, because the model has yet to see its results.
    """
    cut = len(view.exchanges) - 1
    kept = len(view.exchanges[cut].observations)
    while cut > 0 and kept < keep:
        cut -= 1
        kept += len(view.exchanges[cut].observations)
    return cut


def forecast(view: View, keep: int = KEEP) -> Forecast:
    """Estimate the effect of compacting all but the latest `keep` results."""
    cut = max(view.compacted, tail_start(view, keep))
    live = list(enumerate(view.exchanges[view.compacted :], view.compacted))
    before = sum(exchange.form(compact=False).size for _, exchange in live)
    after = [exchange.form(compact=i < cut, thinking=False).size for i, exchange in live]
    return Forecast(
        cut=cut,
        before=round((view.stable_size + before) * view.scale),
        after=round((view.stable_size + sum(after)) * view.scale),
        rewritten=round(sum(after[:-1]) * view.scale),
    )


def by_price(view: View, now: float, prices: Prices, limits: Limits) -> Compaction | None:
    """Return a compaction that saves money now, if there is one."""
    plan = forecast(view)
    shrinking = (o for e in view.exchanges[view.compacted : plan.cut] for o in e.observations)
    if plan.before < min(SMALL_PROMPT, limits.prompt // 2) or not any(map(can_shrink, shrinking)):
        return None
    if view.expired(now) or view.breaks:
        return plan.because("the cache was lost anyway")
    # One more result pushes the oldest out of the tail, and the latest is then cached too.
    rewritten_next = forecast(view, KEEP - 1).after - round(view.stable_size * view.scale)
    if pays(plan.freed, plan.rewritten, rewritten_next, prices):
        return plan.because("old results cost more than a rewrite")
    return None


def is_full(view: View, limits: Limits) -> bool:
    """Whether the next request is near the limit on tokens, or over a limit on images."""
    live = view.exchanges[view.compacted :]
    images = [len(i.data) for exchange in live for o in exchange.observations for i in o.images]
    return (
        view.sizes().total() * view.scale > FULL * limits.prompt
        or len(images) > MAX_IMAGES
        or sum(images) > MAX_IMAGE_BYTES
    )
