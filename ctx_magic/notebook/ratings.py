"""Stars for runs. They stay in the journal, beside each run's cost and settings."""

from __future__ import annotations

from pathlib import Path

from ctx_magic.context.statistics import run_totals
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json, Prompt, Rating, Setup
from ctx_magic.journal.file import Journal
from ctx_magic.loop.conversation import Conversation
from ctx_magic.workspace.paths import STORE


def rate(conversation: Conversation, stars: int, end: int | None = None) -> None:
    """Rate the run that ends at event `end`, by default the last. The latest rating counts."""
    if stars not in range(1, 6):
        raise AgentError(f"A rating is a whole number from 1 to 5, not {stars!r}.")
    if end is None and conversation.view.end is None:
        raise AgentError("There is no run to rate. Run an %%agent cell first.")
    end = conversation.view.end.id if end is None and conversation.view.end else end
    with conversation.journal.locked():
        conversation.journal.append(Rating(stars=stars), end)


def stars(conversation: Conversation, end: int) -> int:
    """Return the rating of the run that ends at event `end`, or 0 if it has none."""
    return _given(conversation.journal).get(end, 0)


def rated_runs(root: Path) -> list[Json]:
    """Return a record of each rated run in the workspace, the oldest first."""
    records = []
    for path in (root / STORE).glob("*/journal.jsonl"):
        if b'"kind":"rating"' in path.read_bytes():
            with (journal := Journal(path)).locked():
                records += [_record(journal, *given) for given in _given(journal).items()]
    return sorted(records, key=lambda record: record["time"])


def _given(journal: Journal) -> dict[int, int]:
    """Return the latest rating of each run, by the id of its last event."""
    return {e.parent or 0: e.stars for e in journal.events if e.kind == "rating"}


def _record(journal: Journal, end: int, stars: int) -> Json:
    branch = journal.branch(end)
    prompt = next(e for e in reversed(branch) if isinstance(e, Prompt) and not e.continues)
    setup = next(event for event in reversed(branch) if isinstance(event, Setup))
    summed = run_totals(branch)
    return {
        "stars": stars,
        "time": prompt.time,
        "prompt": prompt.text,
        "dollars": summed.dollars,
        "estimated": summed.estimated,
        "turns": summed.turns,
        "hit_rate": summed.hit_rate,
        "settings": setup.settings | {"model": setup.model},
    }
