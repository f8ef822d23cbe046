"""Leaves out of an export what the kernel ran but the notebook no longer holds."""

from __future__ import annotations

from dataclasses import dataclass, field

from ctx_magic.execution.tracing.names import assigned_into, called_for_effect, variables_in
from ctx_magic.export.transcript import Executed
from ctx_magic.history.cell_answers import AnswerInHistory
from ctx_magic.journal.steps import steps_in
from ctx_magic.replay.recordings import opens_run
from ctx_magic.sources.notebook import NotebookSnapshot
from ctx_magic.workspace.text import some


@dataclass(frozen=True)
class Selection:
    """The cells and answers that go into an export, and what to tell the user of the choice."""

    cells: list[Executed]
    asked: list[AnswerInHistory]
    notices: list[str]


@dataclass
class _Run:
    """One prompt's run, with the later answers that only continued it or showed it again."""

    cell: str
    key: str
    counts: set[int] = field(default_factory=set)


def select(
    cells: list[Executed], asked: list[AnswerInHistory], page: NotebookSnapshot
) -> Selection:
    """Drop deleted cells, the old code of edited ones, and answers that a later run replaced.

    One of those stays if it wrote a file, or if it may have made or changed a variable that is used
    by what stays.
    """
    current = _current(cells, asked, page)
    kept: set[int] = set()
    needed: set[str] = set()
    for cell in reversed(cells):
        uses, binds, changes = _variables(cell, [one for one in asked if one.count == cell.count])
        is_needed = needed & (binds | changes) or (cell.trace.written and not _asks(cell))
        if cell.count in current or is_needed:
            kept.add(cell.count)
            has_failed = any(output.output_type == "error" for output in cell.outputs)
            needed = (needed if has_failed else needed - binds) | uses
    answered = {one.count for one in asked}
    with_content = (cell for cell in cells if cell.count in answered or not _asks(cell))
    old = [c.count for c in with_content if c.source.strip() and c.count not in current]
    notices = []
    if dropped := [f"[{count}]" for count in old if count not in kept]:
        notices.append(f"Left out, as since deleted, edited or answered again: {some(dropped)}.")
    if retained := [f"[{count}]" for count in old if count in kept]:
        notices.append(
            "Included for their effects, though since deleted, edited or answered again: "
            f"{some(retained, len(retained))}. To leave them out, restart and Run All."
        )
    return Selection(
        [cell for cell in cells if cell.count in kept],
        [one for one in asked if one.count in kept],
        notices,
    )


def _asks(cell: Executed) -> bool:
    """Whether the cell is an agent cell or an `%agent` command."""
    return cell.source.lstrip().startswith(("%agent", "%%agent"))


def _current(
    cells: list[Executed], asked: list[AnswerInHistory], page: NotebookSnapshot
) -> set[int]:
    """Return the counts of the executions whose code and answers are still the notebook's."""
    sources, ids = {c.source.strip() for c in page.cells}, {c.id for c in page.cells}
    last = {cell.id: cell.count for cell in cells if cell.id}
    on_page = {
        cell.count
        for cell in cells
        if cell.source.strip() in sources or (cell.id in ids and last.get(cell.id) == cell.count)
    }
    current = on_page - {one.count for one in asked}
    runs = _runs(cells, asked)
    for index, run in enumerate(runs):
        is_replaced = run.cell and any(
            (later.cell, later.key) == (run.cell, run.key) for later in runs[index + 1 :]
        )
        if run.counts & on_page and not is_replaced:
            current |= run.counts
    return current


def _runs(cells: list[Executed], asked: list[AnswerInHistory]) -> list[_Run]:
    ids = {cell.count: cell.id for cell in cells}
    runs: list[_Run] = []
    for one in asked:
        run = next((run for run in reversed(runs) if run.key == one.answer.key), None)
        if run is None or any(map(opens_run, one.answer.executed)):
            runs.append(run := _Run(ids.get(one.count, ""), one.answer.key))
        run.counts.add(one.count)
    return runs


def _variables(cell: Executed, asked: list[AnswerInHistory]) -> tuple[set[str], set[str], set[str]]:
    """Return the variables that an execution needs, that it binds, and that it may change."""
    code = [] if cell.source.lstrip().startswith("%%agent") else [cell.source]
    uses: set[str] = set()
    binds: set[str] = set()
    changes = set(cell.trace.variables)
    for one in asked:
        steps = steps_in(one.answer.executed, one.answer.conversation.store.root)
        for step in (step for _, step in steps if step.tool == "python_run" and not step.process):
            code.append(step.argument)
            changes |= step.trace.assigned.keys()
        if one.target:
            code.append(f"{one.target} = {one.schema}")  # The export rebuilds it with the schema.
    for part in code:
        needs, bound = variables_in(part)
        uses |= needs - binds
        binds |= bound
        changes |= assigned_into(part) | called_for_effect(part)
    return uses, binds, changes
