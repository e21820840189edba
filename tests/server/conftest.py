import pytest

from tests.helpers.bank import Bank
from tests.helpers.http_api import serving
from tests.server.service import Service, agent_of, respond


@pytest.fixture(scope="module")
async def service(open_surecall):
    bank = Bank()
    async with (
        open_surecall() as surecall,
        surecall.worker([agent_of(bank, "support"), agent_of(bank, "backoffice")]),
        serving(surecall, "support", temporal_ui_url="http://temporal-ui:8080/") as api,
    ):
        surecall.gemini.responder = respond
        yield Service(surecall, bank, api)


@pytest.fixture
def api(service):
    return service.api
