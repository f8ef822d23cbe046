"""A map's results file, and the few lines about it that the cell and the conversation get."""

from __future__ import annotations

from collections import Counter

from ctx_magic.journal.events import Child, Json
from ctx_magic.loop.run import Run
from ctx_magic.subagents.child import Assignment
from ctx_magic.subagents.maps import audit, results_file
from ctx_magic.subagents.maps.field_evidence import without_tags
from ctx_magic.subagents.maps.items import MapItems
from ctx_magic.subagents.schemas import as_json
from ctx_magic.workspace.text import clip, counted, some

SHOWN = 3  # results in the summary
DUPLICATES = "A duplicate is not sent, and has the answer of its record."
BRIEF = ("item", "status", "message", "value", "text")  # the parts of a row that it shows


def summary(
    run: Run, assignment: Assignment, batch: MapItems, children: dict[int, Child], halt: str
) -> tuple[str, str]:
    """Save one JSON line for each item. Return the counts, and a summary that names the file."""
    total = len(batch.items)
    rows = [{"item": batch.labels[p]} | _row(assignment, child) for p, child in children.items()]
    rows, _ = results_file.corrected(
        rows, assignment.task, list(children.values()), run.workspace.root
    )
    path = run.conversation.store.keep(results_file.text_of(rows), ".jsonl")

    statuses: Counter[str] = Counter(
        child.status if child.duplicate_of is None else "duplicate" for child in children.values()
    )
    counts = {**statuses, "not started": total - len(children)}
    said = ", ".join(f"{number:,} {status}" for status, number in counts.items() if number)
    sentences = [f"{counted(total, 'item')}: {said or 'none'}."]
    if reused := sum(child.reused for child in children.values()):
        sentences.append(f"{reused:,} came from an earlier run.")
    if batch.duplicates:
        sentences.append(DUPLICATES)
    if halt:
        sentences.append(halt)
    lines = [" ".join(sentences)]
    if lacking := [row for row in rows if row.get("unsupported")]:
        named = (clip(f"item {r['item']} ({', '.join(r['unsupported'])})", 80) for r in lacking)
        lines.append(f"{len(lacking):,} with unsupported fields: {without_tags(some(named))}.")
    if any(child.audit for child in children.values()):
        report = audit.AuditReport(assignment.schema, children.values())
        lines.append(f"{report} That is poor. {audit.REDO}" if report.is_poor else str(report))
    overview = "\n".join(lines)
    lines.append(f"The results are in `{path}`, one JSON line for each item.")

    # The examples hold no citations, which would be checked as the cell's own.
    failures = [row for row in rows if "message" in row]
    brief = ({k: row[k] for k in BRIEF if k in row} for row in [*rows[:SHOWN], *failures[:1]])
    if examples := dict.fromkeys(
        clip(results_file.line_of(without_tags(row)), 200) for row in brief
    ):
        lines += ["```", *examples, "```"]
    return overview, "\n".join(lines)


def _row(assignment: Assignment, child: Child) -> Json:
    row: Json = {"status": child.status}
    if child.status != "done":
        row["message"] = child.message
    else:
        part = "value" if assignment.schema else "text"
        answer = as_json(assignment.schema, child.value) if assignment.schema else child.text
        row[part] = answer
        row["unsupported"] = list(child.unsupported or ())
    shown = {"source", "quote", "verified", "place", "problem"}
    optional = {
        "evidence": {name: c.model_dump(include=shown) for name, c in child.evidence.items()},
        "citations": [citation.model_dump(include=shown) for citation in child.citations],
        "derived": child.derived,
        "absent": list(child.absent),
        "disputed": child.disputed,
    }
    if child.duplicate_of is not None:
        row["duplicate_of"] = child.duplicate_of
    return row | {name: part for name, part in optional.items() if part}
