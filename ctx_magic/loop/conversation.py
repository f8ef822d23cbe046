"""One conversation: its store, its journal, and the view of the branch that it is on."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from ctx_magic.context.instructions import SYSTEM
from ctx_magic.context.masking import declared
from ctx_magic.context.recitation import checklist
from ctx_magic.context.view import View
from ctx_magic.journal.events import Event, Observation, Plan, Start, is_leaf
from ctx_magic.journal.file import E, Journal
from ctx_magic.journal.store import Store
from ctx_magic.tools import TOOLS
from ctx_magic.workspace.secrets import redact


class Conversation:
    """Records events, and keeps the view in step with `head`, the branch's last event."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.journal = Journal(store.folder / "journal.jsonl")
        self.head: int | None = None
        self.view = View()
        self.grants: set[str] = set()  # approvals that last for the conversation
        self.own_runs: set[int] = set()  # the prompts of the runs that this process has worked on
        self._is_recording = False

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Lock the journal for one run. A newly opened journal goes on from its last event."""
        self.store.create()
        with self.journal.locked():
            self.recover()
            if not (events := self.journal.events):
                self.head, self.view = None, View()
                tools = [declared(tool.definition) for tool in TOOLS.values()]
                self.record(Start(system=SYSTEM, tools=tools))
            elif self.head is None:
                self.move_to(max(e.id for e in events if not is_leaf(e, events)))
            yield

    def record(self, event: E, *, trusted: bool = True) -> E:
        """Redact an event's secrets and append it to the branch. Return it with its id."""
        self.recover()
        self._is_recording = True
        recorded = self.journal.append(redact(event), self.head, trusted=trusted)
        self.head = recorded.id
        self.view.apply(recorded)
        self._is_recording = False
        self._mirror(recorded)
        return recorded

    def recover(self) -> None:
        """Reload the journal if an interrupt or a full disk stopped `record` halfway."""
        if self._is_recording:
            self.journal.load()
            events = self.journal.events
            was_written = events and events[-1].parent == self.head
            self.move_to(events[-1].id if was_written else self.head)
            self._is_recording = False

    def move_to(self, head: int | None) -> None:
        """Go on from another event. What followed it stays in the journal, as an old branch."""
        if head != self.head or self._is_recording:
            self.head, self.view = head, View(self.journal.branch(head))

    def follow(self, event: Event) -> None:
        """Step to a child of the head that the journal already holds."""
        self.head = event.id
        self.view.apply(event)
        if isinstance(event, Plan):
            self._mirror(event)

    def fork(self) -> None:
        """Go on in a copy of the store, and leave this one to whoever else is using it."""
        store = Store(self.store.root)
        skipped = shutil.ignore_patterns("*.lock", "*.draft")
        shutil.copytree(self.store.folder, store.folder, ignore=skipped)
        self.store, self.journal = store, Journal(store.folder / "journal.jsonl")
        self.journal.load()
        self.journal.torn = None  # the other writer was in the middle of a line

    def branch(self) -> list[Event]:
        return self.journal.branch(self.head)

    def since(self, origin: int | None) -> list[Event]:
        """Return the events of the branch that follow the event whose id is `origin`."""
        return self.journal.branch(self.head, origin or 0)

    def _mirror(self, event: Event) -> None:
        """Keep the plan and the failures where the user and the model can read them."""
        if isinstance(event, Plan):
            self.store.write("todo.md", checklist(event.items) + "\n")
        elif isinstance(event, Observation) and event.failed:
            call = next(c for c in self.view.exchanges[-1].calls if c.id == event.call)
            lines = [f"{name}: {value}" for name, value in (call.input | event.facts).items()]
            body = "\n".join([*lines, "", event.text]).replace("\n", "\n    ")
            self.store.append("errors.md", f"## {event.tool}, event {event.id}\n\n    {body}\n\n")
