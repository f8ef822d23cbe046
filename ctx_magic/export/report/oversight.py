"""The part of a report's audit that says what a person allowed, refused, said and changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ctx_magic.journal.events import (
    Approval,
    Begun,
    Call,
    End,
    Event,
    Note,
    Observation,
    Plan,
    Prompt,
    Refresh,
    Setup,
)
from ctx_magic.journal.steps import calls_in
from ctx_magic.workspace.text import clip, some

SCOPES = {"once": "", "cell": " for the rest of that run", "conversation": " from then on"}


def oversight(branch: list[Event]) -> Iterator[str]:
    """Yield a line for each prompt in whose run a person took part."""
    calls = calls_in(branch)
    for number, (events, mode) in enumerate(_prompts(branch), 1):
        if sentences := [*_approvals(events, mode), *_interventions(events, calls)]:
            yield f"Prompt {number}: {' '.join(sentences)}"


def _prompts(branch: list[Event]) -> list[tuple[list[Event], object]]:
    """Return the events that follow each prompt, and the mode of approval at its start."""
    prompts: list[tuple[list[Event], object]] = []
    mode = None
    for event in branch:
        if isinstance(event, Setup):
            mode = event.settings.get("approve")
        elif isinstance(event, Prompt) and not event.continues:
            prompts.append(([], mode))
        elif prompts:
            prompts[-1][0].append(event)
    return prompts


def _approvals(events: list[Event], mode: object) -> Iterator[str]:
    """Yield a sentence for each approval and denial, with repeated ones counted."""
    ends = [event for event in events if isinstance(event, End)]
    # An end repeats what its steps recorded, but a run that was killed has only the steps.
    records = (event for event in events if isinstance(event, Begun | End))
    answers = sorted(
        {a for record in records for a in record.approvals or ()}, key=lambda a: a.time
    )
    for sentence, count in Counter(map(_sentence, answers)).items():
        yield f"{sentence}." if count == 1 else f"{sentence} ({count} times)."
    if mode == "ask" and any(end.approvals is None for end in ends):
        yield "The journal may not hold all the approvals that were given."
        if all(answer.scope != "no" for answer in answers):
            for step in (e for e in events if isinstance(e, Observation) and e.declined):
                yield f"A call was declined, and the model was told “{clip(step.text, 300)}”"


def _sentence(answer: Approval) -> str:
    if answer.scope != "no":
        return f"A person approved “{answer.title}”{SCOPES[answer.scope]}"
    reason = f", saying “{clip(answer.reason, 300)}”" if answer.reason else ""
    return f"A person declined “{answer.title}”{reason}"


def _interventions(events: list[Event], calls: dict[str, Call]) -> Iterator[str]:
    results = (event for event in events if isinstance(event, Observation) and event.call in calls)
    for number, result in enumerate(results, 1):
        if calls[result.call].is_edited:
            yield f"A person wrote the code of step {number}."
    for event in events:
        if isinstance(event, Observation) and event.tool == "user_ask" and not event.failed:
            question = calls[event.call].input.get("question") if event.call in calls else ""
            yield f"Asked “{question}”, a person answered “{event.text}”."
        elif isinstance(event, Note) and event.topic == "user":
            yield f"A person said “{event.text}” during the run."
        elif isinstance(event, Plan) and event.author == "user":
            yield "A person edited the plan."
        elif isinstance(event, Refresh):
            again = "The steps were run again" + (
                f" ({some(event.causes)})" if event.causes else ""
            )
            if any(isinstance(end, End) and end.id == event.parent for end in events):
                again += f", which wrote {some(dict.fromkeys(c.path for c in event.changes))} anew"
                yield f"{again}. The answer was kept, and the model was not asked."
            else:
                yield f"{again}."
