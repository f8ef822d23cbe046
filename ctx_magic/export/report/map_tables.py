"""A map's results in a report, and what the statement of methods must say of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.evidence.tracing import Number
from ctx_magic.export.report.document import Document, plain, table
from ctx_magic.journal.events import Child, Event
from ctx_magic.loop.result import Result
from ctx_magic.subagents.maps.rows import Row, as_text
from ctx_magic.subagents.results import Results
from ctx_magic.workspace.text import clip, counted, some

MAX_ROWS = 500


def results_of(events: list[Event], root: Path) -> Results:
    """Return a map's results, with people's corrections."""
    children = {e.position: e for e in events if isinstance(e, Child) and e.position is not None}
    labels = [
        (children[position].label if position in children else "") or position
        for position in range(max(children) + 1)
    ]
    has_values = any(child.value is not None for child in children.values())
    results = Results(Result.of(events, None), labels, TypeAdapter(Any) if has_values else None)
    return results.kept_in(root)


def disclose(document: Document, rows: list[Row]) -> None:
    """Note how a map's quotations fared and what people changed, since any text may rest on it."""
    rows = [row for row in rows if row.duplicate_of is None]  # The others repeat their values.
    cells = [cell for row in rows for cell in row.cells.values()]
    quotations = [cell.citation for cell in cells if cell.citation and cell.citation.quote]
    corrected = _corrections(rows)
    accepted = sum(cell.state == "accepted" for cell in cells)
    facts = []
    if quotations:
        verified = sum(quotation.verified for quotation in quotations)
        facts.append(f"{verified:,} of {len(quotations):,} quotations were verified")
    if unsupported := sum(cell.state == "unsupported" for cell in cells):
        facts.append(f"no verified evidence backs {counted(unsupported, 'value')}")
    if corrected or accepted:
        facts.append(f"a person corrected {len(corrected):,} and accepted {accepted:,}")
    if facts:
        items = counted(len(rows), "item")
        document.disclosures.append(f"Of the values in a table of {items}, {'; '.join(facts)}.")
    document.corrections |= corrected


def disclose_others(document: Document, maps: Iterable[Results]) -> None:
    """Disclose the corrected maps among the user's variables that other conversations made."""
    for rows in (results.rows() for results in maps):
        if _corrections(rows).keys() - document.corrections.keys():
            disclose(document, rows)


def _corrections(rows: list[Row]) -> dict[object, str]:
    """Describe each value that a person changed, by what tells that change from any other."""
    described: dict[object, str] = {}
    for row in rows:
        for name in row.corrected:
            cell, made = row.cells[name], row.cells[name].correction
            assert made
            old, new = (clip(as_text(v), 80) or "nothing" for v in (cell.model_value, cell.value))
            change = f"{name} of item {row.name}, from {old} to {new}"
            key = made.item, made.label, name, made.time
            described[key] = f"{change} ({made.reason})" if made.reason else change
    return described


def blocks(document: Document, results: Results, rows: list[Row]) -> Iterator[str]:
    """Yield a map's results as a table, with evidence and corrections, and without duplicates."""
    names = results.fields
    works = [pair for pair in zip(rows, results, strict=True) if pair[0].duplicate_of is None]
    lines = [
        [plain(row.name), *(_field(document, row, name, result.numbers) for name in names)]
        for row, result in works[:MAX_ROWS]
    ]
    yield table(["Item", *map(plain, names)], lines)
    if len(works) > MAX_ROWS:
        rest = f"a table's rows after the first {MAX_ROWS} of {len(works):,}"
        yield document.marks.add(document.leave_out(rest))


def _field(document: Document, row: Row, name: str, numbers: list[Number]) -> str:
    if not (cell := row.cells.get(name)):
        return "" if row.status == "done" else plain(f"[{row.status}]")
    text = plain(clip(as_text(cell.value), 400))
    # A typed field's own evidence covers its numbers, but a quotation in free text does not.
    failed = [n.text for n in numbers if n.has_failed and not (n.key or n.report)]
    if name == "text" and failed:
        text += document.marks.add(f"no source: {some(failed)}")
    if cell.citation and cell.citation.quote and cell.state != "corrected":
        text += document.marks.add(cell.citation)  # One that failed is counted too.
    return text if cell.state in ("", "verified") else f"{text} {plain(f'[{cell.state}]')}"
