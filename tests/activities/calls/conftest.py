import secrets
import string

import pytest

from tests.activities.calls.payments import Payments
from tests.activities.calls.provider import Provider

# Each is reset, not made anew, so that its agent is declared once.
SHARED, IDLE = Provider(), Provider()


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
async def payments(request, open_surecall):
    """One worker on each database for a whole module. Tests keep apart by using their own `order`."""
    SHARED.__init__()
    async with open_surecall(request.param) as surecall:
        payments = Payments(surecall, SHARED)
        async with payments.worker():
            yield payments


@pytest.fixture
def provider(payments):
    return payments.provider


@pytest.fixture
def idle_payments(surecall):
    """For tests that start and stop workers themselves."""
    IDLE.__init__()
    return Payments(surecall, IDLE)


@pytest.fixture
def order():
    return "".join(secrets.choice(string.ascii_uppercase) for _ in range(8))
