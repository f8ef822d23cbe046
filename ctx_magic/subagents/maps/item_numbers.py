"""Traces the numbers in the answer for one item of a map.

They are stored with the item, since its worker's journal, which shows them, is not shared.
"""

from __future__ import annotations

from dataclasses import replace

from pydantic import TypeAdapter

from ctx_magic.evidence import claims
from ctx_magic.evidence.shown import USER, Shown, shown_in
from ctx_magic.evidence.tracing import Number
from ctx_magic.journal.events import Child, End, Json, Note
from ctx_magic.loop.conversation import Conversation
from ctx_magic.workspace.text import clip

MAX_CODE = 500  # characters for each number. The item's steps hold the whole code.
_NUMBERS = TypeAdapter(list[Number])


def traced(conversation: Conversation, child: Child, file: str) -> tuple[Json, ...]:
    """Trace the numbers in a finished worker's answer, and return them as JSON for its `Child`.

    `file` is the name of the item's file, or "" if the item is text.
    """
    branch, store = conversation.branch(), conversation.store
    handed = next((e.text for e in branch if isinstance(e, Note) and e.topic == "user"), "")
    # The item came as the user's words, but its numbers are to name its file and page.
    item = Shown(file or "the item", handed, "file_read", {"path": file}, is_current=True)
    shown = [
        item if (step.name, step.text) == (USER, handed) else step
        for step in shown_in(branch, store.root)
    ]
    citations = (*child.citations, *child.evidence.values())
    bindings = conversation.view.end.bindings if conversation.view.end else ()
    end = End(status="done", text=child.text, citations=citations, bindings=bindings)
    numbers = claims.stated(branch, store, end, shown=shown)
    numbers = [replace(number, code=clip(number.code, MAX_CODE)) for number in numbers]
    return tuple(_NUMBERS.dump_python(numbers, mode="json", exclude_defaults=True))


def stored(child: Child) -> list[Number]:
    """Return the numbers that were recorded with an item."""
    return _NUMBERS.validate_python(child.numbers)
