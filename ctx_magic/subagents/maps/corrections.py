"""People's verdicts on the fields of maps, in `ctx_store/corrections.jsonl`.

They are kept apart from any one run, so they hold for every map of that prompt in the folder.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any

from ctx_magic.journal.events import Child, End, Event, Frozen, Prompt
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact

FILE = f"{STORE}/corrections.jsonl"
LIKENESS = 0.5  # the share of their words from which two prompts count as one question, reworded
REACH = 2  # how many rows on each side a correction remembers, to recognise its place


class Correction(Frozen):
    """A person gave a field this value, or accepted it."""

    prompt: str  # the hash of the map's prompt
    label: str
    item: str  # the hash of the item as it was then
    content: str = ""  # the hash of the item's file, by which it is known under another name
    field: str
    value: Any = None
    time: float
    neighbours: dict[int, str] = {}  # noqa: RUF012  # label -> item, if labels are only numbers
    peers: tuple[str, ...] = ()  # items of that map, which older corrections have instead
    wording: str = ""  # the map's prompt itself
    is_by_label: bool = False  # code named its row by the label, and may be run again


def prompt_hash(text: str) -> str:
    return digest(" ".join(text.split()).encode())[:16]


def for_prompt(root: Path, text: str) -> list[Correction]:
    """Return the corrections of the maps that have this prompt, oldest first."""
    prompt = prompt_hash(text)
    return [correction for correction in _stored(root) if correction.prompt == prompt]


def maps_in(branch: Iterable[Event]) -> Iterator[tuple[str, list[Child], End]]:
    """Yield the prompt, the items' events in order and the end of each map that a person began."""
    prompt, children = "", dict[int, Child]()
    for event in branch:
        if isinstance(event, Prompt):
            prompt, children = event.text, {}
        elif isinstance(event, Child) and event.position is not None and not event.call:
            children[event.position] = event
        elif isinstance(event, End) and children:
            yield prompt, [children[position] for position in sorted(children)], event


def of_maps(root: Path, branch: Iterable[Event]) -> list[Correction]:
    """Return the corrections of these maps' own items, and not of others with the same prompt."""
    found: dict[str, Correction] = {}
    for prompt, children, _ in maps_in(branch):
        places = Places([child.label or child.position for child in children], children)
        own = (each for each in for_prompt(root, prompt) if places.of(each) is not None)
        found |= {each.model_dump_json(): each for each in own}
    return list(found.values())


def for_other_wordings(root: Path, text: str) -> list[Correction]:
    """Return the corrections under prompts that resemble this one, oldest first.

    They may answer another question, so they are to be shown and not applied.
    """
    words, own = re.findall(r"\w+", text.lower()), prompt_hash(text)

    @cache
    def is_alike(wording: str) -> bool:
        return SequenceMatcher(None, words, re.findall(r"\w+", wording.lower())).ratio() >= LIKENESS

    others = (each for each in _stored(root) if each.prompt != own and each.item)
    return [each for each in others if is_alike(each.wording)]


def add(root: Path, correction: Correction) -> None:
    # The first line break ends any line that a killed process left unfinished.
    (root / STORE).mkdir(0o700, exist_ok=True)
    with (root / FILE).open("a", encoding="utf-8") as file:
        file.write(f"\n{redact(correction).model_dump_json()}\n")


def adopt(root: Path, corrections: Iterable[Correction]) -> None:
    """Add those corrections from a shared file that this folder lacks."""
    known = {correction.model_dump_json() for correction in _stored(root)}
    for correction in corrections:
        if correction.model_dump_json() not in known:
            add(root, correction)


def neighbours_of(position: int, labels: Sequence[Any], items: Sequence[str]) -> dict[int, str]:
    """Return the items around this position by their labels, if the labels are only numbers."""
    if not all(type(label) is int for label in labels):
        return {}
    others = [p for p, item in enumerate(items) if item and p != position]
    before, after = [p for p in others if p < position], [p for p in others if p > position]
    return {labels[p]: items[p] for p in (*before[-REACH:], *after[:REACH])}


class Places:
    """Finds the rows of one map to which corrections belong.

    `labels` and `children` hold each row's label and its worker's event, if it had a worker.
    """

    def __init__(self, labels: Sequence[Any], children: Sequence[Child | None]) -> None:
        self._labels = list(map(str, labels))
        self.items = [child.item or child.key if child else "" for child in children]
        files = [child.trace.reads.get(child.label, "") if child else "" for child in children]
        counts = Counter(files)  # Equal files cannot be told apart by their content.
        self.contents = [file if counts[file] == 1 else "" for file in files]
        self._by_content = {file: position for position, file in enumerate(self.contents) if file}
        rows = list(enumerate(zip(self._labels, self.items, strict=True)))
        self._by_both = {pair: position for position, pair in reversed(rows)}
        self._by_item = {item: position for position, (_, item) in reversed(rows) if item}
        self._by_label = {label: position for position, (label, _) in reversed(rows)}

    def latest(self, corrections: Iterable[Correction]) -> dict[int, dict[str, Correction]]:
        """Return the latest corrections by position and field."""
        placed: dict[int, dict[str, Correction]] = {}
        for each in corrections:
            if (position := self.of(each)) is not None:
                placed.setdefault(position, {})[each.field] = each
        return placed

    def of(self, correction: Correction) -> int | None:
        """Return the position of the corrected item, or of what it has become, or else None."""
        if (position := self._of_item(correction.label, correction.item)) is not None:
            return position
        return self._by_content.get(
            correction.content, self._by_label.get(self._label_now(correction))
        )

    def is_from_here(self, correction: Correction) -> bool:
        """Whether the correction was made in a numbered list that had items of this map."""
        near = correction.neighbours.values()
        return bool(near) and not self._by_item.keys().isdisjoint([correction.item, *near])

    def _of_item(self, label: str, item: str) -> int | None:
        return self._by_both.get((label, item), self._by_item.get(item))

    def _label_now(self, correction: Correction) -> str:
        """Return the label that a changed item would have now, or "" if that cannot be told.

        A name stays with its item, but a number passes to another when rows come, go or move. So a
        number is followed only if the item's neighbours have all moved by the same distance.
        """
        if not correction.neighbours:
            is_elsewhere = correction.peers and self._by_item.keys().isdisjoint(correction.peers)
            return "" if is_elsewhere else correction.label
        with suppress(ValueError):  # The distances differ, or these labels are no numbers.
            [distance] = {
                int(self._labels[position]) - label
                for label, item in correction.neighbours.items()
                if (position := self._of_item(str(label), item)) is not None
            }
            return str(int(correction.label) + distance)
        return ""


def _stored(root: Path) -> list[Correction]:
    corrections = []
    with suppress(FileNotFoundError):
        for line in filter(None, (root / FILE).read_bytes().splitlines()):
            with suppress(ValueError):  # The process was killed while it wrote this line.
                corrections.append(Correction.model_validate_json(line))
    return sorted(corrections, key=lambda correction: correction.time)
