"""The parts of a request that some compatible servers refuse, and how their errors name each.

Servers differ too much for a table of who takes what. So a request uses each part until the
server refuses it, and goes another way from then on.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ctx_magic.journal.events import Mask


class OptionalArgument(NamedTuple):
    refusal: str  # a pattern for the error with which a server refuses it
    notice: str  # what the user is told, after "ENDPOINT refused"


# An error is blamed on the first feature that matches it, so the narrower patterns come first.
FEATURES = {
    "chat": OptionalArgument(r"v1/responses", "Chat Completions for this model; using Responses"),
    "images": OptionalArgument(r"image|vision|multi.?modal", "images; going on without"),
    "unsigned_calls": OptionalArgument(
        r"missing.*thought.signature", "calls with no signature; marking them as imported"
    ),
    "calls_without_reasoning": OptionalArgument(
        r"reasoning_content.*(missing|must be passed)|missing.*reasoning_content",
        "calls with no reasoning; sending them with an empty one",
    ),
    "reasoning_sent_back": OptionalArgument(
        r"reasoning_(content|details)|messages\S*reasoning", "earlier reasoning; going on without"
    ),
    "null_content": OptionalArgument(
        r"content.*(<nil>|\bnull\b|\bnone)", "a message with no text; sending an empty one"
    ),
    "user_after_tool": OptionalArgument(
        r"role 'user' after role 'tool'", "a message after a result; putting a reply between them"
    ),
    "encrypted_reasoning": OptionalArgument(
        r"encrypted content is not supported|param: include",
        "encrypted reasoning; going on without",
    ),
    "cache_breakpoints": OptionalArgument(
        r"prompt_cache_(breakpoint|options)", "cache breakpoints; going on without"
    ),
    "prompt_cache_key": OptionalArgument(r"prompt_cache_key", "a cache key; going on without"),
    "phase": OptionalArgument(r"\bphase\b", "the phase of a message; going on without"),
    "usage": OptionalArgument(r"stream_options|include_usage", "to report tokens; estimating them"),
    "max_tokens": OptionalArgument(
        r"max_completion_tokens", "max_tokens; using max_completion_tokens"
    ),
    "allowed_tools": OptionalArgument(
        r"allowed_tools|tool.?choice", "allowed_tools; a closed tool is refused when it is called"
    ),
    "tool_choice": OptionalArgument(r"tool.?choice", "tool_choice; going on without"),
    "effort": OptionalArgument(
        r"effort|thinking|reasoning", "this effort; going on with its default"
    ),
}


class Features:
    """Tracks the optional features that one request uses, to tell which one an error refuses.

    `refused` is the model's set of refused features, which all its requests share.
    """

    def __init__(self, refused: set[tuple[str, str]]) -> None:
        self._refused = refused
        self._used: dict[str, str] = {}

    def use(self, name: str, value: str = "") -> bool:
        """Return whether the request may use a feature, and if so, note that it does.

        Give `value` if a server may refuse one value of the feature and accept others.
        """
        if (name, value) in self._refused:
            return False
        self._used[name] = value
        return True

    def refuse(self, error: str) -> str | None:
        """If the error names a feature that this request used, stop later requests from using it.

        Return the notice for the user, or None if the error names no such feature.
        """
        for name, feature in FEATURES.items():
            if name in self._used and re.search(feature.refusal, error, re.IGNORECASE):
                self._refused.add((name, self._used[name]))
                return feature.notice
        return None

    def tool_choice(self, mask: Mask) -> str | None:
        """Return the type of `tool_choice` for a mask, or None if the request should have none.

        A run with all its tools open needs none, so it works on the plainest of servers.
        """
        if mask.withdrawn and mask.allowed and self.use("allowed_tools"):
            return "allowed_tools"
        if mask.mode == "required":
            return "required" if self.use("tool_choice", "required") else None
        if not mask.allowed:
            return "none" if self.use("tool_choice", "none") else None
        return None
