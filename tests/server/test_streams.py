"""Server-sent events, read as a browser reads them."""

import asyncio
import socket
import sys
import threading
from contextlib import AsyncExitStack

import pytest

from surecall.devserver.standin import pause
from surecall.journal.entries import Subject, TextShown
from surecall.server import conversations, create_app, sockets, streams
from surecall.store import journal
from tests.helpers.http_api import (
    SSE,
    bearer,
    for_staff,
    frames,
    hosting,
    new_key,
    new_path,
    problem,
    serving,
    settings_of,
    token,
)
from tests.helpers.waiting import until


def streamed(api, path, text, headers):
    return api.http.stream("POST", f"{path}/messages", json={"text": text}, headers=SSE | headers)


async def every(response):
    return [event async for event in frames(response)]


async def up_to(kind, events):
    seen = []
    async for event in events:
        seen.append(event)
        if event["type"] == kind:
            return seen
    raise AssertionError(f"No {kind} is among {seen}")


async def test_a_refund_from_message_to_receipt(service, api):
    path, order = new_path(), service.order()
    response = await api.say(path, f"refund {order}", SSE)
    assert response.headers["Content-Type"].startswith("text/event-stream")
    asked = await every(response)
    assert [it["type"] for it in asked] == ["message", "call", "confirmation", "turn"]
    card = asked[2]["confirmation"]["id"]
    decided = await every(await api.decide(path, card, headers=SSE))
    assert [it["type"] for it in decided] == ["closed", "result", "text", "turn"]
    assert await every(await api.decide(path, card, headers=SSE | {"Last-Event-ID": "4"})) == decided[1:]
    assert service.paid(order) == [1]

    stored = asked[:-1] + decided
    for url, headers, missed in [
        (f"{path}/events", {}, 0),
        (f"{path}/events?after=2", {}, 2),
        (f"{path}/events?after=2", {"Last-Event-ID": "5"}, 5),
        (f"{for_staff(path)}/events", bearer("s1", operator=True), 0),
    ]:
        async with api.http.stream("GET", url, headers=headers) as following:
            assert await up_to("turn", frames(following)) == stored[missed:]


async def test_no_text_can_break_a_line_of_the_stream(api):
    text = "a\u2028b\u2029c\x85d\r\n\nevent: turn\x0b\x1c"
    assert (await every(await api.say(new_path(), text, SSE)))[0]["text"] == text


async def test_a_refusal_before_the_first_event_is_an_ordinary_problem(service, api):
    path, key = new_path(), new_key()
    await api.say(path, "Hello", key)
    assert problem(await api.say(path, "Another text", SSE | key)) == (422, "message_conflict")
    assert problem(await api.say(path, " ", SSE)) == (422, "invalid_message")
    assert problem(await api.decide(path, "cf_0", headers=SSE)) == (409, "confirmation_refused")
    assert problem(await api.http.get(f"{path}/events?after=99")) == (422, "invalid_message")
    assert problem(await api.http.get(f"{path}/events", headers={"Last-Event-ID": "x"})) == (
        422,
        "invalid_request",
    )


async def test_a_reader_who_leaves_stops_nothing_and_resumes_at_another_server(service, api):
    path, key, release = new_path(), new_key(), threading.Event()
    service.surecall.gemini.script(["One, ", pause(release), "and two."])
    async with streamed(api, path, "Count", key) as response:
        seen = await up_to("text", frames(response))
    release.set()

    async def has_ended():
        return [turn for turn in (await api.http.get(path)).json()["turns"] if turn["status"] == "answered"]

    await until(has_ended)
    async with serving(service.surecall, "support") as other:
        seen += await every(
            await other.say(path, "Count", SSE | key | {"Last-Event-ID": str(seen[-1]["id"])})
        )
    assert [it["id"] for it in seen] == list(range(1, len(seen) + 1))
    assert "".join(it["text"] for it in seen if it["type"] == "text") == "One, and two."


async def test_a_stream_that_must_wait_opens_anyway_and_is_kept_alive(service, api):
    path, release = new_path(), threading.Event()
    service.surecall.gemini.script(["One, ", pause(release), "and two."])
    async with serving(service.surecall, "support", http_wait_seconds=0.05) as impatient:
        async with streamed(api, path, "Count", new_key()) as first:
            await up_to("text", frames(first))
        async with streamed(impatient, path, "Behind it", new_key()) as queued:
            lines = (line async for line in queued.aiter_lines() if line)
            assert [(await anext(lines))[0] for _ in range(3)] == [":"] * 3
            release.set()
            assert "event: turn" in [line async for line in lines]


async def test_a_stream_ends_when_its_token_expires(api):
    path = new_path()
    await api.say(path, "Hello")

    async def followed():
        """On a busy machine the token may expire before it arrives."""
        response = await api.http.get(f"{path}/events", headers=bearer(seconds=2))
        return response.status_code == 200 and await every(response)

    last = (await until(followed))[-1]
    assert (last["type"], last["status"], last["code"]) == ("error", 401, "token_expired")


async def test_open_streams_are_limited_for_each_principal_and_end_with_the_server(service, api):
    path, order = new_path(), service.order()
    await api.say(path, "Hello")
    async with AsyncExitStack() as readers, serving(service.surecall, "support", http_streams=2) as small:

        async def follow(url=f"{path}/events", **options):
            return await readers.enter_async_context(api.http.stream("GET", small.url + url, **options))

        async def has_room():
            return (await follow()).status_code == 200

        for _ in range(3):
            assert (await small.http.head(f"{path}/events")).status_code == 200
            assert (await small.say(path, "", SSE)).status_code == 422
        first, second = await follow(), await follow()
        refused = await small.say(path, f"note {order}", SSE)
        assert (problem(refused), refused.headers["Retry-After"]) == ((429, "too_many_streams"), "5")
        assert (
            await follow(f"{for_staff(path)}/events", headers=bearer("s1", operator=True))
        ).status_code == 200
        await first.aclose()
        await until(has_room)
        still_open = readers.pop_all()
    async with still_open:
        assert (await every(second))[-1]["code"] == "stopping"
    assert service.notes(order) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can time out what is never read")
async def test_a_reader_who_stops_reading_loses_the_connection_and_frees_the_slot(service, api, monkeypatch):
    chat, loop = service.surecall.chat("support"), asyncio.get_running_loop()
    await chat.send("Hello")
    path, long = new_path(chat.address.conversation_id), "x" * 100_000
    texts = [TextShown(about=Subject(chat.address, None), step=1, text=long) for _ in range(200)]
    await service.surecall.database.write(journal.append, *texts)
    monkeypatch.setattr(sockets, "SEND_SECONDS", 0.3)
    framed = []
    monkeypatch.setattr(conversations, "event_frame", lambda it: framed.append(it) or streams.event_frame(it))

    def is_dropped():
        try:
            reader.send(b"\r\n")
        except ConnectionError:
            return True
        return False

    async def has_room():
        return (await small.http.head(f"{path}/events")).status_code == 200

    async with serving(service.surecall, "support", http_streams=1) as small:
        with socket.create_connection(("127.0.0.1", small.http.base_url.port)) as reader:
            reader.setblocking(False)
            head = f"GET {path}/events HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token()}"
            await loop.sock_sendall(reader, f"{head}\r\n\r\n".encode())
            assert await loop.sock_recv(reader, 12) == b"HTTP/1.1 200"
            await until(is_dropped)
        assert 0 < len(framed) < 200, "it read ahead without a limit"
        await until(has_room)


async def test_a_reader_who_leaves_leaves_no_task_behind(service, api):
    await api.say(path := new_path(), "Hello")
    app = create_app("support", client=service.surecall.client, settings=settings_of(service.surecall))
    async with hosting(app) as own:
        async with own.http.stream("GET", f"{path}/events"):
            assert len(app.state.service.pumps) == 1
        await until(lambda: not app.state.service.pumps)
