"""The parts that a running cell and the panel share: plan, cache, noise and tools."""

from __future__ import annotations

import time

from markupsafe import Markup

from ctx_magic.context import noise
from ctx_magic.context.statistics import Totals, turns
from ctx_magic.context.view import View
from ctx_magic.journal.events import Event, Json, Note, Observation, Reply
from ctx_magic.loop.conversation import Conversation
from ctx_magic.notebook.views.chart import chart
from ctx_magic.notebook.views.escaping import EMPTY, join, tag
from ctx_magic.notebook.views.markup import folded, quiet, verbatim
from ctx_magic.notebook.widgets.adjustments import Inbox, families
from ctx_magic.notebook.widgets.inspector import Inspector
from ctx_magic.settings import AgentSettings, listed
from ctx_magic.workspace.text import clip, counted

SAMPLE = Observation(call="", tool="shell_run", text="344 penguins.csv", facts={"exit code": "0"})
PREVIEWED_RESULTS = 12  # results whose wrappers the preview names


class Dashboard:
    """The shared parts of a widget, and which request the user is inspecting."""

    def __init__(self, conversation: Conversation, has_budget: bool) -> None:
        self.conversation, self._has_budget = conversation, has_budget
        self._inspector: Inspector | None = None
        self._picked = 0
        self._elsewhere: dict[int, tuple[Conversation, int]] = {}
        self._block: Json | None = None
        self._touched: set[str] = set()  # settings
        self._drawn: tuple[object, Json] = (None, {})

    def hear(self, action: Json) -> None:
        """Note a changed setting, or open the request or block that the user clicked."""
        if action["do"] in ("set", "family"):
            self._touched.add(action["name"] if action["do"] == "set" else "tools")
        elif action["do"] == "pick":
            event = action.get("event")
            self._block, self._inspector = None, None
            if event is not None:
                self._picked = event
                self._inspector = Inspector(*self._elsewhere.get(event, (self.conversation, event)))
        elif action["do"] == "unfold" and self._inspector:
            self._block = {
                "number": action["block"],
                "html": self._inspector.block(action["block"]),
            }

    def gather(self, found: list[tuple[Conversation, Event]]) -> list[Event]:
        """Return the events, with a negative id for each request of another conversation."""
        events: list[Event] = []
        for conversation, event in found:
            if conversation is not self.conversation and isinstance(event, Reply):
                number = -1 - len(events)
                self._elsewhere[number] = conversation, event.id
                events.append(event.model_copy(update={"id": number}))
            else:
                events.append(event)
        return events

    def cache(self, requests: list[Event], summed: Totals) -> Json:
        """Return the chart and the inspector. They are redrawn only when they have changed."""
        inspector = self._inspector
        if (key := (len(requests), summed, inspector)) != self._drawn[0]:
            parts: Json = {"chart": chart(requests, summed, self._has_budget)}
            if inspector:
                parts["picked"] = self._picked
                parts["caption"] = inspector.caption(turns(requests), self._picked)
                parts["blocks"] = inspector.rows
            self._drawn = (key, parts)
        return self._drawn[1] | {"block": self._block}

    def steering(self, settings: AgentSettings, inbox: Inbox, when: str) -> Json:
        """Return the plan and the controls. `when` is a phrase such as "on the next turn"."""
        view = self.conversation.view
        chosen = listed(settings.templates) or tuple(noise.TEMPLATES)
        waiting = quiet(f"The agent learns of your edit {when}.") if inbox.edits else EMPTY
        return {
            "plan": [item.model_dump() for item in inbox.edited(view.plan)],
            "recited": waiting + self._recited(),
            "notes": join(quiet(f"To be sent {when}: {note}") for note in inbox.notes),
            "noise": settings.noise,
            "seed": settings.seed,
            "templates": {name: name in chosen for name in noise.TEMPLATES},
            "preview": _preview(view, settings),
            "families": families(settings),
            "effect": _effect(view, settings, self._touched, when),
        }

    def _recited(self) -> Markup:
        """Say when the plan was last repeated to the model, and in what words."""
        since = 0
        for event in reversed(self.conversation.branch()):
            since += isinstance(event, Reply) and event.purpose == "turn"
            if isinstance(event, Note) and event.topic == "plan":
                ago = f"{counted(since - 1, 'turn')} ago" if since > 1 else "on the latest turn"
                clock = time.strftime("%H:%M:%S", time.localtime(event.time))
                title = tag("span", f"Last recited {ago}, at {clock}", class_="ctx-quiet")
                return folded(title, verbatim(event.text))
        return quiet("Not recited yet.") if self.conversation.view.plan else EMPTY


def _effect(view: View, settings: AgentSettings, touched: set[str], when: str) -> str:
    used = view.setup.settings if view.setup else {}
    if changed := [name for name in sorted(touched) if used.get(name) != getattr(settings, name)]:
        return f"Your change to {' and '.join(changed)} takes effect {when}."
    return f"A change takes effect {when}, and is recorded in the journal."


def _preview(view: View, settings: AgentSettings) -> Markup:
    """Show the latest result in each noise template, and how many coming results will vary."""
    latest = (
        observation
        for exchange in view.exchanges[:-4:-1]
        for observation in exchange.observations[::-1]
    )
    observation, chosen = next(latest, SAMPLE), listed(settings.templates)

    def wrapped(level: float, number: int, templates: tuple[str, ...]) -> tuple[str, str]:
        seed = f"{settings.seed}:{view.observed + number}"
        return noise.wrapper(observation.tool, observation.facts, level, seed, templates)

    forms = {"plain": wrapped(0, 0, ())}
    forms |= {name: wrapped(1, 0, (name,)) for name in chosen or noise.TEMPLATES}
    payload = clip(" ".join(observation.text[:200].split()), 48)
    cards = [_form(name, opening, payload, closing) for name, (opening, closing) in forms.items()]
    varied = sum(
        wrapped(settings.noise, n, chosen) != forms["plain"] for n in range(PREVIEWED_RESULTS)
    )
    outlook = (
        f"{varied} of the next {PREVIEWED_RESULTS} results will vary, "
        "or more if the model repeats itself."
    )
    return tag("div", *cards, class_="ctx-forms") + quiet(outlook)


def _form(name: str, opening: str, payload: str, closing: str) -> Markup:
    """Show a result in one noise template, with the template's own text highlighted."""
    body = f"\n{payload}\n" if opening else f"{payload}\n"
    text = Markup("<pre><mark>{}</mark>{}<mark>{}</mark></pre>").format(opening, body, closing)
    return tag("div", tag("span", name, class_="ctx-quiet"), text)
