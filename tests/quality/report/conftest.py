import pytest

from tests.helpers.commands import CommandLine
from tests.quality.report.tenant import FlakyBank, Tenant


@pytest.fixture(scope="module")
async def served(request, open_surecall):
    """SQLite, unless a test parametrises this with `postgresql`."""
    bank = FlakyBank()
    async with open_surecall(getattr(request, "param", "sqlite")) as surecall, surecall.worker(bank.agent()):
        yield surecall, bank


@pytest.fixture
def tenant(served):
    return Tenant(*served)


@pytest.fixture
def cli(tenant, monkeypatch, capsys):
    return CommandLine(monkeypatch, capsys, tenant.surecall.settings.database_url)
