"""What a cell says of its replay: what was checked, what has changed, and what went unchecked."""

from __future__ import annotations

import time
from dataclasses import dataclass

from ctx_magic.journal.events import Event, Observation
from ctx_magic.loop.run import Run
from ctx_magic.provenance.history import with_traces
from ctx_magic.replay.cell_replay import CellReplay
from ctx_magic.replay.refresh import stale_files
from ctx_magic.tools.offload import pictures
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, some

MAX_LINES = 5  # of each kind in the cell; the `Result` has them all
MAX_QUOTED = 40  # characters of a prompt


@dataclass(frozen=True)
class Verdict:
    """A replay's label and the lines under it, with the lists that go into its `Result`."""

    label: str
    lines: list[str]
    stale: list[str]
    unchecked: list[str]


def of(replay: CellReplay, other_history: list[str] | None) -> Verdict:
    """Return the verdict on a replay whose recorded answer is shown.

    `other_history` holds the prompts after which it was answered, if the history is another now.
    """
    findings, files = replay.findings, replay.files.report
    stale = [*findings.causes, *replay.differences] if replay.differences else []
    stale += [*findings.stale, *([_lacking(replay)] if replay.missing else [])]
    stale += [f"{name} holds values from the old results" for name in stale_files(replay)]
    stale += [f"{n} lacks this cell's change to it; --redo applies that" for n in files.unapplied]
    stale += [f"{name} is missing; --redo makes it again" for name in files.missing]
    if other_history is not None:
        stale.append(_given(other_history))
    stale, unchecked = redact(list(dict.fromkeys(stale))), redact(list(findings.unchecked))
    day = time.strftime("%Y-%m-%d %H:%M", time.localtime(replay.recording[-1].time))
    label = f"Replayed from {day}: no request, no cost"
    if stale:
        label = f"Kept from {day}, and may be out of date: no request, no cost"
    lines: list[str] = []
    for title, items in (("Differs", stale), ("Not checked", unchecked)):
        lines += [f"{title}: {item}." for item in items[:MAX_LINES]]
        if len(items) > MAX_LINES:
            lines.append(f"{title}: and {len(items) - MAX_LINES:,} more.")
    if replay.differences and not replay.is_held and replay.findings.checked["repeated"]:
        lines.append("The steps ran on the data as it is now, so the variables hold new values.")
    lines += [*about_files(replay), _checked(replay)]
    return Verdict(label, lines, stale, unchecked)


def _given(prompts: list[str]) -> str:
    """Return the sentence that says the cells above have changed, and quotes the old ones."""
    names = [f"“{clip(' '.join(text.split()), MAX_QUOTED)}”" for text in prompts[-MAX_LINES:]]
    if len(prompts) > MAX_LINES:
        names.insert(0, f"{len(prompts) - MAX_LINES:,} earlier cells")
    given = f"after {', '.join(names)} as answered then" if names else "with none above it"
    advice = "--fresh asks with them as they are now"
    return f"the agent cells above it have changed: it was asked {given}; {advice}"


def about_files(replay: CellReplay) -> list[str]:
    """Return lines on the user's edits that were kept, and on any new versions beside them."""
    report = replay.files.report
    lines = [f"Your edit of {some(sorted(report.edited))} was kept."] if report.edited else []
    if report.beside:
        lines.append(f"The new version is in {some(report.beside.values())}.")
    return lines


def news(replay: CellReplay) -> str:
    """Return the sentence that names what has changed."""
    found = [*replay.findings.causes] or replay.differences[:1]
    return redact(f"Since this cell was answered, {some(found)}.")


def question(replay: CellReplay, budget: float) -> str:
    """Return the question that offers a refresh."""
    if not replay.differences:
        return (
            f"{news(replay)} Refresh? The same code runs on the new data, and the model is asked "
            f"only if it would see something else (the budget is ${budget:g})."
        )
    if replay.altered:
        return remake(replay, news(replay))
    if replay.prompt.items:
        return (
            f"{news(replay)} Refresh the answer? Each item that is new or changed goes to the "
            f"model, and the others are kept (the budget is ${budget:g})."
        )
    return (
        f"{news(replay)} Refresh the answer? The same code runs on the new data, and the model "
        f"revises its answer, usually in one request (the budget is ${budget:g})."
    )


def remake(replay: CellReplay, opening: str) -> str:
    """Return the message that asks the user to make an altered input variable again."""
    names = some(replay.altered)
    return (
        f"{opening} The agent has changed {names} in this kernel, so its steps cannot be run "
        f"again on it. Run the cell that makes {names} again, and then this one. "
        "--keep shows the recorded answer, and --fresh asks anew."
    )


def missing(replay: CellReplay) -> str:
    """Return the message for a replay that stopped for want of a variable."""
    return (
        f"This cell cannot be replayed, since {_lacking(replay)}. Run the cells above it, or use "
        "--redo on the cell whose step was skipped. --keep shows the recorded answer, and --fresh "
        "asks anew."
    )


def _lacking(replay: CellReplay) -> str:
    return f"the variable {some(replay.missing)} is missing, or lacks a skipped step's change"


def events(replay: CellReplay, run: Run) -> list[Event]:
    """Return the recorded events to show, with new plots and traces for steps that agreed.

    Displays that were recorded elsewhere could hold a script, so they are never shown.
    """
    agreed = [
        (event, step, played.outcome)
        for (event, step), played in zip(replay.steps, replay.played, strict=False)
        if played.outcome and not played.difference
    ]
    fresh = {event.id: outcome for event, _, outcome in agreed}
    traces = {step.time: outcome.trace for _, step, outcome in agreed}
    shown = []
    for event in replay.recording:
        if isinstance(event, Observation) and event.tool == "python_run":
            if event.id in run.conversation.journal.foreign:
                event = event.model_copy(update={"details": {}})
            if (outcome := fresh.get(event.id)) and (outcome.images or outcome.details):
                event = event.model_copy(update=pictures(outcome, run.conversation.store))
        shown.append(with_traces(event, traces))
    return shown


def _checked(replay: CellReplay) -> str:
    checked = replay.findings.checked
    parts = [
        f"{count:,} {'step' if count == 1 else 'steps'} {how}"
        for kind, how in (("repeated", "done again"), ("traced", "by trace alone"))
        if (count := checked[kind])
    ]
    given = "its items" if replay.prompt.items else "the variables that it names"
    return f"Checked: {', '.join(parts) or given}."
