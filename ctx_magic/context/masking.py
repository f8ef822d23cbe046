"""Choose which tools the model may call. The tool list never changes, to keep the cache."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ctx_magic.journal.events import Mask

Phase = Literal["work", "deliver", "summarize", "wrap_up", "last_delivery"]


class Rule(NamedTuple):
    """What the model may call, and whether it must, in one phase of a run."""

    mode: Literal["auto", "required"]  # whether a reply must hold a call
    works: bool  # whether the user's choice of ordinary tools is open
    opens: tuple[str, ...]  # the gated tools that are open


GATED = ("result_submit", "context_summarize")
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
    """Return the mask for a phase. `prefixes`, if given, select among the ordinary tools.

    The tools in `GATED` are never hidden at the provider, so a plain run needs no beta feature.
    """
    rule = RULES[phase]
    ordinary = [name for name in names if name not in GATED]
    chosen = [name for name in ordinary if rule.works and name.startswith(prefixes or ("",))]
    return Mask(
        mode=rule.mode,
        allowed=(*chosen, *rule.opens),
        withdrawn=tuple(name for name in ordinary if name not in chosen),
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
