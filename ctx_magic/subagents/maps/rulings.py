"""People's rulings on which records are duplicates.

They are in a file of the workspace, since they are an input of every map over those records, and
must travel with the data. A record is known by its content, so a ruling outlasts a change of order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Child, Frozen
from ctx_magic.sources.records.duplicates import RULED, Pair

FILE = "duplicate_rulings.jsonl"
SET_APART = "It was taken for a duplicate. Run the map again, and it gets its own answer."


class Ruling(Frozen):
    """A person holds that two records are one report, or that they are not."""

    is_same: bool
    titles: tuple[str, str]
    reason: str = ""
    positions: Pair  # as they were then
    records: tuple[str, str]  # their keys


def keys_of(hashes: Iterable[str]) -> list[str]:
    """Return a key for each record, given its item's hash. Equal records are numbered."""
    counts: Counter[str] = Counter()
    keys = []
    for each in hashes:
        counts[each] += 1
        keys.append(f"{each[:16]}-{counts[each]}")
    return keys


def on(keys: Sequence[str], root: Path) -> dict[Pair, bool]:
    """Return the latest ruling on each pair of these records, by their positions."""
    positions = {key: position for position, key in enumerate(keys)}
    found = {}
    for ruling in _stored(root):
        if all(key in positions for key in ruling.records):
            one, other = sorted(positions[key] for key in ruling.records)
            found[one, other] = ruling.is_same
    return found


def add(root: Path, new: Ruling) -> None:
    """Store a ruling, unless it repeats the latest, or a line of code now means other records."""
    stored = _stored(root)
    for old in stored:
        is_same_call = (old.positions, old.is_same) == (new.positions, new.is_same)
        if is_same_call and old.titles != new.titles:
            raise AgentError(
                f"Records {new.positions[0]} and {new.positions[1]} were others when you ruled on "
                f"them, and that ruling still holds. Delete this line, or the ruling in {FILE}."
            )
    earlier = [old for old in stored if set(old.records) == set(new.records)]
    if earlier[-1:] != [new]:
        with (root / FILE).open("a", encoding="utf-8") as file:
            file.write(f"{new.model_dump_json()}\n")


def changes(children: Sequence[Child], one: int, other: int, is_same: bool) -> dict[int, Child]:
    """Return the events of a finished map that a new ruling changes, by position."""
    kept = [p if c.duplicate_of is None else c.duplicate_of for p, c in enumerate(children)]
    if (kept[one] == kept[other]) == is_same:
        return {}
    if is_same:
        merged = {"duplicate_of": kept[other], "duplicate_reason": RULED}
        group = (position for position, each in enumerate(kept) if each == kept[one])
        return {position: children[position].model_copy(update=merged) for position in group}
    position = other if kept[one] == one else one
    child = children[position]
    if child.key:  # It had a worker of its own.
        return {position: child.model_copy(update={"duplicate_of": None, "duplicate_reason": ""})}
    place = child.model_dump(include={"name", "position", "item", "own_id", "caption"})
    return {position: Child(status="interrupted", message=SET_APART, **place)}


def _stored(root: Path) -> list[Ruling]:
    if not (root / FILE).is_file():
        return []
    rulings = []
    for number, line in enumerate((root / FILE).read_text("utf-8-sig").split("\n"), 1):
        try:
            rulings += [Ruling.model_validate_json(line)] if line.strip() else []
        except ValueError:
            raise AgentError(f"Line {number} of {FILE} is no ruling. Delete it.") from None
    return rulings
