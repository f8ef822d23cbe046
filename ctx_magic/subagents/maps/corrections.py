"""People's verdicts on the fields of maps, in `ctx_store/corrections.jsonl`.

They are kept apart from any one run, so they hold for every map of that prompt in the folder.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any

from ctx_magic.journal.events import Frozen
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact

FILE = f"{STORE}/corrections.jsonl"
LIKENESS = 0.5  # the share of their words from which two prompts count as one question, reworded
PEERS = 8  # how many other items' hashes a correction keeps, to recognise its map


class Correction(Frozen):
    """A person gave a field this value, or accepted it."""

    prompt: str  # the hash of the map's prompt
    label: str
    item: str  # the hash of the item as it was then
    field: str
    value: Any = None
    time: float
    peers: tuple[str, ...] = ()  # hashes of items of that map, if its labels are only numbers
    wording: str = ""  # the map's prompt itself


def prompt_hash(text: str) -> str:
    return digest(" ".join(text.split()).encode())[:16]


def for_prompts(root: Path, texts: Iterable[str]) -> list[Correction]:
    """Return the corrections of the maps that have these prompts, oldest first."""
    prompts = set(map(prompt_hash, texts))
    return [correction for correction in _stored(root) if correction.prompt in prompts]


def for_other_wordings(root: Path, text: str) -> dict[tuple[str, str], Correction]:
    """Return, by item and field, the latest corrections under prompts that resemble this one.

    They may answer another question, so they are to be shown and not applied.
    """
    words, own = re.findall(r"\w+", text.lower()), prompt_hash(text)

    @cache
    def is_alike(wording: str) -> bool:
        return SequenceMatcher(None, words, re.findall(r"\w+", wording.lower())).ratio() >= LIKENESS

    others = (each for each in _stored(root) if each.prompt != own and each.item)
    return {(each.item, each.field): each for each in others if is_alike(each.wording)}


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


def place(
    corrections: Iterable[Correction], labels: Sequence[str], items: Sequence[str]
) -> dict[int, dict[str, Correction]]:
    """Match corrections to a map's rows, and return the latest ones by position and field.

    `labels` and `items` hold each row's label and its item's hash. A correction goes to the row
    with its item, however the rows are sorted or filtered. If the item is gone, it goes to the row
    with its label. A label that is only a number could belong to any list, so it is used only if
    the map still has one of the other items that the correction remembers.
    """
    rows = list(enumerate(zip(labels, items, strict=True)))
    by_both = {pair: position for position, pair in reversed(rows)}
    by_item = {item: position for position, (_, item) in reversed(rows) if item}
    by_label = {label: position for position, (label, _) in reversed(rows)}
    placed: dict[int, dict[str, Correction]] = {}
    for each in corrections:
        position = by_both.get((each.label, each.item), by_item.get(each.item))
        if position is None and (not each.peers or any(peer in by_item for peer in each.peers)):
            position = by_label.get(each.label)
        if position is not None:
            placed.setdefault(position, {})[each.field] = each
    return placed


def _stored(root: Path) -> list[Correction]:
    corrections = []
    with suppress(FileNotFoundError):
        for line in filter(None, (root / FILE).read_bytes().splitlines()):
            with suppress(ValueError):  # The process was killed while it wrote this line.
                corrections.append(Correction.model_validate_json(line))
    return sorted(corrections, key=lambda correction: correction.time)
