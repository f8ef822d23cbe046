"""Where each token and dollar went, and why the cache missed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ctx_magic.context.view import View
from ctx_magic.journal.events import Compaction, Event, Json, Reply, Summary

KINDS = ("system", "tools", "user", "notes", "replies", "thinking", "results", "errors", "images")
NEARLY_ALL = 0.98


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
    if not causes and usage.read >= NEARLY_ALL * previous.usage.held:
        return ""
    if view.last and view.expired(reply.sent):
        causes.insert(0, f"expired after {(reply.sent - view.last.sent) / 60:.0f} minutes")
    if not causes and previous.usage.prompt < shortest_cached:
        causes = [f"this model caches no prompt under {shortest_cached:,} tokens"]
    return "; ".join(causes) or reply.miss or "the prefix was unchanged, but the server had lost it"


def turns(events: Iterable[Event]) -> list[Json]:
    """Return one flat record for each request. None stands for an unknown value."""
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
                    "hit_rate": _share(usage.read, usage.prompt),
                    "dollars": event.dollars,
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


@dataclass(frozen=True)
class Totals:
    """The turns, cost and cache use of some events. None stands for an unknown value."""

    turns: int
    dollars: float | None
    saved: float | None
    hit_rate: float | None


def totals(events: Iterable[Event]) -> Totals:
    replies = [event for event in events if isinstance(event, Reply) and not event.copied]
    read = _sum(reply.usage.read for reply in replies)
    return Totals(
        turns=sum(reply.purpose in ("turn", "sub-agent") for reply in replies),
        dollars=_sum(reply.dollars for reply in replies),
        saved=_sum(map(_saved, replies)),
        hit_rate=_share(read, sum(reply.usage.prompt for reply in replies)),
    )


def _saved(reply: Reply) -> float | None:
    if reply.dollars is None or reply.dollars_uncached is None:
        return None
    return reply.dollars_uncached - reply.dollars


def _share(part: float | None, whole: int) -> float | None:
    return None if part is None or not whole else part / whole


def _sum(values: Iterable[float | None]) -> float | None:
    """Return the sum, or None if any value is unknown."""
    listed = list(values)
    return None if None in listed else sum(filter(None, listed))
