"""The `Prompt` that opens a run, whether a user's or a sub-agent's."""

from __future__ import annotations

from typing import NamedTuple

from ctx_magic.context.briefing import briefing
from ctx_magic.context.exchange import tokens
from ctx_magic.errors import AgentError
from ctx_magic.execution.processes import SHELL
from ctx_magic.execution.python import variables
from ctx_magic.journal.events import Prompt
from ctx_magic.loop.run import Run

POWERSHELL = "The shell is Windows PowerShell, not bash."


def check_length(run: Run, text: str) -> None:
    """Refuse a prompt that would fill more than half of the context."""
    if (size := tokens(text)) > (most := run.limits.prompt // 2):
        raise AgentError(
            f"The prompt has about {size:,} tokens, and the most is {most:,}. "
            "Put the long part in a file or a variable, and name that."
        )


class Described(NamedTuple):
    """The user's variables in brief, and those that a prompt names in full."""

    shapes: dict[str, str]
    named: dict[str, str]

    @classmethod
    def now(cls, run: Run, text: str) -> Described:
        values = run.host.python.variables()
        return cls(
            {name: variables.describe(value) for name, value in variables.public(values).items()},
            {n: variables.describe_fully(v) for n, v in variables.named_in(text, values).items()},
        )


def new_prompt(
    run: Run,
    text: str,
    notes: list[str],
    ended: dict[str, str] | None = None,
    described: Described | None = None,
) -> Prompt:
    """Return the `Prompt` event for the user's text, with a briefing on the variables.

    `ended` holds the variables that the last run changed, which the model therefore knows of.
    """
    shapes, named = described or Described.now(run, text)
    gone = {n: what for n, what in (ended or {}).items() if n not in shapes and what != "deleted"}
    schema = run.schema.json_schema() if run.schema else None
    if SHELL == "powershell":
        notes = [*notes, *run.view.news([POWERSHELL])]
    return Prompt(
        text=text,
        briefing=briefing(run.view.variables | gone, shapes, named, notes, schema),
        variables=shapes,
        named=named,
        answer_schema=schema,
    )
