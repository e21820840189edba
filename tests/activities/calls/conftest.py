import secrets
import string

import pytest

from tests.activities.calls.payments import Payments
from tests.activities.calls.provider import Provider


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
async def payments(request, open_surecall):
    """One worker on each database for a whole module. Tests keep apart by using their own `order`."""
    async with open_surecall(request.param) as surecall:
        payments = Payments(surecall, Provider())
        async with payments.worker():
            yield payments


@pytest.fixture
def provider(payments):
    return payments.provider


@pytest.fixture
def idle_payments(surecall):
    """For tests that start and stop workers themselves."""
    return Payments(surecall, Provider())


@pytest.fixture
def order():
    return "".join(secrets.choice(string.ascii_uppercase) for _ in range(8))
