"""Locating a cell: its history is the agent cells above it on the page.

Each cell is matched to the answer that it last had, by its id or else by its prompt. The answers
above the running cell are then lined up as one branch of the journal. An answer that was given
after other cells is copied there, with no request, and is labelled when its cell next runs.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace

from ctx_magic.agent.lifecycle import close_open_run
from ctx_magic.history import sharing
from ctx_magic.history.conversation_index import Bookmarks, ConversationIndex, asks, writing
from ctx_magic.history.hints import UNNAMED, Hints, cell_id, is_lasting
from ctx_magic.history.stand_in_page import with_page
from ctx_magic.history.timeline import AnsweredCell, Position, Timeline, cells_up_to
from ctx_magic.journal.events import Prompt
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import anchor, last_prompt, prompts_at, recordings
from ctx_magic.replay.refresh import graft
from ctx_magic.sources.notebook import NotebookCell

Match = tuple[NotebookCell, AnsweredCell]


class PageOrder:
    """Matches the page's cells to their answers, and lines those up on the timeline.

    `key` is the hash of the running cell's prompt and settings, if it asks anything. `is_new` says
    whether it has the flag --new.
    """

    def __init__(
        self,
        timeline: Timeline,
        conversations: ConversationIndex,
        hints: Hints,
        key: str = "",
        *,
        is_new: bool = False,
    ) -> None:
        self.timeline, self.conversations = timeline, conversations
        self.key, self.is_new = key, is_new
        timeline.drop_lost(conversations, may_skip=is_new or not key)
        sharing.adopt_all(conversations, key, hints)
        self.hints = with_page(hints, key, timeline, conversations)
        # Such a cell may have been answered further down, in a way that its id cannot show.
        self._may_have_moved = self.hints.page.origin == "kernel" and (
            not is_lasting(hints.cell) if hints.cell else hints.is_batch
        )
        self.above, self.own, self.below = self._matches()

    def locate(self) -> Position:
        """Return the cell's position. The timeline then holds the cells above it."""
        self.line_up(self.above)
        chain, own = self.timeline.cells, self.own
        previous = chain[-1] if chain and not self.is_new else None
        home = previous.conversation if previous else self._home()
        if own and previous and own.conversation is not home and not own.is_first:
            own = self._after(previous, own)
        if own and own.conversation is home:
            return Position(home, previous, own.prompt.id)
        return Position(home, previous, None if self._may_have_moved else -1)

    @property
    def whole(self) -> list[Match]:
        """All the page's answered cells, from top to bottom."""
        page = self.hints.page
        running = [(page.cells[page.index], self.own)] if self.own else []
        return [*self.above, *running, *self.below]

    def _matches(self) -> tuple[list[Match], AnsweredCell | None, list[Match]]:
        """Return the answers of the cells above, of the running cell, and of those below."""
        page, known = self.hints.page, self._known()
        by_cell: dict[str, list[AnsweredCell]] = {}
        for answered in known:
            by_cell.setdefault(cell_id(answered.cell), []).append(answered)
        found = [self._by_id(cell, by_cell.get(cell.id, [])) for cell in page.cells]
        claimed = {answered.prompt.time for answers in found for answered in answers}
        for cell, answers in zip(page.cells, found, strict=True):
            if not answers and (same := _by_words(cell, known, claimed)):
                claimed.add(same.prompt.time)
                answers.append(replace(same, cell=cell.id or f"{UNNAMED}{same.prompt.time}"))
        rewound = {
            prompt_time
            for conversation in {answered.conversation for answered in known}
            for prompt_time in self.conversations.marks(conversation.store.name).rewound
        }
        above: list[Match] = []
        below: list[Match] = []
        own = None
        for index, (cell, answers) in enumerate(zip(page.cells, found, strict=True)):
            for answered in answers:
                order = index, _number(answered.cell)
                if order == (running := (page.index, _number(self.hints.cell))):
                    own = answered
                elif answered.prompt.time not in rewound:
                    (above if order < running else below).append((cell, answered))
        self.timeline.latest |= {answered.cell: answered for each in found for answered in each}
        self.timeline.order = [a.cell for _, a in above] + [self.hints.cell]
        self.timeline.order += [a.cell for _, a in below]
        return above, own, below

    def _by_id(self, cell: NotebookCell, answers: list[AnsweredCell]) -> list[AnsweredCell]:
        """Return the answers to what the cell asked when it last ran, in order."""
        if cell.is_answer:
            return answers[:1]
        if not (cell.id and cell.kind == "code" and answers):
            return []
        answers = sorted(answers, key=lambda answered: _number(answered.cell))
        if cell.id == cell_id(self.hints.cell):
            return answers
        code = re.sub(r"(?m)^\s*#.*", "", cell.source)  # A prompt may have been commented out.
        still_asks = "agent" in code or cell.source.strip() == answers[0].source.strip()
        if self.hints.page.origin == "browser" and not still_asks:
            return []
        return [answered for answered in answers if answered.execution == answers[0].execution]

    def _known(self) -> list[AnsweredCell]:
        """Return the last answer of each cell: those of this kernel, and then the stored ones."""
        known = list(self.timeline.latest.values())
        ids = set(self.timeline.latest)
        may_skip = self.is_new or not self.key
        for conversation, marks in self.conversations.of_page(
            self.hints, self.key, may_skip=may_skip
        ):
            known += _answers_in(conversation, marks, ids)
            ids |= marks.cells.keys()
        return known

    def _home(self) -> Conversation:
        """Return the conversation for a cell that follows no other, creating one if necessary."""
        own, below = self.own, self.below
        if own and (own.is_first or not self.is_new):
            return own.conversation
        if below and not self.is_new and not _starts_anew(*below[0], None):
            return below[0][1].conversation
        taken = [a.conversation for a in (*self.timeline.cells, *(a for _, a in below))]
        opened = self.conversations.opened_by(self.key, self.hints, taken, may_skip=self.is_new)
        return opened or self.conversations.new()

    def line_up(self, matches: list[Match]) -> None:
        """Make these answers the timeline, copying each in the journal to follow the one before.

        An answer that was asked with --new, or in another workspace, starts a branch of its own.
        """
        chain: list[AnsweredCell] = []
        for cell, answered in matches:
            previous = chain[-1] if chain else None
            is_apart = (
                previous and previous.conversation.store.root != answered.conversation.store.root
            )
            if is_apart or _starts_anew(cell, answered, previous):
                previous = None
            chain.append(self._after(previous, answered))
            self.timeline.latest[answered.cell] = chain[-1]
        self.timeline.cells = chain

    def _after(self, previous: AnsweredCell | None, answered: AnsweredCell) -> AnsweredCell:
        """Return the version of the answer that directly follows `previous` in the journal.

        If there is none, the answer's events and file versions are copied there. With no
        `previous`, the answer goes at the start of its conversation.
        """
        conversation = (previous or answered).conversation
        source, head = answered.conversation, previous.head if previous else 0
        journal = conversation.journal
        is_in_place = anchor(source.journal, answered.prompt.parent) == anchor(journal, head)
        if source is conversation and is_in_place:
            return answered
        ended = source.journal.events[anchor(source.journal, answered.head)].time
        for prompt in prompts_at(journal, head, answered.prompt.key):
            for recording in recordings(journal, prompt):
                if (prompt.time, recording[-1].time) == (answered.prompt.time, ended):
                    last = recording[-1].id
                    return replace(answered, conversation=conversation, prompt=prompt, head=last)
        with writing(conversation, self.conversations.notices.append):
            conversation.move_to(head)
            close_open_run(conversation)
            if previous:
                previous.head = conversation.head or head
            graft(conversation, [answered.prompt, *answered.events()], source.journal)
        if source is not conversation and (versions := source.store.folder / "versions").is_dir():
            shutil.copytree(versions, conversation.store.folder / "versions", dirs_exist_ok=True)
        branch = conversation.branch()
        prompt = last_prompt(branch)
        return replace(answered, conversation=conversation, prompt=prompt, head=branch[-1].id)


def _answers_in(
    conversation: Conversation, marks: Bookmarks, known: set[str]
) -> Iterator[AnsweredCell]:
    """Yield the last used branch's answers and the bookmarked ones, except for `known` cells."""
    journal = conversation.journal
    on_branch = cells_up_to(conversation, marks, marks.tip)
    yield from (answered for answered in on_branch if answered.cell not in known)
    known = known | {answered.cell for answered in on_branch}
    for cell, number in reversed(marks.cells.items()):
        prompt = journal.events[number] if number < len(journal.events) else None
        if (
            cell not in known
            and isinstance(prompt, Prompt)
            and (found := recordings(journal, prompt))
        ):
            yield AnsweredCell(conversation, prompt, found[0][-1].id, cell)


def _by_words(
    cell: NotebookCell, known: list[AnsweredCell], claimed: set[float]
) -> AnsweredCell | None:
    """Return an answer whose prompt is this cell's text, and which no other cell has claimed."""
    if not cell.is_agents:
        return None
    free = (answered for answered in known if answered.prompt.time not in claimed)
    return next((answered for answered in free if asks(cell, answered.prompt)), None)


def _starts_anew(cell: NotebookCell, answered: AnsweredCell, previous: AnsweredCell | None) -> bool:
    """Whether the cell was asked with --new. Only an `%%agent` cell shows its flags."""
    if parts := cell.agent_parts():
        return answered.is_first and "--new" in parts[0]
    return answered.is_first and bool(
        previous and previous.conversation is not answered.conversation
    )


def _number(cell: str) -> int:
    """Return how many prompts the cell had asked before this one, in the same execution."""
    return int(cell.removeprefix(cell_id(cell))[1:] or 0)
