"""A cell's position where the page is not known, so that history is the order of execution.

A cell that is on the timeline keeps its place. Any other goes at the end, once one of three
strategies has added the recorded cells that came before it:

- `_catch_up`, if this kernel is already in a conversation
- `_resume_by_id`, if a conversation has a bookmark for the cell
- `_resume_by_words`, for the first cell after a restart
"""

from __future__ import annotations

from ctx_magic.history import sharing
from ctx_magic.history.conversation_index import Bookmarks
from ctx_magic.history.hints import is_lasting
from ctx_magic.history.locator import CellLocator
from ctx_magic.history.timeline import AnsweredCell, Position, cells_up_to
from ctx_magic.journal.events import Prompt
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import anchor, prompts_at


class RunOrder(CellLocator):
    """Locates the running cell by the order in which cells were run."""

    def locate(self) -> Position:
        """Return the cell's position. The timeline then holds the cells before it."""
        home = None
        if (index := self._index()) is None:
            if self.timeline.cells and not self.is_new:
                self._catch_up()
            else:
                sharing.adopt_all(self.conversations, self.key, self.hints)
                if not (home := self._resume_by_id()):
                    self._resume_by_words()
            index = len(self.timeline.cells)
        cells = self.timeline.cells
        replaces = cells[index] if index < len(cells) else None
        while index and cells[index - 1].is_deleted(self.hints):
            index -= 1
        previous = cells[index - 1] if index and not self.is_new else None
        if previous:
            home = previous.conversation
        elif replaces and replaces.is_first:
            home = replaces.conversation
        home = home or self._opened_by_key(cells[:index]) or self.conversations.new()
        return Position(home, index, previous, replaces, self._bookmark_in(home))

    def _index(self) -> int | None:
        """Return the index of the running cell in the timeline, if it has been answered before."""
        cells, hints = self.timeline.cells, self.hints
        if hints.cell:
            by_id = next((i for i, a in enumerate(cells) if a.cell == hints.cell), None)
            if by_id is not None or is_lasting(hints.cell):
                return by_id
        if hints.is_batch or not cells:
            return None
        if not self.is_new and prompts_at(cells[-1].conversation.journal, cells[-1].head, self.key):
            return None
        by_words = (
            i
            for i, answered in enumerate(cells)
            if answered.prompt.key == self.key
            and answered.execution != hints.execution
            # Otherwise the answer is surely another cell's.
            and (answered.execution < 0 or not hints.cell)
        )
        return max(by_words, default=None)

    def _catch_up(self) -> None:
        """Add the cells that were recorded between the timeline's last cell and this one."""
        last = self.timeline.cells[-1]
        marks = self.conversations.marks(last.conversation.store.name)
        before = self._cells_before(last.conversation, marks, marks.cells.get(self.hints.cell))
        heads = [answered.head for answered in before]
        if (here := anchor(last.conversation.journal, last.head)) in heads:
            self.timeline.cells += before[heads.index(here) + 1 :]

    def _resume_by_id(self) -> Conversation | None:
        """Add the cells before this cell's bookmark to the timeline, and return their conversation.

        If the bookmark is another notebook's, the conversation is copied first. Return None if
        there is no conversation to resume.
        """
        conversations, hints = self.conversations, self.hints
        holders = [pair for pair in conversations.all().items() if hints.cell in pair[1].cells]
        holders.sort(key=lambda pair: (conversations.is_anothers(pair[1], hints), -pair[1].used))
        for name, marks in holders:
            is_copy = conversations.is_anothers(marks, hints)
            if is_copy and self.key not in marks.keys:
                continue
            if conversation := conversations.try_open(name, may_skip=self.is_new):
                if is_copy:
                    conversations.duplicate(conversation, marks, hints)
                before = self._cells_before(conversation, marks, marks.cells[hints.cell])
                if before and (self.is_new or self.timeline.has_begun):
                    return None
                self.timeline.cells += before
                return conversation
        return None

    def _resume_by_words(self) -> None:
        """After a restart, put on the timeline the cells before the last prompt with this key.

        A prompt that belongs to another cell is passed over. If none is found, all the notebook's
        recorded cells are put on the timeline.
        """
        if self.is_new or self.timeline.has_begun or self.hints.is_batch or self._opened_by_key([]):
            return
        for name, marks in self._holding_key():
            conversation = self.conversations.open(name)
            for event in reversed(conversation.journal.events):
                if isinstance(event, Prompt) and event.key == self.key:
                    if is_lasting(self.hints.cell) and is_lasting(marks.cell_of(event.id)):
                        continue
                    self.timeline.cells = self._cells_before(conversation, marks, event.id)
                    return
        self.timeline.recall(self.conversations, self.hints)

    def _bookmark_in(self, conversation: Conversation) -> int | None:
        """Return the id of the cell's last prompt, -1 for a new cell, or None if it is unknown."""
        cell = self.hints.cell
        if (
            prompt := self.conversations.marks(conversation.store.name).cells.get(cell)
        ) is not None:
            return prompt
        return -1 if is_lasting(cell) or not (cell or self.hints.is_batch) else None

    def _cells_before(
        self, conversation: Conversation, marks: Bookmarks, prompt: int | None
    ) -> list[AnsweredCell]:
        """Return the cells on the branch that leads to the prompt with this id."""
        journal = conversation.journal
        if prompt is None or prompt >= len(journal.events):
            return []
        head = anchor(journal, journal.events[prompt].parent)
        return cells_up_to(conversation, marks, head, self.hints)
