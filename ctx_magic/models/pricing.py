"""List prices, from the tables that ship with genai-prices."""

from __future__ import annotations

import re
from dataclasses import astuple, dataclass, replace
from functools import lru_cache

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from ctx_magic.context.request import Prices
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Usage
from ctx_magic.models.capabilities import claude_name

USUAL_RATIOS = Prices(input=1, output=5, read=0.1, write=1.25, write_1h=2)
REGIONAL = 1.1  # times the list price, for requests that are held to one region
# The makers of models that nobody else can host, so that a gateway must be passing requests on.
MAKERS = {"openai": r"gpt-\d|o\d\b", "google": "gemini-", "anthropic": "claude-"}


@dataclass
class Tariff:
    """What one endpoint charges for one model."""

    model: str  # its name in the price list
    given: Prices | None = None  # the user's, for a model that is not in the list
    is_regional: bool = False
    seller: str = "anthropic"  # whose price list applies, or "" for nobody's
    charges_for_writes: bool = True  # whether caching costs extra, where the list does not say

    def dollars(self, usage: Usage) -> float | None:
        if (listed := dollars(self.model, usage, self.seller)) is not None:
            return listed * self._factor
        return self._unlisted(self.given).of(usage) if self.given else None

    def prices(self, prompt: int) -> Prices:
        if (listed := prices(self.model, prompt, self.seller)) is USUAL_RATIOS:
            return self._unlisted(self.given or listed)
        return Prices(*(price * self._factor for price in astuple(listed)))

    @property
    def is_listed(self) -> bool:
        return dollars(self.model, Usage(), self.seller) is not None

    @property
    def window(self) -> int | None:
        """The model's context window in tokens, if the price list has it."""
        if not self.is_listed:
            return None
        _, model = get_snapshot().find_provider_model(self.model, None, self.seller, None)
        return model.context_window

    def _unlisted(self, assumed: Prices) -> Prices:
        if self.charges_for_writes:
            return assumed
        return replace(assumed, write=assumed.input, write_1h=assumed.input)

    @property
    def _factor(self) -> float:
        return REGIONAL if self.is_regional else 1


def compatible_tariff(model: str, endpoint: str, given: str = "") -> Tariff:
    """Return the tariff of a model at an OpenAI-compatible endpoint.

    A service in the price list has its own prices. Any other server is taken to charge the maker's
    for a closed model. An open model there has no list price, since it may well be free.
    """
    model = model.removeprefix("models/")  # as Gemini lists its names
    try:
        seller = get_snapshot().find_provider(None, None, endpoint).id
    except LookupError:
        model = claude_name(model) or model.rpartition("/")[2]
        seller = next((maker for maker, names in MAKERS.items() if re.match(names, model)), "")
    return Tariff(model, parse(given), seller=seller, charges_for_writes=False)


def parse(setting: str) -> Prices | None:
    """Read the `prices` setting. A cache read costs as much as input, unless its price is given."""
    if not setting.strip():
        return None
    try:
        values = [float(part) / 1e6 for part in setting.split(",")]
    except ValueError:
        values = []
    if len(values) not in (2, 3) or not all(0 <= value < 1 for value in values):
        raise AgentError(
            "prices must be dollars per million tokens of input, output and, optionally, cache "
            f"reads, such as 3,15,0.3, not {setting!r}."
        )
    plain, output, read = [*values, values[0]][:3]
    return Prices(plain, output, read, plain * USUAL_RATIOS.write, plain * USUAL_RATIOS.write_1h)


@lru_cache
def dollars(model: str, usage: Usage, seller: str = "anthropic") -> float | None:
    """Return the list price of this usage, or None if the model's prices are unknown."""
    if not seller:
        return None
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,  # theirs includes cached tokens
        cache_read_tokens=usage.read or 0,
        cache_write_tokens=usage.written or 0,
        cache_write_1h_tokens=usage.written_1h,
        output_tokens=usage.output,
        web_searches=usage.searches,
    )
    try:
        return float(genai_prices.calc_price(counts, model, provider_id=seller).total_price)
    except LookupError:
        return None


def prices(model: str, prompt: int, seller: str = "anthropic") -> Prices:
    """Return dollars per token for a prompt of about this size, since some models have tiers."""
    return _prices(model, prompt // 10_000 * 10_000 + 5_000, seller)


@lru_cache
def _prices(model: str, size: int, seller: str) -> Prices:
    usages = (
        Usage(uncached=size),
        Usage(uncached=size, output=size),
        Usage(read=size),
        Usage(written=size),
        Usage(written=size, written_1h=size),
    )
    each = [(dollars(model, usage, seller) or 0) / size for usage in usages]
    plain, with_output, read, write, write_1h = each
    return Prices(plain, with_output - plain, read, write, write_1h) if plain else USUAL_RATIOS
