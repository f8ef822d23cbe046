"""Tells the model where a map's results are, with the corrections that people have made.

That is their variable, so that a correction reaches the steps that use it. Results with no variable
are in a stored file. That never changes, so a later correction gives a new file.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from textwrap import shorten
from typing import Any

from ctx_magic.journal.events import Child, End, Event, Json, Prompt
from ctx_magic.journal.store import Store
from ctx_magic.subagents.maps.corrections import Correction, Ledger, maps_in
from ctx_magic.subagents.results import Results
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.text import some

_PATH = rf"{STORE}/[\w-]+/results/[0-9a-f]{{10}}\.jsonl"
_REPLACED = "In place of `{}`, use `"


def line_of(row: Any) -> str:
    return json.dumps(row, ensure_ascii=False, default=str)


def text_of(rows: list[Json]) -> str:
    return "".join(f"{line_of(row)}\n" for row in rows)


def for_people(summary: str) -> str:
    """Return a map's summary up to the line with its file's path. The rest is for the model."""
    return re.split(rf"\n.*{_PATH}", summary)[0]


def corrected(
    rows: list[Json], prompt: str, children: list[Child], root: Path
) -> tuple[list[Json], int]:
    """Return the rows with people's corrections, and how many they have made."""
    ledger = Ledger(prompt, [row["item"] for row in rows], children).kept_in(root)
    rows = [_with(row, ledger.latest(position)) for position, row in enumerate(rows)]
    return rows, sum(map(len, ledger.made.values()))


def notes(branch: list[Event], store: Store, variables: Mapping[str, object]) -> Iterator[str]:
    """Yield a note for the model on each variable with a map's results, and on each other map."""
    held = {name: value for name, value in variables.items() if type(value) is Results}
    for name, results in held.items():
        yield (
            f"`{name}` has the results of the map “{_opening(results.prompt)}”. People correct "
            f"them there, so work from `{name}.to_frame()` in each step. It has a row for each "
            f"item, with {some(results.fields, 40)}, status and unsupported. Leave out rows with a "
            f"duplicate_of. `{name}.prisma()` counts a screening, and `{name}[i].evidence` has "
            "a row's quotations."
        )
    named = {(results.prompt.text, results.prompt.items) for results in held.values()}
    others = (each for each in maps_in(branch) if (each[0].text, each[0].items) not in named)
    for prompt, path, old, new, count in _files_of(others, store.root):
        yield f"The results of the map “{_opening(prompt)}” are in `{path}`, as lines of JSON."
        if old != new:
            # The count makes this news even if a person has gone back to an earlier value.
            now = store.keep(text_of(new), ".jsonl")
            yield (
                f"A person has reviewed a map's results ({count:,} so far), and outranks the "
                f"workers. {_REPLACED.format(path)}{now}`, which has the corrections."
            )


def has_read_old_values(branch: list[Event], read: Collection[str], root: Path) -> bool:
    """Whether the files in `read` give a map's values only as they were before a correction."""
    if not any(re.fullmatch(_PATH, name) for name in read):
        return False
    briefings = "\n".join(event.briefing for event in branch if isinstance(event, Prompt))
    for _, path, _, new, _ in _files_of(maps_in(branch), root):
        versions = {path, *re.findall(f"{re.escape(_REPLACED.format(path))}({_PATH})", briefings)}
        seen = [_values(_rows_in(root / name)) for name in versions if name in read]
        if seen and _values(new) not in seen:
            return True
    return False


def _files_of(
    maps: Iterable[tuple[Prompt, list[Child], End]], root: Path
) -> Iterator[tuple[Prompt, str, list[Json], list[Json], int]]:
    """Yield each map's prompt and file, its rows then and now, and its number of corrections."""
    for prompt, children, end in maps:
        found = re.search(_PATH, end.text)
        if found and len(rows := _rows_in(root / found[0])) == len(children):
            yield prompt, found[0], rows, *corrected(rows, prompt.text, children, root)


def _opening(prompt: Prompt) -> str:
    return shorten(prompt.text, 60, placeholder="…")


def _with(row: Json, placed: dict[str, Correction]) -> Json:
    if not placed:
        return row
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
