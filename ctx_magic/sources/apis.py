"""The user's own functions and clients, which the model finds on demand and calls from Python."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from operator import attrgetter
from types import ModuleType
from typing import Any, TypeVar

from ctx_magic.errors import AgentError
from ctx_magic.settings import suggest
from ctx_magic.workspace.credentials import credentials_of
from ctx_magic.workspace.secrets import SHORTEST, guard, redact
from ctx_magic.workspace.text import clip

T = TypeVar("T")

MAX_NAMED = 30  # The model is told this many names at most.
MAX_FOUND = 25
FULL_DOCS = 3  # with this many matches or fewer, their whole docs are given
SUBAGENT_NOTICE = (
    "This is a sub-agent's own process, which the user's registered APIs do not reach. Say so in "
    "your answer. The main agent or a lone delegate can call them, and put the results in the "
    "items or the task."
)


class Listing(str):
    """Text that shows as itself when it is a cell's last value."""

    def __repr__(self) -> str:
        return str(self)


class Registry:
    """Register with `apis.register(client, "name")`, or with `@apis.register` on a function.

    The model is told only the names. It looks up the rest with `apis.find("words")`, and calls
    `apis.name(...)` or `apis.name.method(...)`.
    """

    def __init__(self) -> None:
        self._entries: dict[str, Any] = {}
        self._absence_reason = ""  # why an API may be absent

    def register(self, api: T, name: str = "", *, secrets: Iterable[str] = ()) -> T:
        """Offer a function, a client or a module to the model, and return it.

        Credentials that it holds under names such as `api_key` or `token` are redacted from all
        that is sent or stored from now on. List any others in `secrets`.
        """
        inner = api.func if isinstance(api, partial) else api
        own = inner.__name__ if inspect.isroutine(inner) or inspect.ismodule(inner) else ""
        name = name or own.rpartition(".")[2] or type(api).__name__.lower()
        if (
            not name.isidentifier()
            or keyword.iskeyword(name)
            or hasattr(Registry, name)
            or name[0] == "_"
        ):
            raise AgentError(f'{name!r} cannot name an API. Give another: register(api, "name").')
        listed = [secrets] if isinstance(secrets, str) else list(secrets)
        if not all(isinstance(secret, str) and len(secret) >= SHORTEST for secret in listed):
            raise AgentError(f"Each secret must be a string of {SHORTEST} characters or more.")
        guard(listed, f"credential of {name}")
        self._entries[name] = api
        self._guard(name)
        return api

    def unregister(self, name: str) -> None:
        self._entry(name, AgentError)
        del self._entries[name]

    def find(self, words: str = "") -> Listing:
        """Return the signatures and docs of the calls that best match these words.

        A path such as `client.part` gives the calls that are under it.
        """
        wanted = re.findall(r"[\w.]+", words.lower().removeprefix("apis."))
        calls = [call for name, api in self._entries.items() for call in _calls(name, api)]
        path = words.strip().removeprefix("apis.")
        if "." in path and path.partition(".")[0] in self._entries:
            with suppress(AttributeError):
                calls, wanted = list(_calls(path, attrgetter(path)(self))), []
        scores = {name: _score(wanted, name, call) for name, call in calls}
        calls = [call for call in calls if [call[0].lower()] == wanted] or calls
        calls = sorted(
            (c for c in calls if scores[c[0]] or not wanted), key=lambda c: -scores[c[0]]
        )
        lines = [_described(*call, len(calls) <= FULL_DOCS) for call in calls[:MAX_FOUND]]
        if len(calls) > MAX_FOUND:
            lines.append(f"And {len(calls) - MAX_FOUND} more. Give narrower words.")
        return Listing(redact("\n".join(lines) or f"No match. {self!r}"))

    def notes(self) -> list[str]:
        """Return the lines that tell the model of the APIs.

        Credentials are looked for again, since a client may have logged in by now.
        """
        for name in self._entries:
            self._guard(name)
        how = (
            "In python_run, `from ctx_magic import apis`; apis.find('words') gives signatures "
            "and docs. Chain their calls in one step."
        )
        return [f"{self!r} {how}"] if self._entries else []

    def __repr__(self) -> str:
        names = [*self._entries][:MAX_NAMED]
        if len(self._entries) > MAX_NAMED:
            names.append("…")
        return f"Registered APIs: {', '.join(names) or 'none'}. {self._absence_reason}".rstrip()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        api = self._entry(name, AttributeError)
        self._guard(name)
        return api

    def __dir__(self) -> list[str]:
        return ["find", "register", "unregister", *self._entries]

    def _entry(self, name: str, error: type[Exception]) -> Any:
        if name not in self._entries:
            hint = suggest(name, list(self._entries)) if self._entries else ""
            if self._absence_reason:
                raise error(f"{name!r} is not here.{hint} {self._absence_reason}")
            raise error(f"No API is registered as {name!r}.{hint}")
        return self._entries[name]

    def _guard(self, name: str) -> None:
        guard(credentials_of(self._entries[name]), f"credential of {name}")


def _calls(name: str, api: Any, depth: int = 2) -> Iterator[tuple[str, Any]]:
    """Yield the dotted name and the object of each call that an API offers.

    They are the API itself if it is callable, and the public methods and properties of it and of
    its members from the same package. No property is evaluated.
    """
    if callable(api):
        yield name, api
    if inspect.isroutine(api) or inspect.isclass(api) or isinstance(api, partial):
        return
    package = _package(api)
    for attribute in getattr(api, "__all__", dir(api)) if inspect.ismodule(api) else dir(api):
        member = inspect.getattr_static(api, attribute, None)
        if attribute.startswith("_") or member is None or inspect.ismodule(member):
            continue
        if callable(member) or isinstance(member, classmethod):
            yield f"{name}.{attribute}", getattr(api, attribute)
        elif isinstance(member, property | cached_property):
            yield f"{name}.{attribute}", member
        elif depth > 1 and _package(member) == package != "builtins":
            yield from _calls(f"{name}.{attribute}", member, depth - 1)


def _package(value: Any) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else type(value).__module__
    return str(module).partition(".")[0]


def _docs(call: Any) -> str:
    return inspect.getdoc(call.func if isinstance(call, partial | cached_property) else call) or ""


def _score(words: list[str], name: str, call: Any) -> int:
    docs = _docs(call).lower()
    return sum(3 * (word in name.lower()) + (word in docs) for word in words)


def _described(name: str, call: Any, in_full: bool) -> str:
    signature = "(...)" if callable(call) else f"  # a property: find({name!r}) looks inside"
    with suppress(TypeError, ValueError):
        signature = clip(redact(str(inspect.signature(call))), 3000 if in_full else 200)
    docs = _docs(call)[:3000] if in_full else _docs(call).partition("\n")[0]
    start = "await " if inspect.iscoroutinefunction(call) else ""
    return f"{start}apis.{name}{signature}" + f"\n{docs}".replace("\n", "\n    ").rstrip()


apis = Registry()


def set_apart() -> None:
    """Mark this as a sub-agent's process, which gets no APIs since they hold credentials."""
    apis._absence_reason = SUBAGENT_NOTICE
