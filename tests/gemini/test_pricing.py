from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given
from hypothesis import strategies as st

from surecall.gemini import Usage
from surecall.gemini.pricing import cost, is_priced
from surecall.settings import Settings

GOOGLE = next(provider for provider in get_snapshot().providers if provider.id == "google")
MODELS = [model.id for model in GOOGLE.models if model.id.startswith("gemini") and is_priced(model.id)]
TOKENS = st.integers(0, 1_000_000) | st.sampled_from([128_000, 128_001, 200_000, 200_001])


@given(TOKENS, TOKENS, TOKENS, st.sampled_from([2026, 2027]))
def test_the_fast_sum_agrees_with_genai_prices(prompt, cached, output, year):
    cached, at = min(cached, prompt), datetime(year, 6, 1, tzinfo=UTC)
    usage = genai_prices.Usage(input_tokens=prompt, cache_read_tokens=cached, output_tokens=output)
    for model in MODELS:
        expected = genai_prices.calc_price(usage, model, provider_id="google", genai_request_timestamp=at)
        assert cost(model, Usage(prompt, cached, output), at) == expected.total_price


def test_a_dated_price_change_applies_from_its_day():
    days = datetime(2026, 12, 31, 23, tzinfo=UTC), datetime(2027, 1, 1, tzinfo=UTC)
    prices = [cost("models/gemini-3.8-flash", Usage(1_000_000), day) for day in days]
    assert prices == [Decimal("0.75"), Decimal("1.5")]


def test_an_unknown_model_is_not_free():
    assert cost("unheard-of", Usage(5, 0, 5)) is None
    assert not is_priced("unheard-of")
    assert Settings().model in MODELS
