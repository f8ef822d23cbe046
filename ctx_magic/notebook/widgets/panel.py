"""`%agent panel`: all the page's cells, and the controls of whichever cell is running."""

from __future__ import annotations

from typing import Any, ClassVar

from ctx_magic.context.statistics import totals
from ctx_magic.history.cells import AgentCells
from ctx_magic.journal.events import Json
from ctx_magic.notebook import ratings
from ctx_magic.notebook.display_slot import DisplaySlot
from ctx_magic.notebook.views import static
from ctx_magic.notebook.views.escaping import as_html
from ctx_magic.notebook.views.markup import footer
from ctx_magic.notebook.widgets import stars
from ctx_magic.notebook.widgets.adjustments import Inbox, adjust
from ctx_magic.notebook.widgets.base import LiveWidget
from ctx_magic.notebook.widgets.dashboard import Dashboard
from ctx_magic.notebook.widgets.running_cell import WHEN, RunningCell
from ctx_magic.settings import AgentSettings


def overview(cells: AgentCells) -> Json:
    """Return the panel as it is saved in the notebook."""
    return static.overview(cells.agent.conversation, [event for _, event in cells.page_events()])


class Panel:
    """The open panel. Opening another turns this one into static HTML."""

    current: ClassVar[Panel | None] = None

    def __init__(self, kernel: Any, cells: AgentCells, settings: AgentSettings) -> None:
        old, Panel.current = Panel.current, self
        self.inbox: Inbox = old.inbox if old else Inbox()
        if old:
            old.close()
        self.running: RunningCell | None = None
        self._cells, self._settings = cells, settings
        self._dashboard = Dashboard(cells.agent.conversation, has_budget=False)
        self._slot = DisplaySlot(kernel)
        self.widget = LiveWidget("panel", self._parts, self._hear, self._save)
        self.widget.show_in(self._slot, overview(self._cells))

    def follow(self, running: RunningCell | None) -> None:
        """Attach the controls to a running cell, or detach them when given None."""
        self.running = running
        self.widget.push()
        if running is None and self.widget.is_mounted:
            self._save()

    def close(self) -> None:
        self.widget.close()
        self._slot.show(overview(self._cells))

    def _save(self) -> None:
        bundle = overview(self._cells)
        self._slot.show(bundle | {"text/html": self.widget.mount(bundle["text/html"])})

    def _parts(self) -> Json:
        conversation, running = self._cells.agent.conversation, self.running
        if conversation is not self._dashboard.conversation:
            self._dashboard = Dashboard(conversation, has_budget=False)
        events = self._dashboard.gather(self._cells.page_events())
        summed = totals(events)
        question = running.question if running else None
        settings = running.task.settings if running else self._settings
        end = None if running else conversation.view.end
        return {
            **self._dashboard.cache(events, summed),
            **self._dashboard.steering(
                settings, self.inbox, WHEN if running else "in the next cell"
            ),
            "status": "A cell is running" if running else "Conversation",
            "running": running is not None,
            "summary": as_html(footer(summed)),
            "question": question.part() if question else None,
            "stars": {"": ratings.stars(conversation, end.id)} if end else None,
        }

    def _hear(self, action: Json) -> None:
        """Handle an action. A changed setting applies to the running cell and to later ones."""
        self._dashboard.hear(action)
        adjust(self._settings, action)
        if running := self.running:
            running.steer(action)
            running.widget.push()
        elif action["do"] == "rate":
            ratings.rate(self._cells.agent.conversation, action["stars"])
            stars.refresh()
        else:
            self.inbox.hear(action)
