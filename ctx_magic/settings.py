"""The one settings object, behind `%config`, config files, flags, keywords and widgets.

A tag on a setting says what it affects. A setting without the tag has no such effect.

- `shapes_answer`: a cell with another value is another cell, and is not replayed.
- `shapes_item`: a map does not reuse the items that it finished with another value.
- `stays`: later runs of the conversation keep the value that a run has used.

Stored keys are hashes of the first two groups, and an item's key lists its values in the order
of this file. So moving a `shapes_item` setting past another makes finished items run again.
"""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Literal, Self

from traitlets import Bool, Enum, Float, Int, TraitError, Unicode
from traitlets.config import Config, Configurable

from ctx_magic.errors import AgentError

# For each setting that stays with a conversation: its value, and what was configured at the time.
Route = dict[str, tuple[Any, Any]]


class AgentSettings(Configurable):
    """Set a default with `%config AgentSettings.budget = 2`, or one cell's with `--budget 2`."""

    model = Unicode(
        "claude-opus-5-6",
        help="The model's name, or local, local:HF_REPO or local:PATH.gguf to run one on this "
        "machine. It stays with the conversation.",
    ).tag(config=True, shapes_answer=True, shapes_item=True, stays=True)
    base_url = Unicode(
        "", help="The endpoint, if not the SDK's own. It stays with the conversation."
    ).tag(config=True, shapes_item=True, stays=True)
    provider = Enum(
        ["anthropic", "bedrock", "vertex", "foundry", "openai"],
        "anthropic",
        help="The API through which the model is called. With base_url, openai stands for any "
        "OpenAI-compatible server. It stays with the conversation.",
    ).tag(config=True, stays=True)
    window = Int(
        0,
        min=0,
        help="The model's context window in tokens, if its server does not say. It stays with the "
        "conversation.",
    ).tag(config=True, stays=True)
    local_window = Int(
        16_384, min=6_000, help="The tokens of context that a local model keeps in each slot."
    ).tag(config=True)
    local_slots = Int(
        2, min=1, max=64, help="How many conversations a local model serves at once."
    ).tag(config=True)
    local_threads = Int(
        0, min=0, help="The CPU threads of a local model. With 0, llama.cpp chooses."
    ).tag(config=True)
    effort = Enum(
        ["default", "low", "medium", "high", "xhigh", "max"],
        "default",
        help="How hard the model thinks.",
    ).tag(config=True, shapes_answer=True, shapes_item=True)
    workspace = Unicode(
        "", help="The folder that the agent works in. By default, the current one."
    ).tag(config=True)
    tools = Unicode(
        "", help="Allow only tools with these prefixes, such as file_,python_. By default, all."
    ).tag(config=True, shapes_answer=True, shapes_item=True)
    approve = Enum(
        ["ask", "auto"], "ask", help="Whether code and commands wait for your approval."
    ).tag(config=True)
    budget = Float(5.0, min=0, help="The most dollars that one cell or call may spend.").tag(
        config=True
    )
    prices = Unicode(
        "",
        help="For a model with no list price: dollars per million tokens of input, output and, "
        "optionally, cache reads, such as 3,15,0.3.",
    ).tag(config=True, stays=True)
    max_turns = Int(100, min=1, help="The most replies that one agent may give in a cell.").tag(
        config=True
    )
    timeout = Float(
        600.0, min=0.01, help="The most seconds that one step of Python or shell may take."
    ).tag(config=True)
    recent_cells = Int(
        0, min=0, help="Send the code of this many recent cells. Mind passwords in them."
    ).tag(config=True, shapes_answer=True)
    plan = Enum(
        ["self", "planner", "none"], "self", help="Who keeps the plan that is recited to the model."
    ).tag(config=True, shapes_answer=True)
    worker_model = Unicode(
        "", help="The model for map workers and isolated sub-agents. By default, the same."
    ).tag(config=True, shapes_answer=True)
    audit = Int(
        0,
        min=0,
        help="With a worker model, have the main model redo a map's unsupported and failed items, "
        "and this many others.",
    ).tag(config=True, shapes_answer=True)
    batch = Bool(
        False, help="Send a map's requests as batches: half the price, and up to a day's wait."
    ).tag(config=True)
    evidence = Bool(
        True, help="Whether each field of a map over files or long texts needs a checked quotation."
    ).tag(config=True, shapes_answer=True)
    concurrency = Int(16, min=1, help="The most sub-agents that one agent runs at once.").tag(
        config=True
    )
    max_depth = Int(2, min=1, help="How many levels of sub-agents there may be.").tag(config=True)
    noise = Float(
        0.3, min=0, max=1, help="How often the wrapper of a tool result varies, from 0 to 1."
    ).tag(config=True, shapes_answer=True)
    seed = Int(0, help="The seed of the noise.").tag(
        config=True, shapes_answer=True, shapes_item=True
    )
    templates = Unicode(
        "", help="The wrappers that noise picks from, such as brackets,tags. By default, all."
    ).tag(config=True, shapes_answer=True)
    compaction = Enum(
        ["priced", "full"],
        "priced",
        help="Compact when it saves money, or only when the context is full.",
    ).tag(config=True, shapes_answer=True)
    errors = Enum(
        ["kept", "hidden"],
        "kept",
        help="Whether a failed result stays in the context once the model has seen it.",
    ).tag(config=True, shapes_answer=True)
    context_limit = Int(
        128_000, min=4_000, help="The most tokens in a prompt. Small models lower it."
    ).tag(config=True, shapes_answer=True)

    @classmethod
    def tagged(cls, tag: Literal["shapes_answer", "shapes_item", "stays"]) -> tuple[str, ...]:
        """Return the names of the settings that have this tag, in the order of their definition."""
        traits = cls.class_traits(**{tag: True})
        return tuple(name for name in vars(AgentSettings) if name in traits)

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.trait_names(config=True)}

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some values changed. A wrong name or value raises `AgentError`."""
        copy, values = type(self)(), self.as_dict()
        for name, value in (values | changes).items():
            if name not in values:
                raise AgentError(f"There is no setting {name!r}.{suggest(name, list(values))}")
            if isinstance(values[name], str) and isinstance(value, list | tuple):
                value = ",".join(value)
            try:
                if value != value:  # NaN would pass any range check.
                    raise TraitError
                setattr(copy, name, value.__fspath__() if hasattr(value, "__fspath__") else value)
            except TraitError:
                raise AgentError(f"{name} must be {_range(self, name)}, not {value!r}.") from None
        return copy


def resolve(
    configured: AgentSettings | Config | None,
    overrides: Mapping[str, Any],
    route: Route | None = None,
) -> AgentSettings:
    """Merge the sources of settings into a checked copy. Each of these overrules those before it.

    1. The defaults.
    2. `configured`: an agent's settings, or the `Config` that config files and `%config` fill.
    3. The conversation's `route`, apart from settings that have been configured anew since.
    4. `overrides`: a cell's flags, or a call's keywords.
    """
    base = configured if isinstance(configured, AgentSettings) else AgentSettings(config=configured)
    staying = {
        name: value
        for name, (value, was_configured) in (route or {}).items()
        if getattr(base, name) == was_configured
    }
    return base.replace(**{**staying, **overrides})


def route_of(used: Mapping[str, Any], configured: AgentSettings) -> Route:
    """Return the part of a run's settings that stays until the user configures another value."""
    names = AgentSettings.tagged("stays")
    return {name: (used[name], getattr(configured, name)) for name in names if name in used}


def _range(settings: AgentSettings, name: str) -> str:
    """Describe the values that a setting takes, such as "a whole number from 1 up"."""
    trait = settings.traits()[name]
    low, high = getattr(trait, "min", None), getattr(trait, "max", None)
    if low is None:
        return str(trait.info())
    top = "up" if high in (None, float("inf")) else f"to {high}"
    return f"{'a whole' if isinstance(trait, Int) else 'a'} number from {low} {top}"


def listed(setting: str) -> tuple[str, ...]:
    """Return the items of a setting that is separated by commas or spaces."""
    return tuple(setting.replace(",", " ").split())


def suggest(wrong: str, choices: list[str]) -> str:
    """Return a space and a sentence that offers the nearest choice, or else all the choices."""
    if near := get_close_matches(wrong, choices, n=1):
        return f" Did you mean {near[0]}?"
    return f" Choose from: {', '.join(choices)}."
