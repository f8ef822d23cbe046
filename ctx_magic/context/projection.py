"""The one place where history becomes a request."""

from __future__ import annotations

from dataclasses import replace
from hashlib import sha256

from ctx_magic.context import folding, masking
from ctx_magic.context.exchange import THINKING, Exchange, Rendering, text_block
from ctx_magic.context.request import Request
from ctx_magic.context.view import FIVE_MINUTES, ONE_HOUR, View
from ctx_magic.journal.events import Json, Mask, Prompt

MARKERS = {FIVE_MINUTES: {"type": "ephemeral"}, ONE_HOUR: {"type": "ephemeral", "ttl": "1h"}}


def project(view: View, now: float, aside: tuple[int, str, Mask] | None = None) -> Request:
    """Return the next request.

    An `aside` is a count, a question and a mask. It reuses the cached prefix for another purpose:
    the request keeps that many exchanges, and appends the question under that mask.
    """
    count, question, mask = aside or (len(view.exchanges), "", view.mask)
    features = view.setup.features if view.setup else ()
    lifetime = folding.lifetime(view, now)
    is_marked = "cache_markers" in features or "cache_breakpoints" in features
    marks = _breakpoints(view, count, now, lifetime) if is_marked else {}
    messages: list[Json] = []
    tools = view.start.tools
    hidden = masking.hidden(tools, Mask())
    effort = ""
    for index, exchange in enumerate(view.exchanges[:count]):
        form, is_last = view.form(index), index == count - 1
        if index in marks:
            form = _with_marker(form, marks[index])
        if index == 0 and marks and not view.compacted:
            form = replace(form, user=_common_part_marked(form.user, exchange, marks))
        if is_last and question:
            form = replace(form, user=[*form.user, text_block(question)])
        messages += form.messages
        if form.user:
            withdrawn = masking.hidden(tools, mask) if is_last else exchange.withdrawn
            if withdrawn != hidden and "tool_changes" in features:
                messages.append(_tool_changes(hidden, withdrawn))
                hidden = withdrawn
            if exchange.effort != effort:
                effort = exchange.effort
                change = {"role": "system", "content": [], "output_config": {"effort": effort}}
                messages.append(change)
    system = [text_block(view.start.system)]
    sizes = {kind: round(size * view.scale) for kind, size in view.sizes().items() if size}
    left_out = sum(view.form(index).size for index in range(count, len(view.exchanges)))
    return Request(
        system=_marked(system, marks[-1]) if marks else system,
        tools=tools if "tool_changes" in features else masking.undeferred(tools),
        messages=messages,
        mask=mask,
        tokens=view.tokens - round(left_out * view.scale),
        lifetime=lifetime,
        sizes=sizes,
        previous_id=view.last_turn.message_id if view.last_turn else None,
        conversation=sha256(f"{view.start.time}".encode()).hexdigest()[:32],
        answer_schema=view.prompt.answer_schema if view.prompt else None,
    )


def _breakpoints(view: View, count: int, now: float, lifetime: int) -> dict[int, Json]:
    """Return up to four cache markers, by the index of the exchange that each one ends.

    The index -1 stands for the system prompt.

    They sit after the system prompt, at the last reduction, at the end of what the cache already
    holds, and at the present end. The API looks back only 20 blocks from each, hence the third.
    Once the user has paused, the stable part is kept for an hour. The rest has `lifetime`.
    """
    stable = MARKERS[ONE_HOUR if view.has_paused(now) else FIVE_MINUTES]
    just_reduced = view.cached_cut != view.compacted
    if count == 1 and view.prompt and view.prompt.is_common:
        return {-1: stable}  # Most items of a map take one turn, so none would read its own text.
    held = view.cached_cut - 1 if just_reduced else count - 2
    return {
        index: stable if index < view.compacted else MARKERS[lifetime]
        for index in (-1, view.compacted - 1, held, count - 1)
        if -1 <= index < count
    }


def _with_marker(form: Rendering, marker: Json) -> Rendering:
    if form.user:
        return replace(form, user=_marked(form.user, marker))
    if form.assistant and form.assistant[-1]["type"] not in THINKING:
        return replace(form, assistant=_marked(form.assistant, marker))
    return form


def _marked(blocks: list[Json], marker: Json) -> list[Json]:
    return [*blocks[:-1], blocks[-1] | {"cache_control": marker}]


def _common_part_marked(
    blocks: list[Json], opening: Exchange, marks: dict[int, Json]
) -> list[Json]:
    """Put a cache marker after the prompt that all the workers of a map share.

    Only four markers are allowed, so this borrows the one that a compaction would use.
    """
    match opening.texts:
        case [Prompt(is_common=True, briefing=briefing), *_]:
            end = 2 if briefing else 1
            return [*_marked(blocks[:end], marks[max(marks)]), *blocks[end:]]
    return blocks


def _tool_changes(before: tuple[str, ...], after: tuple[str, ...]) -> Json:
    changes = [("tool_addition", name) for name in before if name not in after]
    changes += [("tool_removal", name) for name in after if name not in before]
    blocks = [{"type": kind, "tool": {"type": "tool_reference", "name": n}} for kind, n in changes]
    return {"role": "system", "content": blocks}
