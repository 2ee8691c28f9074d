"""Working out what a reply cost."""

import functools
import importlib.util
from collections.abc import Callable
from typing import NotRequired, TypedDict

from subagents._core.model import Reply

# A function that returns a reply's cost in US dollars, or None if that is unknown.
Tariff = Callable[[Reply], float | None]


class Prices(TypedDict):
    """US dollars for a million tokens. By default, cached tokens cost as much as other input."""

    input: float
    output: float
    cache_read: NotRequired[float]
    cache_write: NotRequired[float]


def given_tariff(prices: Prices) -> Tariff:
    """Return the tariff for a user's prices. Raises ValueError for a missing or unknown key."""
    if not {"input", "output"} <= set(prices) <= set(Prices.__annotations__):
        raise ValueError("prices needs input and output, and may have cache_read and cache_write.")
    return functools.partial(_cost, prices)


def _cost(prices: Prices, reply: Reply) -> float:
    fresh = reply.input_tokens - reply.cache_read_tokens - reply.cache_write_tokens
    return (
        max(fresh, 0) * prices["input"]
        + reply.cache_read_tokens * prices.get("cache_read", prices["input"])
        + reply.cache_write_tokens * prices.get("cache_write", prices["input"])
        + reply.output_tokens * prices["output"]
    ) / 1e6


def listed_tariff(name: str, url: str, maker: str) -> Tariff:
    """Return the tariff that genai-prices lists for this host, or else for the model's maker.

    Without that package or a listing, every cost is None. The first call is slow.
    """
    if importlib.util.find_spec("genai_prices") is None:
        return lambda reply: None
    from genai_prices import Usage, calc_price

    for where in ({"provider_api_url": url}, {"provider_id": maker}):
        try:
            listing = calc_price(Usage(), name, **where)  # type: ignore[call-overload]
            break
        except LookupError:
            continue
    else:
        return lambda reply: None

    def cost(reply: Reply) -> float | None:
        usage = Usage(
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cache_read_tokens=reply.cache_read_tokens,
            cache_write_tokens=reply.cache_write_tokens,
        )
        try:
            return float(listing.model.calc_price(usage, listing.provider).total_price)
        except ValueError:
            # The server's token counts are inconsistent with each other.
            return None

    return cost
