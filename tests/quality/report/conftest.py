import pytest

from surecall.testing.harness import harness
from tests.helpers.commands import CommandLine
from tests.quality.report.tenant import FlakyBank, Tenant


@pytest.fixture(scope="module")
async def served(request, temporal_server, tmp_path_factory):
    """SQLite, unless a test parametrises this with `postgresql`."""
    url = f"sqlite:///{tmp_path_factory.mktemp('measures') / 'surecall.db'}"
    if getattr(request, "param", None) == "postgresql":
        url = request.getfixturevalue("postgres_server").create_database()
    bank = FlakyBank()
    async with harness(temporal_server.address, url) as surecall, surecall.worker(bank.agent()):
        yield surecall, bank
    assert surecall.gemini.rejections == []


@pytest.fixture
def tenant(served):
    return Tenant(*served)


@pytest.fixture
def cli(tenant, monkeypatch, capsys):
    return CommandLine(monkeypatch, capsys, tenant.surecall.settings.database_url)
