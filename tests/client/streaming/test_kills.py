"""Real processes, ended with SIGKILL in the middle of one answer."""

import os
import threading
from contextlib import ExitStack, aclosing

import httpx2
import pytest
from pydantic import TypeAdapter

from surecall.devserver.processes import free_port
from surecall.devserver.standin import call, pause
from surecall.events import Event
from tests.client.streaming.served import agent
from tests.helpers.commands import Running
from tests.helpers.database import on_postgresql
from tests.helpers.http_api import SECRET, SSE, bearer, frames, new_path
from tests.helpers.paths import ROOT
from tests.helpers.streams import drained, on_show, outline, through_turns, up_to
from tests.helpers.waiting import until

EVENT = TypeAdapter(Event)


@pytest.fixture
def start(surecall, temporal_server, tmp_path):
    environment = {
        **os.environ,
        **surecall.gemini.environment,
        **temporal_server.environment,
        "SURECALL_DATABASE_URL": surecall.settings.database_url,
        "SURECALL_TASK_QUEUE": surecall.settings.task_queue,
        "SURECALL_JWT_SECRET": SECRET,
    }

    def start(command, *options):
        app = "tests.client.streaming.served:agent"
        child = Running(command, app, *options, cwd=tmp_path, env=environment | {"PYTHONPATH": str(ROOT)})
        children.callback(child.kill)
        return child

    with ExitStack() as children:
        yield start


@pytest.fixture
async def http():
    async with httpx2.AsyncClient(headers=bearer() | SSE, timeout=120, trust_env=False) as client:
        yield client


@on_postgresql
async def test_killing_the_api_and_then_the_worker_loses_and_repeats_no_event(surecall, start, http):
    path, ports = new_path(), (free_port(), free_port())
    first_api, _ = (start("serve", "--port", str(port)) for port in ports)
    worker = start("worker")

    async def is_ready(port):
        try:
            return (await http.get(f"http://127.0.0.1:{port}/readyz")).is_success
        except httpx2.ConnectError:
            return False

    async def read(method, port, route, seen, **options):
        headers = {"Idempotency-Key": "m1"} | ({"Last-Event-ID": str(seen[-1].id)} if seen else {})
        url = f"http://127.0.0.1:{port}{path}/{route}"
        async with http.stream(method, url, headers=headers, **options) as response:
            async for data in frames(response.raise_for_status()):
                yield EVENT.validate_python(data)

    def send(port, seen):
        return read("POST", port, "messages", seen, json={"text": "Hello"})

    for port in ports:
        await until(lambda port=port: is_ready(port), 120)
    api_is_dead, never = threading.Event(), threading.Event()
    surecall.gemini.script(
        call("get_order", order_id="A"),
        ["One. ", pause(api_is_dead), "Two. ", pause(never), "Lost."],
        ["A second ", pause(0.1), "try."],
    )
    sending, following = send(ports[0], []), read("GET", ports[0], "events", [])
    sent, followed = await up_to(sending, "One. "), await up_to(following, "One. ")

    first_api.kill()
    for broken in (sending, following):
        with pytest.raises(httpx2.TransportError):
            await anext(broken)
    api_is_dead.set()
    sending = send(ports[1], sent)
    sent += await up_to(sending, "Two. ")
    assert on_show(sent) == "One. Two. "

    worker.kill()
    async with surecall.worker(agent):
        sent += await drained(sending)
    async with aclosing(read("GET", ports[1], "events", followed)) as following:
        followed += await through_turns(following, 1)

    assert sent == followed
    assert [event.id for event in sent] == list(range(1, len(sent) + 1))
    assert outline(sent) == ["message", "call", "result", "text", "discard", "text", "turn"]
    assert on_show(sent) == sent[-1].turn.text == "A second try."
    assert surecall.gemini.request_count == 3
