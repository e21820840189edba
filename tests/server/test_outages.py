"""What callers and probes see while a part is down, and `surecall serve` as a process."""

import asyncio
import re
import signal
import threading

import httpx2
import pytest

from surecall.devserver.processes import free_port
from surecall.server import create_app, health
from surecall.settings import Settings
from surecall.testing import PostgresServer, held
from surecall.testing.harness import harness
from tests.helpers.bank import Bank
from tests.helpers.commands import Running, run_command
from tests.helpers.http_api import (
    SECRET,
    Api,
    bearer,
    frames,
    hosting,
    new_key,
    new_path,
    problem,
    serving,
    settings_of,
)
from tests.helpers.waiting import until


@pytest.fixture(autouse=True)
def _fresh_probes(monkeypatch):
    monkeypatch.setattr(health, "FRESH_SECONDS", 0)


async def test_it_starts_before_temporal_and_keeps_addresses_to_its_log(
    service, temporal_server, monkeypatch, caplog
):
    port = str(free_port())
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{port}")
    async with hosting(create_app("support", settings=settings_of(service.surecall))) as api:
        assert (await api.http.get("/healthz")).json() == {"status": "ok"}
        for response in await asyncio.gather(api.http.get("/readyz"), api.say(new_path(), "Hello")):
            assert (problem(response), response.headers["Retry-After"]) == (
                (503, "temporal_unavailable"),
                "5",
            )
            assert port in caplog.text and not re.search(f"{port}|TEMPORAL_", response.text)
        monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
        assert (await api.http.get("/readyz")).json() == {"status": "ok"}
        assert (await api.say(new_path(), "Hello")).json()["text"] == "Done."


@pytest.mark.parametrize(
    ("namespace", "code", "remedy"),
    [
        ("default", "bad_configuration", "surecall db upgrade"),
        ("missing", "temporal_unavailable", "TEMPORAL_"),
    ],
)
async def test_it_is_not_ready_without_its_tables_or_namespace(
    temporal_server, tmp_path, monkeypatch, caplog, namespace, code, remedy
):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", namespace)
    settings = Settings(jwt_secret=SECRET, database_url=f"sqlite:///{tmp_path / 'empty.db'}")
    async with hosting(create_app("support", settings=settings)) as api:
        response = await api.http.get("/readyz")
    assert problem(response) == (503, code)
    assert remedy in caplog.text and remedy not in response.text


async def test_the_first_requests_after_a_restart_of_postgresql_succeed(temporal_server, tmp_path_factory):
    path, staff = new_path(), bearer(operator=True)
    with PostgresServer(tmp_path_factory.mktemp("restarted")) as postgres:
        async with (
            harness(temporal_server.address, postgres.create_database()) as surecall,
            serving(surecall, "support") as api,
        ):
            surecall.gemini.script("Hello.")
            async with surecall.worker(Bank().agent()):
                await api.say(path, "Hello", {"Idempotency-Key": "m1"})
            await api.http.get(path)
            await asyncio.to_thread(postgres.restart)
            assert (
                await api.http.post(f"{path}/messages/m1/feedback", json={"right": True})
            ).status_code == 200
            await asyncio.to_thread(postgres.restart)
            first = (await api.http.get("/v1/operator/audit?limit=1", headers=staff)).json()
            rest = (
                await api.http.get("/v1/operator/audit", params={"cursor": first["next"]}, headers=staff)
            ).json()
            assert [it["event"] for it in first["items"] + rest["items"]] == [
                "message",
                "model",
                "turn",
                "feedback",
            ]
            for url, count in (("/v1/conversations", 1), ("/v1/operator/writes", 0)):
                assert len((await api.http.get(url, headers=staff)).json()["items"]) == count

            await asyncio.to_thread(postgres.stop)
            for url in (path, "/readyz"):
                down = await api.http.get(url)
                assert problem(down) == (503, "database_unavailable") and "127.0.0.1" not in down.text


async def test_a_turn_that_outlasts_the_drain_is_answered_by_the_next_server(service, api):
    path, key, release = new_path(), new_key(), threading.Event()
    asked = service.surecall.gemini.request_count
    service.surecall.gemini.script(held(release, "At last."))
    async with serving(service.surecall, "support", drain_seconds=0.1) as leaving:
        saying = asyncio.create_task(api.say(leaving.url + path, "Hello", key))
        await until(lambda: service.surecall.gemini.request_count > asked)
    assert (await saying).status_code == 202
    release.set()
    assert (await api.say(path, "Hello", key)).json()["text"] == "At last."


async def test_serve_finishes_requests_ends_streams_and_logs_no_token(service, temporal_server, tmp_path):
    (tmp_path / "two.py").write_text(
        "from surecall import Agent\n"
        "agents = [Agent(name, instructions='Help.') for name in ('support', 'backoffice')]"
    )
    env = {
        "TEMPORAL_ADDRESS": temporal_server.address,
        "SURECALL_DATABASE_URL": service.surecall.settings.database_url,
        "SURECALL_TASK_QUEUE": service.surecall.settings.task_queue,
        "SURECALL_JWT_SECRET": SECRET,
        "SURECALL_JWT_AUDIENCE": "surecall",
        "SURECALL_HTTP_WAIT_SECONDS": "120",
    }
    with Running("serve", "two:agents", "--agent", "support", "--port", 0, cwd=tmp_path, env=env) as server:
        signed = await asyncio.to_thread(
            run_command, "token", "--tenant", "acme", "--user", "u1", "--operator", env=env
        )
        await asyncio.to_thread(server.expect, "/console/")
        url, token = re.search(r"at (http://\S+),", server.output)[1], signed.stdout.strip()
        async with httpx2.AsyncClient(
            base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120
        ) as http:
            api, release = Api(url, http), threading.Event()
            me = (await http.get("/v1/me", params={"access_token": token})).json()
            assert (me["agents"], me["operator"]) == (["support"], True)
            path, _, card = await service.card(api)
            asked = service.surecall.gemini.request_count
            service.surecall.gemini.script(held(release, "Refunded."))
            deciding = asyncio.create_task(api.decide(path, card))
            await until(lambda: service.surecall.gemini.request_count > asked)
            async with http.stream("GET", f"{path}/events") as following:
                server.send_signal(signal.SIGTERM)
                assert [event async for event in frames(following)][-1]["code"] == "stopping"
            release.set()
            assert (await deciding).json()["text"] == "Refunded."
        assert await asyncio.to_thread(server.process.wait, 120) == 0
    assert "decide 200" in server.output
    assert not any(secret in server.output for secret in (token.split(".")[2], card, SECRET, "Traceback"))
