"""What tools and the loop need from whoever runs them: a notebook, a script or a parent agent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Protocol

from ctx_magic.errors import AgentError
from ctx_magic.execution.output import Output
from ctx_magic.execution.python.base import Python
from ctx_magic.journal.events import Event, Note, Plan


class NobodyToAsk(AgentError):
    """The run needs an answer or an approval, and no user is there to give it."""


@dataclass(frozen=True)
class Action:
    """Something that needs approval."""

    grant: str  # approval for the cell or conversation covers all actions with the same grant
    title: str
    detail: str = ""  # the exact code, command or diff
    is_editable: bool = False  # the user may give other code in place of `detail`


@dataclass(frozen=True)
class Decision:
    """The user's answer to a request for approval, and how long it holds."""

    scope: Literal["once", "cell", "conversation", "no"]
    reason: str = ""
    edited: str | None = None  # the user's own code, if the action is editable and they changed it


class Host(Protocol):
    """Shows a run's progress to the user, and puts its questions to them."""

    @property
    def python(self) -> Python: ...

    def show(self, event: Event) -> None:
        """Show an event that was just recorded."""

    def show_child(self, call: str, child: str, event: Event) -> None:
        """Show an event that a sub-agent recorded, at any depth under this call."""

    def progress(self, label: str, done: float, total: float, detail: str = "") -> None:
        """Show how far a long job has come. It is over when `done` reaches `total`."""

    def watch(self, output: Output) -> None:
        """Show what the step that is about to run prints, for as long as it runs."""

    def stream(self, text: str) -> None:
        """Show more text of the reply that is arriving."""

    def notify(self, message: str) -> None:
        """Tell the user of something that the journal does not hold, such as a retry."""

    def steering(self) -> list[Note | Plan]:
        """Return the notes and plan edits that the user has made since the last call."""

    def approve(self, action: Action) -> Decision:
        """Ask the user to approve an action. Raise `NobodyToAsk` if there is no user."""

    def ask(self, question: str) -> str:
        """Return the user's answer. Raise `NobodyToAsk` if there is no user."""

    def confirm(self, question: str) -> bool:
        """Ask a yes-or-no question. Return False if there is no user."""
