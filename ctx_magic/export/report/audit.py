"""The audit file of a report: its prompts, its inputs' hashes, and each number's source."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from ctx_magic.evidence.shown import SESSION, USER
from ctx_magic.execution.tracing.cells import CellTrace
from ctx_magic.export.report.document import Document, described, plain, table
from ctx_magic.export.report.input_files import fetched_pages, read_by_cells, read_by_steps
from ctx_magic.export.report.oversight import oversight
from ctx_magic.journal.events import End, Event, Observation, Prompt
from ctx_magic.journal.steps import steps_in
from ctx_magic.provenance.inputs import Inputs
from ctx_magic.workspace.text import some

IMPERSONAL = {USER: "the author's words", SESSION: "the notebook"}  # A report has other readers.


def sections(
    document: Document, branch: list[Event], root: Path, cells: Iterable[CellTrace]
) -> Iterator[str]:
    """Yield the audit's blocks, in Markdown."""
    tools = Counter(step.tool for _, step in steps_in(branch, root) if step.tool)
    lists = {
        "Oversight": oversight(branch),
        "Corrections": document.corrections.values(),
        "Left out": document.left_out,
        "Tools called": (f"{tool} ({count:,})" for tool, count in tools.most_common()),
        "Quotations": dict.fromkeys(map(described, document.citations)),
    }
    yield from ["## Prompts", "\n".join(_prompts(branch))]
    for heading, items in lists.items():
        if lines := [f"- {plain(item)}" for item in items]:
            yield from [f"## {heading}", "\n".join(lines)]
    if rows := list(_numbers(document)):
        yield "## Where the numbers came from"
        yield table(["Number", "Kind", "Expression", "Source", "As seen there"], rows)
    yield from ["## Inputs", table(["Input", "SHA-256 when it was read"], _inputs(branch))]
    if variables := _variables(branch):
        yield f"The code also used these variables of the notebook: {plain(some(variables, 30))}."
    has_items = any(isinstance(e, Prompt) and e.items and not e.exports for e in branch)
    if variables or has_items:  # The notebook's cells may have made the items.
        rows = list(_rows(read_by_cells(cells, root).items(), "changed since it was read"))
        if rows:
            yield table(["Used by the notebook's own cells", "SHA-256"], rows)


def _numbers(document: Document) -> Iterator[list[str]]:
    """Yield each number's source and the line that the model saw, or why it failed."""
    for n in sorted(document.numbers, key=lambda number: not number.has_failed):
        seen = "".join(n.excerpt) if n.traced else n.problem
        cells = n.text, n.kind, n.expression, IMPERSONAL.get(n.source, n.source), seen
        yield list(map(plain, cells))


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


def _inputs(branch: list[Event]) -> Iterator[list[str]]:
    """Yield each file that a step read before any step had written it, and each fetched page."""
    pages = fetched_pages(branch)
    fetched = {(f"{page['url']}, fetched on {page['time'][:10]}", page["sha256"]) for page in pages}
    yield from _rows(read_by_steps(branch) | fetched)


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
