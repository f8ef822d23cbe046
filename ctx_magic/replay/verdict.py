"""What a cell says of its replay: what was checked, what has changed, and what went unchecked."""

from __future__ import annotations

import time
from dataclasses import dataclass

from ctx_magic.journal.events import Child, Event, Observation
from ctx_magic.journal.steps import steps_of
from ctx_magic.loop.run import Run
from ctx_magic.replay.cell_replay import CellReplay
from ctx_magic.replay.player import Played
from ctx_magic.replay.refresh import stale_files
from ctx_magic.tools.base import Outcome
from ctx_magic.tools.offload import pictures
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, some

MAX_LINES = 5  # of each kind in the cell; the `Result` has them all
OTHER_HISTORY = "the agent cells above it have changed"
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
    findings, files = replay.findings, replay.files
    stale = [
        *(findings.causes if replay.differences or files.outdated else ()),
        *replay.differences,
    ]
    stale += [*findings.stale, *filter(None, [replay.missing])]
    stale += [f"{name} is not what these steps make now" for name in (*files.outdated, *files.left)]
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
    lines = []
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
    return f"{OTHER_HISTORY}: it was asked {given}; --fresh asks with them as they are now"


def about_files(replay: CellReplay) -> list[str]:
    """Return lines on the user's edits that were kept, and on the files that were rolled back.

    What the steps had made of a rolled-back file is saved in the store, and its line says where.
    """
    lines = [f"Your edit of {some(replay.files.edited)} was kept."] if replay.files.edited else []
    for name in replay.files.left[:MAX_LINES]:
        where = replay.player.staging.set_aside(name)
        put_back = f"{name} changed while the steps ran again, and was put back."
        lines.append(f"{put_back} What it had become is in {where}." if where else put_back)
    return lines


def news(replay: CellReplay) -> str:
    """Return the sentence that names what has changed."""
    found = [*replay.findings.causes] or replay.differences[:1]
    found = found or [f"{some(replay.files.outdated)} no longer holds what its steps make"]
    return redact(f"Since this cell was answered, {some(found)}.")


def question(replay: CellReplay, budget: float) -> str:
    """Return the question that offers a refresh."""
    if not replay.differences:
        outputs = some(replay.files.outdated)
        return f"{news(replay)} The answer still holds. Refresh {outputs}, at no cost?"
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
    has_action = "action" in replay.missing or any(step.trace.action for _, step in replay.steps)
    redo = ", or use --redo on the cell whose action made it" if has_action else ""
    return (
        f"This cell cannot be replayed, since {replay.missing}. Run the cells above it{redo}. "
        "--keep shows the recorded answer, and --fresh asks anew."
    )


def events(replay: CellReplay, run: Run) -> list[Event]:
    """Return the recorded events to show, with new plots and traces for steps that agreed.

    Displays that were recorded elsewhere could hold a script, so they are never shown.
    """
    fresh: dict[int, Outcome] = {}
    played_in: dict[int, list[Played]] = {}
    for (event, _), played in zip(replay.steps, replay.played, strict=False):
        played_in.setdefault(event.id, []).append(played)
        if played.outcome and not played.difference and event.kind == "observation":
            fresh[event.id] = played.outcome
    shown = []
    for event in replay.recording:
        if isinstance(event, Observation) and event.tool == "python_run":
            if event.id in run.conversation.journal.foreign:
                event = event.model_copy(update={"details": {}})
            if (outcome := fresh.get(event.id)) and (outcome.images or outcome.details):
                event = event.model_copy(update=pictures(outcome, run.conversation.store))
        if event.id in fresh:
            event = event.model_copy(update={"trace": fresh[event.id].trace})
        if isinstance(event, Child) and event.id in played_in:
            event = _with_new_reads(event, played_in[event.id])
        shown.append(event)
    return shown


def _with_new_reads(child: Child, played: list[Played]) -> Child:
    """Return the sub-agent's event, with what each of its steps that agreed has read now."""
    steps = list(child.steps)
    for index, each in enumerate(played, len(steps) - len(steps_of(child))):
        if index >= 0 and each.outcome and not each.difference:
            trace = steps[index].trace.replace(reads=each.outcome.trace.reads)
            steps[index] = steps[index].model_copy(update={"trace": trace})
    return child.model_copy(update={"steps": tuple(steps)})


def _checked(replay: CellReplay) -> str:
    checked = replay.findings.checked
    parts = [
        f"{count:,} {'step' if count == 1 else 'steps'} {how}"
        for kind, how in (("repeated", "done again"), ("traced", "by trace alone"))
        if (count := checked[kind])
    ]
    given = "its items" if replay.prompt.items else "the variables that it names"
    return f"Checked: {', '.join(parts) or given}."
