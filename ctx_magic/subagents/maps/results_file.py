"""The file in which the model finds a map's results, with the corrections that people have made.

A stored file never changes. So a later correction gives a new file, of which the model is told.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctx_magic.journal.events import Child, Event, Json, Prompt
from ctx_magic.journal.store import Store
from ctx_magic.subagents.maps import corrections
from ctx_magic.subagents.maps.corrections import Correction
from ctx_magic.workspace.paths import STORE

_PATH = rf"{STORE}/[\w-]+/results/[0-9a-f]{{10}}\.jsonl"
_REPLACED = "In place of `{}`, use `"


def line_of(row: Any) -> str:
    return json.dumps(row, ensure_ascii=False, default=str)


def text_of(rows: list[Json]) -> str:
    return "".join(f"{line_of(row)}\n" for row in rows)


def corrected(rows: list[Json], children: list[Child], made: list[Correction]) -> list[Json]:
    """Return the rows with these corrections in them. `children` has the event of each row."""
    placed = corrections.Places([row["item"] for row in rows], children).latest(made)
    return [_with(row, placed[p]) if p in placed else row for p, row in enumerate(rows)]


def notes(branch: list[Event], store: Store) -> Iterator[str]:
    """Yield a note for the model on each map that a person has corrected since it ran."""
    for path, old, new, count in _corrected_maps(branch, store.root):
        if old != new:
            # The count makes this news even if a person has gone back to an earlier value.
            now = store.keep(text_of(new), ".jsonl")
            yield (
                f"A person has reviewed a map's results ({count:,} so far), and outranks the "
                f"workers. {_REPLACED.format(path)}{now}`, which has the corrections."
            )


def has_read_old_values(branch: list[Event], read: Collection[str], root: Path) -> bool:
    """Whether the files in `read` give a map's values only as they were before a correction."""
    briefings = "\n".join(event.briefing for event in branch if isinstance(event, Prompt))
    for path, _, new, _ in _corrected_maps(branch, root):
        versions = {path, *re.findall(f"{re.escape(_REPLACED.format(path))}({_PATH})", briefings)}
        seen = [_values(_rows_in(root / name)) for name in versions if name in read]
        if seen and _values(new) not in seen:
            return True
    return False


def _corrected_maps(
    branch: list[Event], root: Path
) -> Iterator[tuple[str, list[Json], list[Json], int]]:
    """Yield each corrected map's file, its rows then and now, and its number of corrections."""
    for prompt, children, end in corrections.maps_in(branch):
        made, found = corrections.for_prompt(root, prompt), re.search(_PATH, end.text)
        if made and found and len(rows := _rows_in(root / found[0])) == len(children):
            yield found[0], rows, corrected(rows, children, made), len(made)


def _with(row: Json, placed: dict[str, Correction]) -> Json:
    values = {name: correction.value for name, correction in placed.items()}
    row = row | {"corrected": values}
    for part in row.keys() & {"value", "text"}:
        for name, value in values.items():
            row[part] = row[part] | {name: value} if isinstance(row[part], dict) else value
        row["unsupported"] = [name for name in row.get("unsupported", ()) if name not in values]
    return row


def _rows_in(path: Path) -> list[Json]:
    with suppress(OSError, ValueError):
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    return []


def _values(rows: list[Json]) -> list[Any]:
    return [row.get("value", row.get("text")) for row in rows]
