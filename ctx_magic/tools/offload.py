"""Turns a tool's outcome into an observation, moving large text to files in the store."""

from __future__ import annotations

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Call, Json, Observation
from ctx_magic.journal.steps import NO_OUTPUT
from ctx_magic.journal.store import Store
from ctx_magic.tools import TOOLS
from ctx_magic.tools.base import Outcome
from ctx_magic.tools.images import prepare
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip

SHORT = 700  # characters: a result this short is never shrunk
PREVIEW = 2400
MAX_IMAGES = 8  # for the model, from one step


def observation(call: Call, outcome: Outcome, store: Store, inline: int) -> Observation:
    """Return the observation to record for an outcome.

    Text longer than `inline` is cut to a preview, unless it is a page that the model asked for.
    """
    text = redact(outcome.text)
    is_large = len(text) > max(inline, SHORT) and not outcome.is_page
    stays = len(text) <= SHORT or call.name == "user_ask"
    saved = store.keep(text) if is_large or not stays else None
    if is_large:
        size = f"{len(text):,} characters in {text.count(chr(10)) + 1:,} lines"
        mark = f"\n[… cut here. All {size} are in {saved} …]\n"
        # Just over the limit, little is cut. Far over it, the model will search or page anyway.
        kept = max(PREVIEW, 2 * inline - len(text) - len(mark))
        text = clip(text, min(kept, max(inline, SHORT // 2)), mark)
    bulky = TOOLS[call.name].bulky if call.name in TOOLS else {}
    return Observation(
        call=call.id,
        tool=call.name,
        text=text if text.strip() else NO_OUTPUT,
        failed=outcome.failed,
        declined=outcome.declined,
        cut_short=outcome.cut_short,
        saved=saved,
        saved_arguments={
            name: store.keep(value)
            for name, value in call.input.items()
            if name in bulky and isinstance(value, str) and len(value) > bulky[name]
        },
        trace=outcome.trace,
        **pictures(outcome, store),
    )


def pictures(outcome: Outcome, store: Store) -> Json:
    """Return the fields of an observation that depend on the outcome's images."""
    images, facts = [], dict(outcome.facts)
    for number, data in enumerate(outcome.images, 1):
        try:
            images.append(prepare(data, store))
        except AgentError as error:
            facts[f"image {number}"] = str(error)
    details = dict(outcome.details)
    if unseen := [image.path for image in images[MAX_IMAGES:]]:
        facts["more images"], details["more_images"] = " ".join(unseen), unseen
    return {"images": tuple(images[:MAX_IMAGES]), "facts": facts, "details": details}
