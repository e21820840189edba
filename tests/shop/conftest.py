import pytest

from activities import database
from activities.gateway.server import Gateway


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    with Gateway(tmp_path / "gateway.db") as gateway:
        monkeypatch.setenv("SHOP_GATEWAY_URL", gateway.url)
        yield gateway


@pytest.fixture
def shop(database_url, monkeypatch):
    """The seeded books, on each kind of database."""
    monkeypatch.setenv("SHOP_DATABASE_URL", database_url)
    database.set_up()
    yield
    database.engine().dispose()
