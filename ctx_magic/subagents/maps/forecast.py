"""What a large map would cost in each of the ways to run it, before anything is sent."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from ctx_magic.context.exchange import tokens
from ctx_magic.context.view import UNMEASURED_SCALE
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Usage
from ctx_magic.loop.run import Run
from ctx_magic.subagents.child import Assignment
from ctx_magic.subagents.maps.items import MapItem

LARGE = 50  # items
MEASURED_FILES = 5
REPLY = 300  # tokens, with thinking
CHEAP_MODEL = "claude-haiku-5-5"
AUDIT = 30
REDONE = 0.1  # the share of a cheap model's items that is taken to be unsupported or failed
BATCH_PRICE = 0.5


def forecast(run: Run, assignment: Assignment, items: Sequence[MapItem]) -> str:
    """Return the projected costs in words, or "" if the map is small or its prices are unknown."""
    if len(items) < LARGE:
        return ""
    from ctx_magic.models import pricing

    schema = assignment.schema.json_schema() if assignment.schema else ""
    shared = tokens(assignment.role + assignment.task + json.dumps(schema)) + run.view.prefix_size
    usage = Usage(
        read=round(shared * UNMEASURED_SCALE),
        uncached=round(_usual_size(run, items) * UNMEASURED_SCALE),
        output=REPLY,
    )
    settings, count = run.settings, len(items)
    is_claude = settings.provider != "openai"

    def price(model: str) -> float | None:
        if is_claude:
            return pricing.dollars(model, usage)
        return pricing.compatible_tariff(model, settings.base_url, settings.prices).dollars(usage)

    if (each := price(settings.model)) is None:
        return ""
    ways = [f"${count * each:,.2f} with {settings.model}"]
    if is_claude:
        ways.append(f"${count * each * BATCH_PRICE:,.2f} with --batch")
    cheap = settings.worker_model or (CHEAP_MODEL if is_claude else settings.model)
    sample = settings.audit or AUDIT
    if (cheaply := price(cheap)) is not None and cheaply < each:
        total = count * cheaply + min(count, REDONE * count + sample) * each
        ways.append(f"${total:,.2f} with --worker-model {cheap} --audit {sample} (a tenth redone)")
    return (
        f"Projected cost of {count:,} items, at one turn and {REPLY} tokens of reply each: "
        f"{'; '.join(ways)}. The budget is ${run.budget.limit:g}."
    )


def _usual_size(run: Run, items: Sequence[MapItem]) -> float:
    """Return the mean tokens of an item. Files are judged by a few, which have to be converted."""
    sizes = [tokens(item.text) for item in items if not item.file]
    files = [item for item in items if item.file]
    measured = []
    for item in files[:: max(1, len(files) // MEASURED_FILES)]:
        with suppress(AgentError, OSError):  # its worker will report it
            measured.append(tokens(item.words(run, 4 * run.limits.prompt)))
    return (sum(sizes) + len(files) * fmean(measured or [0])) / len(items)
