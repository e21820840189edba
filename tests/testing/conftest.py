import pytest

from surecall.testing.fixture import opened


@pytest.fixture
def surecall(temporal_server, tmp_path):
    """What the plugin's fixture gives, on this suite's server and without its checks at teardown."""
    with opened(f"sqlite:///{tmp_path / 'surecall.db'}", temporal_server.address, {}) as fixture:
        yield fixture
