"""The answered cells of one notebook, in the order in which the model is given them.

Running an earlier cell again leaves the timeline as it is. Editing one cuts the timeline there, and
what followed stays in the journal as an old branch. `page_order.py` and `run_order.py` find a
cell's position.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.history.conversation_index import Bookmarks, ConversationIndex
from ctx_magic.history.hints import Hints, cell_id
from ctx_magic.journal.events import End, Event, Prompt
from ctx_magic.journal.steps import changes_in
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import anchor, opens_run, recordings
from ctx_magic.settings import Route
from ctx_magic.workspace.files import digest


@dataclass
class AnsweredCell:
    """One cell's prompt and its answer."""

    conversation: Conversation
    prompt: Prompt
    head: int  # This is the id of the answer's last event.
    cell: str = ""  # This is the cell's id, if the front end gives one.
    execution: int = -1  # It is -1 if the answer was found in the journal.
    source: str = ""  # This was the cell's code, if this kernel ran it.
    route: Route | None = None
    schema: TypeAdapter[Any] | None = None
    replayed: bool = False
    is_gone: bool = False  # Whether the cell is missing from the saved notebook.

    @property
    def is_first(self) -> bool:
        """Whether it opens its conversation."""
        return not anchor(self.conversation.journal, self.prompt.parent)

    def events(self) -> list[Event]:
        """Return the events from the cell's prompt to the end of its answer."""
        return self.conversation.journal.branch(self.head, self.prompt.id)

    def is_deleted(self, hints: Hints) -> bool:
        return self.is_gone or cell_id(self.cell) in hints.deleted


@dataclass
class Position:
    """Where a cell goes: after the first `kept` cells of the timeline."""

    conversation: Conversation
    kept: int
    previous: AnsweredCell | None = None  # It is None if the cell opens its conversation.
    replaces: AnsweredCell | None = None
    bookmarked: int | None = None  # See `recordings.of_cell`.

    @property
    def head(self) -> int | None:
        """The id of the event that the cell's prompt follows, or None if the journal is empty."""
        if self.previous:
            return self.previous.head
        return 0 if self.conversation.journal.events else None


@dataclass
class Timeline:
    """The cells whose answers make up the notebook's conversations, from first to last."""

    cells: list[AnsweredCell] = field(default_factory=list)
    has_begun: bool = False  # Once a cell has been answered or rewound, nothing is recalled.
    # This has the last answer of each cell by its id, even if the cell is off the timeline now.
    latest: dict[str, AnsweredCell] = field(default_factory=dict)

    def drop_lost(self, conversations: ConversationIndex, *, may_skip: bool) -> None:
        """Forget the cells whose journal was deleted, or replaced by a shorter one."""
        readable = {
            conversation
            for conversation in {a.conversation for a in (*self.cells, *self.latest.values())}
            if conversation.store.root != conversations.root
            or conversations.try_open(conversation.store.name, may_skip=may_skip)
        }

        def is_intact(answered: AnsweredCell) -> bool:
            journal = answered.conversation.journal
            is_there = answered.conversation in readable and journal.path.exists()
            return is_there and answered.head < len(journal.events)

        self.cells = list(filter(is_intact, self.cells))
        self.latest = {cell: last for cell, last in self.latest.items() if is_intact(last)}

    def put(self, position: Position, answered: AnsweredCell) -> None:
        """Put an answered cell at its position. Later cells stay only if its answer is the same."""
        old = position.replaces
        if old and old.conversation is answered.conversation and _is_same(old, answered):
            answered.head = old.head
            self.cells[self.cells.index(old)] = answered
        else:
            self.cells[position.kept :] = [answered]
        if answered.cell:
            self.latest[answered.cell] = answered
        self.has_begun = True

    def pass_over(self, text: str) -> None:
        """Append the newest recorded cell that follows the last one, if its prompt is `text`."""
        conversation = self.cells[-1].conversation
        journal = conversation.journal
        here = anchor(journal, self.cells[-1].head)
        for event in reversed(journal.events[here:]):
            if isinstance(event, Prompt) and anchor(journal, event.parent) == here:
                if event.text == text and (found := recordings(journal, event)):
                    self.cells.append(AnsweredCell(conversation, event, found[0][-1].id))
                return

    def recall(self, conversations: ConversationIndex, hints: Hints) -> None:
        """After a restart, take up the notebook's conversations where they were left."""
        if self.cells or self.has_begun or hints.is_batch:
            return
        for name, marks in sorted(conversations.all().items(), key=lambda pair: pair[1].used):
            if hints.notebook and marks.notebook and not conversations.is_anothers(marks, hints):
                is_named = marks.notebook == conversations.name_of(hints.notebook)
                if is_named or (marks.cells and conversations.is_renamed(marks, hints)):
                    cells = cells_up_to(conversations.open(name), marks, marks.tip, hints)
                    while cells and cells[-1].is_deleted(hints):
                        cells.pop()
                    self.cells += cells
            elif not hints.notebook and not marks.notebook and marks.opening == _opening(hints):
                # With no name to go by, only a run that a kill cut off is taken to be ours.
                events = (conversation := conversations.open(name)).journal.events
                if (
                    marks.tip < len(events)
                    and isinstance(events[marks.tip], Prompt)
                    and not conversation.journal.is_busy
                ):
                    self.cells = cells_up_to(conversation, marks, marks.tip, hints)

    def bookmark(
        self,
        conversations: ConversationIndex,
        conversation: Conversation,
        hints: Hints,
        opened: Prompt | None = None,
        rewound: Iterable[AnsweredCell] = (),
    ) -> None:
        """Save which cell has which prompt in this conversation, and where a new cell goes on.

        `opened` is the prompt of a run that is just starting. It is saved so that the run can be
        found again if the kernel is killed.
        """
        marks = conversations.marks(conversation.store.name)
        cells = [answered for answered in self.cells if answered.conversation is conversation]
        for answered in cells:
            marks.bind(answered.cell, answered.prompt.id)
        marks.tip = cells[-1].head if cells else 0
        if opened:
            marks.bind(hints.cell, opened.id)
            marks.tip, marks.keys = opened.id, marks.keys | {opened.key}
        marks.rewound |= {answered.prompt.time for answered in rewound}
        marks.rewound -= {answered.prompt.time for answered in cells}
        marks.deleted |= {cell for cell in marks.cells if cell_id(cell) in hints.deleted}
        gone = {answered.cell for answered in cells if answered.is_gone} | marks.unsaved(hints)
        marks.deleted |= {cell for cell in gone if cell_id(cell) != cell_id(hints.cell)}
        marks.created |= {c.path for c in changes_in(conversation.journal.events) if c.before == ""}
        marks.notebook = conversations.name_of(hints.notebook) or marks.notebook
        marks.opening, marks.used = _opening(hints), time.time()
        conversations.save(conversation, marks)


def cells_up_to(
    conversation: Conversation, marks: Bookmarks, head: int, hints: Hints
) -> list[AnsweredCell]:
    """Return the cells on the branch that ends at the event `head`."""
    journal = conversation.journal
    if not journal.events:
        return []
    head = min(head, len(journal.events) - 1)
    if isinstance(opened := journal.events[head], Prompt):
        found = recordings(journal, opened)
        head = found[0][-1].id if found else anchor(journal, opened.parent)
    prompts = [
        event for event in journal.branch(head) if isinstance(event, Prompt) and opens_run(event)
    ]
    heads = [*(anchor(journal, prompt.parent) for prompt in prompts[1:]), head]
    gone = marks.deleted | marks.unsaved(hints) if prompts else set()
    cells = []
    for prompt, last in zip(prompts, heads, strict=False):
        cell = marks.cell_of(prompt.id)
        cells.append(AnsweredCell(conversation, prompt, last, cell, is_gone=cell in gone))
    return cells


def _is_same(old: AnsweredCell, new: AnsweredCell) -> bool:
    journal = new.conversation.journal
    return isinstance(journal.events[new.head], End) and anchor(journal, old.head) == new.head


def _opening(hints: Hints) -> str:
    """Return a hash of the first cell that this kernel ran."""
    return digest("".join(hints.history[:1]).encode(errors="replace"))[:16]
