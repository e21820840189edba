import pytest

from surecall.testing.harness import harness
from tests.helpers.bank import Bank
from tests.helpers.http_api import serving
from tests.server.service import Desk, agent_of, respond


@pytest.fixture(scope="module")
async def desk(temporal_server, tmp_path_factory):
    bank, url = Bank(), f"sqlite:///{tmp_path_factory.mktemp('desk') / 'surecall.db'}"
    async with (
        harness(temporal_server.address, url) as rig,
        rig.worker([agent_of(bank, "support"), agent_of(bank, "backoffice")]),
        serving(rig, "support", temporal_ui_url="http://temporal-ui:8080/") as api,
    ):
        rig.gemini.responder = respond
        yield Desk(rig, bank, api)


@pytest.fixture
def api(desk):
    return desk.api
