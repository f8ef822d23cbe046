"""People's verdicts on the fields of maps, in `ctx_store/corrections.jsonl`.

They are kept apart from any one run, so they hold for every map of that prompt in the folder. Each
belongs to one item, which is known by its content or, once that has changed, by its own id.
"""

from __future__ import annotations

import heapq
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import model_validator

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Child, End, Event, Frozen, Prompt
from ctx_magic.subagents.maps.items import MapItem
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact

FILE = f"{STORE}/corrections.jsonl"
LIKENESS = 0.5  # the share of their words from which two prompts count as one question, reworded
PEERS = 8  # items by which a data set is recognised
DOI = "doi:"  # begins an id that means the same work in every data set


class Correction(Frozen):
    """A person gave a field this value, or accepted it."""

    prompt: str  # the hash of the map's prompt
    label: str
    item: str  # the hash of the item as it was then
    content: str = ""  # the hash of the item's file, by which it is known under another name
    own_id: str = ""
    peers: tuple[str, ...] = ()  # some items of its data set, unless it is a file
    field: str
    value: Any = None
    reason: str = ""
    time: float
    wording: str = ""  # the map's prompt itself
    is_by_label: bool = False  # code named its row by the label, and may be run again

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, fields: Any) -> Any:
        """Formats 1 and 2 knew an item by its label, and a numbered one also by its neighbours."""
        if not isinstance(fields, dict) or "own_id" in fields:
            return fields
        peers = fields.get("peers") or dict(fields.get("neighbours") or {}).values()
        return fields | {"own_id": fields.get("label"), "peers": tuple(peers)}


def own_id(item: MapItem, labels: Any, position: int) -> str:
    """Return an item's path, key or name in its table's index, or else its DOI or title, or "".

    A row's number is no id, since it passes to another row when some come, go or move.
    """
    label = labels[position]
    is_index = hasattr(labels, "dtype")
    is_number = labels.dtype.kind in "iu" and labels.name is None if is_index else label == position
    if item.file or not is_number:
        return item.name or str(label)
    reference = item.reference
    return DOI + reference.doi if reference.doi else reference.title.casefold()


class Ledger:
    """The corrections of one map, by the positions of its rows.

    `labels` and `children` hold each row's label and its worker's event.
    """

    def __init__(self, prompt: str, labels: Sequence[Any], children: Sequence[Child]) -> None:
        self.made: dict[int, list[Correction]] = {}
        # These may answer another question, or be about another item. So they are only shown.
        self.unapplied: dict[int, dict[str, Correction]] = {}
        self.lost: dict[tuple[str, str], Correction] = {}  # Their item has changed or gone.
        self.items = [child.item or child.key for child in children]
        self.name = digest(" ".join(prompt.split()).encode())[:16]
        self.root: Path | None = None
        self._prompt, self._labels, self._offset = prompt, list(map(str, labels)), 0
        self._calls: dict[tuple[str, str], list[tuple[int | None, Correction]]] = {}  # of `correct`
        files = [child.trace.reads.get(child.label, "") for child in children]
        ids = [c.own_id or ("" if c.label.isdigit() else c.label) for c in children]
        ids = [key if c.duplicate_of is None else "" for key, c in zip(ids, children, strict=True)]
        self._copies = _copies(children)
        self._are_files = any(files)
        self._contents, self._ids = _where_unique(files), _where_unique(ids)
        self._by_content, self._by_id = _positions(self._contents), _positions(self._ids)
        self._by_item, self._by_label = _positions(self.items), _positions(self._labels)
        self._by_both = _positions(list(zip(self._labels, self.items, strict=True)))
        # The lowest hashes are a sample that stays much the same when rows come, go or move.
        self._peers = () if self._are_files else tuple(heapq.nsmallest(PEERS, self._by_item))

    def kept_in(self, root: Path) -> Ledger:
        """Read this workspace's corrections, record new ones there, and return self."""
        self.root = root
        self.catch_up()
        return self

    def catch_up(self) -> set[int]:
        """Read what any table or kernel has stored since the last call, and return its rows."""
        if self.root is None:
            return set()
        stored, self._offset = _stored(self.root, self._offset)
        positions = {position for position in map(self._take, stored) if position is not None}
        return {copy for position in positions for copy in self.copies(position)}

    def regroup(self, children: Sequence[Child]) -> None:
        """Take note that a person has changed which records are duplicates."""
        self._copies = _copies(children)

    def copies(self, position: int) -> list[int]:
        """Return the rows of this row's record and its duplicates, which share their verdicts."""
        return self._copies[position]

    def restore(self, made: Iterable[Correction], unapplied: Iterable[Correction]) -> None:
        """Take an export's corrections, which have the labels of this very map."""
        for each in made:
            if (position := self._labelled(each)) is not None:
                self._put(position, each)
        for each in unapplied:
            if (position := self._labelled(each)) is not None:
                self.unapplied.setdefault(position, {})[each.field] = each

    def latest(self, position: int) -> dict[str, Correction]:
        """Return the corrections that stand in a row, by field."""
        made = [each for copy in self.copies(position) for each in self.made.get(copy, ())]
        return {each.field: each for each in sorted(made, key=lambda each: each.time)}

    def is_outdated(self, position: int, correction: Correction) -> bool:
        """Whether the row's item has changed since the correction was made."""
        return all(self.items[copy] not in ("", correction.item) for copy in self.copies(position))

    def add(self, position: int, field: str, value: Any, reason: str, is_by_label: bool) -> None:
        """Record a correction, unless it stands already or is an old line of code run again."""
        last = self.latest(position).get(field)
        new = Correction(
            prompt=self.name,
            wording=self._prompt,
            label=self._labels[position],
            item=self.items[position],
            content=self._contents[position],
            own_id=self._ids[position],
            peers=self._peers,
            field=field,
            value=value,
            reason=reason,
            time=max(time.time(), last.time if last else 0),  # A colleague's clock may be ahead.
            is_by_label=is_by_label,
        )
        was_run = is_by_label and self._was_run(new, position)
        is_repeat = last and last.value == value and reason in ("", last.reason)
        if last and is_repeat and not self.is_outdated(position, last):
            if was_run or not is_by_label:
                return
            new = new.model_copy(update={"time": last.time, "reason": last.reason})
        elif last and was_run and not last.is_by_label and last.value != value:
            print(
                f"The {field} of item {new.label} stays {last.value!r}, which was set in the table "
                "after this line was first run. Delete the line, or change the value in the table.",
                file=sys.stderr,
            )
            return
        if self.root:
            _append(self.root, new)
        self._put(position, new)

    def _was_run(self, new: Correction, position: int) -> bool:
        """Whether code has made this call before. Raise if it then corrected another item."""
        calls = self._calls.get((new.label, new.field), ())
        rows = [row for row, old in calls if old.value == new.value]
        if rows and position not in rows and not self._are_files:
            now = (
                "has changed or gone" if rows[0] is None else f"is now item {self._labels[rows[0]]}"
            )
            raise AgentError(
                f"The rows have moved since you gave item {new.label} this {new.field}. That "
                f"item {now}. Change or delete this line. To correct the present item "
                f"{new.label}, use review()."
            )
        return position in rows

    def _take(self, each: Correction) -> int | None:
        """File a stored correction under its row, and return that row's position, if it has one."""
        position = self._by_both.get((each.label, each.item), self._by_item.get(each.item))
        if each.prompt != self.name:
            if position is None or not _is_alike(self._prompt, each.wording):
                return None
            return self._show(position, each)
        if position is None:
            position = self._by_content.get(each.content)
        if position is not None:
            return self._put(position, each)
        is_from_here = any(peer in self._by_item for peer in each.peers)
        position = self._by_id.get(each.own_id) if each.item else self._by_label.get(each.label)
        if position is None:
            if is_from_here:
                self.lost[each.item, each.field] = each
                self._note_call(None, each)
            return None
        # Two data sets may use the same ids. A path and a DOI are the same in all of them.
        is_same = is_from_here or not each.peers or each.own_id.startswith(DOI)
        return self._put(position, each) if is_same else self._show(position, each)

    def _put(self, position: int, correction: Correction) -> int:
        made = self.made.setdefault(position, [])
        if correction not in made:
            made.append(correction)
            self._note_call(position, correction)
        return position

    def _note_call(self, position: int | None, each: Correction) -> None:
        if each.is_by_label:
            self._calls.setdefault((each.label, each.field), []).append((position, each))

    def _show(self, position: int, correction: Correction) -> int:
        self.unapplied.setdefault(position, {})[correction.field] = correction
        return position

    def _labelled(self, each: Correction) -> int | None:
        return self._by_both.get((each.label, each.item), self._by_label.get(each.label))


def maps_in(branch: Iterable[Event]) -> Iterator[tuple[Prompt, list[Child], End]]:
    """Yield the prompt, the items' events in order and the end of each map that a person began."""
    prompt, children = None, dict[int, Child]()
    for event in branch:
        if isinstance(event, Prompt):
            prompt, children = event, {}
        elif isinstance(event, Child) and event.position is not None and not event.call:
            children[event.position] = event
        elif isinstance(event, End) and prompt and children:
            yield prompt, [children[position] for position in sorted(children)], event


def of_maps(root: Path, branch: Iterable[Event]) -> list[Correction]:
    """Return the corrections of these maps' own items, and not of others with the same prompt."""
    found: dict[str, Correction] = {}
    for prompt, children, _ in maps_in(branch):
        labels = [child.label or child.position for child in children]
        for made in Ledger(prompt.text, labels, children).kept_in(root).made.values():
            found |= {each.model_dump_json(): each for each in made}
    return list(found.values())


def adopt(root: Path, corrections: Iterable[Correction]) -> None:
    """Add those corrections from a shared file that this folder lacks."""
    known = {correction.model_dump_json() for correction in _stored(root)[0]}
    for correction in corrections:
        if correction.model_dump_json() not in known:
            _append(root, correction)


def _append(root: Path, correction: Correction) -> None:
    # The first line break ends any line that a killed process left unfinished.
    (root / STORE).mkdir(0o700, exist_ok=True)
    with (root / FILE).open("a", encoding="utf-8") as file:
        file.write(f"\n{redact(correction).model_dump_json()}\n")


def _stored(root: Path, offset: int = 0) -> tuple[list[Correction], int]:
    """Return the corrections from this byte of the file on, and the byte from which to go on."""
    try:
        with (root / FILE).open("rb") as file:
            size = file.seek(0, 2)
            offset = file.seek(offset if offset <= size else 0)
            data = file.read()
    except FileNotFoundError:
        return [], 0
    corrections = []
    for line in filter(None, data.splitlines()):
        with suppress(ValueError):  # The process was killed while it wrote this line.
            corrections.append(Correction.model_validate_json(line))
    return corrections, offset + data.rfind(b"\n") + 1


@lru_cache(maxsize=256)
def _is_alike(prompt: str, other: str) -> bool:
    words = (re.findall(r"\w+", text.lower()) for text in (prompt, other))
    return SequenceMatcher(None, next(words), next(words)).ratio() >= LIKENESS


def _copies(children: Sequence[Child]) -> list[list[int]]:
    """Return, for each row, the rows that are records of the same work."""
    works = [c.position if c.duplicate_of is None else c.duplicate_of for c in children]
    rows = defaultdict(list)
    for row, work in enumerate(works):
        rows[work].append(row)
    return [rows[work] for work in works]


def _where_unique(keys: list[str]) -> list[str]:
    """Return the keys, with "" for those that repeat, since they tell no row from another."""
    counts = Counter(keys)
    return [key if counts[key] == 1 else "" for key in keys]


def _positions(keys: Sequence[Any]) -> dict[Any, int]:
    """Return the first position of each key that is not empty."""
    return {key: position for position, key in reversed(list(enumerate(keys))) if key}
