"""What is compared: each model as it stands, and with one technique changed at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from traitlets import TraitError

from ctx_magic.agent.task import check
from ctx_magic.errors import AgentError
from ctx_magic.settings import AgentSettings, listed, suggest

BASELINE = "baseline"
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {  # technique -> its label and its settings
    "recitation": ("no recitation", {"plan": "none"}),
    "planner": ("with planner", {"plan": "planner"}),  # the one that is off by default
    "noise": ("no noise", {"noise": 0.0}),
    "compaction": ("no priced compaction", {"compaction": "full"}),
    "errors": ("no kept errors", {"errors": "hidden"}),
}
MEANINGS = {  # by an arm's label
    BASELINE: "A model's arm with no technique changed.",
    "no recitation": "The model keeps no plan, so none is repeated to it as it works.",
    "with planner": "A sub-agent keeps the plan, in place of the model itself.",
    "no noise": "Every tool result is worded alike. Otherwise the wording varies, to keep the "
    "model from repeating itself.",
    "no priced compaction": "Old results are moved out of the prompt only when it is full, and "
    "not as soon as that saves money.",
    "no kept errors": "A failed call's result is blanked once the model has seen it.",
}
NOT_SETTABLE = {
    "model": "use --model",
    "budget": "use --budget",
    "workspace": "each run has a fresh folder",
    "approve": "nobody is asked during a run",
}


@dataclass(frozen=True)
class Arm:
    """One model with one set of settings, on which every task is run."""

    variant: str
    settings: AgentSettings

    @property
    def label(self) -> str:
        return f"{self.settings.model}, {self.variant}"


def arms(
    models: Sequence[str], ablate: Sequence[str], assignments: Sequence[str], budget: float
) -> list[Arm]:
    """Return the arms to compare: for each model its baseline, and then its ablations."""
    check(usual := AgentSettings().replace(budget=budget, **dict(map(_assigned, assignments))))
    techniques = listed(",".join(ablate))
    for name in techniques:
        if name not in (choices := [*ABLATIONS, "all"]):
            raise AgentError(f"There is no technique {name!r}.{suggest(name, choices)}")
    chosen = [v for name, v in ABLATIONS.items() if {name, "all"}.intersection(techniques)]
    for label, changes in chosen:
        if changes.items() <= usual.as_dict().items():
            raise AgentError(f"With that --set, {label!r} is the baseline. Drop one of the two.")
    return [
        Arm(label, usual.replace(model=model, **changes))
        for model in dict.fromkeys(models or [usual.model])
        for label, changes in [(BASELINE, {}), *chosen]
    ]


def _assigned(assignment: str) -> tuple[str, Any]:
    """Parse the NAME=VALUE of a --set flag."""
    name, equals, text = assignment.partition("=")
    name = name.replace("-", "_")
    if not equals:
        raise AgentError(f"--set takes NAME=VALUE, such as effort=low, not {assignment!r}.")
    if name in NOT_SETTABLE:
        raise AgentError(f"--set cannot change {name}: {NOT_SETTABLE[name]}.")
    try:
        return name, AgentSettings.class_traits()[name].from_string(text)
    except (KeyError, ValueError, TraitError):
        return name, text  # the settings refuse it in their own words
