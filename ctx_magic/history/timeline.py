"""The turns of one notebook in order, and the place of a cell among them.

Running an earlier cell again leaves the line as it is. Editing one cuts the line there, and what
followed stays in the journal as an old branch.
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
from ctx_magic.replay.recordings import anchor, opens_turn, prompts_at, recordings
from ctx_magic.settings import Route
from ctx_magic.workspace.files import digest


@dataclass
class AnsweredCell:
    """One cell's prompt and its answer."""

    conversation: Conversation
    prompt: Prompt
    head: int
    cell: str = ""
    execution: int = -1  # none of this kernel's, if it was found in the journal
    route: Route | None = None
    schema: TypeAdapter[Any] | None = None
    replayed: bool = False
    is_gone: bool = False  # its cell is not in the saved notebook

    def events(self) -> list[Event]:
        return self.conversation.journal.branch(self.head, self.prompt.id)


@dataclass
class Position:
    """Where a cell's turn goes: after the first `kept` turns of the line."""

    conversation: Conversation
    kept: int
    previous: AnsweredCell | None = None  # none if it opens its conversation
    replaces: AnsweredCell | None = None

    @property
    def head(self) -> int | None:
        if self.previous:
            return self.previous.head
        return 0 if self.conversation.journal.events else None


@dataclass
class Timeline:
    turns: list[AnsweredCell] = field(default_factory=list)
    has_begun: bool = False  # a cell has been placed, so the journal has nothing more to recall

    def place(
        self, conversations: ConversationIndex, key: str, hints: Hints, *, is_new: bool
    ) -> Position:
        home = None
        self.turns = [turn for turn in self.turns if _is_intact(conversations, turn, is_new)]
        if (index := self._index(key, hints, is_new)) is None:
            home = self._find(conversations, key, hints, is_new)
            index = len(self.turns)
        replaces = self.turns[index] if index < len(self.turns) else None
        while index and self._is_deleted(self.turns[index - 1], hints):
            index -= 1
        if index and not is_new:
            previous = self.turns[index - 1]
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

    def settle(self, spot: Position, turn: AnsweredCell) -> None:
        old = spot.replaces
        if old and old.conversation is turn.conversation and self._is_same(old, turn):
            turn.head = old.head
            self.turns[self.turns.index(old)] = turn
        else:
            self.turns[spot.kept :] = [turn]
        self.has_begun = True

    def pass_over(self, text: str) -> None:
        """Take up the turn that last followed the tip, if it has these words."""
        conversation = self.turns[-1].conversation
        journal = conversation.journal
        here = anchor(journal, self.turns[-1].head)
        for event in reversed(journal.events[here:]):
            if isinstance(event, Prompt) and anchor(journal, event.parent) == here:
                if event.text == text and (found := recordings(journal, event)):
                    self.turns.append(AnsweredCell(conversation, event, found[0][-1].id))
                return

    def recall(self, conversations: ConversationIndex, hints: Hints) -> None:
        """After a restart, take up the notebook's conversations where they were left."""
        if self.turns or self.has_begun or hints.is_batch:
            return
        for name, marks in sorted(conversations.all().items(), key=lambda pair: pair[1].used):
            if hints.notebook and marks.notebook and not conversations.is_anothers(marks, hints):
                is_named = marks.notebook == conversations.name_of(hints.notebook)
                if is_named or (marks.cells and conversations.is_renamed(marks, hints)):
                    turns = _turns(conversations.open(name), marks, marks.tip, hints)
                    while turns and self._is_deleted(turns[-1], hints):
                        turns.pop()
                    self.turns += turns
            elif not hints.notebook and not marks.notebook and marks.opening == _opening(hints):
                # With no name to go by, only a run that a kill cut off is taken to be ours.
                events = (conversation := conversations.open(name)).journal.events
                if (
                    marks.tip < len(events)
                    and isinstance(events[marks.tip], Prompt)
                    and not conversation.journal.is_busy
                ):
                    self.turns = _turns(conversation, marks, marks.tip, hints)

    def bookmark(
        self,
        conversations: ConversationIndex,
        conversation: Conversation,
        hints: Hints,
        opened: Prompt | None = None,
    ) -> None:
        """Note the line's turns in this conversation, or else a turn that has just been opened."""
        marks = conversations.marks(conversation.store.name)
        turns = [turn for turn in self.turns if turn.conversation is conversation]
        for turn in turns:
            marks.bind(turn.cell, turn.prompt.id)
        marks.tip = turns[-1].head if turns else 0
        if opened:
            marks.bind(hints.cell, opened.id)
            marks.tip, marks.keys = opened.id, marks.keys | {opened.key}
        marks.deleted |= {cell for cell in marks.cells if cell_id(cell) in hints.deleted}
        gone = {turn.cell for turn in turns if turn.is_gone} | marks.unsaved(hints)
        marks.deleted |= {cell for cell in gone if cell_id(cell) != cell_id(hints.cell)}
        marks.created |= {c.path for c in changes_in(conversation.journal.events) if c.before == ""}
        marks.notebook = conversations.name_of(hints.notebook) or marks.notebook
        marks.opening, marks.used = _opening(hints), time.time()
        conversations.save(conversation, marks)

    def _index(self, key: str, hints: Hints, is_new: bool) -> int | None:
        """Of the turn that this cell has run before."""
        if hints.cell:
            return next((i for i, turn in enumerate(self.turns) if turn.cell == hints.cell), None)
        if hints.is_batch or not self.turns:
            return None
        tip = self.turns[-1]
        if not is_new and prompts_at(tip.conversation.journal, tip.head, key):
            return None
        same = (
            i
            for i, t in enumerate(self.turns)
            if t.prompt.key == key and t.execution != hints.execution
        )
        return max(same, default=None)

    def _find(
        self, conversations: ConversationIndex, key: str, hints: Hints, is_new: bool
    ) -> Conversation | None:
        """Add the turns that the journal has before this cell. Returns its conversation."""
        if self.turns and not is_new:
            tip = self.turns[-1]
            marks = conversations.marks(tip.conversation.store.name)
            before = _turns_before(tip.conversation, marks, marks.cells.get(hints.cell), hints)
            heads = [turn.head for turn in before]
            if (here := anchor(tip.conversation.journal, tip.head)) in heads:
                self.turns += before[heads.index(here) + 1 :]
            return None
        sharing.adopt_all(conversations, key, hints)
        if found := self._bookmarked(conversations, key, hints, is_new):
            conversation, before = found
            if not (before and (is_new or self.has_begun)):
                self.turns += before
                return conversation
        elif (
            not is_new
            and not self.has_begun
            and not self._opened_by(conversations, key, hints, 0, is_new)
        ):
            self.turns = self._asked_later(conversations, key, hints)
            self.recall(conversations, hints)
        return None

    def _bookmarked(
        self, conversations: ConversationIndex, key: str, hints: Hints, is_new: bool
    ) -> tuple[Conversation, list[AnsweredCell]] | None:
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
            return conversation, _turns_before(conversation, marks, marks.cells[hints.cell], hints)
        return None

    def _opened_by(
        self, conversations: ConversationIndex, key: str, hints: Hints, kept: int, is_new: bool
    ) -> Conversation | None:
        """A conversation that begins with these words, and that no earlier cell has taken."""
        taken = [turn.conversation for turn in self.turns[:kept]]
        saved = SavedNotebook.at(hints.notebook) if hints.cell else None
        for name, marks in _holding(conversations, key, hints):
            conversation = _open(conversations, name, is_new)
            if conversation and conversation not in taken:
                cells = [marks.cell_of(p.id) for p in prompts_at(conversation.journal, 0, key)]
                if any(not (saved and saved.holds(cell)) or cell == hints.cell for cell in cells):
                    return conversation
        return None

    def _asked_later(
        self, conversations: ConversationIndex, key: str, hints: Hints
    ) -> list[AnsweredCell]:
        """The turns before these words, where they were last asked by a cell with no id."""
        for name, marks in [] if hints.is_batch else _holding(conversations, key, hints):
            conversation = conversations.open(name)
            for event in conversation.journal.events[::-1]:
                is_free = not (hints.cell and marks.cell_of(event.id))
                if isinstance(event, Prompt) and event.key == key and is_free:
                    return _turns_before(conversation, marks, event.id, hints)
        return []

    def _is_deleted(self, turn: AnsweredCell, hints: Hints) -> bool:
        return turn.is_gone or cell_id(turn.cell) in hints.deleted

    def _is_same(self, old: AnsweredCell, new: AnsweredCell) -> bool:
        journal = new.conversation.journal
        return isinstance(journal.events[new.head], End) and anchor(journal, old.head) == new.head


def _open(conversations: ConversationIndex, name: str, may_skip: bool) -> Conversation | None:
    """A journal that cannot be read stops the cell, unless the cell asks for a new one."""
    try:
        return conversations.open(name)
    except AgentError as error:
        if not may_skip:
            raise
        conversations.notices.append(str(error).partition(" Restore")[0])
        return None


def _is_intact(conversations: ConversationIndex, turn: AnsweredCell, may_skip: bool) -> bool:
    """Its journal can be read, and has not been deleted or replaced by a shorter one."""
    journal = turn.conversation.journal
    if turn.conversation.store.root == conversations.root and not _open(
        conversations, turn.conversation.store.name, may_skip
    ):
        return False
    return journal.path.exists() and turn.head < len(journal.events)


def _holding(
    conversations: ConversationIndex, key: str, hints: Hints
) -> list[tuple[str, Bookmarks]]:
    """The conversations that this notebook may use, and that have the key. The likeliest first."""

    def likeness(marks: Bookmarks) -> int:
        saved = SavedNotebook.at(conversations.root / marks.notebook) if marks.notebook else None
        sources = {source.strip() for source in saved.sources.values()} if saved else set()
        return sum(cell.strip() in sources for cell in hints.history)

    found = [
        (n, m)
        for n, m in conversations.all().items()
        if key in m.keys and not conversations.is_anothers(m, hints)
    ]
    return sorted(found, key=lambda pair: -likeness(pair[1])) if len(found) > 1 else found


def _turns_before(
    conversation: Conversation, marks: Bookmarks, prompt: int | None, hints: Hints
) -> list[AnsweredCell]:
    journal = conversation.journal
    if prompt is None or prompt >= len(journal.events):
        return []
    return _turns(conversation, marks, anchor(journal, journal.events[prompt].parent), hints)


def _turns(
    conversation: Conversation, marks: Bookmarks, head: int, hints: Hints
) -> list[AnsweredCell]:
    """Those on the branch that ends at `head`."""
    journal = conversation.journal
    if not journal.events:
        return []
    head = min(head, len(journal.events) - 1)
    if isinstance(opened := journal.events[head], Prompt):
        found = recordings(journal, opened)
        head = found[0][-1].id if found else anchor(journal, opened.parent)
    prompts = [
        event for event in journal.branch(head) if isinstance(event, Prompt) and opens_turn(event)
    ]
    heads = [*(anchor(journal, prompt.parent) for prompt in prompts[1:]), head]
    gone = marks.deleted | marks.unsaved(hints) if prompts else set()
    turns = []
    for prompt, last in zip(prompts, heads, strict=False):
        cell = marks.cell_of(prompt.id)
        turns.append(AnsweredCell(conversation, prompt, last, cell, is_gone=cell in gone))
    return turns


def _opening(hints: Hints) -> str:
    return digest("".join(hints.history[:1]).encode(errors="replace"))[:16]
