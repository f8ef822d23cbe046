"""Picking a bar in the chart of a finished cell. One widget serves all of a kernel's cells."""

from __future__ import annotations

from functools import cache
from itertools import count

from markupsafe import Markup

from ctx_magic.context.statistics import Totals
from ctx_magic.journal.events import Event, Json
from ctx_magic.loop.conversation import Conversation
from ctx_magic.notebook.widgets.base import LiveWidget
from ctx_magic.notebook.widgets.dashboard import Dashboard


class FinishedCharts:
    """The finished runs of this kernel, and the one in which a request is being inspected."""

    def __init__(self) -> None:
        self._runs: dict[str, tuple[Conversation, list[Event], Totals]] = {}
        self._numbers = count()
        self._picked: tuple[str, Dashboard] | None = None
        self._widget = LiveWidget("bars", self._parts, self._hear)

    def mount(
        self, conversation: Conversation, requests: list[Event], summed: Totals, chart: Markup
    ) -> Markup:
        """Return the chart in an element that takes clicks for as long as the kernel lives."""
        run = str(next(self._numbers))
        self._runs[run] = (conversation, requests, summed)
        return self._widget.mount(chart, run)

    def _parts(self) -> Json:
        if self._picked is None:
            return {}
        run, dashboard = self._picked
        parts = dashboard.cache(*self._runs[run][1:])
        return {f"{run} {name}": part for name, part in parts.items() if name != "chart"}

    def _hear(self, action: Json) -> None:
        if (run := action.get("run", "")) not in self._runs:
            return
        if self._picked is None or self._picked[0] != run:
            self._picked = (run, Dashboard(self._runs[run][0], has_budget=True))
        self._picked[1].hear(action)


@cache
def finished_charts() -> FinishedCharts:
    return FinishedCharts()
