"""Real servers, fresh databases, and an environment that does not depend on the developer's."""

import gc
import os
import shutil
import ssl
import sys
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings

from surecall import testing
from surecall.testing import TemporalServer
from surecall.testing.fixture import SurecallFixture
from surecall.testing.harness import harness
from tests.helpers.database import migrated
from tests.helpers.installing import install_wheel
from tests.helpers.pooler import PooledPostgres, on_port

settings.register_profile(
    "surecall", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("surecall")

GEMINI_SETTINGS = ("GEMINI_", "GOOGLE_")
SETTINGS = ("SURECALL_", "TEMPORAL_", "SHOP_", *GEMINI_SETTINGS)
# A group for each process. The second shares a built wheel, and the last two mostly wait.
LONGEST = (
    ("tests/chaos/test_faults.py",),
    ("tests/manual/test_quickstart.py", "tests/test_wheel.py"),
    ("tests/chaos/test_workers.py", "tests/deploy/test_services.py"),
    ("tests/workflows/test_bad_input.py", "tests/client/streaming/test_kills.py", "tests/cli/dev/"),
)
CREDENTIALS = pytest.StashKey[dict[str, str]]()


def pytest_addoption(parser):
    parser.addoption(
        "--pgbouncer",
        action="store_true",
        help="reach every PostgreSQL through PgBouncer in transaction mode",
    )
    parser.addoption(
        "--whole-corpus",
        action="store_true",
        help="run only the tests that read third-party data, on all of it in place of a sample",
    )


def pytest_configure(config):
    if config.getoption("pgbouncer"):
        testing.PostgresServer = PooledPostgres  # Before the tests that start their own import it.
    if config.getoption("dist", "no") != "no" and not hasattr(config, "workerinput"):
        return  # The xdist controller runs no tests, and its workers must inherit the credentials.
    own = [name for name in os.environ if name.startswith(SETTINGS) and name != "SURECALL_CORPUS"]
    removed = {name: os.environ.pop(name) for name in own}
    config.stash[CREDENTIALS] = {name: removed[name] for name in own if name.startswith(GEMINI_SETTINGS)}
    os.environ["TEMPORAL_CONFIG_FILE"] = os.devnull  # Or Temporal reads a profile from the home folder.
    # Python and the servers written in Go would spend a part of their time collecting garbage.
    gc.set_threshold(50_000)
    os.environ.setdefault("GOGC", "400")
    # With a thread for each core, a Temporal server spends a fifth of its CPU on looking for work.
    os.environ.setdefault("GOMAXPROCS", "1")
    if sys.dont_write_bytecode:  # Or each child process would spend seconds compiling the same libraries.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(config.rootpath / ".pytest_cache/bytecode")
    # Each HTTP client would load all certificates anew, though the tests' servers speak plain HTTP.
    ssl.create_default_context = cache(ssl.create_default_context)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("whole_corpus"):
        config.hook.pytest_deselected(items=[it for it in items if "corpus" not in it.fixturenames])
        items[:] = [it for it in items if "corpus" in it.fixturenames]
    if hasattr(config, "workerinput"):
        _start_with_the_longest(items, config.workerinput["workercount"])


def _start_with_the_longest(items, processes):
    """Each process starts on an equal share. With long tests at its head, none is left for the end."""
    groups = [[it for it in items if it.nodeid.startswith(paths)] for paths in LONGEST]
    total, start = len(items), 0
    items[:] = [it for it in items if not any(it in group for group in groups)]
    for number in range(processes):
        items[start:start] = [it for group in groups[number::processes] for it in group]
        start += (total - start) // (processes - number)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all modules and tests.


@pytest.fixture(autouse=True)
def _credentials_for_live_tests(request):
    if request.node.get_closest_marker("live"):
        credentials = request.config.stash[CREDENTIALS]
        if not (credentials.get("GEMINI_API_KEY") or credentials.get("GOOGLE_API_KEY")):
            pytest.skip("talks to the real Gemini service; set GEMINI_API_KEY to run it")
        for name, value in credentials.items():
            request.getfixturevalue("monkeypatch").setenv(name, value)


@pytest.fixture(scope="session")
def temporal_server():
    with TemporalServer(exact_timers=True) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    with testing.PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def _migrated_sqlite(tmp_path_factory):
    file = tmp_path_factory.mktemp("migrated") / "surecall.db"
    with migrated(f"sqlite:///{file}"):
        return file


@pytest.fixture(scope="session")
def _migrated_postgresql(postgres_server):
    # Past any pooler, since PostgreSQL copies only a database that nobody is connected to.
    url = on_port(postgres_server.create_database(), postgres_server.port)
    with migrated(url):
        return sa.make_url(url).database


def _migrated_copy(request, kind, file):
    """Copying is quicker than migrating a database for each test. Only SQLite uses `file`."""
    template = request.getfixturevalue(f"_migrated_{kind}")
    if kind == "sqlite":
        return f"sqlite:///{shutil.copy(template, file)}"
    return request.getfixturevalue("postgres_server").create_database(template)


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """A fresh database of each kind. It has no tables, unless the `surecall` fixture is to run on it."""
    if "surecall" in request.fixturenames:
        return _migrated_copy(request, request.param, tmp_path / "test.db")
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'test.db'}"
    return request.getfixturevalue("postgres_server").create_database()


@pytest.fixture(scope="session")
def open_surecall(request, temporal_server, tmp_path_factory):
    """Opens what the `surecall` fixture gives, for a fixture that a whole module shares."""

    @asynccontextmanager
    async def open_surecall(kind="sqlite", **settings):
        url = _migrated_copy(request, kind, tmp_path_factory.mktemp("shared") / "surecall.db")
        async with harness(temporal_server.address, url, **settings) as plain:
            yield SurecallFixture(plain)
        assert plain.gemini.rejections == [], "Gemini would have refused a request"

    return open_surecall


@pytest.fixture(scope="session")
def _surecall_temporal(temporal_server):
    """The public `surecall` fixture runs on this suite's server."""
    return temporal_server.address, {}


@pytest.fixture
def _surecall_database(request, tmp_path):
    """It runs on SQLite, or on each database in a test that uses `database_url`."""
    if "database_url" in request.fixturenames:
        return request.getfixturevalue("database_url")
    return _migrated_copy(request, "sqlite", tmp_path / "surecall.db")


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return install_wheel(tmp_path_factory.mktemp("installed"))


@pytest.fixture(scope="session")
def corpus(pytestconfig):
    """The folder of third-party recordings and schemas, which are not part of this repository."""
    if not (folder := os.environ.get("SURECALL_CORPUS")):
        give_up = pytest.fail if pytestconfig.getoption("whole_corpus") else pytest.skip
        give_up("needs third-party test data; set SURECALL_CORPUS to its folder")
    if not Path(folder).is_dir() or not any(Path(folder).iterdir()):
        pytest.fail(f"SURECALL_CORPUS is {folder}, which is missing or empty")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def sampled(pytestconfig):
    """Picks a fixed sample of a corpus: one item in `every`, and those to `keep`. `make corpus` takes all."""

    def sampled(items, every, keep=lambda item: False):
        step = 1 if pytestconfig.getoption("whole_corpus") else every
        return [item for number, item in enumerate(items) if number % step == 0 or keep(item)]

    return sampled
