"""The blocking client, against a real worker. Only Gemini's server is a stand-in."""

import asyncio
import inspect
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from secrets import token_hex

import pytest
from opentelemetry import trace

from surecall import ConfirmationRefused, Principal, connect_blocking
from surecall.api.errors import InvalidMessage, TemporalUnavailable, WrongUser
from surecall.client import Chat, bridge
from surecall.client.blocking import BlockingChat
from surecall.client.blocking_records import BlockingRecords
from surecall.client.records import Records
from surecall.devserver.processes import free_port
from surecall.devserver.standin import pause
from surecall.testing import call
from surecall.testing.harness import USER, harness
from tests.helpers.bank import Bank
from tests.helpers.waiting import wait_for
from tests.manual.pages import block

BANK = Bank()
RELEASE = threading.Event()


def respond(request):
    if request.user_text == "Refund" and not request.round:
        return call("prepare_refund", order_id="A", amount=15)
    return (
        ["First. ", pause(RELEASE), "Second."] if request.user_text == "Pause" else f"Re: {request.user_text}"
    )


@pytest.fixture(scope="module")
def served(temporal_server, tmp_path_factory):
    """A worker for the whole module, on the same kind of thread that the client uses."""
    started, done = asyncio.Queue(), asyncio.Event()

    async def serve():
        database = f"sqlite:///{tmp_path_factory.mktemp('blocking') / 'test.db'}"
        async with harness(temporal_server.address, database) as surecall, surecall.worker(BANK.agent()):
            surecall.gemini.responder = respond
            started.put_nowait(surecall)
            await done.wait()

    thread = bridge.Bridge()
    serving = asyncio.run_coroutine_threadsafe(serve(), thread._loop)
    yield thread.run(started.get())
    thread._loop.call_soon_threadsafe(done.set)
    serving.result()
    thread._loop.call_soon_threadsafe(thread._loop.stop)


@pytest.fixture(scope="module")
def client(served, temporal_server):
    with connect_blocking(served.settings, target_host=temporal_server.address) as made:
        yield made


@pytest.fixture
def chat(client):
    return client.conversation("support", token_hex(6), principal=USER)


def environment(served, temporal_server):
    settings = served.settings
    own = {"SURECALL_DATABASE_URL": settings.database_url, "SURECALL_TASK_QUEUE": settings.task_queue}
    return temporal_server.environment | own


def running():
    """The coroutines on the client's thread."""

    async def names():
        return [task.get_coro().__qualname__ for task in asyncio.all_tasks()]

    return " ".join(bridge.current().run(names()))


@pytest.mark.parametrize(
    ("real", "twin", "internal"),
    [(Chat, BlockingChat, {"deliver"}), (Records, BlockingRecords, {"aclose", "follower", "upload"})],
)
def test_every_method_has_a_twin_with_its_signature(real, twin, internal):
    public = {name for name in vars(real) if not name.startswith("_")} - internal
    assert {name for name in vars(twin) if not name.startswith("_")} == public
    for name in public:
        assert inspect.signature(getattr(twin, name)) == inspect.signature(getattr(real, name))
        assert not inspect.iscoroutinefunction(getattr(twin, name))


def test_a_refund_is_confirmed_once_and_can_be_read_back(client, chat):
    (card,) = chat.send("Refund", message_id="m1").confirmations
    *_, last = chat.stream_decision(card.id, approve=True)
    assert [write.state for write in last.turn.writes] == ["succeeded"]
    with pytest.raises(ConfirmationRefused):
        chat.confirm(card.id)
    assert len(BANK.paid) == 1

    conversation_id = chat.address.conversation_id
    assert len(client.records.transcript("support", conversation_id, principal=USER).turns) == 1
    audit = client.records.audit(tenant="acme", agent="support", conversation_id=conversation_id)
    assert "refusal" in [record.event for record in audit]
    stranger = client.conversation("support", conversation_id, principal=Principal(tenant="acme", user="u2"))
    with pytest.raises(WrongUser):
        stranger.events()
    with pytest.raises(InvalidMessage):
        chat.stream("")


def test_the_manuals_flask_views_answer(served, temporal_server, monkeypatch):
    for name, value in environment(served, temporal_server).items():
        monkeypatch.setenv(name, value)
    views = {"__name__": __name__}
    exec(block("backend.md", "Flask(").text, views)
    views["app"].secret_key = token_hex(16)
    browser, path = views["app"].test_client(), f"/chats/{token_hex(6)}"

    def post(route, text, key, user="u1"):
        with browser.session_transaction() as session:
            session.update(tenant="acme", user=user)
        return browser.post(f"{path}/{route}", json={"text": text}, headers={"Idempotency-Key": key})

    with views["client"]:
        assert post("messages", "Hi", "m1").json["text"] == "Re: Hi"
        assert "event: turn" in post("stream", "Hi", "m2").text
        assert post("messages", "Other", "m1").status_code == 422
        assert post("messages", "Hi", "m3", "u2").status_code == 404


def test_threads_share_a_client_from_its_first_request(served, temporal_server):
    client = connect_blocking(served.settings, target_host=temporal_server.address)
    together = threading.Barrier(12)

    def ask(number):
        together.wait()
        return client.conversation("support", token_hex(6), principal=USER).send(str(number)).text

    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(ask, range(12))) == [f"Re: {number}" for number in range(12)]


def test_text_comes_as_it_is_made_and_an_abandoned_iterator_is_closed(chat):
    RELEASE.clear()
    events = chat.stream("Pause", message_id="m1")
    assert next(event for event in events if event.type == "text").text.startswith("First")
    assert "pump" in running()
    del events
    wait_for(lambda: "pump" not in running(), running)
    RELEASE.set()
    assert chat.send("Pause", message_id="m1").text == "First. Second."


@pytest.mark.parametrize("streams", [False, True])
def test_ctrl_c_ends_the_wait_and_leaves_the_client_usable(served, chat, streams):
    RELEASE.clear()
    before = served.gemini.request_count

    def interrupt():
        wait_for(lambda: served.gemini.request_count > before, lambda: "the model was not asked")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        list(chat.stream("Pause", message_id="m1")) if streams else chat.send("Pause", message_id="m1")
    signal.signal(signal.SIGINT, previous)
    wait_for(lambda: "pump" not in running() and "work" not in running(), running)
    RELEASE.set()
    assert chat.send("Pause", message_id="m1").text == "First. Second."


def test_a_slow_reader_holds_a_long_iterator_back_and_gets_its_error():
    made = []

    async def numbers(_):
        for number in range(1_000):
            made.append(number)
            yield number
        raise ValueError("the end")

    items = bridge.iterating(numbers)(bridge.Twin(lambda: asyncio.sleep(0)))
    for number in range(1_000):
        assert next(items) == number
        assert len(made) <= number + 200
    with pytest.raises(ValueError, match="the end"):
        next(items)


def test_an_abandoned_iterator_finishes_its_clean_up():
    cleaned = threading.Event()

    async def waiting(_):
        try:
            yield 1
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            cleaned.set()

    items = bridge.iterating(waiting)(bridge.Twin(lambda: asyncio.sleep(0)))
    next(items)
    items.close()
    assert cleaned.wait(30)


def test_the_callers_trace_goes_with_a_request_and_with_a_stream_that_is_read_later(client, chat):
    for message_id, request in (("m1", chat.send), ("m2", chat.stream)):
        trace_id = token_hex(16)
        parent = trace.SpanContext(int(trace_id, 16), 1, is_remote=True, trace_flags=trace.TraceFlags(1))
        with trace.use_span(trace.NonRecordingSpan(parent)):
            answer = request("Hi", message_id=message_id)
        list(answer)
        assert [match.message_id for match in client.records.find(trace_id, tenant="acme")] == [message_id]


def test_a_failed_connection_is_an_error_at_the_request_and_is_tried_again(served, temporal_server):
    client = connect_blocking(served.settings, target_host=f"127.0.0.1:{free_port()}")
    chat = client.conversation("support", token_hex(6), principal=USER)
    with pytest.raises(TemporalUnavailable):
        chat.send("Hi")
    client._options["target_host"] = temporal_server.address
    assert chat.send("Hi").text == "Re: Hi"


def test_forks_before_and_after_use_work_and_every_process_exits_cleanly(served, temporal_server):
    ran = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", Path(__file__).with_name("forking.py")],
        env=os.environ | environment(served, temporal_server),
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.splitlines() == [
        "1 thread",
        "Re: early child",
        "Re: parent",
        "Re: late child",
        "This iterator was made before a fork. Make a new one in this process.",
        "Re: parent again",
        "4 turns",
    ]
