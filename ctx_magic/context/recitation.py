"""Restating the plan at the end of the context, where attention is best."""

from __future__ import annotations

from collections.abc import Iterable

from ctx_magic.context.view import View
from ctx_magic.journal.events import Note, PlanItem

DRIFT_TURNS = 10
DRIFT_TOKENS = 30_000
BOXES = {"todo": "[ ]", "doing": "[>]", "done": "[x]"}


def checklist(items: Iterable[PlanItem]) -> str:
    return "\n".join(f"- {BOXES[item.status]} {item.text}" for item in items)


def recitation(view: View) -> Note | None:
    """Return a note that restates an unfinished plan, if it has changed or lies far back."""
    if all(item.status == "done" for item in view.plan) or (view.recited and not _drifted(view)):
        return None
    return recited(view.plan, "The plan")


def recited(items: Iterable[PlanItem], heading: str) -> Note:
    """Return a note that shows the plan under a heading."""
    return Note(topic="plan", text=f"{heading}:\n{checklist(items)}")


def _drifted(view: View) -> bool:
    """Whether the plan was last restated too many turns or tokens ago."""
    distance = 0
    for exchange in view.exchanges[: -DRIFT_TURNS - 1 : -1]:
        if any(text is view.recited for text in exchange.texts):
            return distance * view.scale > DRIFT_TOKENS
        distance += exchange.form(compact=False).size
    return True
