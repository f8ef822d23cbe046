"""The list of results that a map returns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter

from ctx_magic.context import statistics
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Child, Event, Json, Reply
from ctx_magic.loop.result import Result
from ctx_magic.tools.answers import validated

OWN_COLUMNS = ("status", "message")


class Results(list[Result]):
    """A `Result` for each item, in the items' order."""

    def __init__(self, whole: Result, labels: Any, schema: TypeAdapter[Any] | None) -> None:
        """An item that the map never started has the status of the map itself."""
        unstarted = Result(whole.status, message=f"Not started. {whole.message}")
        parts = dict(_parts(whole, schema))
        super().__init__(parts.get(position, unstarted) for position in range(len(labels)))
        self._labels, self._has_values = labels, schema is not None

    @property
    def cost(self) -> float | None:
        """Dollars for all the items, or None if the model's prices are unknown."""
        costs = [result.cost for result in self]
        return None if None in costs else sum(filter(None, costs))

    @property
    def stale(self) -> list[str]:
        """What has changed since any kept item was answered."""
        return list(dict.fromkeys(change for result in self for change in result.stale))

    @property
    def unchecked(self) -> list[str]:
        """What the replay of any item could not check."""
        return list(dict.fromkeys(gap for result in self for gap in result.unchecked))

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each item: its value's fields, status and message.

        Its index is the mapped table's own, or the files' names.
        """
        try:
            import pandas
        except ImportError:
            raise AgentError("to_frame needs pandas: pip install pandas") from None
        rows = [self._row(result) for result in self]
        frame = pandas.DataFrame(rows, index=self._labels)
        for name in frame.select_dtypes("float"):  # a gap or a float turns integers into floats
            values = [row.get(name) for row in rows]
            if exact := _exact_type(values):
                frame[name] = pandas.Series(values, index=frame.index, dtype=exact)
        for name in OWN_COLUMNS:  # the schema's own fields keep their names
            frame[f"run_{name}" if name in frame else name] = [getattr(r, name) for r in self]
        return frame

    def _row(self, result: Result) -> Json:
        value = result.value
        if result.status != "done":
            return {}
        if is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if not isinstance(value, dict | BaseModel):
            return {"value": value} if self._has_values else {"text": result.text}
        return dict(value)


def _exact_type(values: list[Any]) -> str | None:
    """Return a column type that keeps these integers exact, or None if floats will do."""
    whole = [abs(value) for value in values if isinstance(value, int)]
    if whole and len(whole) + values.count(None) == len(values):
        return "Int64" if max(whole) < 2**63 else "object"
    return "object" if max(whole, default=0) > 2**53 else None


def _parts(whole: Result, schema: TypeAdapter[Any] | None) -> Iterator[tuple[int, Result]]:
    """Yield each item's position and result.

    In the journal, a worker's requests come just before its `Child` event.
    """
    requests: list[Event] = []
    has_sent = bool(whole.turns) and not whole.replayed
    for event in whole.events:
        if isinstance(event, Reply):
            requests.append(event)
        elif isinstance(event, Child) and event.position is not None:
            has_value = event.status == "done"
            result = Result(
                status=event.status,
                text=event.text,
                value=validated(schema, event.value) if schema and has_value else None,
                cost=statistics.totals([*requests, event]).dollars if has_sent else 0.0,
                message=event.message,
                turns=statistics.turns(requests),
                citations=list(event.citations),
                replayed=whole.replayed or event.reused,
                stale=whole.stale if whole.replayed else list(event.stale),
                unchecked=whole.unchecked if whole.replayed else list(event.unchecked),
            )
            yield event.position, result
            requests = []
