"""How calls, writes and decisions ended."""

import pytest

from surecall import ConfirmationRefused


def code_of(response):
    return "OK" if response["ok"] else response["error"]["code"]


def codes(request):
    """Of each result in a request to Gemini."""
    return [code_of(response) for _, response in request.results]


def states(turn):
    return [write.state for write in turn.writes]


async def refused(deciding):
    with pytest.raises(ConfirmationRefused) as raised:
        await deciding
    return raised.value
