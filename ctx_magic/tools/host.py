"""What tools and the loop need from whoever runs them: a notebook, a script or a parent agent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Protocol

from ctx_magic.errors import AgentError
from ctx_magic.execution.python.base import Python
from ctx_magic.journal.events import Event, Note, Plan


class NobodyToAsk(AgentError):
    """The run has no user at hand."""


@dataclass(frozen=True)
class Action:
    """Something that needs approval."""

    grant: str  # approval for the cell or conversation covers all actions with the same grant
    title: str
    detail: str = ""  # the exact code, command or diff


@dataclass(frozen=True)
class Decision:
    scope: Literal["once", "cell", "conversation", "no"]
    reason: str = ""


class Host(Protocol):
    @property
    def python(self) -> Python: ...

    def show(self, event: Event) -> None:
        """An event was journalled."""

    def show_child(self, call: str, child: str, event: Event) -> None:
        """An event was journalled by a sub-agent, at any depth under this call."""

    def progress(self, label: str, done: float, total: float, detail: str = "") -> None:
        """How far a long job has come. It is over when `done` reaches `total`."""

    def stream(self, text: str) -> None:
        """More prose of the reply that is arriving."""

    def notify(self, message: str) -> None:
        """Tell the user of something that the journal does not hold, such as a retry."""

    def steering(self) -> list[Note | Plan]:
        """What the user has said or changed since this was last called."""

    def approve(self, action: Action) -> Decision:
        """Raises `NobodyToAsk` where there is no user."""

    def ask(self, question: str) -> str:
        """Raises `NobodyToAsk` where there is no user."""

    def confirm(self, question: str) -> bool:
        """False where there is no user."""
