"""Locating a cell when the notebook's order is known: its history is the agent cells above.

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
from ctx_magic.history.conversation_index import Bookmarks, writing
from ctx_magic.history.hints import Hints, cell_id
from ctx_magic.history.locator import CellLocator
from ctx_magic.history.timeline import AnsweredCell, Position, cells_up_to
from ctx_magic.journal.events import Prompt
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import anchor, last_prompt, prompts_at, recordings
from ctx_magic.replay.refresh import graft
from ctx_magic.sources.notebook import NotebookCell
from ctx_magic.workspace.secrets import redact

Match = tuple[NotebookCell, AnsweredCell]


class PageOrder(CellLocator):
    """Locates the running cell by the order of the cells on the page."""

    def locate(self) -> Position:
        """Return the cell's position. The timeline then begins with the cells above it."""
        above, own, below = self._matches()
        chain = self._line_up(above)
        previous = chain[-1] if chain and not self.is_new else None
        home = previous.conversation if previous else self._home(chain, own, below)
        if own and previous and own.conversation is not home and not own.is_first:
            own = self._after(previous, own)
        is_here = own is not None and own.conversation is home
        bookmarked = own.prompt.id if own and is_here else -1
        old = self.timeline.cells
        stands = len(old) > len(chain) and all(map(_is_same, old, [*chain, own]))
        self.timeline.cells = cells = chain + (old[len(chain) :] if stands else [])
        return Position(
            home, len(chain), previous, cells[len(chain)] if stands else None, bookmarked
        )

    def line_up_all(self) -> None:
        """Set the timeline to all the notebook's answered cells, from top to bottom."""
        above, own, below = self._matches()
        running = [(self.hints.page.cells[self.hints.page.index], own)] if own else []
        self.timeline.cells = self._line_up([*above, *running, *below])

    def line_up_above(self) -> None:
        """Set the timeline to the answered cells above, or to all if there are none above."""
        if above := self._matches()[0]:
            self.timeline.cells = self._line_up(above)
        else:
            self.line_up_all()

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
                answers.append(replace(same, cell=cell.id))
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
        return above, own, below

    def _by_id(self, cell: NotebookCell, answers: list[AnsweredCell]) -> list[AnsweredCell]:
        """Return the answers to what the cell asked when it last ran, in order."""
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
        """Return the last answer of each cell: those of this kernel, and then the stored ones.

        Any shared file for this notebook is first read into the store.
        """
        sharing.adopt_all(self.conversations, self.key, self.hints)
        known = list(self.timeline.latest.values())
        ids = set(self.timeline.latest)
        for conversation, marks in self._stored():
            stored = _answers_in(conversation, marks, ids, self.hints)
            known += [replace(answered, is_gone=False) for answered in stored]
            ids |= marks.cells.keys()
        return known

    def _stored(self) -> Iterator[tuple[Conversation, Bookmarks]]:
        """Yield this notebook's conversations, the last used first.

        If the notebook is a duplicate of another, that one's conversations are copied for it.
        """
        conversations, hints = self.conversations, self.hints
        name_here = conversations.name_of(hints.notebook)
        unseen = {cell.id for cell in hints.page.cells if cell.id}
        stored = [
            (conversations.is_anothers(marks, hints), -marks.used, name, marks)
            for name, marks in conversations.all().items()
        ]
        has_own = any(name_here and marks.notebook == name_here for *_, marks in stored)
        for is_anothers, _, name, marks in sorted(stored):
            ids = set(map(cell_id, marks.cells))
            has_cells = not unseen.isdisjoint(ids)
            if is_anothers:
                is_wanted = has_cells and not has_own
            else:
                is_named = bool(name_here) and marks.notebook == name_here
                is_wanted = has_cells or is_named or self.key in marks.keys
            may_skip = self.is_new or hints.cell not in marks.cells
            if is_wanted and (conversation := conversations.try_open(name, may_skip=may_skip)):
                if is_anothers:
                    if not self._was_duplicated(conversation, marks):
                        continue
                    conversations.duplicate(conversation, marks, hints)
                unseen -= ids
                yield conversation, marks

    def _was_duplicated(self, conversation: Conversation, marks: Bookmarks) -> bool:
        """Whether a cell here has both the id and the words of one in that conversation."""
        prompts = {e.id: e for e in conversation.journal.events if isinstance(e, Prompt)}
        return (self.hints.cell in marks.cells and self.key in marks.keys) or any(
            _asks(cell, prompt)
            for cell in self.hints.page.cells
            if (prompt := prompts.get(marks.cells.get(cell.id, -1)))
        )

    def _home(
        self, chain: list[AnsweredCell], own: AnsweredCell | None, below: list[Match]
    ) -> Conversation:
        """Return the conversation for a cell that follows no other, creating one if necessary."""
        if own and (own.is_first or not self.is_new):
            return own.conversation
        if below and not self.is_new and not _starts_anew(*below[0], None):
            return below[0][1].conversation
        taken = [*chain, *(answered for _, answered in below)]
        return self._opened_by_key(taken) or self.conversations.new()

    def _line_up(self, matches: list[Match]) -> list[AnsweredCell]:
        """Return these answers as a chain, copying each in the journal to follow the one before.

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
            chain.append(placed := self._after(previous, answered))
            if placed.cell:
                self.timeline.latest[placed.cell] = placed
        return chain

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
    conversation: Conversation, marks: Bookmarks, known: set[str], hints: Hints
) -> Iterator[AnsweredCell]:
    """Yield the last used branch's answers and the bookmarked ones, except for `known` cells."""
    journal = conversation.journal
    on_branch = cells_up_to(conversation, marks, marks.tip, hints)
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
    return next((answered for answered in free if _asks(cell, answered.prompt)), None)


def _asks(cell: NotebookCell, prompt: Prompt) -> bool:
    parts = cell.agent_parts()
    return parts is not None and prompt.text.strip() in (parts[1], redact(parts[1]))


def _starts_anew(cell: NotebookCell, answered: AnsweredCell, previous: AnsweredCell | None) -> bool:
    """Whether the cell was asked with --new. Only an `%%agent` cell shows its flags."""
    if parts := cell.agent_parts():
        return answered.is_first and "--new" in parts[0]
    return answered.is_first and bool(
        previous and previous.conversation is not answered.conversation
    )


def _is_same(one: AnsweredCell, other: AnsweredCell | None) -> bool:
    return other is not None and (one.conversation, one.head) == (other.conversation, other.head)


def _number(cell: str) -> int:
    """Return how many prompts the cell had asked before this one, in the same execution."""
    return int(cell.removeprefix(cell_id(cell))[1:] or 0)
