"""What a pause between cells does to the context, and how long the cache lasts.

Once the user has paused, the cache keeps for an hour whatever is likely to outlast the next pause.
Bulky results are not. They are cached for five minutes, which is cheaper, so a quick follow-up
finds them whole. After a longer pause they are lost from the cache in any case, and the finished
cells are folded: their results shrink to pointers, and only that short history is written again.
"""

from __future__ import annotations

from ctx_magic.context.view import FIVE_MINUTES, ONE_HOUR, View

GOING_BACK = 5_000  # Two more turns cost about as much as this many tokens of prompt.


def is_bulky(view: View) -> bool:
    """Whether folding would free more than it keeps, even if the model then has to go back.

    What is kept is written twice, first for five minutes and then for an hour. What the model has
    had to read again counts as kept.
    """
    live = view.exchanges[view.compacted :]
    whole = sum(exchange.form(compact=False).size for exchange in live)
    kept = sum(e.form(compact=True).size + sum(e.rereads) for e in live)
    return whole - kept > kept + GOING_BACK


def is_due(view: View, now: float) -> bool:
    """Whether the finished cells should be folded before a new one starts."""
    has_rested = view.finished is not None and now - view.finished > FIVE_MINUTES
    return has_rested and view.expired(now) and is_bulky(view)


def lifetime(view: View, now: float) -> int:
    """Return the seconds for which the next request should cache what follows the last reduction.

    The choice can turn to an hour only when all of that has to be written anew.
    """
    can_last = view.lifetime == ONE_HOUR or view.expired(now) or bool(view.breaks)
    return ONE_HOUR if can_last and view.has_paused(now) and not is_bulky(view) else FIVE_MINUTES
