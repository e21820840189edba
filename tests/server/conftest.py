import pytest

from surecall.testing.harness import harness
from tests.helpers.bank import Bank
from tests.helpers.http_api import serving
from tests.server.service import Service, agent_of, respond


@pytest.fixture(scope="module")
async def service(temporal_server, tmp_path_factory):
    bank, url = Bank(), f"sqlite:///{tmp_path_factory.mktemp('service') / 'surecall.db'}"
    async with (
        harness(temporal_server.address, url) as surecall,
        surecall.worker([agent_of(bank, "support"), agent_of(bank, "backoffice")]),
        serving(surecall, "support", temporal_ui_url="http://temporal-ui:8080/") as api,
    ):
        surecall.gemini.responder = respond
        yield Service(surecall, bank, api)


@pytest.fixture
def api(service):
    return service.api
