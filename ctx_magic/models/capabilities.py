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
_RECENT = (*_OLD, "effort", "thinking")  # some of these think only if they are asked to
_MASKING = (*_RECENT, "tool_changes")
_CURRENT = (*_MASKING, "effort_changes", "notes", "binding")
_MILLION = 1_000_000

ROWS = (
    Capabilities(("claude-sonnet-5-",), _MILLION, 128_000, 512, _CURRENT),
    Capabilities(("claude-opus-5-", "claude-haiku-5"), _MILLION, 128_000, 512, _CURRENT),
    Capabilities(("claude-opus-5",), _MILLION, 128_000, 512, (*_MASKING, "effort_changes")),
    Capabilities(("claude-fable", "claude-mythos"), _MILLION, 128_000, 512, _CURRENT),
    Capabilities(("claude-opus-4-8",), _MILLION, 128_000, 1024, _MASKING),
    Capabilities(("claude-opus-4-7",), _MILLION, 128_000, 2048, _RECENT),
    Capabilities(("claude-opus-4-6",), _MILLION, 128_000, 4096, _RECENT),
    Capabilities(("claude-sonnet-5", "claude-sonnet-4-6"), _MILLION, 128_000, 1024, _RECENT),
    Capabilities(("claude-haiku-4-5",), 200_000, 64_000, 4096, _OLD),
    Capabilities(("claude-",), 200_000, 32_000, 4096, (*_OLD, "effort")),
    Capabilities(("",), 32_000, 8_000, 0, ("images",)),
)
# A platform serves only Claude, under any name. What this one lacks is dropped when it is refused.
DEPLOYMENT = Capabilities((), 200_000, 64_000, 512, _CURRENT)
NO_RETENTION = "claude-opus-5-5"  # It has the default model's price, and needs no data retention.
_BEDROCK_ENDINGS = {"claude-opus-4-6": "-v1", "claude-haiku-4-5": "-20251001-v1:0"}


def claude_name(model: str) -> str | None:
    """Return the Claude model within a name such as us.anthropic.claude-opus-5-v1, if any."""
    dashed = re.sub(r"(?<=\d)\.(?=\d)", "-", model.lower())  # Gateways write 4.8 for 4-8.
    found = re.search(r"claude-[a-z0-9-]+?(?=-v\d|[^a-z0-9-]|$)", dashed)
    return found and found[0]


def bedrock_id(model: str) -> str:
    """Return Bedrock's id for a model that is named as on the Claude API. Others stay the same."""
    if not model.startswith("claude-"):
        return model
    return f"global.anthropic.{model}{_BEDROCK_ENDINGS.get(model, '')}"


def named_like(model: str, other: str) -> str:
    """Return `other` with the prefix that `model` has before "claude-", such as "us.anthropic."."""
    return model[: max(0, model.find("claude-"))] + other


def other_model(model: str) -> str:
    """Return a model to try when this one declines a request, or "" if none is known."""
    if not (name := claude_name(model)):
        return ""
    return named_like(model, "claude-sonnet-5" if "opus-4-8" in name else "claude-opus-4-8")


def row_for(model: str) -> Capabilities:
    """Return the model's capabilities. Models other than Claude get the last row."""
    return next(row for row in ROWS if (claude_name(model) or "").startswith(row.prefixes))
