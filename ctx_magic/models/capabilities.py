"""What each Claude model accepts. The first row whose prefix matches applies."""

from __future__ import annotations

import re
from typing import NamedTuple


class Capabilities(NamedTuple):
    """The limits and features of the models whose names start with one of `prefixes`."""

    prefixes: tuple[str, ...]
    window: int
    max_output: int
    shortest_cached: int
    features: tuple[str, ...]


_OLD = ("cache_markers", "diagnostics")
_RECENT = (*_OLD, "effort")
_CURRENT = (*_RECENT, "tool_changes")
_MILLION = 1_000_000

ROWS = (
    Capabilities(("claude-sonnet-5-",), _MILLION, 128_000, 512, _CURRENT),
    Capabilities(("claude-opus-5", "claude-haiku-5"), _MILLION, 128_000, 512, _CURRENT),
    Capabilities(("claude-fable", "claude-mythos"), _MILLION, 128_000, 512, _CURRENT),
    Capabilities(("claude-opus-4-8",), _MILLION, 128_000, 1024, _CURRENT),
    Capabilities(("claude-opus-4-7",), _MILLION, 128_000, 2048, _RECENT),
    Capabilities(("claude-opus-4-6",), _MILLION, 128_000, 4096, _RECENT),
    Capabilities(("claude-sonnet-5", "claude-sonnet-4-6"), _MILLION, 128_000, 1024, _RECENT),
    Capabilities(("claude-haiku-4-5",), 200_000, 64_000, 4096, _OLD),
    Capabilities(("claude-",), 200_000, 32_000, 4096, _RECENT),
    Capabilities(("",), 32_000, 8_000, 0, ("images",)),
)


def claude_name(model: str) -> str | None:
    """Return the Claude model within a name such as us.anthropic.claude-opus-5-v1, if any."""
    found = re.search(r"claude-[a-z0-9-]+?(?=-v\d|[^a-z0-9-]|$)", model)
    return found and found[0]


def row_for(model: str) -> Capabilities:
    """Return the model's capabilities. Models other than Claude get the last row."""
    return next(row for row in ROWS if (claude_name(model) or "").startswith(row.prefixes))
