import secrets
import string
from datetime import timedelta

import pytest

from surecall.store.database import Tx
from tests.activities.calls.payments import Payments
from tests.activities.calls.provider import Provider
from tests.activities.calls.treasury import Bank, Treasury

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


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
async def _bank_on_a_worker(request, open_surecall):
    bank = Bank()
    async with open_surecall(request.param) as surecall, surecall.worker(bank.agent(), sweep_seconds=10**9):
        yield surecall, bank


@pytest.fixture
def treasury(_bank_on_a_worker):
    return Treasury(*_bank_on_a_worker)


@pytest.fixture
def skip_time(monkeypatch):
    """Moves the database's clock, by which every deadline and window is judged."""
    real, skipped = Tx.now, []
    monkeypatch.setattr(Tx, "now", lambda tx: real(tx) + sum(skipped, timedelta()))
    return skipped.append
