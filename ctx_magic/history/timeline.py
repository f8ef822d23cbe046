"""The answered cells of one notebook, in the order in which the model is given them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.history.conversation_index import Bookmarks, ConversationIndex
from ctx_magic.history.hints import UNNAMED
from ctx_magic.journal.events import End, Event, Prompt
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import anchor, has_other_history, opens_run, recordings, runs
from ctx_magic.settings import Route


@dataclass
class AnsweredCell:
    """One cell's prompt and its answer."""

    conversation: Conversation
    prompt: Prompt
    head: int  # This is the id of the answer's last event.
    cell: str  # This is the cell's id.
    execution: int = -1  # It is -1 if the answer was found in the journal.
    source: str = ""  # This was the cell's code, if this kernel ran it.
    route: Route | None = None
    schema: TypeAdapter[Any] | None = None
    replayed: bool = False

    @property
    def is_first(self) -> bool:
        """Whether it opens its conversation."""
        return not anchor(self.conversation.journal, self.prompt.parent)

    @property
    def has_other_history(self) -> bool:
        """Whether it was answered after other cells than those that are above it now."""
        return has_other_history(self.conversation.journal, self.prompt, self.prompt.parent)

    def events(self) -> list[Event]:
        """Return the events from the cell's prompt to the end of its answer."""
        return self.conversation.journal.branch(self.head, self.prompt.id)


@dataclass
class Position:
    """Where a cell's prompt goes in the journal."""

    conversation: Conversation
    previous: AnsweredCell | None  # It is None if the cell opens its conversation.
    bookmarked: int | None = None  # See `recordings.of_cell`.


@dataclass
class Timeline:
    """The answers that this kernel knows, and their order."""

    # These are lined up in the journal, down to the cell at which the agent stands.
    cells: list[AnsweredCell] = field(default_factory=list)
    order: list[str] = field(default_factory=list)  # These are the ids on the last page.
    # This has the last answer of each cell by its id, even if the cell has left the page.
    latest: dict[str, AnsweredCell] = field(default_factory=dict)

    @property
    def page(self) -> list[AnsweredCell]:
        """All the answers on the last page, from top to bottom."""
        return [self.latest[cell] for cell in self.order if cell in self.latest]

    def drop_lost(self, conversations: ConversationIndex, *, may_skip: bool) -> None:
        """Forget the cells whose journal was deleted, or replaced by a shorter one."""
        readable = {
            conversation
            for conversation in {answered.conversation for answered in self.latest.values()}
            if conversation.store.root != conversations.root
            or conversations.try_open(conversation.store.name, may_skip=may_skip)
        }

        def is_intact(answered: AnsweredCell) -> bool:
            journal = answered.conversation.journal
            is_there = answered.conversation in readable and journal.path.exists()
            return is_there and answered.head < len(journal.events)

        self.cells = list(filter(is_intact, self.cells))
        self.latest = {cell: last for cell, last in self.latest.items() if is_intact(last)}


def as_first_run(
    cells: Iterable[AnsweredCell], conversations: Iterable[Conversation]
) -> Iterator[tuple[Conversation, Event]]:
    """Yield the events of these cells, with the run that was paid for in place of each copy."""
    paid = {
        event.time: (conversation, event.id)
        for conversation in conversations
        for event in conversation.journal.events
        if isinstance(event, End) and not event.copied
    }
    for cell in cells:
        journal = cell.conversation.journal
        for run in runs(journal.branch(cell.head, anchor(journal, cell.prompt.parent))):
            if run[-1].copied and run[-1].time in paid:
                source, end = paid[run[-1].time]
                yield from ((source, event) for event in runs(source.journal.branch(end))[-1])
            else:
                yield from ((cell.conversation, event) for event in run)


def cells_up_to(conversation: Conversation, marks: Bookmarks, head: int) -> list[AnsweredCell]:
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
    return [
        AnsweredCell(conversation, p, last, marks.cell_of(p.id) or f"{UNNAMED}{p.time}")
        for p, last in zip(prompts, heads, strict=False)
    ]
