"""Choose which tools the model may call. The tool list never changes, to keep the cache."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ctx_magic.journal.events import Json, Mask

Phase = Literal["work", "deliver", "summarize", "wrap_up", "last_delivery"]


class Rule(NamedTuple):
    """What the model may call, and whether it must, in one phase of a run."""

    mode: Literal["auto", "required"]  # whether a reply must hold a call
    works: bool  # whether the user's choice of ordinary tools is open
    opens: tuple[str, ...]  # the gated tools that are open


GATED = ("result_submit", "context_summarize")
# These are seldom open, so they start hidden where the provider can do that. Opening one takes a
# message, which for result_submit would cost each item of a map more than hiding it saves.
DEFERRED = ("agent_plan", "context_summarize")
RULES: dict[Phase, Rule] = {
    "work": Rule("auto", works=True, opens=()),
    "deliver": Rule("required", works=True, opens=("result_submit",)),
    "summarize": Rule("required", works=False, opens=("context_summarize",)),
    "wrap_up": Rule("auto", works=False, opens=()),
    "last_delivery": Rule("required", works=False, opens=("result_submit",)),
}
PHASES: dict[tuple[bool, bool], Phase] = {  # by (a value is owed, this is the last turn)
    (False, False): "work",
    (True, False): "deliver",
    (False, True): "wrap_up",
    (True, True): "last_delivery",
}


def mask_for(phase: Phase, names: list[str], prefixes: tuple[str, ...] = ()) -> Mask:
    """Return the mask for a phase. `prefixes`, if given, select among the ordinary tools."""
    rule = RULES[phase]
    ordinary = [name for name in names if name not in GATED]
    chosen = [name for name in ordinary if rule.works and name.startswith(prefixes or ("",))]
    return Mask(
        mode=rule.mode,
        allowed=(*chosen, *rule.opens),
        withdrawn=tuple(name for name in ordinary if name not in chosen),
    )


def declared(definition: Json) -> Json:
    """Return a tool's definition as a new conversation keeps it."""
    return definition | {"defer_loading": True} if definition["name"] in DEFERRED else definition


def undeferred(tools: list[Json]) -> list[Json]:
    """Return the definitions for a provider that cannot hide a tool."""
    return [{key: tool[key] for key in tool if key != "defer_loading"} for tool in tools]


def hidden(tools: list[Json], mask: Mask) -> tuple[str, ...]:
    """Return the tools that the provider hides under a mask, in the order of their definitions."""
    return tuple(
        tool["name"]
        for tool in tools
        if tool["name"] in mask.withdrawn
        or (tool.get("defer_loading") and tool["name"] not in mask.allowed)
    )


def differs(old: Mask, new: Mask) -> bool:
    return (old.mode, old.allowed) != (new.mode, new.allowed)


def announcement(old: Mask, new: Mask) -> str:
    """Return the text that announces a change of mask, for providers that cannot hide a tool."""
    if old.withdrawn == new.withdrawn:
        return ""
    if not new.withdrawn:
        return "All tools are open again."
    return f"Tools open now: {', '.join(new.allowed) or 'none'}."
