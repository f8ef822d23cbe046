"""Asks the user before a risky action, and remembers how long each approval lasts."""

from __future__ import annotations

import copy
import threading
import time

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Approval
from ctx_magic.tools.host import Action, Decision, Host, NobodyToAsk


class Denied(AgentError):
    """The user said no."""


class Approvals:
    """The approvals given during one run.

    `lasting` holds those given for the whole conversation. It is never stored in the workspace.
    `answers` is the record for the journal, from which nothing is ever granted.
    """

    def __init__(self, mode: str, host: Host, lasting: set[str]) -> None:
        self._mode, self._host = mode, host
        self._granted: dict[str, set[str]] = {"cell": set(), "conversation": lasting}
        self.answers: list[Approval] = []
        self._taken = 0
        self._one_at_a_time = threading.Lock()

    def through(self, host: Host) -> Approvals:
        """Return a copy for a sub-agent that shares these approvals but asks through `host`."""
        shared = copy.copy(self)
        shared._host = host
        return shared

    def allowing(self, grant: str) -> Approvals:
        """Return a copy that also allows one more action, which the original does not."""
        wider = copy.copy(self)
        wider._granted = self._granted | {grant: {grant}}
        return wider

    def require(self, action: Action) -> str | None:
        """Ask unless the action is already approved. Raise `Denied` if the user declines.

        Return the user's own code, if they edited the action's.
        """
        with self._one_at_a_time:
            if self._mode == "auto" or any(action.grant in g for g in self._granted.values()):
                return None
            try:
                decision = self._host.approve(action)
            except NobodyToAsk:
                raise NobodyToAsk(
                    f"This needs approval, and there is nobody to ask: {action.title}.\n"
                    'To allow such actions, use --approve auto (in Python, approve="auto").'
                ) from None
            self._note(action.title, decision)
            if decision.scope == "no":
                why = f" They said: {decision.reason}" if decision.reason else ""
                raise Denied(f"The user declined: {action.title}.{why}")
            self._granted.get(decision.scope, set()).add(action.grant)
            return decision.edited

    def confirm(self, question: str) -> bool:
        """Ask whether a run may go further than its settings say, and record a yes.

        A no is not recorded, since a host also gives it when there is nobody to ask.
        """
        if is_agreed := self._host.confirm(question):
            self._note(question, Decision("once"))
        return is_agreed

    def take_new(self) -> tuple[Approval, ...]:
        """Return the answers that have been given since this was last called."""
        start, self._taken = self._taken, len(self.answers)
        return tuple(self.answers[start : self._taken])

    def _note(self, title: str, decision: Decision) -> None:
        scope, reason = decision.scope, decision.reason
        self.answers.append(Approval(title=title, scope=scope, reason=reason, time=time.time()))
