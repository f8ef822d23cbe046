"""The stars under each answer. One widget serves the kernel, so that each cell's can be closed."""

from __future__ import annotations

from functools import cache

from markupsafe import Markup

from ctx_magic.journal.events import Json
from ctx_magic.loop.conversation import Conversation
from ctx_magic.notebook import ratings
from ctx_magic.notebook.widgets.base import BaseWidget

_runs: dict[str, tuple[Conversation, int]] = {}


def mount(conversation: Conversation, end: int) -> Markup:
    _runs[run := f"{conversation.store.name}:{end}"] = (conversation, end)
    refresh()
    return _surface().mount(run=run)


def refresh() -> None:
    if _runs:
        _surface().push()


@cache
def _surface() -> BaseWidget:
    return BaseWidget("stars", _parts, _hear)


def _parts() -> Json:
    return {"stars": {run: ratings.stars(*place) for run, place in _runs.items()}}


def _hear(action: Json) -> None:
    if action["do"] == "rate":
        conversation, end = _runs[action["run"]]
        ratings.rate(conversation, action["stars"], end)
