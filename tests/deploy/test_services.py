"""The Compose file's services without Docker, on real PostgreSQL and Temporal and the Gemini stand-in."""

import shutil
import subprocess
from contextlib import ExitStack
from functools import partial
from graphlib import TopologicalSorter

import httpx2
import pytest
import sqlalchemy as sa

from surecall.devserver.binaries import temporal_binary
from surecall.devserver.processes import free_port
from surecall.testing import GeminiStandIn
from tests.deploy.compose import ROOT, Deployment
from tests.deploy.native import Native
from tests.helpers.waiting import wait_for
from worker import demo

AWKWARD = "p@ss/w:rd?#%41&=+$x"
JOBS = ("databases", "migrate", "temporal-namespace")


@pytest.fixture
def native(tmp_path, postgres_server, temporal_server):
    deployment = Deployment(tmp_path / "deployment")
    deployment.make_env()
    for package in ("activities", "workflows", "worker"):
        shutil.copytree(ROOT / package, tmp_path / "app" / package)
    with GeminiStandIn(demo.respond) as gemini:
        deployment.set(
            POSTGRES_PASSWORD=sa.make_url(postgres_server.url()).password,
            **{
                f"{role}_DATABASE_PASSWORD": f'{role} "{AWKWARD}' for role in ("MIGRATOR", "SURECALL", "SHOP")
            },
            **gemini.environment,
        )
        ports = {
            5432: postgres_server.port,
            7233: temporal_server.port,
        }
        ports |= {port: free_port() for port in (8000, 8787, 8788)}
        yield Native(deployment.services(), ports, tmp_path)
    assert gemini.rejections == gemini.errors == []


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def up(native, stack):
    """In the file's order. The test's own servers are its `postgres` and `temporal`."""
    running = {}
    order = TopologicalSorter({name: it.get("depends_on", ()) for name, it in native.services.items()})
    for name in order.static_order():
        if name in JOBS:
            succeeded(native.run(name))
        elif "build" in native.services[name]:
            assert not native.is_healthy(name)
            replicas = range(1, native.services[name].get("deploy", {}).get("replicas", 1) + 1)
            running[name] = [stack.enter_context(native.start(name, number)) for number in replicas]
            for replica, child in zip(replicas, running[name], strict=True):
                child.wait_until(partial(is_up, native, name, replica, child), name)
    return running


def is_up(native, name, replica, child):
    # Each says when it serves. Until then, one health check after another would keep a core busy.
    if not native.log(name, replica).read_text():
        return False
    if name == "worker":  # Here workers share a host name, so one would pass the other's health check.
        pollers = native.exec(name, temporal_binary(), "task-queue", "describe", "--task-queue=surecall")
        if f" {child.pid}@" not in pollers.stdout:
            return False
    return native.is_healthy(name)


@pytest.mark.timeout(600)  # It starts many programs, one after another.
def test_a_refund_over_http_is_paid_once_across_a_second_up_and_a_stopped_worker(native):
    with ExitStack() as stack:
        assert native.is_healthy("postgres")
        running = up(native, stack)
        token = succeeded(native.exec("api", "surecall", "token", "--tenant", "acme", "--user", "u1"))
        http = stack.enter_context(
            httpx2.Client(base_url=native.local("http://api:8000"), timeout=60, trust_env=False)
        )

        def post(path, key, **body):
            headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
            url = f"/v1/agents/support/conversations/deployed/{path}"
            while (response := http.post(url, json=body, headers=headers)).status_code == 202:
                pass
            assert response.status_code == 200, response.text
            return response.json()

        def paid():
            return http.get(native.local("http://gateway:8787/payments")).json()["payments"]

        assert http.get("/console/").status_code == 200
        assert http.get("/v1/me").status_code == 401
        [card] = post("messages", "m1", text="Refund 10 for ORD_123")["confirmations"]
        assert paid() == []

        for job in JOBS:
            succeeded(native.run(job))
        first, second = running["worker"]
        assert first.stop(grace=75) == 0
        turn, again = (post(f"confirmations/{card['id']}", "d1", approve=True) for _ in range(2))

        [payment] = paid()
        assert (
            turn["text"]
            == again["text"]
            == f"I have refunded $10.00 for ORD_123. Your receipt is {payment['id']}."
        )

        # Only a webhook can tell of a return: nothing polls a payout that has arrived.
        [card] = post("messages", "m2", text="Pay 6 for ORD_125 into my savings")["confirmations"]
        [payout] = post(f"confirmations/{card['id']}", "d2", approve=True)["writes"]
        assert payout["state"] == "pending"
        wait_for(lambda: paid()[1]["status"] == "returned", paid)
        show = partial(native.exec, "api", "surecall", "ledger", "show", payout["key"], "--json")
        wait_for(
            lambda: "The account is closed." in show().stdout, lambda: native.log("gateway", 1).read_text()
        )

        others = (*running["api"], second, *running["gateway"], *running["receiver"])
        assert [child.stop(grace=75) for child in others] == [0, 0, 0, 0]

    assert_each_role_is_confined(native)
    # A container's root is read-only.
    assert {path.name for path in (native.folder / "app").iterdir()} == {"activities", "workflows", "worker"}
    assert not (native.folder / "home").exists()


def assert_each_role_is_confined(native):
    def as_api(database, statement):
        psql = f'psql --dbname="${{SURECALL_DATABASE_URL%/*}}/{database}" --command="$0"'
        return native.exec("api", "sh", "-c", psql, statement)

    succeeded(as_api("surecall", "SELECT 1 FROM surecall_journal"))
    assert "must be owner" in as_api("surecall", "ALTER TABLE surecall_journal DISABLE TRIGGER USER").stderr
    for database in ("shop", "temporal", "temporal_visibility"):
        assert "permission denied for database" in as_api(database, "SELECT 1").stderr


@pytest.mark.parametrize("password", ['a"b', "a\\b", "a b"])
def test_the_schema_job_refuses_a_password_that_temporal_would_misread(password, tmp_path):
    deployment = Deployment(tmp_path)
    deployment.make_env()
    deployment.set(GEMINI_API_KEY="", TEMPORAL_DATABASE_PASSWORD=password)
    job = deployment.services()["temporal-schema"]
    done = subprocess.run([*job["entrypoint"], *job["command"]], env=job["environment"], capture_output=True)
    assert (done.returncode, b"Change TEMPORAL_DATABASE_PASSWORD" in done.stderr) == (1, True)
