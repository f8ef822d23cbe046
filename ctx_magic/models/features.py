"""The optional features of the Messages API: how each is asked for, and how a 400 names it."""

from __future__ import annotations

import re
from typing import NamedTuple

from ctx_magic.context.request import Request
from ctx_magic.journal.events import Json


class Feature(NamedTuple):
    refusal: str  # a pattern for the error with which a server refuses it
    beta: str = ""


# An error is blamed on the first feature that matches it, so the narrower patterns come first.
FEATURES = {
    "images": Feature(r"image|vision|multi.?modal"),
    "diagnostics": Feature(r"diagnostics"),
    "notes": Feature(r"display", "thinking-display-updates-2026-08-18"),
    "binding": Feature(r"block_binding|thinking-binding", "thinking-binding-controls-2026-08-01"),
    "thinking": Feature(r"thinking"),
    "effort_changes": Feature(
        r"effort|output.config|system message|role", "mid-conversation-output-config-2026-07-01"
    ),
    "effort": Feature(r"effort|output_config"),
    "tool_changes": Feature(
        r"tool_(removal|addition)|defer|tool.(change|search)|system message|role",
        "mid-conversation-tool-changes-2026-07-01",
    ),
    "cache_markers": Feature(r"cache_control"),
}
SHAPING = ("cache_markers", "tool_changes", "effort_changes")  # those that change the prompt


def used(available: set[str], request: Request, effort: str) -> list[str]:
    """Return the features that a request uses, apart from images."""
    thinks = "thinking" in available
    changes = [message for message in request.messages if message["role"] == "system"]
    uses = {
        "diagnostics": "diagnostics" in available,
        "notes": thinks and "notes" in available,
        "binding": thinks and "binding" in available,
        "thinking": thinks,
        "effort": "effort" in available and effort != "default",
        # The prompt decides the rest: another thread may have dropped them since it was made.
        "effort_changes": any("output_config" in message for message in changes),
        "tool_changes": any(message["content"] for message in changes)
        or any(tool.get("defer_loading") for tool in request.tools),
        "cache_markers": any("cache_control" in block for block in request.system),
    }
    return [name for name in FEATURES if uses.get(name)]


def arguments(names: list[str], request: Request, effort: str) -> Json:
    """Return the SDK's arguments for these features."""
    thinking: Json = {"type": "adaptive"}
    if "notes" in names:  # The words between calls come as thinking, which is otherwise empty.
        thinking["display"] = "updates"
    if "binding" in names:  # Thinking that a compaction has outdated is dropped, not refused.
        thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
    chosen: Json = {}
    if "thinking" in names:
        chosen["thinking"] = thinking
    if "diagnostics" in names:
        chosen["diagnostics"] = {"previous_message_id": request.previous_id}
    if "effort" in names:
        chosen["output_config"] = {"effort": effort}
    if betas := [FEATURES[name].beta for name in names if FEATURES[name].beta]:
        chosen["betas"] = betas
    return chosen


def refused(names: list[str], error: str) -> str | None:
    """Return which of the named features an error message refuses, or None.

    Bedrock may say only that some beta is wrong. Then the last beta feature is blamed, since it is
    the least useful.
    """
    named = [name for name in names if re.search(FEATURES[name].refusal, error)]
    betas = [name for name in names if FEATURES[name].beta and "beta" in error]
    return next(iter(named or betas[::-1]), None)
