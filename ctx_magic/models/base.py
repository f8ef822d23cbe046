"""What the loop needs of a model, and the ways in which a request can fail."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from ctx_magic.context.request import Prices, Request
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Reply, Usage

KEY_PREFIX = "CTX_MAGIC_KEY_"  # With a host's name added, it names that host's key variable.
UNREADABLE = "unreadable"  # A reply with this stop ends the run, and its detail says why.
UNSEEN_IMAGE = "[an image, which this model cannot see]"


@dataclass(frozen=True)
class Profile:
    """A model's limits in tokens, and the optional features that it supports."""

    window: int
    max_output: int
    shortest_cached: int = 0
    features: tuple[str, ...] = ()  # those that shape the prompt; see `features.SHAPING`
    searches: bool = False  # whether the endpoint has the Claude API's own web search
    takes_stale_thinking: bool = False  # thinking may be sent after what preceded it has changed


class Listener(Protocol):
    """Receives a reply as it streams. Any method may raise to abandon the reply."""

    def began(self, usage: Usage) -> None: ...

    def waiting(self, done: int = 0, total: int = 0) -> None:
        """Called now and then while no token comes, with the prefill so far if that is known."""

    def heard(self, text: str, unshown: str = "") -> None:
        """Called for every piece of the stream.

        `text` is for the user. `unshown` is other output, such as thinking or a call's arguments.
        """


class User(Protocol):
    """The person who waits while a model is downloaded and loaded. Every `Host` is one."""

    def notify(self, message: str) -> None: ...

    def confirm(self, question: str) -> bool: ...

    def progress(self, label: str, done: int, total: int, detail: str = "") -> None: ...


class NoUser:
    """Stands in for the user when there is none. It shows nothing and declines everything."""

    def notify(self, message: str) -> None:
        pass

    def confirm(self, question: str) -> bool:
        return False

    def progress(self, label: str, done: int, total: int, detail: str = "") -> None:
        pass


class Model(Protocol):
    """The interface through which the loop calls any model."""

    name: str
    endpoint: str
    profile: Profile

    def prices(self, prompt: int) -> Prices:
        """Return the prices per token for a prompt of this size, to decide when to compact.

        Only their ratios matter, so the unit may be dollars or seconds of prefill.
        """

    def dollars(self, usage: Usage) -> float | None: ...

    def send(self, request: Request, max_tokens: int, effort: str, listener: Listener) -> Reply:
        """Send a request once, with no retry, and return the reply.

        With `max_tokens=0`, the request only renews the prompt cache.
        """


class NoKey(AgentError):
    """There is no API key, so the model cannot be called."""

    def __init__(self, message: str, variable: str = "ANTHROPIC_API_KEY") -> None:
        super().__init__(message)
        self.variable = variable  # the environment variable that should hold the key


class Transient(AgentError):
    """The same request may well succeed in a while."""

    def __init__(self, message: str, wait: float | None = None, throttled: bool = False) -> None:
        super().__init__(message)
        self.wait, self.throttled = wait, throttled


class Unreachable(Transient):
    """No connection could be made, which is more often a mistake than a passing fault."""


class CutOff(Transient):
    """The stream closed before the reply's end. It is paid for, and a proxy may do so each time."""

    def __init__(self) -> None:
        super().__init__("The reply ended early.")


class FeatureDropped(AgentError):
    """The server refused an optional feature, which the model will no longer use."""


class TooLong(AgentError):
    """The prompt does not fit the window."""


class ThinkingRefused(AgentError):
    """The server does not accept the signature of earlier thinking."""
