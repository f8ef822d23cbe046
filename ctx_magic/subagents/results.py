"""The list of results that a map returns, which people can review, correct, compare and save."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from ctx_magic.errors import AgentError
from ctx_magic.evidence.tracing import Number
from ctx_magic.journal.events import Child, Json, Prompt
from ctx_magic.loop.result import Result
from ctx_magic.settings import suggest
from ctx_magic.subagents.maps import corrections, frames, table_files
from ctx_magic.subagents.maps.agreement import category
from ctx_magic.subagents.maps.corrections import Correction
from ctx_magic.subagents.maps.field_evidence import reported, without_tags
from ctx_magic.subagents.maps.item_results import item_results
from ctx_magic.subagents.maps.prisma import prisma_counts
from ctx_magic.subagents.maps.rows import FieldValue, Row, as_text
from ctx_magic.subagents.schemas import misfit, with_fields
from ctx_magic.tools.answers import validated
from ctx_magic.workspace.files import write_atomically

WRITERS = {".csv": table_files.as_csv, ".xlsx": table_files.as_excel}


class Results(list[Result]):
    """A `Result` for each item, in the items' order. People's corrections are in its values."""

    def __init__(self, whole: Result, labels: Any, schema: TypeAdapter[Any] | None) -> None:
        """An item that the map never started has the status of the map itself."""
        unstarted = Result(whole.status, message=f"Not started. {whole.message}")
        parts = {child.position: (child, result) for child, result in item_results(whole, schema)}
        pairs = [parts.get(position, (None, unstarted)) for position in range(len(labels))]
        self._children = [child for child, _ in pairs]
        self._own = [result for _, result in pairs]  # as the model gave them
        super().__init__(self._own)
        self._index, self._labels, self._schema = labels, list(labels), schema
        self._prompt = next((e.text for e in whole.events if isinstance(e, Prompt)), "")
        self._root: Path | None = None
        self._places = corrections.Places(self._labels, self._children)
        self._items = self._places.items
        self._made: list[Correction] = []  # all that were made under this prompt, oldest first
        self._corrections: dict[int, dict[str, Correction]] = {}
        self._earlier: dict[tuple[str, str], Correction] = {}  # under other wordings of the prompt

    def kept_in(self, root: Path) -> Results:
        """Apply this workspace's corrections, record new ones there, and return self."""
        self._root = root
        return self.with_corrections(
            corrections.for_prompt(root, self._prompt),
            corrections.for_other_wordings(root, self._prompt),
        )

    def with_corrections(
        self, made: Sequence[Correction], earlier: Sequence[Correction] = ()
    ) -> Results:
        """Apply those that were `made`, flag those of `earlier` wordings, and return self."""
        self._made, self._corrections = list(made), self._places.latest(made)
        self._earlier = {(each.item, each.field): each for each in earlier}
        for position in range(len(self)):
            if position in self._corrections or self._overlooked(position):
                self._apply(position)
        return self

    @property
    def cost(self) -> float | None:
        """Dollars for all the items, or None if the model's prices are unknown."""
        costs = [result.cost for result in self]
        return None if None in costs else sum(filter(None, costs))

    @property
    def stale(self) -> list[str]:
        """What has changed since any kept item was answered or corrected."""
        return list(dict.fromkeys(change for result in self for change in result.stale))

    @property
    def unchecked(self) -> list[str]:
        """What the replay of any item could not check."""
        return list(dict.fromkeys(gap for result in self for gap in result.unchecked))

    @property
    def fields(self) -> list[str]:
        """The names of the values' fields. A lone value is `value`, and a plain answer `text`."""
        names = [name for result in self._own for name in self._fields(result)]
        if self._schema is None:
            return ["text"]
        return list(dict.fromkeys(names or self._schema.json_schema().get("properties", ["value"])))

    def row(self, position: int) -> Row:
        """Return one item's fields, each with its evidence and any correction."""
        own, child = (
            self._own[position],
            self._children[position] or Child(name="", status="failed"),
        )
        given, placed = self._fields(own), self._corrections.get(position, {})
        now = self._fields(self[position]) if placed and self[position] is not own else {}
        lacking = child.unsupported
        if lacking is None:  # It was recorded before evidence was checked.
            lacking = reported(given) if self._schema and child.trace.reads else ()
        cells, overlooked = {}, self._overlooked(position)
        for name in given | placed:
            value = given.get(name)
            if correction := placed.get(name):
                value = (
                    now.get(name, correction.value) if self._fits(position) else correction.value
                )
            cells[name] = FieldValue(
                value=value,
                model_value=given.get(name),
                citation=child.evidence.get(name),
                derived=child.derived.get(name, ""),
                lacks_evidence=name in lacking,
                other=(child.disputed[name],) if name in child.disputed else None,
                correction=correction,
                is_outdated=bool(correction and correction.item != self._items[position]),
                overlooked=overlooked.get(name),
            )
        return Row(self._labels[position], own.status, own.message, cells, child.duplicate_of)

    def rows(self) -> list[Row]:
        return [self.row(position) for position in range(len(self))]

    def to_frame(self) -> Any:
        """A pandas DataFrame: each item's fields, status, message and unsupported fields.

        Its index is the mapped table's own, or the files' names.
        """
        return frames.values(self.rows(), self._index)

    def correct(self, label: Any, field: str, value: Any) -> None:
        """Give a field a value that outranks the model's. `label` is the item's index."""
        positions = [p for p, own in enumerate(self._labels) if own == label]
        if len(positions) != 1:
            raise AgentError(
                f"{len(positions) or 'No'} items have the label {label!r:.80}. "
                "Give one from the index of to_frame(), which must be unique."
            )
        self.correct_at(positions[0], field, value, is_by_label=True)

    def correct_at(
        self, position: int, field: str, value: Any, *, is_by_label: bool = False
    ) -> None:
        """Correct a field of the item at this position. Giving the model's own value accepts it."""
        if field not in (names := self.fields):
            raise AgentError(f"There is no field {field!r}.{suggest(str(field), names)}")
        value = to_jsonable_python(
            value.tolist() if hasattr(value, "tolist") else value, fallback=str
        )
        if self._own[position].status == "done" and (
            why := misfit(self._schema, self._corrected_value(position, {field: value}))
        ):
            raise AgentError(why)
        correction = Correction(
            prompt=corrections.prompt_hash(self._prompt),
            wording=self._prompt,
            label=str(self._labels[position]),
            item=self._items[position],
            content=self._places.contents[position],
            field=field,
            value=value,
            time=time.time(),
            neighbours=corrections.neighbours_of(position, self._labels, self._items),
            is_by_label=is_by_label,
        )
        earlier = self._corrections.get(position, {}).get(field)
        if earlier and (earlier.value, earlier.item) == (value, correction.item):
            if not is_by_label or (earlier.is_by_label and earlier.label == correction.label):
                return  # Its cell has been run again.
            correction = correction.model_copy(update={"time": earlier.time})  # The first stands.
        elif is_by_label:
            self._refuse_repeat(correction, position)
        if self._root:
            corrections.add(self._root, correction)
        self._made.append(correction)
        self._corrections.setdefault(position, {})[field] = correction
        self._apply(position)

    def _refuse_repeat(self, new: Correction, position: int) -> None:
        """Raise `AgentError` if the same call once corrected another item, which had this label."""
        for old in reversed(self._made):
            is_same_call = (old.label, old.field, old.value) == (new.label, new.field, new.value)
            if is_same_call and old.is_by_label and self._places.is_from_here(old):
                if (now := self._places.of(old)) == position:
                    return
                news = "is gone" if now is None else f"is now item {self._labels[now]}, and has it"
                raise AgentError(
                    f"The rows have moved since you gave item {new.label} this {new.field}. That "
                    f"item {news}. Change or delete this line. To correct the present item "
                    f"{new.label}, use review()."
                )

    def review(self) -> Any:
        """Return a table for a notebook, in which to see each value's passage and correct it."""
        from ctx_magic.notebook.widgets.review import Review

        return Review(self, self._root)

    def agreement(self, other: Any) -> Any:
        """Compare the model's own values with another map's, or with a table of people's labels.

        Rows are paired by label and fields by name. The frame has a row for each field.
        """
        theirs = frames.own_values(other.rows()) if isinstance(other, Results) else other
        return frames.agreement(self.rows(), self.fields, theirs)

    def prisma(self, field: str = "", reason: str = "") -> Json:
        """Return the counts for a PRISMA diagram, with corrections and without duplicates.

        `field` holds the decision to include, and `reason` the ground for an exclusion.
        """
        rows, names = self.rows(), self.fields
        field = field or names[0]
        for name in filter(None, (field, reason)):
            if name not in names:
                raise AgentError(f"There is no field {name!r}.{suggest(name, names)}")
        return prisma_counts(rows, field, reason)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .csv or .xlsx file, with each value's evidence, page and corrections."""
        if (writer := WRITERS.get(Path(path).suffix.lower())) is None:
            raise AgentError(f"Results are saved as .csv or .xlsx, not as {os.fspath(path)!r}.")
        write_atomically(_absolute(path), writer(self.rows(), self.fields))

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_atomically(_absolute(path), table_files.as_csv(self.rows(), self.fields))

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        write_atomically(_absolute(path), table_files.as_excel(self.rows(), self.fields))

    def _overlooked(self, position: int) -> dict[str, Correction]:
        """Return, by field, the corrections that were made under an earlier wording of the prompt.

        Only those count that differ from the model's present value and have not been made again.
        """
        given = self._fields(self._own[position]) if self._earlier else {}
        return {
            name: correction
            for name, value in given.items()
            if (correction := self._earlier.get((self._items[position], name)))
            if category(correction.value) != category(value)
            if name not in self._corrections.get(position, {})
        }

    def _fields(self, result: Result) -> Json:
        value = result.value
        if result.status != "done":
            return {}
        if is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if not isinstance(value, dict | BaseModel):
            return {"value": value} if self._schema else {"text": without_tags(result.text)}
        return dict(value)

    def _corrected_value(self, position: int, more: Json | None = None) -> Any:
        """Return the value that the worker submitted, with the corrections in it."""
        child, placed = self._children[position], self._corrections.get(position, {})
        known = self._fields(self._own[position])
        changes = {name: each.value for name, each in placed.items() if name in known}
        return with_fields(self._schema, child.value if child else None, changes | (more or {}))

    def _fits(self, position: int) -> bool:
        is_done = self._own[position].status == "done"
        return is_done and not misfit(self._schema, self._corrected_value(position))

    def _apply(self, position: int) -> None:
        own, placed = self._own[position], self._corrections.get(position, {})
        changes: Json = {}
        if self._schema and placed and self._fits(position):
            value = validated(self._schema, self._corrected_value(position))
            changes = {"value": value, "text": as_text(value)}
        elif not self._schema and "text" in placed:
            changes = {"text": as_text(placed["text"].value)}
        outdated = [
            f"item {self._labels[position]} has changed since its {name} was corrected"
            for name, correction in placed.items()
            if correction.item != self._items[position]
        ]
        outdated += [
            f"the {name} of item {self._labels[position]} was corrected to "
            f"{as_text(correction.value)} under an earlier wording of the prompt"
            for name, correction in self._overlooked(position).items()
        ]
        # A value that a person has replaced no longer states the model's numbers.
        was, now = self._fields(own), self._fields(replace(own, **changes))
        replaced = {name for name in was if was[name] != now.get(name)}
        numbers = [n for n in own.numbers if n.report or _field_of(n) not in replaced]
        self[position] = replace(own, stale=[*own.stale, *outdated], numbers=numbers, **changes)


def _field_of(number: Number) -> str:
    """Return the field in which a number stands: `arms` for the key `arms[0].size`."""
    return re.split(r"[.\[]", number.key)[0] or "text"


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()
