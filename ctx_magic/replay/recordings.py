"""Finding a cell's runs in a journal's tree.

A recording is one way in which a cell was answered: the events from its `Prompt`, through any runs
that continue it, to the last `End`, or to where a kill cut it off. A prompt has several where a
replay went on live from the middle.
"""

from __future__ import annotations

from collections.abc import Iterator

from ctx_magic.journal.events import End, Event, Prompt, Reply, Start, is_leaf
from ctx_magic.journal.file import Journal

Recording = list[Event]


def opens_run(event: Event) -> bool:
    """Whether the event is a prompt that the user wrote, and not one that continues a run."""
    return isinstance(event, Prompt) and not event.continues


def last_prompt(branch: list[Event]) -> Prompt:
    """Return the last prompt that the user wrote, passing over those that continue a run."""
    return next(event for event in branch[::-1] if isinstance(event, Prompt) and opens_run(event))


def anchor(journal: Journal, head: int | None) -> int:
    """Return the id of the last prompt, reply, `End` or `Start` at or before the head.

    Two heads with the same anchor have the same history, since only bookkeeping lies between.
    """
    while head and not isinstance(journal.events[head], End | Start | Reply | Prompt):
        head = journal.events[head].parent
    return head or 0


def prompts_at(journal: Journal, head: int | None, key: str) -> list[Prompt]:
    """Return the prompts with this key that were asked after the same history as `head`."""
    here = anchor(journal, head)
    return [
        event
        for event in journal.events[here:]
        if isinstance(event, Prompt) and event.key == key and anchor(journal, event.parent) == here
    ]


def history_of(journal: Journal, prompt: Prompt) -> list[str]:
    """Return the texts of the prompts that came before this one when the model answered it.

    For a copied prompt, those are the ones before the original.
    """
    return [e.text for e in given_to(journal, prompt) if isinstance(e, Prompt) and opens_run(e)]


def given_to(journal: Journal, prompt: Prompt) -> list[Event]:
    """Return the events that came before this prompt, or before its original if it is a copy."""
    first = next(e for e in journal.events if isinstance(e, Prompt) and e.time == prompt.time)
    return journal.branch(first.parent)


def without_fixes(branch: list[Event]) -> list[Prompt | End]:
    """Return the prompts and ends of the runs, other than those of `%agent fix`."""
    kept: list[Prompt | End] = []
    is_fix = False
    for event in branch:
        if isinstance(event, Prompt) and opens_run(event):
            is_fix = event.is_fix
        if isinstance(event, Prompt | End) and not is_fix:
            kept.append(event)
    return kept


def has_other_history(journal: Journal, prompt: Prompt, head: int | None) -> bool:
    """Whether the prompt, if it follows `head`, was answered after other cells than those.

    A fix does not count, since its cell is usually deleted once the error is mended.
    """
    is_elsewhere = anchor(journal, prompt.parent) != anchor(journal, head)
    if not (prompt.sees_history and (is_elsewhere or prompt.copied)):
        return False
    branches = (given_to(journal, prompt), journal.branch(head))
    if not any(isinstance(e, Prompt) and e.is_fix for branch in branches for e in branch):
        return True
    was, now = ([event.time for event in without_fixes(branch)] for branch in branches)
    return was != now


def of_cell(
    journal: Journal, head: int | None, key: str, bookmarked: int | None
) -> list[Recording]:
    """Return a cell's recordings, the likeliest first.

    Those that follow this very history come first. The others were answered before a cell above
    changed. `bookmarked` is the prompt that the cell's id points to, -1 if the id is new, and None
    if cells have no ids.
    """
    if not journal.events:
        return []
    here = [r for prompt in prompts_at(journal, head, key) for r in recordings(journal, prompt)]
    if any(not isinstance(r[-1], End) for r in here) and journal.is_busy:
        here = [r for r in here if isinstance(r[-1], End)]  # not killed, but still running

    def repeats(last: int | None) -> int:
        return sum(isinstance(e, Prompt) and e.key == key for e in journal.branch(last))

    prompts = [e for e in journal.events if isinstance(e, Prompt) and e.key == key]
    is_known = bookmarked is None or bookmarked in {prompt.id for prompt in prompts}
    taken = {event.id for event in journal.branch(head)} | {r[0].id for r in here}
    others = [p for p in prompts if is_known and p.id not in taken and not p.copied]
    others = [p for p in others if p.id == bookmarked or repeats(p.parent) == repeats(head)]
    done = [r for p in others for r in recordings(journal, p) if is_done(r)]
    return [r for group in (here, done) for r in sorted(group, key=lambda r: -r[-1].id)]


def recordings(journal: Journal, prompt: Prompt) -> list[Recording]:
    """Return every recording that begins with this prompt, the newest first."""
    inside, parents = {prompt.id}, set()
    for event in journal.events[prompt.id + 1 :]:
        if event.parent in inside and not opens_run(event) and not is_leaf(event, journal.events):
            inside.add(event.id)
            parents.add(event.parent)
    paths = [_trimmed(journal.branch(leaf, prompt.id - 1)) for leaf in inside - parents]
    found = {path[-1].id: path for path in paths if path}
    continued = {event.id for path in found.values() for event in path[:-1]}
    return [found[last] for last in sorted(found.keys() - continued, reverse=True)]


def _trimmed(path: Recording) -> Recording:
    """Drop what follows the last run, and any last runs in which the model never replied."""
    size, is_open, has_turn = 0, False, False
    for index, event in enumerate(path, 1):
        if isinstance(event, Prompt):
            is_open, has_turn = True, False
        has_turn |= isinstance(event, Reply) and event.purpose == "turn"
        if is_open and (has_turn or (isinstance(event, End) and event.status == "done")):
            size = index
        is_open = is_open and not isinstance(event, End)
    return path[:size]


def runs(recording: Recording) -> list[list[Event]]:
    """Split a recording into its runs, by cutting after each `End`."""
    parts: list[list[Event]] = [[]]
    for event in recording:
        parts[-1].append(event)
        if isinstance(event, End):
            parts.append([])
    return [part for part in parts if part]


def is_done(events: list[Event]) -> bool:
    """Whether the last run among these events reached its answer."""
    last = next((event for event in reversed(events) if isinstance(event, Prompt | End)), None)
    return isinstance(last, End) and last.status == "done"


def was_killed(run: list[Event]) -> bool:
    """Whether the process died before it could write the last `End` of these events."""
    return not isinstance(end := run[-1], End) or end.killed


def descendants(journal: Journal, heads: set[int]) -> Iterator[Event]:
    """Yield every event that comes after one of these, on any branch."""
    inside = set(heads)
    for event in journal.events[min(heads) + 1 :]:
        if event.parent in inside:
            inside.add(event.id)
            yield event
