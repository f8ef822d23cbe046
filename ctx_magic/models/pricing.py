"""List prices, from the tables that ship with genai-prices."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from functools import lru_cache

import genai_prices

from ctx_magic.context.request import Prices
from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Usage

USUAL_RATIOS = Prices(input=1, output=5, read=0.1, write=1.25, write_1h=2)
REGIONAL = 1.1  # times the list price, for requests that are held to one region


@dataclass
class Tariff:
    """What one endpoint charges for one model."""

    model: str  # its name in the price list
    given: Prices | None = None  # the user's, for a model that is not in the list
    is_regional: bool = False

    def dollars(self, usage: Usage) -> float | None:
        if (listed := dollars(self.model, usage)) is not None:
            return listed * self._factor
        return self.given.of(usage) if self.given else None

    def prices(self, prompt: int) -> Prices:
        if (listed := prices(self.model, prompt)) is USUAL_RATIOS:
            return self.given or listed
        return Prices(*(price * self._factor for price in astuple(listed)))

    @property
    def _factor(self) -> float:
        return REGIONAL if self.is_regional else 1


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
def dollars(model: str, usage: Usage) -> float | None:
    """Return the list price of this usage, or None if the model's prices are unknown."""
    counts = genai_prices.Usage(
        input_tokens=usage.prompt,  # theirs includes cached tokens
        cache_read_tokens=usage.read or 0,
        cache_write_tokens=usage.written or 0,
        cache_write_1h_tokens=usage.written_1h,
        output_tokens=usage.output,
        web_searches=usage.searches,
    )
    try:
        return float(genai_prices.calc_price(counts, model, provider_id="anthropic").total_price)
    except LookupError:
        return None


def prices(model: str, prompt: int) -> Prices:
    """Return dollars per token for a prompt of about this size, since some models have tiers."""
    return _prices(model, prompt // 10_000 * 10_000 + 5_000)


@lru_cache
def _prices(model: str, size: int) -> Prices:
    usages = (
        Usage(uncached=size),
        Usage(uncached=size, output=size),
        Usage(read=size),
        Usage(written=size),
        Usage(written=size, written_1h=size),
    )
    plain, with_output, read, write, write_1h = ((dollars(model, u) or 0) / size for u in usages)
    return Prices(plain, with_output - plain, read, write, write_1h) if plain else USUAL_RATIOS
