"""A page for a cell that neither the browser nor the saved notebook places.

It is the last page that this kernel knew, and a cell that is new to it goes at the end. After a
restart, it begins with the cells that were recorded before the running one.
"""

from __future__ import annotations

import secrets
from dataclasses import replace

from ctx_magic.history.conversation_index import ConversationIndex
from ctx_magic.history.hints import UNNAMED, Hints, SavedNotebook, cell_id, is_lasting
from ctx_magic.history.timeline import AnsweredCell, Timeline, cells_up_to
from ctx_magic.journal.events import Prompt
from ctx_magic.replay.recordings import anchor, prompts_at
from ctx_magic.sources.notebook import NotebookCell, NotebookSnapshot


def with_page(hints: Hints, key: str, timeline: Timeline, index: ConversationIndex) -> Hints:
    """Return hints in which the running cell has an id, and a place on a page."""
    if hints.cell and hints.page.origin != "kernel":
        return hints
    answers = timeline.page
    if hints.is_batch:
        answers += _turned_into_code(hints, key, index, len(answers))
    elif not answers:
        answers = _recorded_before(hints, key, index)
    timeline.latest |= {answered.cell: answered for answered in answers}
    ids = [cell_id(answered.cell) for answered in answers]
    cell = hints.cell or UNNAMED + secrets.token_hex(4)
    if cell_id(cell) not in ids:
        twin = _twin(hints, key, answers)
        if twin is None:
            ids.append(cell_id(cell))
        elif hints.cell:
            ids[answers.index(twin)] = cell_id(cell)
            timeline.latest[cell] = replace(twin, cell=cell)
        else:
            cell = twin.cell
    ids = [name for name in dict.fromkeys(ids) if name not in hints.deleted - {cell_id(cell)}]
    cells = tuple(NotebookCell(name, "") for name in ids)
    return replace(hints, cell=cell, page=NotebookSnapshot(cells, ids.index(cell_id(cell))))


def _turned_into_code(
    hints: Hints, key: str, index: ConversationIndex, known: int
) -> list[AnsweredCell]:
    """Return the cells between the `known` ones and this, if all have become plain cells."""
    turned = {time for marks in index.all().values() for time in marks.turned}
    between = _recorded_before(hints, key, index)[known:] if turned else []
    return between if all(answered.prompt.time in turned for answered in between) else []


def _twin(hints: Hints, key: str, answers: list[AnsweredCell]) -> AnsweredCell | None:
    """Return the last answer with this key, unless it is surely another cell's."""
    if hints.is_batch or is_lasting(hints.cell) or not answers:
        return None
    if prompts_at(answers[-1].conversation.journal, answers[-1].head, key):
        return None  # The same words were once asked again at this point.
    for answered in reversed(answers):
        is_anothers = (
            answered.execution >= 0 if hints.cell else answered.execution == hints.execution
        )
        if answered.prompt.key == key and not is_anothers:
            return answered
    return None


def _recorded_before(hints: Hints, key: str, index: ConversationIndex) -> list[AnsweredCell]:
    """Return the cells that came before this one in an earlier kernel, or all if it is new."""
    saved = SavedNotebook.at(hints.notebook)
    page = NotebookSnapshot(
        (*(saved.cells if saved else ()), NotebookCell(cell_id(hints.cell), ""))
    )
    stored = list(index.of_page(replace(hints, page=page), key, may_skip=True))
    asked = [
        (conversation, marks, event)
        for conversation, marks in stored
        for event in reversed(conversation.journal.events)
        if isinstance(event, Prompt)
    ]
    found = [(c, marks, p) for c, marks, p in asked if marks.cells.get(hints.cell) == p.id]
    if not found and index.opened_by(key, hints, [], may_skip=True):
        return []
    for conversation, marks, prompt in asked:
        is_anothers = is_lasting(hints.cell) and is_lasting(marks.cell_of(prompt.id))
        if key and prompt.key == key and not is_anothers:
            found.append((conversation, marks, prompt))
    if found:
        conversation, marks, prompt = found[0]
        cells = cells_up_to(conversation, marks, anchor(conversation.journal, prompt.parent))
    elif hints.notebook:
        cells = [cell for c, marks in stored[::-1] for cell in cells_up_to(c, marks, marks.tip)]
    else:
        cells = _cut_off(hints, index)
    return [answered for answered in cells if not (saved and _was_deleted(answered, saved))]


def _was_deleted(answered: AnsweredCell, saved: SavedNotebook) -> bool:
    is_older = answered.prompt.time < saved.time
    return is_older and is_lasting(answered.cell) and not saved.holds(answered.cell)


def _cut_off(hints: Hints, index: ConversationIndex) -> list[AnsweredCell]:
    """With no name to go by, take only a conversation whose run a kill cut off to be ours."""
    for name, marks in sorted(index.all().items(), key=lambda pair: -pair[1].used):
        if marks.notebook or marks.opening != hints.opening:
            continue
        if conversation := index.try_open(name, may_skip=True):
            tip = conversation.journal.events[marks.tip : marks.tip + 1]
            if tip and isinstance(tip[0], Prompt) and not conversation.journal.is_busy:
                return cells_up_to(conversation, marks, marks.tip)
    return []
