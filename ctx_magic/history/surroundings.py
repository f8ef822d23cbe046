"""Checking whether the cells and files that the model saw around a cell have changed.

A difference is reported in the cell's label. Only a changed answer above can lead to a refresh.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from ctx_magic.agent.folder_listing import HEADER_OF
from ctx_magic.agent.standing import Standing, last_used
from ctx_magic.journal.events import End, Event, Prompt, SeenCell
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.cell_replay import CellReplay
from ctx_magic.replay.comparison.literals import repeated_value
from ctx_magic.replay.comparison.text_output import first_difference, moved_values
from ctx_magic.replay.recordings import given_to, without_fixes
from ctx_magic.sources.notebook import NotebookCell, NotebookSnapshot
from ctx_magic.subagents.maps.results_file import has_read_old_values
from ctx_magic.tools import notebook, proposals
from ctx_magic.workspace.paths import Workspace
from ctx_magic.workspace.secrets import redact
from ctx_magic.workspace.text import clip, some, strings

MAX_QUOTED = 40  # characters of a cell's code
ADVICE = "--fresh asks anew"


def compare_cells(replay: CellReplay, page: NotebookSnapshot) -> None:
    """Note in the replay's findings how the cells that its steps read differ now."""
    findings, above = replay.findings, _before_proposals(replay, page)
    hashes = list(map(notebook.source_hash, above))
    for _, step in replay.steps:
        if not (seen := step.trace.cells):
            continue
        left = list(zip(hashes, above, strict=True))
        if step.argument.strip() == notebook.PREFIX:
            read = {cell.source for cell in seen}
            first = next((i for i, source in enumerate(hashes) if source in read), len(hashes))
            for source, cell in left[first:]:
                if source not in read and cell.kind == "code":
                    findings.stale[f"{_name(cell)} is not one that it read; {ADVICE}"] = None
        for was in reversed(seen):
            found = next((pair for pair in reversed(left) if pair[0] == was.source), None)
            if found:
                left.remove(found)
                for change in _changes(was, found[1]):
                    findings.stale[f"{change}; {ADVICE}"] = None
                is_mended = found[1] not in page.above
                if was.output and found[1].outputs is None and not is_mended:
                    findings.unchecked[f"the output of {_name(found[1])}, which it read"] = None
            elif page.origin == "kernel":
                findings.unchecked["a cell that it read has not run in this kernel"] = None
            else:
                findings.stale[f"a cell that it read was edited, moved or deleted; {ADVICE}"] = None


def compare_files(replay: CellReplay, now: list[str], is_own: Callable[[str], bool]) -> None:
    """Mark the answer as stale if files of a type that the model used have come or gone.

    This applies only to a file type of which the model used every file named in its briefing. It
    then probably meant "all such files", but has no step whose replay would show the change.
    """
    last, prompt = replay.recording[-1], replay.prompt
    texts = [text for _, step in replay.steps for text in strings(step.input)]
    said = "\n".join([*texts, last.text if isinstance(last, End) else ""])
    for suffix in {PurePath(name).suffix for name in prompt.files}:
        listed = {name for name in prompt.files if PurePath(name).suffix == suffix}
        has_taken_all = all(name in said and name not in prompt.text for name in listed)
        if has_taken_all and (len(listed) > 1 or not replay.steps):
            there = {name for name in now if PurePath(name).suffix == suffix}
            if other := sorted(name for name in listed ^ there if not is_own(name)):
                news = f"the folder's listing, which it went by, differs in {some(other)}"
                replay.findings.stale[f"{news}; {ADVICE}"] = None


def compare_headers(replay: CellReplay, now: dict[str, str]) -> None:
    """Mark the answer as stale if a table's first line is not the one that the briefing gave.

    A table that a step read is left to the comparison of that step.
    """
    read = {name for _, step in replay.steps for name in step.trace.reads}
    briefing = replay.prompt.briefing
    for name, note in now.items():
        if HEADER_OF.format(name) in briefing and note not in briefing and name not in read:
            replay.findings.stale[f"the first line of {name} has changed; {ADVICE}"] = None


def compare_instructions(replay: CellReplay, workspace: Workspace) -> None:
    """Mark the answer as stale if the instructions or a skill that guided it have changed."""
    if used := last_used(replay.recording):
        for path in Standing(workspace).changed(used):
            replay.findings.stale[f"{path}, which guided it, has changed; {ADVICE}"] = None


def compare_corrections(replay: CellReplay, above: list[Event], root: Path) -> None:
    """Mark the answer as stale if a step read a map's results, and those were since corrected."""
    read = {name for _, step in replay.steps for name in step.trace.reads}
    if has_read_old_values([*above, replay.prompt], read, root):
        replay.findings.stale[f"the results of a map that it read were corrected; {ADVICE}"] = None


def moved_above(replay: CellReplay, conversation: Conversation) -> set[str] | None:
    """Return the values that have gone from the answers above, if only those answers differ.

    Return None if they are the same, or if the cells above ask something else.
    """
    given = given_to(conversation.journal, replay.prompt)
    branches = (without_fixes(given), without_fixes(conversation.branch()))
    asked, asks = ([e.key for e in b if isinstance(e, Prompt) and e.key] for b in branches)
    was, now = ("\n".join(e.text for e in b if isinstance(e, End)) for b in branches)
    return moved_values(was, now) if asked == asks and was != now else None


def rests_on(replay: CellReplay, moved: set[str]) -> bool:
    """Whether the cell took no step of its own, or repeats one of these values."""
    last = replay.recording[-1]
    texts = [text for _, step in replay.steps for text in strings(step.input)]
    said = "\n".join([*texts, last.text if isinstance(last, End) else ""])
    return not replay.steps or bool(repeated_value(said, moved))


def _before_proposals(replay: CellReplay, page: NotebookSnapshot) -> list[NotebookCell]:
    """Return the cells above, without what the user has accepted from this very run."""
    accepted = {p.after.strip(): p for p in proposals.made_in(replay.recording)}
    cells = []
    for cell in page.above:
        proposal = accepted.get(cell.source.strip())
        cells.append(NotebookCell(cell.id, proposal.before or "", cell.kind) if proposal else cell)
    return [cell for cell in cells if cell.source.strip()]


def _changes(was: SeenCell, cell: NotebookCell) -> Iterator[str]:
    now = notebook.seen(was.number, cell, was.limit, with_pictures=was.pictures is not None)
    if was.output is None or now.output is None:
        return
    if first_difference(was.output, now.output, cell.source):
        yield f"{_name(cell)}, which it read, has another output"
    elif was.pictures != now.pictures:
        yield f"{_name(cell)}, which it read, has another picture"


def _name(cell: NotebookCell) -> str:
    return f"the cell “{clip(' '.join(redact(cell.source).split()), MAX_QUOTED)}”"
