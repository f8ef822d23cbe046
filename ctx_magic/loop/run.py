"""All that one agent holds while it answers one prompt."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.context.limits import Limits
from ctx_magic.context.view import View
from ctx_magic.errors import AgentError, Cancelled
from ctx_magic.evidence.bindings import plain
from ctx_magic.journal.events import End, Setup, Status
from ctx_magic.journal.file import E
from ctx_magic.loop.budget import Budget
from ctx_magic.loop.concurrency import ConcurrencyLimit
from ctx_magic.loop.conversation import Conversation
from ctx_magic.models import Connection
from ctx_magic.models.base import Model
from ctx_magic.settings import AgentSettings
from ctx_magic.sources.notebook import NotebookSnapshot
from ctx_magic.tools.approvals import Approvals
from ctx_magic.tools.base import Spawner
from ctx_magic.tools.host import Host
from ctx_magic.workspace.paths import Workspace

ROOMY_REPLY = 64_000  # tokens: thinking counts too, and a reply that is cut off is paid for


class Stopped(AgentError):
    """The run ends here, with a status other than done."""

    def __init__(self, status: Status, message: str, text: str = "") -> None:
        super().__init__(message)
        self.status, self.text = status, text


def ending(error: BaseException) -> End:
    """Return the `End` of a run that raised an `AgentError`, `OSError` or `KeyboardInterrupt`."""
    if isinstance(error, Stopped):
        return End(status=error.status, message=str(error), text=plain(error.text))
    if isinstance(error, KeyboardInterrupt):
        return End(status="interrupted", message="Interrupted. %agent continue goes on.")
    if isinstance(error, OSError):
        advice = "Make room or make the folder writable, then go on with %agent continue."
        return End(status="failed", message=f"The store cannot be written ({error}). {advice}")
    return End(status="failed", message=str(error))


@dataclass
class Run:
    """The state of one agent's work on one prompt, with all that the loop needs for it."""

    conversation: Conversation
    workspace: Workspace
    settings: AgentSettings  # read anew on each turn, so that a widget can change it
    host: Host
    model: Model
    budget: Budget
    approvals: Approvals
    schema: TypeAdapter[Any] | None = None
    notebook: NotebookSnapshot | None = None  # Only the agent of a cell has one.
    stop: threading.Event = field(default_factory=threading.Event)
    is_alone: bool = True  # no other agent is at work in the workspace
    was_interrupted: bool = False
    turns: int = 0
    ceiling: int = 1 << 60  # the most prompt tokens; lowered when a server finds a prompt too long
    usual_reply: int = ROOMY_REPLY  # the tokens that a reply may have, however short money is
    spawner: Spawner | None = None
    # Sub-agents that run side by side share one limit.
    concurrency_limit: ConcurrencyLimit = field(default_factory=ConcurrencyLimit)
    connection: Connection = field(default_factory=Connection)  # which gave the model

    @property
    def view(self) -> View:
        return self.conversation.view

    @property
    def limits(self) -> Limits:
        profile = self.model.profile
        limit = min(self.settings.context_limit, self.ceiling)
        return Limits.of(self.settings.window or profile.window, profile.max_output, limit)

    def record(self, event: E) -> E:
        """Append an event to the conversation, show it, and return it with its id."""
        recorded = self.conversation.record(event)
        self.host.show(recorded)
        return recorded

    def note_setup(self) -> None:
        """Record the model, its endpoint and the settings, if they have changed."""
        settings = self.settings.as_dict()
        del settings["workspace"]  # a folder can be moved or shared
        new = Setup(
            model=self.model.name,
            endpoint=self.model.endpoint,
            features=self.model.profile.features,
            settings={name: str(v) if v == float("inf") else v for name, v in settings.items()},
        )
        old, position_fields = self.view.setup, {"id", "parent", "time"}
        if old is None or old.model_dump(exclude=position_fields) != new.model_dump(
            exclude=position_fields
        ):
            self.record(new)

    def check_stop(self) -> None:
        """Raise `Cancelled` if the run has been interrupted or asked to stop."""
        if self.was_interrupted or self.stop.is_set():
            raise Cancelled
