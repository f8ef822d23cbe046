"""Vary the text around each new result, so that the model does not fall into repetition.

The result itself never varies. Its wrapper is chosen once, from a seed, and is kept in the journal,
so the variety costs no cache misses.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from random import Random

from ctx_magic.errors import AgentError

Facts = list[tuple[str, str]]
LABELS = ("result", "output", "observation", "response")


def _listed(facts: Facts, pattern: str, separator: str) -> str:
    return separator.join(pattern.format(*fact) for fact in facts)


def _brackets(label: str, tool: str, facts: Facts) -> tuple[str, str]:
    return f"[{_listed([(label, tool), *facts], '{}: {}', '; ')}]", ""


def _tags(label: str, tool: str, facts: Facts) -> tuple[str, str]:
    attributes = "".join(f" {name}={json.dumps(value)}" for name, value in facts)
    return f"<{label}{attributes}>", f"</{label}>"


def _prose(label: str, tool: str, facts: Facts) -> tuple[str, str]:
    aside = f" ({_listed(facts, '{}: {}', ', ')})" if facts else ""
    return f"The {label} of {tool}{aside}:", ""


def _trailer(label: str, tool: str, facts: Facts) -> tuple[str, str]:
    return "", " | ".join([f"-- end of {label}", *(f"{name}: {value}" for name, value in facts)])


TEMPLATES: dict[str, Callable[[str, str, Facts], tuple[str, str]]] = {
    "brackets": _brackets,
    "tags": _tags,
    "prose": _prose,
    "trailer": _trailer,
}


def check_templates(names: tuple[str, ...]) -> None:
    for name in names:
        if name not in TEMPLATES:
            raise AgentError(f"There is no template {name!r}. Choose from: {', '.join(TEMPLATES)}.")


def wrapper(
    tool: str, facts: dict[str, str], level: float, seed: str, templates: tuple[str, ...] = ()
) -> tuple[str, str]:
    """Return the text to put before and after a result. It varies with probability `level`."""
    random, pairs = Random(seed), list(facts.items())
    if random.random() >= level:
        return f"[{_listed(pairs, '{}: {}', '; ')}]" if pairs else "", ""
    random.shuffle(pairs)
    template = TEMPLATES[random.choice(templates or tuple(TEMPLATES))]
    return template(random.choice(LABELS), tool, pairs)


def raised(level: float, repeated: int) -> float:
    """Return the noise level, raised for each repetition. A level of zero stays zero."""
    return min(1.0, level * (1 + repeated))
