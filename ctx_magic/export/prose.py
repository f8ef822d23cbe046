"""The Markdown of an export: prompts, answers, and the steps that are shown but not run."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable

from ctx_magic.evidence.bindings import plain
from ctx_magic.evidence.tracing import Number, evidence_line
from ctx_magic.journal.events import Child, End, Event, Prompt, Reply, StepRecord
from ctx_magic.loop.console import guidance, note
from ctx_magic.sources.documents.marks import numbered
from ctx_magic.workspace.text import clip

MAX_SHOWN = 1000  # characters of arguments, and of a result that the input files hold anyway
MAX_OUTPUT = 1_000_000


def markdown_for(event: Event, numbers: list[Number], made_safe: Callable[[str], str]) -> str:
    """Return the text for a prompt, a model's remark, a sub-agent's value or an answer, or ""."""
    if isinstance(event, Prompt) and not event.continues:
        return f"## Prompt\n\n{made_safe(event.text)}"
    if isinstance(event, Reply) and event.purpose == "turn" and event.calls:
        return made_safe(plain(event.text))
    if isinstance(event, Child) and event.position is None:
        value = event.text if event.value is None else json.dumps(event.value, ensure_ascii=False)
        return f"A sub-agent's value, as recorded:\n\n{fenced(value or event.message)}"
    if isinstance(event, End):
        title = "Answer" if event.status == "done" else f"Stopped: {event.status}"
        parts = [
            numbered(event.text, event.citations) or event.message,
            *(note(number, citation) for number, citation in enumerate(event.citations, 1)),
            evidence_line(numbers if event.status == "done" else [], event.coverage),
            guidance(event),
        ]
        return f"### {title}\n\n" + "\n\n".join(map(made_safe, filter(None, parts)))
    return ""


def recorded_step(step: StepRecord) -> str:
    """Return the record of a step that the export does not run."""
    day = time.strftime("%Y-%m-%d", time.gmtime(step.time))
    arguments = clip(json.dumps(step.input, ensure_ascii=False), MAX_SHOWN)
    result = clip(step.result, MAX_SHOWN if step.tool.startswith("file_") else MAX_OUTPUT)
    title = "A step that failed" if step.failed else f"A step as recorded on {day}"
    if step.is_edited:
        title += ", whose code a person wrote"
    return f"{title}, not run again:\n\n" + fenced(f"{step.tool} {arguments}\n\n{result}")


def fenced(text: str, language: str = "") -> str:
    """Return the text as a block of code, in which nothing is markup."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
