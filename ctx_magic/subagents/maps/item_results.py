"""Reads the result of each item from the events of a map."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.context import statistics
from ctx_magic.journal.events import Child, Event, Reply
from ctx_magic.loop.result import Result
from ctx_magic.subagents.maps import item_numbers
from ctx_magic.tools.answers import validated


def item_results(whole: Result, schema: TypeAdapter[Any] | None) -> Iterator[tuple[Child, Result]]:
    """Yield each item's `Child` event and its result, given the result of the whole map.

    An item that an audit redid is yielded twice, the second time with the cost of both tries. In
    the journal, a worker's requests come just before its `Child` event.
    """
    requests: list[Event] = []
    paid: defaultdict[int, list[Event]] = defaultdict(list)
    done: dict[int, Child] = {}
    has_sent = bool(whole.turns) and not whole.replayed
    for event in whole.events:
        if isinstance(event, Reply):
            requests.append(event)
        elif isinstance(event, Child) and (position := event.position) is not None:
            paid[position] += [*requests, event]
            if event.status == "done":
                done[position] = event
            child, requests = done.get(position, event), []
            has_value = schema and child.status == "done"
            yield (
                child,
                Result(
                    status=child.status,
                    text=child.text,
                    value=validated(schema, child.value) if schema and has_value else None,
                    cost=statistics.totals(paid[position]).dollars if has_sent else 0.0,
                    message=child.message,
                    turns=statistics.turns([e for e in paid[position] if isinstance(e, Reply)]),
                    citations=list(child.citations),
                    evidence=dict(child.evidence),
                    numbers=item_numbers.stored(child),
                    replayed=whole.replayed or child.reused,
                    stale=whole.stale if whole.replayed else list(child.stale),
                    unchecked=whole.unchecked if whole.replayed else list(child.unchecked),
                ),
            )
