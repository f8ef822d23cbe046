"""The counts of a screening, as a PRISMA diagram gives them."""

from __future__ import annotations

from collections import Counter

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Json
from ctx_magic.subagents.maps.agreement import category
from ctx_magic.subagents.maps.rows import FieldValue, Row, as_text


def prisma_counts(rows: list[Row], field: str, reason: str) -> Json:
    """Count the rows by the decision in `field`, and the excluded ones by `reason`, if given."""
    unique = _works(rows)
    screened = [cells for cells in unique if field in cells]
    decisions = [category(cells[field].value) for cells in screened]
    if screened and not {0, 1} & set(decisions):
        raise AgentError(f"{field} holds no yes or no. Name the field with the decision.")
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
        grounds = (as_text(c[reason].value) if reason in c else "" for c in excluded)
        counts["reasons"] = dict(Counter(grounds).most_common())
    return counts


def _works(rows: list[Row]) -> list[dict[str, FieldValue]]:
    """Return the fields of each work's first record, or a person's latest for any of its copies."""
    works = {p: dict(row.cells) for p, row in enumerate(rows) if row.duplicate_of is None}
    verdicts = [
        (
            cell.correction.time,
            position if row.duplicate_of is None else row.duplicate_of,
            name,
            cell,
        )
        for position, row in enumerate(rows)
        for name, cell in row.cells.items()
        if cell.correction
    ]
    for _, first, name, cell in sorted(verdicts, key=lambda verdict: verdict[0]):
        works[first][name] = cell
    return list(works.values())
