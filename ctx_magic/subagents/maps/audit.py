"""Chooses the items that the main model redoes after a cheaper one, and compares the two."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.journal.events import Child, Json
from ctx_magic.subagents.maps.agreement import category, wilson
from ctx_magic.subagents.schemas import named_fields

POOR = 0.9  # the share of agreement below which redoing everything is offered
MAX_WORDS = 5  # Longer text is not compared, since two models never word it alike.
REDO = "To redo every item with the main model, drop --worker-model and --audit."


def choose(children: Mapping[int, Child], size: int, seed: int) -> dict[int, str]:
    """Return the positions of the items that an audit redoes, each with its reason.

    They are all the failed and unsupported items, and a random sample of `size` others.
    """
    reasons = {
        position: "unsupported" if child.status == "done" else "failed"
        for position, child in children.items()
        if child.status != "done" or child.unsupported
    }
    # Each item draws its own lot, so a change to one item leaves the rest of the sample as it was.
    others = sorted(
        children.keys() - reasons.keys(),
        key=lambda position: random.Random(f"{seed} {children[position].key}").random(),
    )
    return dict(sorted((reasons | dict.fromkeys(others[:size], "sample")).items()))


def disputed(schema: TypeAdapter[Any] | None, worker: Child, main: Child) -> Json:
    """Return the worker model's value of each field for which the main model gave another."""
    if worker.status != "done" or main.status != "done":
        return {}
    theirs, ours = named_fields(schema, worker), named_fields(schema, main)
    return {
        name: theirs.get(name)
        for name in ours | theirs
        if not (_is_prose(theirs.get(name)) and _is_prose(ours.get(name)))
        and category(theirs.get(name)) != category(ours.get(name))
    }


class AuditReport:
    """How often the two models agreed on the random sample."""

    def __init__(self, schema: TypeAdapter[Any] | None, children: Iterable[Child]) -> None:
        redone = [child for child in children if child.audit and child.status == "done"]
        self._reasons = Counter(child.audit for child in redone)
        sample = [
            child
            for child in redone
            if child.audit == "sample"
            and (child.disputed or not all(map(_is_prose, named_fields(schema, child).values())))
        ]
        self._size, self._agreed = len(sample), sum(not child.disputed for child in sample)
        self._fields = Counter(name for child in sample for name in child.disputed)

    @property
    def is_poor(self) -> bool:
        return self._agreed < POOR * self._size and not self._reasons["all"]

    def __str__(self) -> str:
        names = {"sample": "at random", "all": "as you asked"}
        counts = ", ".join(f"{n:,} {names.get(why, why)}" for why, n in self._reasons.items())
        text = f"The main model redid {self._reasons.total():,} items ({counts or 'none'})."
        if not self._size:
            return f"{text} The sample has no values that can be compared."
        low, high = wilson(self._agreed, self._size)
        text += (
            f" In the random sample, the two models agreed on {self._agreed} of {self._size} items:"
            f" {self._agreed / self._size:.0%} (95% interval {low:.0%} to {high:.0%})."
        )
        if differing := ", ".join(f"{name} ({n})" for name, n in self._fields.most_common(8)):
            text += f" They differed on {differing}."
        return text


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split()) > MAX_WORDS
