"""What a call cost in US dollars, from the price list that ships with genai-prices."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, calc_unit_price

from surecall.gemini.exchange import Usage

MILLION = 1_000_000


def is_priced(model: str) -> bool:
    return cost(model, Usage()) is not None


def cost(model_version: str, usage: Usage, at: datetime | None = None) -> Decimal | None:
    """The price in force `at` (by default, now), or None for a model that the list does not know."""
    model = _find(model_version)
    if model is None:
        return None
    # `calc_price` validates the model's price units on every call, which costs far more than the sum.
    prices = model.get_prices(at or datetime.now(UTC))
    if prices.input_mtok is None or prices.output_mtok is None:
        return None
    prompt = usage.input_tokens
    cached = 0 if prices.cache_read_mtok is None else min(usage.cached_tokens, prompt)
    # Cached audio counts at the price of the cache.
    audio = 0 if prices.input_audio_mtok is None else min(usage.audio_tokens, prompt - cached)
    return (
        calc_unit_price(prices.input_mtok, prompt - cached - audio, prompt, MILLION)
        + calc_unit_price(prices.input_audio_mtok, audio, prompt, MILLION)
        + calc_unit_price(prices.web_searches_kcount, usage.searches, prompt, 1_000)
        + calc_unit_price(prices.cache_read_mtok, cached, prompt, MILLION)
        + calc_unit_price(prices.output_mtok, usage.output_tokens, prompt, MILLION)
    )


@lru_cache(maxsize=256)
def _find(model: str) -> ModelInfo | None:
    try:
        return get_snapshot().find_provider_model(model.rpartition("/")[2], None, "google", None)[1]
    except LookupError:
        return None
