"""The end of a report: its sources, where its numbers came from, and a statement of methods.

It is read from the journal, and from the traces of the user's cells. No model writes any of it.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctx_magic.evidence import provenance
from ctx_magic.evidence.shown import SESSION, USER
from ctx_magic.evidence.tracing import CAVEAT, tally
from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.export.authors import authors
from ctx_magic.export.report.document import Document, plain, table
from ctx_magic.export.report.input_files import read_by_cells, read_by_steps
from ctx_magic.export.report.oversight import oversight
from ctx_magic.journal.events import End, Event, Observation, Prompt
from ctx_magic.journal.steps import steps_in
from ctx_magic.loop import console
from ctx_magic.provenance.inputs import Inputs
from ctx_magic.sources.documents.marks import without_locator
from ctx_magic.workspace.text import some

MAX_LISTED = 200
IMPERSONAL = {USER: "the author's words", SESSION: "the notebook"}  # A report has other readers.


def sources(document: Document, branch: list[Event]) -> Iterator[str]:
    """Yield the list of what the footnotes cite."""
    pages = {page["url"]: page for page in _pages(branch)}
    places: dict[str, dict[str, None]] = {}
    for citation in (note.citation for note in document.footnotes if note.citation.path):
        places.setdefault(without_locator(citation.source), {})[citation.place] = None
    lines = []
    for source, found in sorted(places.items()):
        where = sorted(filter(None, found), key=lambda place: (len(place), place))
        if source in pages:
            where.insert(0, f"fetched on {pages[source]['time'][:10]}")
        lines.append(f"- {plain(source)} ({plain(', '.join(where) or 'no quotation verified')})")
    if lines:
        yield from ["## Sources", "\n".join(lines)]


def numbers(document: Document) -> Iterator[str]:
    """Yield the report's section on where its numbers came from.

    A row gives a number's source and the line that the model saw, or why it failed. Failures
    come first, and at most `MAX_LISTED` are shown.
    """
    rows = {
        (n.text, n.source): [
            plain(n.text),
            plain(IMPERSONAL.get(n.source, n.source)) if n.traced else f"**{n.kind}**",
            _with_bold(n.excerpt) if n.traced else plain(n.problem),
        ]
        for n in sorted(document.numbers, key=lambda number: not number.has_failed)
        if n.kind != "unchecked"
    }
    if rows:
        yield "## Where the numbers came from"
        yield table(["Number", "Source", "As seen there"], list(rows.values())[:MAX_LISTED])
    if len(rows) > MAX_LISTED:
        yield f"These are the first {MAX_LISTED} of {len(rows):,}."


def _with_bold(excerpt: tuple[str, str, str]) -> str:
    before, found, after = excerpt
    opening = f"…{before[-50:].split(' ', 1)[-1]}" if len(before) > 50 else before
    closing = f"{after[:40].rsplit(' ', 1)[0]}…" if len(after) > 40 else after
    # Spaces at the edges are kept, so that the number does not run into its neighbours.
    opening = plain(opening) + (" " if opening[-1:].isspace() else "")
    closing = (" " if closing[:1].isspace() else "") + plain(closing)
    return f"{opening}**{plain(found)}**{closing}"


def statement(
    document: Document,
    branch: list[Event],
    root: Path,
    edits: list[str],
    cells: Iterable[CellTrace],
) -> Iterator[str]:
    """Yield the statement of methods. `edits` are sentences on what a person changed later."""
    steps = [step for _, step in steps_in(branch, root) if step.tool]
    times = (event.time for event in branch if event.time)  # Some reused items have none.
    days = sorted({time.strftime("%Y-%m-%d", time.gmtime(moment)) for moment in times})
    when = f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"
    tools = Counter(step.tool for step in steps)
    counts = ", ".join(f"{plain(tool)} ({count:,})" for tool, count in tools.most_common())
    yield "## Methods"
    yield (
        f"The text and code were written by the language model {plain(authors(branch))}, "
        f"working as an agent in ctx-magic {when} (UTC). "
        + (f"It called these tools: {counts}. " if steps else "It called no tool. ")
        + "This statement was made from the journal of that work, with no model."
    )
    yield f"**Checks.** {' '.join(_checks(document))}"
    yield f"**Software.** {plain(' '.join(_software(branch, root)))}"
    yield from oversight(branch, edits)
    yield "### Prompts"
    yield "\n".join(_prompts(branch))
    if rows := list(_inputs(branch)):
        yield "### Inputs"
        yield table(["Input", "SHA-256 when it was read"], rows[:MAX_LISTED])
        if len(rows) > MAX_LISTED:
            yield f"These are the first {MAX_LISTED} of {len(rows):,}. The journal has them all."
    if variables := _variables(branch):
        yield f"The code also used these variables of the notebook: {plain(some(variables, 30))}."
    has_items = any(isinstance(e, Prompt) and e.items and not e.exports for e in branch)
    if variables or has_items:  # The notebook's cells may have made the items.
        rows = list(_rows(read_by_cells(cells, root).items(), "changed since it was read"))
        if rows:
            yield table(["Used by the notebook's own cells", "SHA-256"], rows[:MAX_LISTED])


def newer_inputs(recorded: list[Event], last_run: list[Event]) -> Iterator[str]:
    """Yield a sentence on any inputs that a replay found in another version than the model did."""
    old, new = (
        {(name, state) for name, state in read_by_steps(branch) if _is_hash(state)}
        for branch in (recorded, last_run)
    )
    if names := sorted({name for name, _ in new - old} & {name for name, _ in old - new}):
        yield (
            f"The model worked on an earlier version of {plain(some(names, 30))}. A replay on the "
            "version listed here found nothing that it would see differently."
        )


def _is_hash(state: str) -> bool:
    return len(state) == 64


def _checks(document: Document) -> Iterator[str]:
    if document.numbers:
        yield (
            "Each number was worked out again from the expression that the model gave for it, or "
            f"looked for in its sources: {plain(tally(document.numbers))}. {CAVEAT}"
        )
    if notes := document.footnotes:
        verified = sum(note.citation.verified for note in notes)
        yield (
            f"Each quotation was looked up in its source: {verified} of {len(notes)} verified. "
            f"{console.CAVEAT}"
        )
    if not (document.numbers or notes):
        yield "There were no numbers or quotations to check."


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


def _prompts(branch: list[Event]) -> Iterator[str]:
    prompts: list[tuple[str, str]] = []
    for event in branch:
        if isinstance(event, Prompt) and not event.continues:
            prompts.append((event.text, "unfinished"))
        elif isinstance(event, End) and prompts:
            prompts[-1] = (prompts[-1][0], event.status)
    for number, (text, status) in enumerate(prompts, 1):
        remark = "" if status == "done" else f" (This run gave no answer: {plain(status)}.)"
        yield f"{number}. “{plain(text)}”{remark}"


def _pages(branch: list[Event]) -> list[dict[str, str]]:
    results = (event for event in branch if isinstance(event, Observation))
    return [result.details["page"] for result in results if "page" in result.details]


def _inputs(branch: list[Event]) -> Iterator[list[str]]:
    """Yield each file that a step read before any step had written it, and each fetched page."""
    pages = {(page["url"], page["sha256"]) for page in _pages(branch)}
    yield from _rows(read_by_steps(branch) | pages)


def _rows(states: Iterable[tuple[str, str]], unknown: str = "") -> Iterator[list[str]]:
    """Yield each file with its hash. One with no state gets the words `unknown`, or is left out."""
    for name, state in sorted(states):
        size, is_stamp, _ = state.partition(":")
        if is_stamp or _is_hash(state):
            yield [plain(name), f"not hashed, {plain(size)} bytes" if is_stamp else f"`{state}`"]
        elif unknown:
            yield [plain(name), unknown]


def _variables(branch: list[Event]) -> list[str]:
    """Describe the variables that steps used before any step had assigned them."""
    shapes: dict[str, str] = {}
    used: dict[str, str] = {}
    inputs = Inputs()
    for event in branch:
        if isinstance(event, Prompt):
            shapes = event.variables
        elif isinstance(event, Observation):
            inputs.add(event.trace)
            names = inputs.variables.keys() & event.trace.variables.keys() & shapes.keys()
            used = {name: f"{name} ({shapes[name]})" for name in names} | used
    return sorted(used.values())
