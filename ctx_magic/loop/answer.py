"""A run's answer: all that the user sees as one, with its mended sentences in place."""

from __future__ import annotations

import json
import re

from ctx_magic.evidence.bindings import BINDING
from ctx_magic.evidence.shown import of_last_run
from ctx_magic.journal.events import Event, Note, Plan, Reply
from ctx_magic.loop.result import is_delivery
from ctx_magic.loop.run import Run
from ctx_magic.sources.documents.marks import CITATION

_MEND = re.compile(r"(?m)^[ \t*-]*S(\d{1,4})\**:\**[ \t]?(.*(?:\n(?![ \t*-]*S\d+\**:).+)*)")


def answer_in(run: Run, reply: Reply) -> str:
    """Return the answer as it stands after this turn, with its bindings, or "" if there is none."""
    for observation in filter(is_delivery, run.view.exchanges[-1].observations):
        return reply.text or json.dumps(observation.details["value"], ensure_ascii=False)
    if run.schema or reply.calls or reply.stop == "pause_turn" or not reply.text:
        return ""
    return _assembled(of_last_run(run.conversation.branch()))


def _assembled(events: list[Event]) -> str:
    """Join what the model has given as answers, which a note or a plan's update may have parted."""
    parts: list[str] = []
    asides: list[str] = []  # what it wrote beside updates of its plan, since its last real step
    sent_back: Note | None = None
    is_kept = False  # The user has answered the last part, so it stands whatever work follows.
    for event in events:
        if isinstance(event, Note) and event.draft is not None:
            sent_back, parts, is_kept = event, [], False
        elif (isinstance(event, Note) and event.topic == "user") or (
            isinstance(event, Plan) and event.author == "user"
        ):
            is_kept = bool(parts)
        elif isinstance(event, Reply) and event.purpose == "turn":
            if any(not call.name.startswith("plan_") for call in event.calls):
                parts, asides = parts if is_kept else [], []
            elif event.stop == "pause_turn":
                continue
            elif event.calls:
                asides.append(event.text or event.notes)
            elif sent_back:
                parts, asides, sent_back = [_mended(sent_back, event.text)], [], None
            else:
                parts += [*(a for a in asides if _is_answer(a, event.text)), event.text]
                asides = []
    return "\n\n".join(dict.fromkeys(filter(None, parts)))


def _is_answer(aside: str, last_words: str) -> bool:
    """Whether words beside a plan's update were the answer, and not a remark on the way."""
    has_evidence = bool(BINDING.search(aside) or CITATION.search(aside))
    return has_evidence or len(aside) > len(last_words)


def _mended(request: Note, reply: str) -> str:
    """Return the draft with the reply's sentences in place of those that failed.

    A reply that names none of them is a whole new answer, unless it only says that it is done.
    """
    draft = request.draft or ""
    mends = {int(found[1]): found[2].strip() for found in _MEND.finditer(reply)}
    if not mends:
        is_receipt = reply.strip(" .\n").upper() == "OK" or (
            not request.failed and len(reply) < len(draft) / 2
        )
        return draft if is_receipt else reply
    for number, (start, end) in reversed(list(enumerate(request.failed, 1))):
        if mends.get(number):
            draft = draft[:start] + mends[number] + draft[end:]
        elif number in mends:  # It is dropped, and so is a line that this leaves empty.
            before, after = draft[:start].rstrip(" "), draft[end:]
            is_first = before[-1:] in ("", "\n")
            draft = before + (after.lstrip(" ").removeprefix("\n") if is_first else after)
    return draft.strip() or reply
