"""The answered cells of one notebook in order, and the search for a cell's position among them.

Running an earlier cell again leaves the timeline as it is. Editing one cuts the timeline there, and
what followed stays in the journal as an old branch.
"""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.errors import AgentError
from ctx_magic.history import sharing
from ctx_magic.history.conversation_index import Bookmarks, ConversationIndex
from ctx_magic.history.hints import Hints, SavedNotebook, cell_id
from ctx_magic.journal.events import End, Event, Prompt
from ctx_magic.journal.steps import changes_in
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import anchor, opens_run, prompts_at, recordings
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
    route: Route | None = None
    schema: TypeAdapter[Any] | None = None
    replayed: bool = False
    is_gone: bool = False  # Whether the cell is missing from the saved notebook.

    def events(self) -> list[Event]:
        """Return the events from the cell's prompt to the end of its answer."""
        return self.conversation.journal.branch(self.head, self.prompt.id)


@dataclass
class Position:
    """Where a cell goes: after the first `kept` cells of the timeline."""

    conversation: Conversation
    kept: int
    previous: AnsweredCell | None = None  # It is None if the cell opens its conversation.
    replaces: AnsweredCell | None = None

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

    def locate(
        self, conversations: ConversationIndex, key: str, hints: Hints, *, is_new: bool
    ) -> Position:
        """Return the position of the running cell, whose prompt and settings hash to `key`."""
        home = None
        self.cells = [
            answered for answered in self.cells if _is_intact(conversations, answered, is_new)
        ]
        if (index := self._index(key, hints, is_new)) is None:
            home = self._find(conversations, key, hints, is_new)
            index = len(self.cells)
        replaces = self.cells[index] if index < len(self.cells) else None
        while index and self._is_deleted(self.cells[index - 1], hints):
            index -= 1
        if index and not is_new:
            previous = self.cells[index - 1]
            return Position(previous.conversation, index, previous, replaces)
        if replaces and not anchor(replaces.conversation.journal, replaces.prompt.parent):
            home = replaces.conversation
        return Position(
            home
            or self._opened_by(conversations, key, hints, index, is_new)
            or conversations.new(),
            index,
            None,
            replaces,
        )

    def put(self, position: Position, answered: AnsweredCell) -> None:
        """Put an answered cell at its position. Later cells stay only if its answer is the same."""
        old = position.replaces
        if old and old.conversation is answered.conversation and self._is_same(old, answered):
            answered.head = old.head
            self.cells[self.cells.index(old)] = answered
        else:
            self.cells[position.kept :] = [answered]
        self.has_begun = True

    def pass_over(self, text: str) -> None:
        """Append the latest recorded cell that follows the last one, if its prompt is `text`."""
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
                    cells = _cells_up_to(conversations.open(name), marks, marks.tip, hints)
                    while cells and self._is_deleted(cells[-1], hints):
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
                    self.cells = _cells_up_to(conversation, marks, marks.tip, hints)

    def bookmark(
        self,
        conversations: ConversationIndex,
        conversation: Conversation,
        hints: Hints,
        opened: Prompt | None = None,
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
        marks.deleted |= {cell for cell in marks.cells if cell_id(cell) in hints.deleted}
        gone = {answered.cell for answered in cells if answered.is_gone} | marks.unsaved(hints)
        marks.deleted |= {cell for cell in gone if cell_id(cell) != cell_id(hints.cell)}
        marks.created |= {c.path for c in changes_in(conversation.journal.events) if c.before == ""}
        marks.notebook = conversations.name_of(hints.notebook) or marks.notebook
        marks.opening, marks.used = _opening(hints), time.time()
        conversations.save(conversation, marks)

    def _index(self, key: str, hints: Hints, is_new: bool) -> int | None:
        """Return the index of the running cell in the timeline, if it has been answered before."""
        if hints.cell:
            return next(
                (i for i, answered in enumerate(self.cells) if answered.cell == hints.cell), None
            )
        if hints.is_batch or not self.cells:
            return None
        tip = self.cells[-1]
        if not is_new and prompts_at(tip.conversation.journal, tip.head, key):
            return None
        same = (
            i
            for i, answered in enumerate(self.cells)
            if answered.prompt.key == key and answered.execution != hints.execution
        )
        return max(same, default=None)

    def _find(
        self, conversations: ConversationIndex, key: str, hints: Hints, is_new: bool
    ) -> Conversation | None:
        """Add the recorded cells that come before the running cell to the timeline.

        Return the conversation that has a bookmark for the cell, if a search found one.
        """
        if self.cells and not is_new:
            tip = self.cells[-1]
            marks = conversations.marks(tip.conversation.store.name)
            before = _cells_before(tip.conversation, marks, marks.cells.get(hints.cell), hints)
            heads = [answered.head for answered in before]
            if (here := anchor(tip.conversation.journal, tip.head)) in heads:
                self.cells += before[heads.index(here) + 1 :]
            return None
        sharing.adopt_all(conversations, key, hints)
        if found := self._bookmarked(conversations, key, hints, is_new):
            conversation, before = found
            if not (before and (is_new or self.has_begun)):
                self.cells += before
                return conversation
        elif (
            not is_new
            and not self.has_begun
            and not self._opened_by(conversations, key, hints, 0, is_new)
        ):
            self.cells = self._asked_later(conversations, key, hints)
            self.recall(conversations, hints)
        return None

    def _bookmarked(
        self, conversations: ConversationIndex, key: str, hints: Hints, is_new: bool
    ) -> tuple[Conversation, list[AnsweredCell]] | None:
        """Return the conversation that has a bookmark for this cell, and the cells before it."""
        holders = [
            (name, marks)
            for name, marks in conversations.all().items()
            if hints.cell in marks.cells
        ]
        for name, marks in sorted(
            holders, key=lambda p: (conversations.is_anothers(p[1], hints), -p[1].used)
        ):
            is_copy = conversations.is_anothers(marks, hints)
            if (is_copy and key not in marks.keys) or not (
                conversation := _open(conversations, name, is_new)
            ):
                continue
            if is_copy:  # this notebook was duplicated, and from here on the two keep apart
                conversation.fork()
                conversations.save(
                    conversation,
                    marks.model_copy(update={"notebook": conversations.name_of(hints.notebook)}),
                )
            return conversation, _cells_before(conversation, marks, marks.cells[hints.cell], hints)
        return None

    def _opened_by(
        self, conversations: ConversationIndex, key: str, hints: Hints, kept: int, is_new: bool
    ) -> Conversation | None:
        """Return a conversation that begins with this key, and that no other cell has taken."""
        taken = [answered.conversation for answered in self.cells[:kept]]
        saved = SavedNotebook.at(hints.notebook) if hints.cell else None
        for name, marks in _holding(conversations, key, hints):
            conversation = _open(conversations, name, is_new)
            if conversation and conversation not in taken:
                ids = [marks.cell_of(p.id) for p in prompts_at(conversation.journal, 0, key)]
                if any(not (saved and saved.holds(cell)) or cell == hints.cell for cell in ids):
                    return conversation
        return None

    def _asked_later(
        self, conversations: ConversationIndex, key: str, hints: Hints
    ) -> list[AnsweredCell]:
        """Return the cells before the latest prompt with this key that no other cell id claims."""
        for name, marks in [] if hints.is_batch else _holding(conversations, key, hints):
            conversation = conversations.open(name)
            for event in conversation.journal.events[::-1]:
                is_free = not (hints.cell and marks.cell_of(event.id))
                if isinstance(event, Prompt) and event.key == key and is_free:
                    return _cells_before(conversation, marks, event.id, hints)
        return []

    def _is_deleted(self, answered: AnsweredCell, hints: Hints) -> bool:
        return answered.is_gone or cell_id(answered.cell) in hints.deleted

    def _is_same(self, old: AnsweredCell, new: AnsweredCell) -> bool:
        journal = new.conversation.journal
        return isinstance(journal.events[new.head], End) and anchor(journal, old.head) == new.head


def _open(conversations: ConversationIndex, name: str, may_skip: bool) -> Conversation | None:
    """Open a conversation. If it cannot be read, raise, or with `may_skip` leave a notice."""
    try:
        return conversations.open(name)
    except AgentError as error:
        if not may_skip:
            raise
        conversations.notices.append(str(error).partition(" Restore")[0])
        return None


def _is_intact(conversations: ConversationIndex, answered: AnsweredCell, may_skip: bool) -> bool:
    """Whether the cell's journal is readable, and was not deleted or replaced by a shorter one."""
    journal = answered.conversation.journal
    if answered.conversation.store.root == conversations.root and not _open(
        conversations, answered.conversation.store.name, may_skip
    ):
        return False
    return journal.path.exists() and answered.head < len(journal.events)


def _holding(
    conversations: ConversationIndex, key: str, hints: Hints
) -> list[tuple[str, Bookmarks]]:
    """Return the conversations with this key that this notebook may use, the likeliest first."""

    def likeness(marks: Bookmarks) -> int:
        saved = SavedNotebook.at(conversations.root / marks.notebook) if marks.notebook else None
        sources = {source.strip() for source in saved.sources.values()} if saved else set()
        return sum(cell.strip() in sources for cell in hints.history)

    found = [
        (name, marks)
        for name, marks in conversations.all().items()
        if key in marks.keys and not conversations.is_anothers(marks, hints)
    ]
    return sorted(found, key=lambda pair: -likeness(pair[1])) if len(found) > 1 else found


def _cells_before(
    conversation: Conversation, marks: Bookmarks, prompt: int | None, hints: Hints
) -> list[AnsweredCell]:
    """Return the cells on the branch that leads to the prompt with this id."""
    journal = conversation.journal
    if prompt is None or prompt >= len(journal.events):
        return []
    return _cells_up_to(conversation, marks, anchor(journal, journal.events[prompt].parent), hints)


def _cells_up_to(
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


def _opening(hints: Hints) -> str:
    """Return a hash of the first cell that this kernel ran."""
    return digest("".join(hints.history[:1]).encode(errors="replace"))[:16]
