import secrets
import string

import pytest

from surecall.testing.harness import harness
from tests.activities.calls.payments import Payments
from tests.activities.calls.provider import Provider


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
async def payments(request, temporal_server, postgres_server, tmp_path_factory):
    """One worker on each database for a whole module. Tests keep apart by using their own `order`."""
    file = tmp_path_factory.mktemp("ledger") / "surecall.db"
    url = f"sqlite:///{file}" if request.param == "sqlite" else postgres_server.create_database()
    async with harness(temporal_server.address, url) as surecall:
        payments = Payments(surecall, Provider())
        async with payments.worker():
            yield payments
    assert surecall.gemini.rejections == []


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
