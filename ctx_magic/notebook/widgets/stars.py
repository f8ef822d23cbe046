"""The stars under each answer. One widget draws them all, so each cell's own widget can close."""

from __future__ import annotations

from functools import cache

from markupsafe import Markup

from ctx_magic.journal.events import Json
from ctx_magic.loop.conversation import Conversation
from ctx_magic.notebook import ratings
from ctx_magic.notebook.widgets.base import LiveWidget

_runs: dict[str, tuple[Conversation, int]] = {}


def mount(conversation: Conversation, end: int) -> Markup:
    """Return the HTML in which the stars appear for the run that ended with the event `end`."""
    _runs[run := f"{conversation.store.name}:{end}"] = (conversation, end)
    refresh()
    return _widget().mount(run=run)


def refresh() -> None:
    """Redraw the stars after a rating has changed."""
    if _runs:
        _widget().push()


@cache
def _widget() -> LiveWidget:
    return LiveWidget("stars", _parts, _hear)


def _parts() -> Json:
    return {"stars": {run: ratings.stars(*ended) for run, ended in _runs.items()}}


def _hear(action: Json) -> None:
    if action["do"] == "rate":
        conversation, end = _runs[action["run"]]
        ratings.rate(conversation, action["stars"], end)
