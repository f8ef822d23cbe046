"""A report's statement of methods. It is read from the journal, and no model writes any of it."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctx_magic.evidence import provenance
from ctx_magic.evidence.tracing import CAVEAT, tally
from ctx_magic.export.authors import authors
from ctx_magic.export.report.document import Document, plain
from ctx_magic.journal.events import End, Event, Prompt, Setup
from ctx_magic.journal.steps import steps_in, traces_in
from ctx_magic.loop import console
from ctx_magic.subagents.maps.corrections import maps_in
from ctx_magic.workspace.text import counted

MODES = {
    "ask": "Python and other risky actions needed a person's approval.",
    "auto": "Code and other actions ran without a person's approval of each.",
}
MIXED = "For some prompts, risky actions needed a person's approval, and for others they did not."
MAX_CORRECTIONS = 20


def statement(document: Document, branch: list[Event], root: Path, audit: str) -> list[str]:
    """Return the statement's paragraphs. Each function here yields sentences as plain text."""
    paragraphs = [
        [*_work(branch, root), *_software(branch, root)],
        [*_searches(branch)],
        [*_checks(document), *document.disclosures, *_corrections(document)],
        [f"The prompts, approvals, inputs and sources of the numbers are listed in {audit}."],
    ]
    return [plain(" ".join(sentences)) for sentences in paragraphs if sentences]


def _work(branch: list[Event], root: Path) -> Iterator[str]:
    times = (event.time for event in branch if event.time)  # Some reused items have none.
    days = sorted({time.strftime("%Y-%m-%d", time.gmtime(moment)) for moment in times})
    when = f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
    yield (
        f"The text and code were written by the language model {authors(branch)}, "
        f"working as an agent in ctx-magic {when} (UTC)."
    )
    files = {path for e in branch if isinstance(e, End) for path in e.instructions or ()}
    if files:
        yield f"Beside the prompts, it was given the instructions in {', '.join(sorted(files))}."
    if edited := sum(step.is_edited for _, step in steps_in(branch, root)):
        yield f"A person wrote the code of {counted(edited, 'step')}, in place of the model's."
    modes = {str(e.settings.get("approve")) for e in branch if isinstance(e, Setup)}
    yield MIXED if len(modes) > 1 else MODES.get("".join(modes), "")


def _searches(branch: list[Event]) -> Iterable[str]:
    """Return sentences on each search for papers, and on the duplicates among a map's records."""
    searches = [each for event in branch if isinstance(event, Prompt) for each in event.searches]
    searches += [each for _, trace in traces_in(branch) for each in trace.searches]
    sentences = list(map(str, searches))
    for _, children, _ in maps_in(branch):
        if count := sum(child.duplicate_of is not None for child in children):
            sentences.append(
                f"Of {len(children):,} records, {count:,} repeated others, going by their "
                "identifiers, titles, authors and places of publication."
            )
    return dict.fromkeys(sentences)


def _checks(document: Document) -> Iterator[str]:
    if document.numbers:
        yield (
            "Each number in the text was worked out again from the expression that the model gave "
            f"for it, or looked for in its sources: {tally(document.numbers)}. {CAVEAT}"
        )
    if citations := document.citations:
        verified = sum(citation.verified for citation in citations)
        yield (
            f"Each quotation was looked up in its source: {verified} of {len(citations)} verified. "
            f"{console.CAVEAT}"
        )
    if not (document.numbers or citations):
        yield "There were no numbers or quotations to check in the text."


def _corrections(document: Document) -> Iterator[str]:
    changes = list(document.corrections.values())
    if changes:
        yield f"The corrections were: {'; '.join(changes[:MAX_CORRECTIONS])}."
    if len(changes) > MAX_CORRECTIONS:
        yield f"The audit lists the other {len(changes) - MAX_CORRECTIONS:,} as well."


def _software(branch: list[Event], root: Path) -> Iterator[str]:
    """Yield sentences on the versions that the runs recorded, and on any that recorded none."""
    ends = [event for event in branch if isinstance(event, End)]
    versions: dict[str, dict[str, None]] = {}
    for name, version in (pair for end in ends for pair in end.software.items()):
        versions.setdefault(name, {})[version] = None
    if versions:
        names = (f"{name} {' and then '.join(each)}" for name, each in versions.items())
        yield f"The work was done with {', '.join(names)}."
    if not all(end.software for end in ends):
        yield f"The journal lacks the versions for {'part of ' if versions else ''}this work."
    if not versions:
        names = (" ".join(pair) for pair in provenance.software(branch, {}, root).items())
        yield f"When this report was made, they were {', '.join(names)}."
