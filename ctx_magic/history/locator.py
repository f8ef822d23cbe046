"""What the two ways of finding a cell's position share: `page_order.py` and `run_order.py`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ctx_magic.history.conversation_index import Bookmarks, ConversationIndex
from ctx_magic.history.hints import Hints, SavedNotebook
from ctx_magic.history.timeline import AnsweredCell, Position, Timeline
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import prompts_at


@dataclass
class CellLocator(ABC):
    """Finds the conversation of the running cell, and the answers that come before it."""

    timeline: Timeline
    conversations: ConversationIndex
    key: str  # This is the hash of the cell's prompt and settings.
    hints: Hints
    is_new: bool  # Whether the cell has the flag --new.

    @abstractmethod
    def locate(self) -> Position:
        """Return the cell's position, and put the cells that come before it on the timeline."""

    def _opened_by_key(self, above: list[AnsweredCell]) -> Conversation | None:
        """Return a conversation that begins with this cell's key, if no other cell owns it."""
        hints, taken = self.hints, [answered.conversation for answered in above]
        saved = SavedNotebook.at(hints.notebook) if hints.cell else None
        for name, marks in self._holding_key():
            conversation = self.conversations.try_open(name, may_skip=self.is_new)
            if conversation and conversation not in taken:
                ids = [marks.cell_of(p.id) for p in prompts_at(conversation.journal, 0, self.key)]
                if any(not (saved and saved.holds(cell)) or cell == hints.cell for cell in ids):
                    return conversation
        return None

    def _holding_key(self) -> list[tuple[str, Bookmarks]]:
        """Return this notebook's conversations with this key, the likeliest first."""
        conversations = self.conversations

        def likeness(marks: Bookmarks) -> int:
            saved = SavedNotebook.at(conversations.root / marks.notebook)
            sources = set(saved.sources) if saved else set()
            return sum(cell.strip() in sources for cell in self.hints.history)

        found = [
            (name, marks)
            for name, marks in conversations.all().items()
            if self.key in marks.keys and not conversations.is_anothers(marks, self.hints)
        ]
        return sorted(found, key=lambda pair: -likeness(pair[1])) if len(found) > 1 else found
