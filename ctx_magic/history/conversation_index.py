"""The conversations of a folder's notebooks, and the bookmarks by which a cell finds its own.

Bookmarks are only hints. They are stored apart from the journal, since they can change when it does
not, as when a cell is replayed.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ctx_magic.errors import AgentError
from ctx_magic.history.hints import UNNAMED, Hints, SavedNotebook, cell_id, is_lasting
from ctx_magic.journal.events import Prompt
from ctx_magic.journal.file import Busy
from ctx_magic.journal.store import Store
from ctx_magic.loop.conversation import Conversation
from ctx_magic.replay.recordings import prompts_at
from ctx_magic.sources.notebook import NotebookCell
from ctx_magic.workspace.paths import STORE
from ctx_magic.workspace.secrets import redact

BOOKMARKS = "bookmarks.json"


class Bookmarks(BaseModel):
    """Which notebook and which cells a conversation belongs to. They are stored beside it."""

    notebook: str = ""  # This is the notebook's path from the workspace.
    cells: dict[str, int] = {}  # It maps a cell's id to the id of its prompt.
    rewound: set[float] = set()  # These are the times of the prompts that were rewound.
    turned: set[float] = set()  # These are those of the prompts that were turned into code.
    keys: set[str] = set()  # These are the keys of all the prompts.
    tip: int = 0  # A new cell follows this event. While a run is open, it is the run's prompt.
    created: set[str] = set()  # The agent created these files.
    opening: str = ""  # This is the hash of the first cell that the kernel ran.
    adopted: set[str] = set()  # Shared files with these hashes have been read into the journal.
    begun: float = 0
    used: float = 0

    def bind(self, cell: str, prompt: int) -> None:
        """Note that this prompt belongs to this cell, and to no other."""
        if not cell.startswith(UNNAMED):
            self.cells = {c: p for c, p in self.cells.items() if p != prompt} | {cell: prompt}

    def lasting(self) -> list[str]:
        """Return the bookmarked cell ids that stay valid when the notebook is opened again."""
        return list(filter(is_lasting, self.cells))

    def cell_of(self, prompt: int) -> str:
        """Return the id of the cell that has this prompt, or "" if none has."""
        return next((cell for cell, bound in self.cells.items() if bound == prompt), "")


class ConversationIndex:
    """Opens the conversations of one workspace, and reads and writes their bookmarks."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.notices: list[str] = []  # The next cell shows these.
        self.opened: list[Conversation] = []

    def all(self) -> dict[str, Bookmarks]:
        """Return the bookmarks of each stored conversation, by its name, the oldest first."""
        names = [path.parent.name for path in (self.root / STORE).glob(f"*/{BOOKMARKS}")]
        found = {name: self.marks(name) for name in names if self._journal(name).exists()}
        return dict(sorted(found.items(), key=lambda pair: pair[1].begun))

    def marks(self, name: str) -> Bookmarks:
        """Return a conversation's bookmarks, or empty ones if they cannot be read."""
        try:
            return Bookmarks.model_validate_json(
                (self.root / STORE / name / BOOKMARKS).read_bytes()
            )
        except (OSError, ValidationError):
            return Bookmarks(begun=time.time())

    def save(self, conversation: Conversation, marks: Bookmarks) -> None:
        marks.keys = marks.keys | {
            e.key for e in conversation.journal.events if isinstance(e, Prompt) and e.key
        }
        with suppress(OSError):  # a folder that is read-only can still be replayed
            conversation.store.write(BOOKMARKS, marks.model_dump_json())

    def new(self) -> Conversation:
        self.opened.append(conversation := Conversation(Store(self.root)))
        return conversation

    def open(self, name: str) -> Conversation:
        """Return the conversation with this name, up to date with its journal on disk."""
        conversation = next((c for c in self.opened if c.store.name == name), None)
        if conversation and conversation.journal.events and not conversation.journal.path.exists():
            self.opened.remove(conversation)  # the user has deleted its folder
            conversation = None
        if conversation is None:
            self.opened.append(conversation := Conversation(Store(self.root, name)))
        self._refresh(conversation)
        return conversation

    def try_open(self, name: str, *, may_skip: bool) -> Conversation | None:
        """Open a conversation. If it cannot be read, raise, or with `may_skip` leave a notice."""
        try:
            return self.open(name)
        except AgentError as error:
            if not may_skip:
                raise
            self.notices.append(str(error).partition(" Restore")[0])
            return None

    def of_page(
        self, hints: Hints, key: str, *, may_skip: bool
    ) -> Iterator[tuple[Conversation, Bookmarks]]:
        """Yield this notebook's conversations, the last used first.

        If the notebook is a duplicate of another, that one's conversations are copied for it.
        """
        name_here = self.name_of(hints.notebook)
        unseen = {cell.id for cell in hints.page.cells if cell.id}
        stored = [(self.is_anothers(m, hints), -m.used, name, m) for name, m in self.all().items()]
        has_own = any(name_here and marks.notebook == name_here for *_, marks in stored)
        for is_anothers, _, name, marks in sorted(stored):
            ids = set(map(cell_id, marks.cells))
            has_cells = not unseen.isdisjoint(ids)
            if is_anothers:
                is_wanted = has_cells and not has_own
            else:
                is_named = bool(name_here) and marks.notebook == name_here
                is_wanted = has_cells or is_named or key in marks.keys
            is_optional = may_skip or hints.cell not in marks.cells
            if is_wanted and (conversation := self.try_open(name, may_skip=is_optional)):
                if is_anothers:
                    if not _was_duplicated(conversation, marks, hints, key):
                        continue
                    conversation.fork()
                    self.save(conversation, marks.model_copy(update={"notebook": name_here}))
                unseen -= ids
                yield conversation, marks

    def opened_by(
        self, key: str, hints: Hints, taken: list[Conversation], *, may_skip: bool
    ) -> Conversation | None:
        """Return the likeliest conversation that begins with this key, and is no other cell's."""
        saved = SavedNotebook.at(hints.notebook) if is_lasting(hints.cell) else None

        def likeness(marks: Bookmarks) -> int:
            theirs = SavedNotebook.at(self.root / marks.notebook)
            sources = set(theirs.sources) if theirs else set()
            return sum(cell.strip() in sources for cell in hints.history)

        found = [
            (name, marks)
            for name, marks in self.all().items()
            if key in marks.keys and not self.is_anothers(marks, hints)
        ]
        for name, marks in sorted(found, key=lambda pair: -likeness(pair[1])):
            conversation = self.try_open(name, may_skip=may_skip)
            if conversation and conversation not in taken:
                ids = [marks.cell_of(p.id) for p in prompts_at(conversation.journal, 0, key)]
                if any(not (saved and saved.holds(cell)) or cell == hints.cell for cell in ids):
                    return conversation
        return None

    def _refresh(self, conversation: Conversation) -> None:
        """Read what other kernels have added to the journal.

        A half-written last line is set aside, with a notice for the user.
        """
        journal = conversation.journal
        if journal.path.exists() and journal.is_behind and journal.read():
            with suppress(Busy), journal.locked():
                pass  # Taking the lock sets a half-written last line aside.
        if torn := journal.torn:
            journal.torn = None
            where = conversation.store.address(torn.name)
            self.notices.append(
                f"The journal's last line was half written. It is set aside in {where}."
            )

    def created_beside(self, conversation: Conversation, hints: Hints) -> Iterator[str]:
        """Yield the files that the other conversations of the same notebook created."""
        mine = self.name_of(hints.notebook) or self.marks(conversation.store.name).notebook
        for name, marks in self.all().items():
            if marks.notebook == mine and name != conversation.store.name:
                yield from marks.created

    def name_of(self, notebook: Path | None) -> str:
        """Return the notebook's path from the workspace, or "" if the notebook is not known."""
        with suppress(ValueError):  # On Windows, the notebook may be on another drive.
            return Path(os.path.relpath(notebook, self.root)).as_posix() if notebook else ""
        return str(notebook)

    def is_anothers(self, marks: Bookmarks, hints: Hints) -> bool:
        """Whether the bookmarks belong to another notebook, and not to this one by an old name."""
        if not hints.notebook or marks.notebook in ("", self.name_of(hints.notebook)):
            return False
        if saved := SavedNotebook.at(self.root / marks.notebook):
            return not marks.lasting() or any(map(saved.holds, marks.cells))
        return (self.root / marks.notebook).exists() or not self.is_renamed(marks, hints)

    def is_renamed(self, marks: Bookmarks, hints: Hints) -> bool:
        """Whether this notebook has any of the bookmarked cells, or there are no ids to check."""
        if not marks.cells or hints.cell in marks.cells:
            return True
        if not marks.lasting():
            return not is_lasting(hints.cell)
        saved = SavedNotebook.at(hints.notebook)
        return any(map(saved.holds, marks.cells)) if saved else not is_lasting(hints.cell)

    def _journal(self, name: str) -> Path:
        return self.root / STORE / name / "journal.jsonl"


def asks(cell: NotebookCell, prompt: Prompt) -> bool:
    """Whether this is an `%%agent` cell with the prompt's words."""
    parts = cell.agent_parts()
    return parts is not None and prompt.text.strip() in (parts[1], redact(parts[1]))


def _was_duplicated(conversation: Conversation, marks: Bookmarks, hints: Hints, key: str) -> bool:
    """Whether a cell here has both the id and the words of one in that conversation."""
    prompts = {e.id: e for e in conversation.journal.events if isinstance(e, Prompt)}
    return (hints.cell in marks.cells and key in marks.keys) or any(
        asks(cell, prompt)
        for cell in hints.page.cells
        if (prompt := prompts.get(marks.cells.get(cell.id, -1)))
    )


@contextmanager
def writing(conversation: Conversation, notify: Callable[[str], object]) -> Iterator[None]:
    """Lock the conversation for writing. If another kernel holds it, go on in a copy."""
    with ExitStack() as stack:
        try:
            stack.enter_context(conversation.writing())
        except Busy:
            notify("Another kernel is using this conversation, so this one goes on in a copy.")
            conversation.fork()
            stack.enter_context(conversation.writing())
        yield
