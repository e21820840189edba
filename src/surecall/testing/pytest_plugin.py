"""The `surecall` fixture. Pytest loads this in every project, so the real work is imported on first use."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from surecall.testing.fixture import SurecallFixture

_OPTIONS = {
    "surecall_database_url": "a PostgreSQL database in which each test gets a schema (default: SQLite)",
    "surecall_temporal_address": "a Temporal server to use, as host:port (default: start one)",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    for name, purpose in _OPTIONS.items():
        parser.getgroup("surecall").addoption(f"--{name.replace('_', '-')}", help=purpose)
        parser.addini(name, purpose)


def _option(config: pytest.Config, name: str) -> str:
    return str(config.getoption(name) or config.getini(name))


@pytest.fixture(scope="session")
def _surecall_temporal(pytestconfig: pytest.Config) -> Iterator[tuple[str, dict[str, Any]]]:
    if address := _option(pytestconfig, "surecall_temporal_address"):
        yield address, {}
        return
    from surecall.devserver.temporal import NAMESPACE, TemporalServer

    with TemporalServer(exact_timers=True) as server:
        # The developer's TEMPORAL_* settings are for some other server.
        yield server.address, {"namespace": NAMESPACE, "api_key": None, "tls": False}


@pytest.fixture
def _surecall_database(pytestconfig: pytest.Config, tmp_path: Path) -> Iterator[str]:
    from surecall.testing.fixture import fresh_database

    with fresh_database(_option(pytestconfig, "surecall_database_url"), tmp_path) as url:
        yield url


@pytest.fixture
def surecall(
    _surecall_temporal: tuple[str, dict[str, Any]], _surecall_database: str
) -> Iterator["SurecallFixture"]:
    """Real Temporal, a fresh database and a scripted stand-in for Gemini, on which to run your agent."""
    from surecall.testing.fixture import opened

    with opened(_surecall_database, *_surecall_temporal) as fixture:
        yield fixture
    if problems := fixture.problems():
        pytest.fail("\n".join(problems), pytrace=False)
