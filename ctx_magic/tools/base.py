"""A typed, documented function is a tool. It takes a `Step` and returns an `Outcome`."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, create_model

from ctx_magic.evidence.bindings import plain
from ctx_magic.execution.output import Output
from ctx_magic.execution.python.base import Python
from ctx_magic.execution.tracing.guard import Guard
from ctx_magic.journal.events import Begun, Call, Event, FileChange, Json, Reply, Trace
from ctx_magic.journal.store import Store
from ctx_magic.settings import AgentSettings
from ctx_magic.sources.notebook import NotebookSnapshot
from ctx_magic.tools.approvals import Approvals
from ctx_magic.tools.host import Host
from ctx_magic.workspace.paths import Workspace

_OMITTED = (
    *("title", "default", "$defs", "additionalProperties"),
    *("minimum", "exclusiveMinimum", "minLength"),
)


@dataclass
class Step:
    """One tool call, with everything that the tool may use."""

    call: Call
    workspace: Workspace
    store: Store
    settings: AgentSettings
    host: Host
    python: Python
    approvals: Approvals
    record: Callable[[Event], object]
    stop: threading.Event
    page: int  # the most characters that a page may hold
    schema: TypeAdapter[Any] | None
    output: Output = field(default_factory=Output)  # survives an interrupt
    search: Callable[[str], Reply | None] = lambda query: None  # the provider's, if it has one
    as_written: Callable[[str], str] = plain  # takes the bindings out of a draft
    spawner: Spawner | None = None
    notebook: NotebookSnapshot | None = None  # Only the agent of a cell has one.
    branch: Callable[[], list[Event]] = list  # gives the conversation so far
    is_alone: bool = True  # no other agent is at work in the workspace
    guard: Guard | None = None  # Set if a replay is repeating the step.
    trace: Trace = field(default_factory=Trace)  # the tool sets it, even if it then fails

    def begin(self, *changes: FileChange, edited: str | None = None) -> None:
        """Record that the step has begun.

        Call it before the first side effect, so that the journal shows a possible effect even if
        the process is killed.
        """
        approvals = self.approvals.take_new()
        self.record(Begun(call=self.call.id, changes=changes, approvals=approvals, edited=edited))


@dataclass(frozen=True)
class Outcome:
    """What a tool returns, before it is redacted, shortened and recorded as an observation."""

    text: str
    failed: bool = False
    facts: dict[str, str] = field(default_factory=dict)
    is_page: bool = False  # already bounded, and never offloaded
    images: tuple[bytes, ...] = ()
    declined: bool = False
    cut_short: bool = False
    trace: Trace = field(default_factory=Trace)
    details: Json = field(default_factory=dict)


class Spawner(Protocol):
    """Runs sub-agents for one agent. Its first four methods are the `agent_` tools."""

    def delegate(self, step: Step, task: str, shared: bool, schema: Json | None) -> Outcome: ...

    def map(self, step: Step, prompt: str, over: str, schema: Json | None) -> Outcome: ...

    def plan(self, step: Step, note: str) -> Outcome: ...

    def remember(self, step: Step, note: str) -> Outcome: ...

    def together(self, steps: list[Step], work: Callable[[Step], None]) -> None:
        """Run several `agent_delegate` steps at once."""

    def prepare(self) -> None:
        """Before a turn, add the index of saved notes and a revised plan if they are due."""


class WrongArguments(Exception):
    """A call's arguments do not fit its tool's schema."""

    def __init__(self, error: ValidationError) -> None:
        super().__init__(error)
        self.error = error


@dataclass(frozen=True)
class Tool:
    """A tool's function, with the schema that is derived from its signature."""

    function: Callable[..., Outcome]
    bulky: dict[str, int]  # argument -> the length from which compaction moves it to a file

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def arguments(self) -> type[BaseModel]:
        """Return the pydantic model that validates a call's arguments."""
        hints = get_type_hints(self.function, include_extras=True)
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            p.name: (hints[p.name], ... if p.default is p.empty else p.default) for p in parameters
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @cached_property
    def definition(self) -> Json:
        """Return the name, description and input schema that the model is sent."""
        schema = self.arguments.model_json_schema()
        return {
            "name": self.name,
            "description": " ".join((self.function.__doc__ or "").split()),
            "input_schema": _plain(schema, schema.get("$defs", {})),
        }

    def __call__(self, step: Step) -> Outcome:
        try:
            arguments = self.arguments.model_validate(step.call.input)
        except ValidationError as error:
            raise WrongArguments(error) from None
        return self.function(step, **dict(arguments))


def tool(**bulky: int) -> Callable[[Callable[..., Outcome]], Tool]:
    """Make a function a tool.

    Each keyword gives the length above which that argument is saved to a file for compaction.
    """
    return lambda function: Tool(function, bulky)


def _plain(schema: Json, definitions: Json) -> Json:
    """Return the schema without references, titles, defaults or nulls, which only cost tokens."""
    if "$ref" in schema:
        return _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(options) == 1:
        rest = {key: value for key, value in schema.items() if key != "anyOf"}
        return _plain(options[0] | rest, definitions)
    plain = {key: value for key, value in schema.items() if key not in _OMITTED}
    if "properties" in plain:
        plain["properties"] = {k: _plain(v, definitions) for k, v in plain["properties"].items()}
    if "items" in plain:
        plain["items"] = _plain(plain["items"], definitions)
    return plain
