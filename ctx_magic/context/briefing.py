"""What the model is told beside the user's words: only what it does not know yet."""

from __future__ import annotations

import json

from ctx_magic.journal.events import Json

MAX_VARIABLES = 60


def briefing(
    told: dict[str, str],
    variables: dict[str, str],
    named: dict[str, str],
    notes: list[str],
    answer_schema: Json | None,
) -> str:
    """Return the text about variables, notes and the schema that accompanies a prompt.

    `told` holds the variables as the model last heard of them, and `variables` as they are now.
    `named` holds fuller descriptions of those that the prompt mentions.
    """
    told = {name: shape for name, shape in told.items() if not _is_import(name, shape)}
    news = {
        name: shape
        for name, shape in variables.items()
        if told.get(name) != shape and (name in told or not _is_import(name, shape))
    }
    newest = dict(list(news.items())[-MAX_VARIABLES:]) | named
    lines = [f"- {name}: {description}" for name, description in newest.items()]
    if more := len(news.keys() - newest.keys()):
        lines.append(f"- and {more} more")
    heading = "Variables, new or changed:" if told else "Variables:"
    parts = ["\n".join([heading, *lines])] if lines else []
    if gone := [name for name in told if name not in variables]:
        parts.append(f"Variables that no longer exist: {', '.join(gone[:MAX_VARIABLES])}")
    parts += notes
    if answer_schema is not None:
        parts.append(
            "Finish by calling result_submit with a value that fits this JSON schema:\n"
            + json.dumps(answer_schema, ensure_ascii=False)
        )
    return "\n\n".join(parts)


def _is_import(name: str, shape: str) -> bool:
    """Whether this is a module, or a library's class or function under its own name.

    A step imports what it needs, so an import is news only if it has taken a variable's place.
    """
    return shape.startswith("module ") or shape == f"imported {name}"
