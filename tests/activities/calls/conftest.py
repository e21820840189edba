import secrets
import string

import pytest

from surecall.testing.harness import harness
from tests.activities.calls.payments import Desk
from tests.activities.calls.provider import World


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
async def desk(request, temporal_server, postgres_server, tmp_path_factory):
    """One worker on each database for a whole module. Tests keep apart by using their own `order`."""
    file = tmp_path_factory.mktemp("ledger") / "surecall.db"
    url = f"sqlite:///{file}" if request.param == "sqlite" else postgres_server.create_database()
    async with harness(temporal_server.address, url) as rig:
        desk = Desk(rig, World())
        async with desk.worker():
            yield desk
    assert rig.gemini.rejections == []


@pytest.fixture
def world(desk):
    return desk.world


@pytest.fixture
def idle_desk(rig):
    """For tests that start and stop workers themselves."""
    return Desk(rig, World())


@pytest.fixture
def order():
    return "".join(secrets.choice(string.ascii_uppercase) for _ in range(8))
