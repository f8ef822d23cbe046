"""The counts of a screening, as a PRISMA diagram gives them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.sources.records.reference import Reference
from ctx_magic.subagents.maps.agreement import category
from ctx_magic.subagents.maps.rows import FieldValue, Row, as_text

NO_REASON = "a person's decision, with no reason given"


def prisma_counts(rows: list[Row], field: str, reason: str) -> Json:
    """Count the rows by the decision in `field`, and the excluded ones by `reason`, if given."""
    unique = _works(rows)
    screened = [work.cells for work in unique if field in work.cells]
    decisions = list(_decisions(unique, field).values())
    counts: Json = {
        "identified": len(rows),
        "duplicates": len(rows) - len(unique),
        "screened": len(screened),
        "excluded": decisions.count(0),
        "included": decisions.count(1),
        "undecided": len(decisions) - decisions.count(0) - decisions.count(1),
        "not_screened": len(unique) - len(screened),
    }
    if reason:
        excluded = (c for c, decision in zip(screened, decisions, strict=True) if decision == 0)
        grounds = (_ground(cells, field, reason) for cells in excluded)
        counts["reasons"] = dict(Counter(grounds).most_common())
    return counts


def included(rows: list[Row], field: str) -> list[Reference]:
    """Return the reference of each work that is included."""
    places = [place for place, row in enumerate(rows) if row.duplicate_of is None]
    decisions = _decisions(_works(rows), field)
    kept = [places[index] for index, decision in decisions.items() if decision == 1]
    references = {place: rows[place].item.reference for place in kept}
    for row in rows:
        if row.duplicate_of is not None and (own := references.get(row.duplicate_of)):
            references[row.duplicate_of] = _completed(own, row.item.reference)
    return list(references.values())


def _completed(own: Reference, duplicate: Reference) -> Reference:
    """Add what only a duplicate may know: a retraction, and identifiers by which to fetch it."""
    if not (own.doi or own.pmid):
        own = replace(own, doi=duplicate.doi, pmid=duplicate.pmid)
    return replace(own, is_retracted=own.is_retracted or duplicate.is_retracted)


def _decisions(works: list[Row], field: str) -> dict[int, Hashable]:
    """Return the decision on each work that has one, by its index. Yes is 1, and no is 0."""
    cells = {index: work.cells[field] for index, work in enumerate(works) if field in work.cells}
    decisions = {index: category(cell.value) for index, cell in cells.items()}
    if decisions and not {0, 1} & set(decisions.values()):
        raise AgentError(f"{field} holds no yes or no. Name the field with the decision.")
    return decisions


def _ground(cells: dict[str, FieldValue], field: str, reason: str) -> str:
    """Return why a work is excluded. A person's reason for the decision outranks the model's."""
    verdict, stated = cells[field].correction, cells.get(reason)
    if verdict and not (stated and stated.correction):
        if verdict.reason:
            return verdict.reason
        if cells[field].state == "corrected":  # The model's reason was for another decision.
            return NO_REASON
    return as_text(stated.value) if stated else ""


def _works(rows: list[Row]) -> list[Row]:
    """Return the record that stands for each work."""
    return [row for row in rows if row.duplicate_of is None]
