"""What `file_edit` and `file_write` do on `notebook:` paths: they propose, and change nothing.

The user decides after the run, in the front end. The next prompt tells the model how that went.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable

from ctx_magic.errors import AgentError
from ctx_magic.evidence.bindings import plain
from ctx_magic.evidence.shown import of_last_run
from ctx_magic.journal.events import Event, Fate, Observation, Prompt, Proposal, Trace
from ctx_magic.sources.notebook import NotebookCell, NotebookSnapshot
from ctx_magic.tools.base import Outcome, Step
from ctx_magic.tools.notebook import PREFIX, numbered_cell, page_of, source_hash, without_secrets

MAX_SOURCE = 40_000  # characters; the extension sends only the start of a much longer cell
NEW_CELL = re.compile(r"(?:new|(?P<above>\d+)\+)?(?P<markdown>\.md)?")
FATES: dict[Fate, str] = {
    "accepted": "the notebook now has it",
    "rejected": "the user rejected it",
    "altered": "the user accepted it, and then undid or changed it",
    "outdated": "it was not applied, and the cell has since changed",
    "waiting": "the user has not accepted it",
    "unknown": "the user was shown it, and is not known to have applied it",
}


def edit(step: Step, path: str, old: str, new: str) -> Outcome:
    """Propose to replace the only occurrence of `old` in a cell."""
    number, cell = _changeable(step, path, is_whole=False)
    earlier = (p for p in made_in(of_last_run(step.branch())) if not p.is_new and p.cell == cell.id)
    source = next((p.after for p in earlier if p.number == number), cell.source)
    count = source.count(old) if old else 0
    if count != 1:
        mend = "Add the text around it." if count else "Read the cell, and copy it exactly."
        raise AgentError(f"`old` stands {count} times in cell {number}, not once. {mend}")
    return _propose(step, cell.id, number, cell.kind, cell.source, source.replace(old, new))


def write(step: Step, path: str, content: str) -> Outcome:
    """Propose a new cell, or the whole text of one that is there."""
    place = NEW_CELL.fullmatch(path.removeprefix(PREFIX).strip())
    if not place:
        number, cell = _changeable(step, path, is_whole=True)
        return _propose(step, cell.id, number, cell.kind, cell.source, content.rstrip("\n"))
    page = page_of(step)
    number, above = len(page.above) + 1, page.cells[page.index]
    if place["above"]:
        number, above = numbered_cell(step, place["above"])
    kind = "markdown" if place["markdown"] else "code"
    return _propose(step, above.id, number, kind, None, content.rstrip("\n"))


def made_in(events: Iterable[Event]) -> list[Proposal]:
    """Return the proposals of one run. Its last change to a cell holds its earlier ones too."""
    latest: dict[object, Proposal] = {}
    for event in events:
        if isinstance(event, Observation) and (proposal := event.trace.proposal):
            latest[proposal.id if proposal.is_new else (proposal.cell, proposal.number)] = proposal
    return sorted(latest.values(), key=lambda proposal: (proposal.number, proposal.is_new))


def title(proposal: Proposal) -> str:
    what = "A new cell after" if proposal.is_new else "A change to"
    return f"{what} cell {proposal.number}"


def news(branch: list[Event], page: NotebookSnapshot | None) -> tuple[dict[str, Fate], list[str]]:
    """Return each proposal's fate that the model does not know yet, by its id and as a note."""
    if page is None:
        return {}, []
    runs: list[list[Event]] = [[]]
    told: dict[str, Fate] = {}
    for event in branch:
        if isinstance(event, Prompt):
            told |= event.fates
        if isinstance(event, Prompt) and not event.continues:
            runs.append([])
        runs[-1].append(event)
    fates, notes = {}, []
    for proposal in (proposal for run in runs for proposal in made_in(run)):
        fate = _fate(proposal, page)
        if fate != told.get(proposal.id):
            fates[proposal.id] = fate
            notes.append(f"{title(proposal)}, which you proposed: {FATES[fate]}.")
    return fates, notes


def _fate(proposal: Proposal, page: NotebookSnapshot) -> Fate:
    """Without the extension, the user may have pasted the text into any cell."""
    if page.origin != "browser":
        has_it = any(cell.source.strip() == proposal.after.strip() for cell in page.cells)
        return "accepted" if has_it else "unknown"
    sources = {cell.id: cell.source for cell in page.cells}
    source = sources.get(proposal.id if proposal.is_new else proposal.cell)
    decision = page.decisions.get(proposal.id)
    if source == proposal.after:
        return "accepted"
    if decision:
        return "altered" if decision == "accepted" else "rejected"
    return "waiting" if source == proposal.before else "outdated"


def _changeable(step: Step, path: str, *, is_whole: bool) -> tuple[int, NotebookCell]:
    """Return the cell with its number, unless it is not the one that the model knows."""
    number, cell = numbered_cell(step, path.removeprefix(PREFIX))
    if without_secrets(cell.source) != cell.source:
        raise AgentError(f"Cell {number} holds a secret. Give the changed lines in your answer.")
    results = (event for event in step.branch() if isinstance(event, Observation))
    read = [seen for result in results for seen in result.trace.cells if seen.number == number]
    if read and read[-1].source != source_hash(cell):
        raise AgentError(f"Cell {number} has changed since you read it. Read {path} again.")
    if is_whole and not (read and read[-1].limit >= len(cell.source.strip())):
        raise AgentError(f"You have not read all of cell {number}. Read {path}, or use file_edit.")
    return number, cell


def _propose(
    step: Step, cell: str, number: int, kind: str, before: str | None, after: str
) -> Outcome:
    if kind == "markdown":
        after = plain(after)
    if max(len(before or ""), len(after)) > MAX_SOURCE:
        raise AgentError(f"A proposal is for a cell of at most {MAX_SOURCE:,} characters.")
    if after == (before or ""):
        raise AgentError("That would change nothing.")
    proposal = Proposal(
        id=secrets.token_hex(8), cell=cell, number=number, kind=kind, before=before, after=after
    )
    step.trace = Trace(proposal=proposal)
    return Outcome(
        f"{title(proposal)} is proposed, and is neither applied nor run. The user sees it below "
        "your answer, and decides then."
    )
