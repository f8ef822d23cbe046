"""Replace old exchanges with a summary, when compaction cannot free enough room.

The model writes the summary. The user's words are kept, and the old context is saved to a file.
"""

from __future__ import annotations

import json
from itertools import accumulate

from ctx_magic.context.compaction import FULL
from ctx_magic.context.exchange import is_answer, tokens
from ctx_magic.context.instructions import from_harness
from ctx_magic.context.limits import Limits
from ctx_magic.context.view import View
from ctx_magic.journal.events import Json, Note, Prompt, Reply, Summary

MIN_SHARE = 0.25  # A summary should remove at least this share of the limit.
WORDS_SHARE = 0.4  # Past this share of the limit, the user's oldest words move to the dump.


def order(limits: Limits) -> str:
    """Return the instruction that asks the model for a summary."""
    return from_harness(
        "The context is full, so call context_summarize now, and nothing else. Your summary will "
        "replace the conversation above, apart from the user's words, the plan and the latest "
        "results. Use these headings: goal, findings with sources, files changed, failures, where "
        "the work stands. Keep every figure, source and decision that the rest needs, in at "
        f"most {min(2000, limits.prompt // 16)} words."
    )


def readable(view: View, limits: Limits) -> int:
    """Return how many leading exchanges fit in a request for a summary.

    The latest is left out: it stays in the context, and without it the request is already cached.
    """
    room = FULL * limits.prompt / view.scale - view.prefix_size
    ends = accumulate(view.form(index).size for index in range(len(view.exchanges) - 1))
    return sum(end <= room for end in ends)


def is_worthwhile(view: View, cut: int, limits: Limits) -> bool:
    """Whether a summary of the first `cut` exchanges removes much that compaction cannot."""
    size = sum(exchange.form(compact=True).size for exchange in view.exchanges[1:cut])
    return size * view.scale >= MIN_SHARE * limits.prompt


def dump(view: View) -> str:
    """Return the whole context as text, with all of the user's words."""
    parts = [f"## user, message {n}\n\n{words}" for n, words in enumerate(view.words, 1)]
    for index in range(len(view.exchanges)):
        form = view.form(index)
        for role, blocks in (("assistant", form.assistant), ("user", form.user)):
            parts += [f"## {role}\n\n{text}" for text in map(_plain, blocks) if text]
    return "\n\n".join(parts) + "\n"


def _plain(block: Json) -> str:
    if block["type"] == "tool_use":
        return f"{block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
    content = block.get("text") or block.get("thinking") or block.get("content") or ""
    return content if isinstance(content, str) else "\n".join(map(_plain, content))


def findings(reply: Reply) -> str:
    """Return the model's summary as text, from its context_summarize call or else its prose."""
    for call in reply.calls:
        if call.name == "context_summarize":
            return "\n".join(f"{name}: {_lines(value)}" for name, value in call.input.items())
    return reply.text


def _lines(value: object) -> str:
    return "".join(f"\n- {item}" for item in value) if isinstance(value, list) else str(value)


def compose(view: View, cut: int, found: str, paths: tuple[str, str], limits: Limits) -> Summary:
    """Return the event that replaces the first `cut` exchanges with the summary `found`.

    `paths` names the file that holds the old context, and the file that lists the failures.
    """
    kept = view.exchanges[cut:]
    texts = [text for exchange in kept for text in exchange.texts]
    still_shown = sum(not isinstance(text, Note) or text.topic == "user" for text in texts)
    still_shown += sum(is_answer(o) for e in kept for o in e.observations)
    words = view.words[: len(view.words) - still_shown]
    filed, room = len(words), WORDS_SHARE * limits.prompt / view.scale
    while filed > view.filed_words:
        room -= tokens(words[filed - 1])
        if room <= 0:
            break
        filed -= 1
    if words and not still_shown:
        filed = min(filed, len(words) - 1)  # the request in hand stays, however long
    parts = [f"Earlier turns are summarized here. In full: {paths[0]}. All failures: {paths[1]}."]
    if filed:
        parts.append(f"The user's first {filed} messages are in that first file.")
    parts += [f"The user said:\n{said}" for said in words[filed:]]
    prompts = [text for text in texts if isinstance(text, Prompt)]
    if view.standing and not any(p and p.standing for p in (*prompts, view.prompt)):
        parts.append(view.standing)
    if view.prompt and not prompts:
        parts += filter(None, [view.prompt.briefing])
    parts.append(f"Your summary:\n{found}")
    text = "\n\n".join(parts)
    freed = (sum(view.form(index).size for index in range(cut)) - tokens(text)) * view.scale
    return Summary(cut=cut, text=text, dump=paths[0], filed_words=filed, freed=round(freed))
