"""What the user changes from a widget: notes, the plan, noise and tools."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from difflib import get_close_matches

from ctx_magic.context import noise
from ctx_magic.context.masking import GATED
from ctx_magic.journal.events import Json, Note, Plan, PlanItem
from ctx_magic.settings import AgentSettings, listed
from ctx_magic.tools import TOOLS

Items = tuple[PlanItem, ...]


@dataclass(frozen=True)
class PlanEdit:
    """One edit to the plan.

    It finds its item by text, since the agent may rewrite the plan before the edit is applied.
    """

    old: str = ""  # empty for a new item
    place: int = 0  # tells apart items with the same words
    text: str | None = None  # empty to remove the item
    done: bool | None = None
    seen: tuple[str, ...] = ()  # the plan that the user was looking at

    def applied(self, items: Items) -> Items:
        places = [place for place, item in enumerate(items) if item.text == self.old]
        places = places or self._reworded(items)
        if not self.old or not places:
            return (*items, PlanItem(text=self.text)) if self.text else items
        place = self.place if self.place in places else places[0]
        status = items[place].status if self.done is None else "done" if self.done else "todo"
        text = items[place].text if self.text is None else self.text
        changed = [PlanItem(text=text, status=status)] if text else []
        return (*items[:place], *changed, *items[place + 1 :])

    def _reworded(self, items: Items) -> list[int]:
        """Find the edited item in a plan where the agent has since reworded it.

        Return its position in a list, which is empty if it is not found.
        """
        if not self.seen:
            return []
        new = {item.text: n for n, item in enumerate(items) if item.text not in self.seen}
        if similar := get_close_matches(self.old, new, 1):
            return [new[similar[0]]]
        is_in_place = len(items) == len(self.seen) and self.place in new.values()
        return [self.place] if is_in_place else []

    def __str__(self) -> str:
        if self.done is not None:
            return f'marked "{self.old}" as {"done" if self.done else "not done"}'
        if self.old and self.text:
            return f'reworded "{self.old}" as "{self.text}"'
        return f'added "{self.text}"' if self.text else f'removed "{self.old}"'


class Inbox:
    """Notes and edits that wait for the agent's next turn."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.edits: list[PlanEdit] = []
        self.draft = ""  # a note that is being typed
        self._lock = threading.Lock()

    def hear(self, action: Json) -> None:
        text = action.get("text")
        text = None if text is None else text.strip()
        with self._lock:
            if action["do"] == "draft":
                self.draft = text or ""
            elif action["do"] == "note" and text:
                self.notes.append(text)
                self.draft = ""
            elif action["do"] == "edit" and (text or action.get("old")):
                old, place = action.get("old", ""), action.get("place", 0)
                seen = tuple(action.get("seen", ()))
                self.edits.append(PlanEdit(old, place, text, action.get("done"), seen))

    def adopt(self, earlier: Inbox) -> None:
        """Put the notes and edits of an earlier run's inbox in front of this one's."""
        with self._lock:
            self.notes[:0], self.edits[:0] = earlier.notes, earlier.edits

    def edited(self, items: Items) -> Items:
        """Return the plan as it will be once the waiting edits are applied."""
        for edit in list(self.edits):
            items = edit.applied(items)
        return items

    def take(self, items: Items) -> list[Note | Plan]:
        """Empty the inbox, and return the events that tell the agent of its notes and edits."""
        with self._lock:
            events: list[Note | Plan] = [Note(topic="user", text=text) for text in self.notes]
            edited = self.edited(items)
            is_unplaced = any(edit.old and edit.applied(items) == items for edit in self.edits)
            if edited != items or is_unplaced:  # The agent is told even of an item that is gone.
                said = f"The user edited the plan: {'; '.join(map(str, self.edits))}."
                events += [Plan(items=edited, author="user"), Note(topic="loop", text=said)]
            self.notes, self.edits = [], []
        return events


def families(settings: AgentSettings) -> dict[str, bool]:
    """Return the prefix of each family of tools, and whether any of its tools is enabled."""
    prefixes, found = listed(settings.tools) or ("",), dict[str, bool]()
    for name in (name for name in TOOLS if name not in GATED):
        family = name.partition("_")[0] + "_"
        found[family] = found.get(family, False) or name.startswith(prefixes)
    return found


def adjust(settings: AgentSettings, action: Json) -> None:
    """Apply a change of tools or noise from the widget to the settings."""
    if action["do"] == "family":
        settings.tools = _switched(settings, action["name"], action["on"])
    elif action["do"] == "set" and action["name"] in ("noise", "seed", "templates"):
        checked = settings.replace(**{action["name"]: action["value"]})
        noise.check_templates(listed(checked.templates))
        setattr(settings, action["name"], getattr(checked, action["name"]))


def _switched(settings: AgentSettings, family: str, is_on: bool) -> str:
    """Return the `tools` setting with one family turned on or off.

    A narrower choice in another family, such as `file_read`, is kept.
    """
    everything = list(families(settings))
    chosen = [
        prefix
        for prefix in listed(settings.tools) or everything
        if prefix != "none" and not prefix.startswith(family) and not family.startswith(prefix)
    ]
    if is_on:
        chosen.append(family)
    return "" if set(chosen) == set(everything) else ",".join(chosen) or "none"
