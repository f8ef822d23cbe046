"""List prices, from the tables that ship with genai-prices."""

from __future__ import annotations

from functools import lru_cache

import genai_prices

from ctx_magic.context.request import Prices
from ctx_magic.journal.events import Usage

USUAL_RATIOS = Prices(input=1, output=5, read=0.1, write=1.25, write_1h=2)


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
