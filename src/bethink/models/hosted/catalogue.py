"""Prices and windows, from the list that ships in the genai-prices package."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING

from bethink.core.model import Price, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, PriceCalculation, Provider

_MILLION = 1_000_000
_VENDORS = {"openai": "openai", "anthropic": "anthropic", "gemini": "google"}


@dataclass(frozen=True)
class Listing:
    provider: "Provider"
    model: "ModelInfo"

    @property
    def window(self) -> int | None:
        return self.model.context_window

    @cached_property
    def highest_price(self) -> Price:
        """In the top pricing tier, with every input token written to the cache."""
        read, written = (
            self._calculate(Usage(_MILLION, _MILLION, cache_write_tokens=n)) for n in (0, _MILLION)
        )
        return Price(float(max(read.input_price, written.input_price)), float(read.output_price))

    def cost(self, usage: Usage) -> float:
        return float(self._calculate(usage).total_price)

    def _calculate(self, usage: Usage) -> "PriceCalculation":
        import genai_prices

        cached = min(usage.cached_tokens, usage.input_tokens)
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=cached,
            cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
        )
        return self.model.calc_price(counts, self.provider)


@cache
def find(provider: str, model: str, address: str) -> Listing | None:
    """A known reseller's own price. Any other address is taken for a proxy to the vendor."""
    if provider not in _VENDORS:
        return None

    from genai_prices.data_snapshot import get_snapshot

    listed = get_snapshot()
    seller = listed.find_provider(None, _VENDORS[provider], None)
    with suppress(LookupError):
        seller = listed.find_provider(None, None, address) if address else seller
    with suppress(LookupError):
        return Listing(*listed.find_provider_model(model, seller, None, None))
    return None
