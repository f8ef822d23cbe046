"""One prompt, with everything that was decided about it before it runs."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from ctx_magic.context import noise
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Prompt
from ctx_magic.loop.prompts import Described
from ctx_magic.loop.run import Run
from ctx_magic.settings import AgentSettings, listed, suggest
from ctx_magic.sources.notebook import NotebookSnapshot
from ctx_magic.subagents.spawner import lead
from ctx_magic.tools import TOOLS

GO_ON = "Go on from where you stopped."


@dataclass
class Task:
    """A prompt with its settings and schema, checked and ready to run."""

    prompt: str
    settings: AgentSettings
    schema: TypeAdapter[Any] | None = None
    continues: bool = False  # Whether it goes on with a run that stopped early.
    notes: list[str] = field(default_factory=list)  # These are sent along with the prompt.
    stop: threading.Event = field(default_factory=threading.Event)
    work: Callable[[Run], str] = lead  # This is the agent loop, or a map in its place.
    key: str = ""  # For a cell, this hashes its prompt and the settings that shape its answer.
    is_fix: bool = False  # It is the request of `%agent fix`.
    notebook: NotebookSnapshot | None = None  # For a cell, this is the notebook around it.
    on_prompt: Callable[[Prompt], object] | None = None  # It is called before that is recorded.
    opening: Callable[[Run], None] | None = None  # It records the steps that a refresh takes over.
    described: Described | None = None  # These are the variables as those steps found them.


def check(settings: AgentSettings) -> None:
    """Refuse unknown templates and tool prefixes, and a `base_url` that may hold a password."""
    noise.check_templates(listed(settings.templates))
    families = list(dict.fromkeys(name.partition("_")[0] + "_" for name in TOOLS))
    for prefix in listed(settings.tools):
        if prefix != "none" and not any(name.startswith(prefix) for name in TOOLS):
            raise AgentError(f"No tool starts with {prefix!r}.{suggest(prefix, families)}")
    if "@" in settings.base_url:
        raise AgentError(
            "base_url is journalled, so it must hold no password. Use the key's variable."
        )


def adapter(schema: Any) -> TypeAdapter[Any] | None:
    """Return a validator for the user's schema, or None if there is no schema."""
    if schema is None:
        return None
    refusal = (
        f"{schema!r:.80} cannot be a schema. "
        "Give a pydantic model, a dataclass or a type such as int or list[str]."
    )
    if isinstance(schema, dict | str):
        raise AgentError(refusal)
    try:
        checker: TypeAdapter[Any] = TypeAdapter(schema)
        checker.rebuild()  # it names a forward reference that is not defined
        checker.json_schema()
    except Exception as error:  # building it runs the user's own annotations and hooks
        reason = str(error).partition("\n\n")[0]
        raise AgentError(f"{refusal}\nPydantic says: {reason:.400}") from None
    return checker
