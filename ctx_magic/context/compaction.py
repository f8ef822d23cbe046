"""When to shrink old results to pointers, and how far.

Dead text costs a cache read on every turn. Dropping it costs one rewrite of the tail that follows
it, so it goes in bulk. If each result has g tokens and a rewrite costs k reads, then compacting
every n turns costs g·n/2 + 4·g·k/n reads a turn, since four results of the tail are written again.
That is least when the dead text is √(k/2) times the tail, and nearly as low for a good way beyond.
We wait for √k, because the rewrite is certain and the saving is not: the work may end soon, and the
model may need the text again.

Two things keep a model that compares documents from being starved. What it may still be using stays
whole: see `View.in_use_from`. And once it goes back for what was dropped, compaction backs off.
None comes while it is reading again, and reading several results again delays the next one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import sqrt

from ctx_magic.context import folding
from ctx_magic.context.exchange import can_shrink
from ctx_magic.context.limits import Limits
from ctx_magic.context.request import Prices
from ctx_magic.context.view import KEEP, ONE_HOUR, View
from ctx_magic.journal.events import Compaction

SMALL_PROMPT = 20_000
FULL = 0.92  # This share of the limit is full. The rest allows for notes and estimation error.
NEARLY_FULL = 0.6  # One turn's results can add three tenths of the limit.
BACK_OFF = 2  # A token that is read again is not dead, and suggests that one more is not.
PRICE_STEP = 2  # A price that is this many times higher for a long prompt is worth avoiding.
MAX_IMAGES = 60  # the API takes 100 on some models, and 32 MB in all
MAX_IMAGE_BYTES = 16_000_000
WARNING = (
    "The context is filling up, so even recent results may shrink. Write what you need of them "
    "as text before your next calls, which stays in sight."
)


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


def forecast(view: View, keep: int = KEEP, turns: int = 1) -> Forecast:
    """Estimate the effect of compacting all but the latest `keep` results and `turns` turns."""
    return _forecast_at(view, view.tail_start(keep, turns))


def _forecast_at(view: View, cut: int) -> Forecast:
    live = list(enumerate(view.exchanges[view.compacted :], view.compacted))
    before = sum(exchange.form(compact=False).size for _, exchange in live)
    after = [exchange.form(compact=i < cut, thinking=False).size for i, exchange in live]
    return Forecast(
        cut=cut,
        before=round((view.stable_size + before) * view.scale),
        after=round((view.stable_size + sum(after)) * view.scale),
        rewritten=round(sum(after[:-1]) * view.scale),
    )


def by_price(
    view: View, now: float, prices_at: Callable[[int], Prices], limits: Limits
) -> Compaction | None:
    """Return a compaction that saves money now, if there is one.

    `prices_at` gives the prices for a prompt of some size.
    """
    if folding.is_due(view, now):
        return forecast(view, keep=0).because("finished cells were folded after a pause")
    if view.exchanges[-1].rereads:
        return None
    plan = _forecast_at(view, view.in_use_from())
    shrinking = (o for e in view.exchanges[view.compacted : plan.cut] for o in e.observations)
    if plan.before < min(SMALL_PROMPT, limits.prompt // 2) or not any(map(can_shrink, shrinking)):
        return None
    prices = prices_at(view.tokens)
    if folding.lifetime(view, now) == ONE_HOUR:
        prices = replace(prices, write=prices.write_1h)
    if view.expired(now) or view.breaks:
        reason, rewritten, rewritten_next = "the cache was lost anyway", 0, 0
    elif prices.output > PRICE_STEP * prices_at(plan.after).output:  # one turn repays the rewrite
        reason, rewritten, rewritten_next = "a longer prompt has a higher price", 0, 0
    else:
        reason, rewritten = "old results cost more than a rewrite", plan.rewritten
        # One more turn pushes the oldest out of the tail, and the latest is then cached too.
        after_next = _forecast_at(view, view.in_use_from(KEEP - 1)).after
        rewritten_next = after_next - round(view.stable_size * view.scale)
    dead = plan.freed - _still_wanted(view)
    return plan.because(reason) if pays(dead, rewritten, rewritten_next, prices) else None


def _still_wanted(view: View) -> int:
    """Estimate the old tokens that the model still wants, from what it has read again.

    One look back is ordinary, and says nothing of the other results.
    """
    sizes = [size for exchange in view.exchanges[view.compacted :] for size in exchange.rereads]
    return round(BACK_OFF * sum(sizes) * view.scale) if len(sizes) > 1 else 0


def when_full(view: View, keep: int, limits: Limits) -> Forecast:
    """Return the compaction that keeps `keep` results, and as many turns as leave room to work."""
    plans = [forecast(view, keep, turns) for turns in range(max(1, keep), 0, -1)]
    return next((plan for plan in plans if plan.after <= limits.prompt // 2), plans[-1])


def warning(view: View, limits: Limits) -> str:
    """Return a warning if one more turn could fill the context, or else "".

    A full context shrinks results that are still in use. The warning is given once between one
    compaction and the next.
    """
    live = view.exchanges[view.compacted :]
    if view.tokens < NEARLY_FULL * limits.prompt:
        return ""
    return "" if any(text.text == WARNING for e in live for text in e.texts) else WARNING


def is_full(view: View, limits: Limits, *, has_margin: bool = True) -> bool:
    """Whether the next request is near the limit on tokens, or over a limit on images.

    The size of the latest results is only estimated. `has_margin` adds an allowance for that.
    """
    size = view.tokens if has_margin else view.tokens - view.unmeasured_margin
    live = view.exchanges[view.compacted :]
    images = [len(i.data) for exchange in live for o in exchange.observations for i in o.images]
    return size > FULL * limits.prompt or len(images) > MAX_IMAGES or sum(images) > MAX_IMAGE_BYTES
