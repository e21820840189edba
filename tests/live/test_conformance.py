"""The report of `make live`, against the stand-in."""

import pytest

from surecall.devserver.standin import GeminiStandIn, call, faults
from tests.live import conformance


def respond(request):
    return call("get_order", order_id="A1") if request.mode == "ANY" else "It has shipped."


@pytest.mark.parametrize(
    ("options", "script", "status", "summary", "sent"),
    [
        ({}, [], 0, "16 held, 0 did not, 0 not checked.", 16),
        ({}, [faults.rate_limited(0.01)], 0, "16 held, 0 did not, 0 not checked.", 17),
        ({"bind_signatures": False}, [], 1, "DID NOT HOLD Other instructions void it", 16),
        ({}, [faults.daily_quota()], 2, "0 held, 0 did not, 16 not checked.", 1),
    ],
    ids=["as assumed", "after a rate limit", "a laxer service", "no quota left"],
)
async def test_the_report_says_which_assumptions_held(
    monkeypatch, capsys, options, script, status, summary, sent
):
    with GeminiStandIn(respond, **options) as gemini:
        for name, value in gemini.environment.items():
            monkeypatch.setenv(name, value)
        gemini.script(*script)
        assert await conformance.main() == status
    assert summary in capsys.readouterr().out
    assert gemini.request_count + len(gemini.rejections) == sent


async def test_without_a_key_it_says_how_to_set_one(capsys):
    assert await conformance.main() == 2
    assert "GEMINI_API_KEY" in capsys.readouterr().err
