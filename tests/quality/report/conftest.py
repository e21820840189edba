import pytest

from surecall.testing.harness import harness
from tests.helpers.voucher_bank import CommandLine
from tests.quality.report.tenant import Books, Desk


@pytest.fixture(scope="module")
async def served(request, temporal_server, tmp_path_factory):
    """SQLite, unless a test parametrises this with `postgresql`."""
    url = f"sqlite:///{tmp_path_factory.mktemp('measures') / 'surecall.db'}"
    if getattr(request, "param", None) == "postgresql":
        url = request.getfixturevalue("postgres_server").create_database()
    books = Books()
    async with harness(temporal_server.address, url) as rig, rig.worker(books.agent()):
        yield rig, books
    assert rig.gemini.rejections == []


@pytest.fixture
def desk(served):
    return Desk(*served)


@pytest.fixture
def surecall(desk, monkeypatch, capsys):
    return CommandLine(monkeypatch, capsys, desk.rig.settings.database_url)
