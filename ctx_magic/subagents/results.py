"""The list of results that a map returns, which people can review, correct, compare and save."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

from ctx_magic.errors import AgentError
from ctx_magic.evidence.tracing import Number
from ctx_magic.journal.events import Child, Json, Prompt
from ctx_magic.loop.result import Result
from ctx_magic.settings import suggest
from ctx_magic.subagents.maps import frames, rulings, table_files
from ctx_magic.subagents.maps.agreement import category
from ctx_magic.subagents.maps.corrections import Correction, Ledger, own_id
from ctx_magic.subagents.maps.field_evidence import reported, without_tags
from ctx_magic.subagents.maps.item_results import item_results
from ctx_magic.subagents.maps.items import MapItem
from ctx_magic.subagents.maps.prisma import included, prisma_counts
from ctx_magic.subagents.maps.rows import FieldValue, Row, as_text
from ctx_magic.subagents.schemas import field_misfit, misfit, with_fields
from ctx_magic.tools.answers import validated
from ctx_magic.workspace.files import write_atomically

WRITERS = {".csv": table_files.as_csv, ".xlsx": table_files.as_excel}
REWORDED = "under an earlier wording of the prompt"
ELSEWHERE = "in other data that have the same id"


class Results(list[Result]):
    """A `Result` for each item, in the items' order. People's corrections are in its values."""

    def __init__(
        self,
        whole: Result,
        labels: Any,
        schema: TypeAdapter[Any] | None,
        items: Sequence[MapItem] = (),
    ) -> None:
        """An item that the map never started has the status of the map itself."""
        self._index, self._labels, self._schema = labels, list(labels), schema
        self._items = items or [MapItem()] * len(labels)
        parts = {child.position: (child, result) for child, result in item_results(whole, schema)}
        pairs = [parts.get(p) or self._unstarted(p, whole) for p in range(len(labels))]
        self._children = [child for child, _ in pairs]
        self._own = [result for _, result in pairs]  # as the model gave them
        super().__init__(self._own)
        self.prompt = next((e for e in whole.events if isinstance(e, Prompt)), Prompt(text=""))
        self.ledger = Ledger(self.prompt.text, self._labels, self._children)

    def _unstarted(self, position: int, whole: Result) -> tuple[Child, Result]:
        item = self._items[position]
        known = item.fingerprint()[:16] if item.text or item.file else ""
        name = own_id(item, self._index, position)
        child = Child(name="", status=whole.status, position=position, item=known, own_id=name)
        return child, Result(whole.status, message=f"Not started. {whole.message}")

    def __fingerprint__(self) -> object:
        """Results are the same whether they were live or replayed, until a person corrects them."""
        verdicts = [
            (position, name, each.value, each.reason, each.time)
            for position in sorted(self.ledger.made)
            for name, each in self.ledger.latest(position).items()
        ]
        checks = [(child.item, child.unsupported, child.duplicate_of) for child in self._children]
        return self._labels, list(self), checks, verdicts

    def kept_in(self, root: Path) -> Results:
        """Apply this workspace's corrections, record new ones there, and return self."""
        self.ledger.root = root
        self.catch_up()
        return self

    def catch_up(self) -> None:
        """Apply the corrections that other tables and kernels have stored since the last look."""
        for position in self.ledger.catch_up():
            self._apply(position)

    def with_corrections(
        self, made: Sequence[Correction], earlier: Sequence[Correction] = ()
    ) -> Results:
        """Apply an export's corrections, flag those that are only shown, and return self."""
        self.ledger.restore(made, earlier)
        for position in self.ledger.made | self.ledger.unapplied:
            for copy in self.ledger.copies(position):
                self._apply(copy)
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

    @cached_property
    def fields(self) -> list[str]:
        """The names of the values' fields. A lone value is `value`, and a plain answer `text`."""
        names = [name for result in self._own for name in self._fields(result)]
        if self._schema is None:
            return ["text"]
        declared = self._schema.json_schema(by_alias=False).get("properties", ["value"])
        return list(dict.fromkeys(names or declared))

    def row(self, position: int) -> Row:
        """Return one item's fields, each with its evidence and any correction."""
        own, child = self._own[position], self._children[position]
        given, placed = self._fields(own), self.ledger.latest(position)
        now = self._fields(self[position]) if placed and self._fits(position) else {}
        lacking = child.unsupported
        if lacking is None:  # It was recorded before evidence was checked.
            lacking = reported(given) if self._schema and child.trace.reads else ()
        cells, overlooked = {}, self._overlooked(position)
        for name in given | placed:
            correction = placed.get(name)
            cells[name] = FieldValue(
                value=now.get(name, correction.value) if correction else given[name],
                model_value=given.get(name),
                citation=child.evidence.get(name),
                derived=child.derived.get(name, ""),
                lacks_evidence=name in lacking,
                is_absent=name in child.absent,
                other=(child.disputed[name],) if name in child.disputed else None,
                correction=correction,
                is_outdated=bool(correction and self.ledger.is_outdated(position, correction)),
                overlooked=overlooked.get(name),
            )
        return Row(
            self._labels[position],
            own.status,
            own.message,
            cells,
            duplicate_of=child.duplicate_of,
            item=self._items[position],
            duplicate_reason=child.duplicate_reason,
            caption=child.caption,
        )

    def rows(self) -> list[Row]:
        self.catch_up()
        return [self.row(position) for position in range(len(self))]

    def to_frame(self) -> Any:
        """A pandas DataFrame: each item's fields, status, message and unsupported fields.

        Its index is the mapped table's own, or the files' names.
        """
        return frames.values(self.rows(), self._index)

    def correct(self, label: Any, field: str, value: Any, reason: str = "") -> None:
        """Give a field a value that outranks the model's. `label` is the item's index."""
        positions = [p for p, own in enumerate(self._labels) if own == label]
        if len(positions) != 1:
            raise AgentError(
                f"{len(positions) or 'No'} items have the label {label!r:.80}. "
                "Give one from the index of to_frame(), which must be unique."
            )
        self.correct_at(positions[0], field, value, reason, is_by_label=True)

    def correct_at(
        self, position: int, field: str, value: Any, reason: str = "", *, is_by_label: bool = False
    ) -> None:
        """Correct a field of the item at this position. Giving the model's own value accepts it."""
        self._require(field)
        value = to_jsonable_python(
            value.tolist() if hasattr(value, "tolist") else value, fallback=str
        )
        self.catch_up()
        if self._own[position].status == "done":
            why = misfit(self._schema, self._corrected_value(position, {field: value}))
        else:
            why = field_misfit(self._schema, field, value)
        if why:
            raise AgentError(why)
        self.ledger.add(position, field, value, str(reason).strip(), is_by_label)
        for copy in self.ledger.copies(position):
            self._apply(copy)

    def duplicates(self) -> Any:
        """A pandas DataFrame: each duplicate beside the record that stands for it."""
        return frames.duplicates(self.rows())

    def keep_apart(self, one: int, other: int, reason: str = "") -> None:
        """Rule that two records are different reports. The next run answers the one set apart."""
        self._rule(one, other, False, reason)

    def merge(self, one: int, other: int, reason: str = "") -> None:
        """Rule that a record is a duplicate of another."""
        self._rule(one, other, True, reason)

    def _rule(self, one: int, other: int, is_same: bool, reason: str) -> None:
        root = self.ledger.root
        if root and not self.prompt.exports:
            raise AgentError("Only the records of a map over exports can be duplicates.")
        if one == other or not all(each in range(len(self)) for each in (one, other)):
            raise AgentError("Give two different records, by their index in to_frame().")
        one, other = int(one), int(other)
        keys = rulings.keys_of(self.ledger.items)
        ruling = rulings.Ruling(
            is_same=is_same,
            titles=(self._items[one].reference.title, self._items[other].reference.title),
            reason=str(reason),
            positions=(one, other),
            records=(keys[one], keys[other]),
        )
        rulings.add(root or Path.cwd(), ruling)  # An export has no store, and runs in its folder.
        touched = {*self.ledger.copies(one), *self.ledger.copies(other)}
        for position, child in rulings.changes(self._children, one, other, is_same).items():
            self._children[position] = child
            if child.status != "done":
                self._own[position] = Result(child.status, message=child.message)
        self.ledger.regroup(self._children)
        for position in touched:
            self._apply(position)

    def review(self) -> Any:
        """Return a table for a notebook, in which to see each value's passage and correct it."""
        from ctx_magic.notebook.widgets.review import Review

        return Review(self)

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
        field = field or self.fields[0]
        self._require(*filter(None, (field, reason)))
        return prisma_counts(self.rows(), field, reason)

    def save(self, path: str | os.PathLike[str], field: str = "") -> None:
        """Write a .csv or .xlsx file, with each value's evidence, page and corrections.

        A .ris file gets the included records, without duplicates. `field` holds that decision.
        """
        suffix, field = Path(path).suffix.lower(), field or self.fields[0]
        self._require(field)
        if suffix == ".ris":
            data = table_files.as_ris(included(self.rows(), field))
            counts = self.prisma(field)
            if pending := counts["undecided"] + counts["not_screened"]:
                news = f"Records with no yes or no for {field} are left out of {path}: {pending:,}."
                warnings.warn(news, stacklevel=2)
        elif suffix in WRITERS:
            data = WRITERS[suffix](self.rows(), self.fields)
        else:
            raise AgentError(f"Results are saved as .csv, .xlsx or .ris, not as {str(path)!r}.")
        write_atomically(_absolute(path), data)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_atomically(_absolute(path), table_files.as_csv(self.rows(), self.fields))

    def to_excel(self, path: str | os.PathLike[str]) -> None:
        write_atomically(_absolute(path), table_files.as_excel(self.rows(), self.fields))

    def _require(self, *names: str) -> None:
        for name in names:
            if name not in self.fields:
                raise AgentError(f"There is no field {name!r}.{suggest(str(name), self.fields)}")

    def _overlooked(self, position: int) -> dict[str, tuple[Correction, str]]:
        """Return, by field, each correction that is shown and not applied, and why it is not.

        Only those count that differ from the model's present value and have not been made again.
        """
        unapplied = self.ledger.unapplied.get(position, {})
        given = self._fields(self._own[position]) if unapplied else {}
        return {
            name: (each, ELSEWHERE if self.ledger.is_outdated(position, each) else REWORDED)
            for name, each in unapplied.items()
            if name in given and category(each.value) != category(given[name])
            if name not in self.ledger.latest(position)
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
        child, placed = self._children[position], self.ledger.latest(position)
        known = self._fields(self._own[position])
        changes = {name: each.value for name, each in placed.items() if name in known}
        return with_fields(self._schema, child.value, changes | (more or {}))

    def _fits(self, position: int) -> bool:
        is_done = self._own[position].status == "done"
        return is_done and not misfit(self._schema, self._corrected_value(position))

    def _apply(self, position: int) -> None:
        own, placed = self._own[position], self.ledger.latest(position)
        changes: Json = {}
        if self._schema and placed and self._fits(position):
            value = validated(self._schema, self._corrected_value(position))
            changes = {"value": value, "text": as_text(value)}
        elif not self._schema and "text" in placed:
            changes = {"text": as_text(placed["text"].value)}
        outdated = [
            f"item {self._labels[position]} has changed since its {name} was corrected"
            for name, correction in placed.items()
            if self.ledger.is_outdated(position, correction)
        ]
        outdated += [
            f"the {name} of item {self._labels[position]} was corrected to "
            f"{as_text(correction.value)} {why}"
            for name, (correction, why) in self._overlooked(position).items()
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
