"""Stars for runs. They stay in the journal, beside each run's cost and settings."""

from __future__ import annotations

from pathlib import Path

from ctx_magic.context.statistics import run_totals
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import End, Event, Json, Rating, Setup
from ctx_magic.journal.file import Journal
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import last_prompt
from ctx_magic.workspace.paths import STORE


def rate(conversation: Conversation, stars: int, end: int | None = None) -> None:
    """Rate the run that ends at event `end`, by default the last. The latest rating counts."""
    if stars not in range(1, 6):
        raise AgentError(f"A rating is a whole number from 1 to 5, not {stars!r}.")
    if end is None and conversation.view.end is None:
        raise AgentError("There is no run to rate. Run an %%agent cell first.")
    end = conversation.view.end.id if end is None and conversation.view.end else end
    with conversation.journal.locked():
        given = _given(conversation.journal).get(conversation.journal.events[end or 0].time)
        if given is None or given.stars != stars:
            conversation.journal.append(Rating(stars=stars), end)


def stars(conversation: Conversation, end: int) -> int:
    """Return the rating of the run that ends at event `end`, or 0 if it has none."""
    given = _given(conversation.journal).get(conversation.journal.events[end].time)
    return given.stars if given else 0


def rated_runs(root: Path) -> list[Json]:
    """Return a record of each rated run in the workspace, the oldest first."""
    given: list[tuple[float, Rating]] = []
    for path in (root / STORE).glob("*/journal.jsonl"):
        if b'"kind":"rating"' in path.read_bytes():
            with (journal := Journal(path)).locked():
                given += _given(journal).items()
    latest = dict(sorted(given, key=lambda pair: pair[1].time))
    records = [
        described(found[1]) | {"stars": rating.stars}
        for ended, rating in latest.items()
        if (found := find_run(ended, root))
    ]
    return sorted(records, key=lambda record: record["time"])


def find_run(ended: float, root: Path) -> tuple[Journal, list[Event]] | None:
    """Return the journal and branch of the run that ended at this time, or failing that a copy."""
    found = []
    for path in (root / STORE).glob("*/journal.jsonl"):
        if f'"time":{ended}'.encode() in path.read_bytes():
            journal = Journal(path)
            journal.read()
            ends = (e for e in journal.events if isinstance(e, End) and e.time == ended)
            found += [(journal, journal.branch(end.id)) for end in ends]
    return min(found, key=lambda pair: pair[1][-1].copied, default=None)


def described(branch: list[Event]) -> Json:
    """Return the prompt, cost and settings of a branch's last run."""
    prompt = last_prompt(branch)
    setup = next(event for event in reversed(branch) if isinstance(event, Setup))
    summed = run_totals(branch)
    return {
        "time": prompt.time,
        "prompt": prompt.text,
        "dollars": summed.dollars,
        "estimated": summed.estimated,
        "turns": summed.turns,
        "hit_rate": summed.hit_rate,
        "settings": setup.settings | {"model": setup.model},
    }


def _given(journal: Journal) -> dict[float, Rating]:
    """Return the latest rating of each run, by the time of its end, which its copies share."""
    return {journal.events[e.parent or 0].time: e for e in journal.events if e.kind == "rating"}
