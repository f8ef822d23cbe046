"""Which requests the Messages API refuses, by its documentation."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

THINKING = ("thinking", "redacted_thinking")
TOOL_CHANGE_BETAS = ("inline-tools-2026-09-15", "mid-conversation-tool-changes-2026-07-01")
CLEAR_AT_BETA = "mid-conversation-system-clear-at-2026-08-21"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
NOTES_BETA = "thinking-display-updates-2026-08-18"
EFFORT_BETA = "mid-conversation-output-config-2026-07-01"
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
NOT_MODELLED = ("context_management", "compaction", "thread", "mcp_servers")


class Refused(Exception):
    """The API would answer this request with a 400."""


@dataclass(frozen=True)
class Model:
    """Dollars per million tokens, and the rules that differ between generations."""

    input: float
    output: float
    cache_read: float
    window: int = 1_000_000
    min_cached: int = 512
    current: bool = True  # binds thinking, takes system messages, refuses forced tools
    step: int | None = None  # past a prompt of this size, every price is five times as high


MODELS = {
    "claude-opus-5-6": Model(4, 20, 0.20),
    "claude-opus-5-5": Model(4, 20, 0.20),
    "claude-sonnet-5-6": Model(2, 10, 0.10),
    "claude-sonnet-5-5": Model(2, 10, 0.10),
    "claude-haiku-5-5": Model(0.10, 0.50, 0.01, step=100_000),
    "claude-haiku-4-5": Model(1, 5, 0.10, window=200_000, min_cached=4096, current=False),
}


@dataclass(frozen=True)
class Block:
    """One position of the prompt."""

    role: str  # tools, preamble, user, assistant or system
    body: Json  # without its cache marker
    marker: Json | None = None
    scoped: bool = False  # part of a turn-scoped system message
    cleared: bool = False  # and that turn is over

    @property
    def kind(self) -> str:
        return self.body.get("type", "tool")

    @property
    def text(self) -> str:
        """What the model can read here."""
        if self.cleared or self.kind in ("image", "document"):
            return ""
        if self.kind == "tool_result":
            return "\n".join(part.get("text", "") for part in content_of(self.body))
        if self.kind in ("text", "thinking"):
            return self.body[self.kind]
        return json.dumps(self.body, ensure_ascii=False)


def parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def content_of(holder: Json) -> list[Json]:
    return parts(holder.get("content") or [])


def flatten(request: Json) -> list[Block]:
    """The request as one sequence, in the order in which the cache matches it."""

    def block(role: str, part: Json, scoped: bool = False, cleared: bool = False) -> Block:
        body = {key: value for key, value in part.items() if key != "cache_control"}
        return Block(role, body, part.get("cache_control"), scoped, cleared)

    messages = request["messages"]
    last_user = max((i for i, m in enumerate(messages) if m["role"] == "user"), default=-1)
    blocks = [block("tools", tool) for tool in request.get("tools", [])]
    blocks += [block("preamble", part) for part in parts(request.get("system") or [])]
    for index, message in enumerate(messages):
        scoped = message.get("clear_at") == "next_user_message"
        cleared = scoped and index < last_user
        blocks += [block(message["role"], part, scoped, cleared) for part in content_of(message)]
    return blocks


def check(request: Json, betas: str) -> None:
    """Raise Refused unless the request is well formed for its model."""
    model, messages = MODELS[request["model"]], request["messages"]
    for name in NOT_MODELLED:
        _require(not request.get(name), f"{name}: the test endpoint does not model this feature")
    _require(messages and messages[0]["role"] == "user", "messages: must start with a user turn")
    _require("temperature" not in request, "temperature: no longer accepted")
    if not request["max_tokens"]:
        _require(not request.get("stream"), "max_tokens: 0 cannot be streamed")
    if any(tool.get("defer_loading") for tool in request.get("tools", [])):
        has_beta = any(beta in betas for beta in TOOL_CHANGE_BETAS)
        _require(model.current and has_beta, "tools: defer_loading needs a tool-change beta")
    thinking = request.get("thinking", {})
    if thinking.get("display") == "updates":
        _require(NOTES_BETA in betas, "thinking.display: updates needs its beta header")
    if "block_binding" in thinking:
        _require(BINDING_BETA in betas, "thinking.block_binding needs its beta header")
    if model.current:
        _require(request.get("thinking", {}).get("type", "adaptive") == "adaptive", "thinking.type")
        forced = request.get("tool_choice", {}).get("type") in ("any", "tool")
        _require(not forced, "tool_choice: this model cannot be forced to call a tool")
        _require(messages[-1]["role"] != "assistant", "messages: this model takes no prefill")
    for index, message in enumerate(messages):
        content = content_of(message)
        _require(content or message.get("output_config"), f"messages.{index}: content is empty")
        for part in content + [inner for outer in content for inner in _inside(outer)]:
            _check_part(part, request, f"messages.{index}")
        if message["role"] == "system":
            _require(model.current, f"messages.{index}: this model takes no system messages")
            _check_system_message(messages, index, betas)
    _check_pairs(messages)
    markers = [b for b in flatten(request) if b.marker]
    _require(len(markers) + bool(request.get("cache_control")) <= 4, "over 4 cache breakpoints")
    _require(all(b.kind not in THINKING for b in markers), "thinking takes no cache_control")
    automatic = request.get("cache_control")
    ttls = [m.get("ttl", "5m") for m in [*(b.marker for b in markers), automatic] if m]
    if automatic and flatten(request)[-1].marker:
        _require(ttls[-1] == ttls[-2], "the last block's ttl differs from the automatic one")
    _require(ttls == sorted(ttls), "a 1h cache breakpoint follows a 5m one")


def _inside(part: Json) -> list[Json]:
    return content_of(part) if isinstance(part.get("content"), list) else []


def _check_part(part: Json, request: Json, where: str) -> None:
    _require(part.get("text", "x").strip(), f"{where}: a text block is blank")
    _require(part["type"] != "document", f"{where}: the test endpoint does not model documents")
    if part["type"] == "tool_use":
        names = (part["id"], part["name"])
        _require(all(re.fullmatch(r"[\w-]{1,128}", n, re.A) for n in names), f"{where}: bad name")
    if part["type"] == "image":
        _require(part["source"].get("media_type") in IMAGE_TYPES, f"{where}: not an image type")
    if part["type"] in ("tool_addition", "tool_removal"):
        declared = [tool["name"] for tool in request.get("tools", [])]
        _require(part.get("tool", {}).get("name") in declared, f"{where}: no such tool")


def _check_system_message(messages: list[Json], index: int, betas: str) -> None:
    message, where = messages[index], f"messages.{index}"
    before = [m["role"] for m in messages[:index] if m["role"] != "system"]
    after = [m["role"] for m in messages[index:] if m["role"] != "system"]
    _require(before[-1] == "user", f"{where}: a system message must follow a user turn")
    _require(after[:1] != ["user"], f"{where}: a user turn may not follow a system message")
    content = content_of(message)
    if message.get("clear_at") == "next_user_message":
        _require(CLEAR_AT_BETA in betas, f"{where}: clear_at needs its beta header")
        plain = all(p["type"] == "text" and "cache_control" not in p for p in content)
        _require(plain, f"{where}: clear_at takes text only, with no cache_control")
    if message.get("output_config"):
        _require(EFFORT_BETA in betas, f"{where}: output_config needs its beta header")
    if any(p["type"] != "text" for p in content):
        _require(any(b in betas for b in TOOL_CHANGE_BETAS), f"{where}: needs a tool-change beta")


def _check_pairs(messages: list[Json]) -> None:
    waiting: set[str] = set()
    used: set[str] = set()
    for index, message in enumerate(messages):
        for part in content_of(message):
            if part["type"] == "tool_result":
                _require(part["tool_use_id"] in waiting, f"messages.{index}: result without a call")
                waiting.remove(part["tool_use_id"])
            elif part["type"] == "tool_use":
                _require(part["id"] not in used, f"messages.{index}: tool_use id repeats")
                used.add(part["id"])
                waiting.add(part["id"])
            elif message["role"] != "assistant":
                _require(not waiting, f"messages.{index}: tool results must come first")
        follows = messages[index + 1]["role"] if index + 1 < len(messages) else None
        if message["role"] == "user" and follows != "user":
            _require(not waiting, f"messages.{index}: a tool_use has no tool_result")
    _require(not waiting, "messages: a tool_use has no tool_result")


def bind(request: Json, betas: str, signer: str) -> tuple[list[Block], str]:
    """Check each thinking block against what precedes it.

    Returns the blocks that reach the model, and the signature of the reply's thinking.
    """
    behaviour = request.get("thinking", {}).get("block_binding", {}).get("prefix_mismatch_behavior")
    may_drop = behaviour == "drop_block" and BINDING_BETA in betas
    prefix, previous, kept = hashlib.sha256(signer.encode()), "", []
    for block in flatten(request):
        if block.kind not in THINKING:
            prefix.update(json.dumps([block.role, block.body], sort_keys=True).encode())
        elif MODELS[request["model"]].current:
            own, _, predecessor = block.body.get("signature", "").partition(".")
            if own != prefix.hexdigest()[:24] or previous not in ("", predecessor):
                _require(may_drop, "thinking: The block is bound to a different conversation")
                continue
            previous = own
        kept.append(block)
    # The API would drop any number in silence. More than an open turn's is a fault of ours.
    _require(len(flatten(request)) - len(kept) <= 1, "thinking: blocks are lost by mistake")
    return kept, f"{prefix.hexdigest()[:24]}.{previous}"


def _require(condition: object, message: str) -> None:
    if not condition:
        raise Refused(message)
