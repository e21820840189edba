"""The scripted model must not ask again for what it was told is paid, or it causes the duplicate itself."""

import pytest

from surecall.api.messages import Write
from surecall.rules import endings, wire
from tests.chaos.model import _known_as_paid


@pytest.mark.parametrize("ok", [True, False])
def test_it_reads_the_news_that_comes_with_any_result(ok):
    asked = {"functionCall": {"id": "c1", "name": "ask_relay", "args": {}}}
    answered = {"parts": [{"functionResponse": {"id": "c1", "name": "ask_relay", "response": {"ok": ok}}}]}
    paid = Write(tool="refund", key="k1", state="succeeded", summary="Refund 5.04 for ORD_U1_2?")
    with_news = wire.with_note(answered, endings.news_for_model(paid))
    assert "ORD_U1_2" not in _known_as_paid([asked, *answered["parts"]])
    assert "ORD_U1_2" in _known_as_paid([asked, *with_news["parts"]])
