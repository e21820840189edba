"""A user's conversation over HTTP. Gemini's server is a stand-in, and all else is real."""

import asyncio
import base64
import re
import secrets
import threading
from urllib.parse import quote

import pytest

from surecall.api.file_refs import MAX_FILE_BYTES
from surecall.devserver.standin import faults
from surecall.testing import held
from surecall.testing.harness import USER
from tests.helpers.http_api import bearer, for_staff, new_key, new_path, problem, serving
from tests.helpers.sample_files import GIF, png
from tests.helpers.waiting import until_accepted


async def test_a_refund_is_paid_once_however_its_requests_are_repeated(service, api):
    path, order = new_path(), service.order()
    asked = [await api.say(path, f"refund {order}", {"Idempotency-Key": key}) for key in ('m"1', r'"m\"1"')]
    turn = asked[0].json()
    assert (turn["message_id"], turn["status"], asked[1].json()) == ('m"1', "awaiting_confirmation", turn)
    assert asked[0].headers["Cache-Control"] == "no-store"

    card = turn["confirmations"][0]["id"]
    approved, repeated = [(await api.decide(path, card)).json() for _ in range(2)]
    assert approved == repeated
    assert ([write["state"] for write in approved["writes"]], service.paid(order)) == (["succeeded"], [1])

    for late in (await api.decide(path, card, False), await api.decide(path, card, headers=new_key())):
        assert (problem(late), late.json()["reason"]) == ((409, "confirmation_refused"), "used")
    assert (await api.decide(path, "cf_0")).json()["reason"] == "unknown_confirmation"
    assert service.paid(order) == [1]


async def test_a_message_needs_a_key_of_its_own(service, api):
    path, order, key = new_path(), service.order(), new_key()
    without = await api.http.post(f"{path}/messages", json={"text": f"note {order}"})
    assert problem(without) == (400, "idempotency_key_required")
    for bad in ('""', "k" * 201, "é".encode()):
        assert problem(await api.say(path, f"note {order}", {"Idempotency-Key": bad})) == (
            422,
            "invalid_request",
        )
    assert service.notes(order) == []
    for _ in range(2):
        await api.say(path, f"note {order}", key)
    assert problem(await api.say(path, "Something else", key)) == (422, "message_conflict")
    assert service.notes(order) == ["Called."]


@pytest.mark.parametrize("field", ["principal", "tenant", "user", "mode", "kind", "author", "message_id"])
async def test_a_body_cannot_carry_an_identity_or_a_mode(api, field):
    response = await api.http.post(
        f"{new_path()}/messages", json={"text": "Hi", field: "any"}, headers=new_key()
    )
    assert problem(response) == (422, "invalid_request")
    assert field in response.json()["detail"]


async def test_a_refusal_tells_how_the_turn_went_on(service, api):
    path, order, card = await service.card()
    service.bank.refundable[order] = 0
    refused = (await api.decide(path, card)).json()
    assert (refused["status"], refused["reason"], refused["turn"]["status"]) == (409, "stale", "answered")


async def test_declining_and_cancelling_pay_nothing(service, api):
    path, order, card = await service.card()
    assert (await api.decide(path, card, False)).json()["writes"] == []
    cancel = f"{path}/messages/m2/cancel"
    assert (await api.http.post(cancel)).json() == {"turn": None}
    [card] = (await api.say(path, f"refund {order}", {"Idempotency-Key": "m2"})).json()["confirmations"]
    assert (await api.http.post(cancel)).json()["turn"]["reason"] == "cancelled"
    assert problem(await api.decide(path, card["id"])) == (409, "confirmation_refused")
    assert service.paid(order) == []

    [card] = (await api.say(path, f"refund {order}")).json()["confirmations"]
    assert (await api.http.post(cancel)).json() == {"turn": None}, "a repeat stopped the next turn"
    assert (await api.decide(path, card["id"])).json()["writes"][0]["state"] == "succeeded"


async def test_cancelling_a_queued_message_stops_it_and_no_other(service, api):
    chat, order, release = service.surecall.chat("support"), service.order(), threading.Event()
    path = new_path(chat.address.conversation_id)
    await api.say(path, "Hello")
    service.surecall.gemini.script(held(release, "At last."))
    first = asyncio.create_task(api.say(path, "Hello"))
    await until_accepted(service.surecall, chat, 2)
    second = asyncio.create_task(api.say(path, f"note {order}", {"Idempotency-Key": "m2"}))
    await until_accepted(service.surecall, chat, 3)
    cancelling = asyncio.create_task(api.http.post(f"{path}/messages/m2/cancel"))
    await until_accepted(service.surecall, chat, 4)
    release.set()

    assert (await first).json()["text"] == "At last."
    assert (await cancelling).json()["turn"] == (await second).json()
    assert ((await second).json()["reason"], service.notes(order)) == ("cancelled", [])


async def test_a_slow_turn_gets_202_and_goes_on(service, api):
    path, key, release = new_path(), new_key(), threading.Event()
    service.surecall.gemini.script(held(release, "At last."))
    async with serving(service.surecall, "support", http_wait_seconds=0.2) as impatient:
        early = await impatient.say(path, "Hello", key)
    assert (early.status_code, early.json(), early.headers["Retry-After"]) == (
        202,
        {"status": "working"},
        "1",
    )
    release.set()
    assert (await api.say(path, "Hello", key)).json()["text"] == "At last."
    assert len((await api.http.get(path)).json()["turns"]) == 1


async def test_what_is_meant_for_the_backend_reaches_only_operators(service, api):
    path = new_path()
    service.surecall.gemini.script(faults.bad_key())
    turn = (await api.say(path, "Hello")).json()
    assert (turn["status"], turn["detail"]) == ("stopped", None)
    assert "GEMINI_API_KEY" in (await api.http.get(for_staff(path), headers=bearer(operator=True))).text
    await api.say(path, f"wire {service.order()}")
    await api.say(path, f"note {(order := service.order())}")
    assert "fraud" not in (await api.say(path, f"check {order}")).text
    assert "fraud" in (await api.http.get(for_staff(path), headers=bearer(operator=True))).text
    own = await service.surecall.client.records.transcript("support", path.rpartition("/")[2], principal=USER)
    assert "fraud" not in str(own)
    read = await api.http.get(path)
    assert not re.search("GEMINI_API_KEY|db.internal|fraud", read.text)
    calls = [it for turn in read.json()["turns"] for it in turn["entries"] if it["kind"] == "call"]
    assert [(it["view"], it["raw"]) for it in calls] == [(None, None)] * 3


@pytest.mark.parametrize("tail", ["/events", "/../x", "%2F", "%", "?a=b#c", " é.💳", "..json", "\\+"])
async def test_an_id_is_any_printable_text(api, tail):
    stem = secrets.token_hex(4)
    await api.say(new_path(stem), "Another conversation")
    path = new_path(stem + tail)
    await api.say(path, "Hello", {"Idempotency-Key": "a/b"})
    read = (await api.http.get(path)).json()
    assert (read["conversation"]["conversation_id"], len(read["turns"])) == (stem + tail, 1)
    labelled = await api.http.post(f"{path}/messages/a%2fb/feedback", json={"right": False})
    assert labelled.json()["right"] is False


async def test_a_user_cannot_say_which_tools_were_right(api):
    await api.say(path := new_path(), "Hello", {"Idempotency-Key": "m1"})
    labelled = await api.http.post(f"{path}/messages/m1/feedback", json={"right": True, "tools": ["any"]})
    assert problem(labelled) == (422, "invalid_request")


@pytest.mark.parametrize(
    "escaped", ["a%00", "a%0A", "%20", "a%FF", "%ED%A0%80", "x" * 201, quote("💳" * 200) + "%2F"]
)
async def test_other_ids_are_refused_by_name(api, escaped):
    response = await api.say(f"/v1/agents/support/conversations/{escaped}", "Hello")
    assert problem(response) == (422, "invalid_request")
    assert "path" in response.json()["detail"]


async def test_conversations_and_turns_come_in_pages(api):
    headers, paths = bearer(secrets.token_hex(4)), [new_path() for _ in range(3)]
    for path in (*paths, paths[0]):
        await api.say(path, "Hello", headers)

    async def get(url, **params):
        return (await api.http.get(url, params=params, headers=headers)).json()

    first = await get("/v1/conversations", limit=2)
    last = await get("/v1/conversations", limit=2, cursor=first["next"])
    assert [new_path(it["conversation_id"]) for it in first["items"] + last["items"]] == [
        paths[n] for n in (0, 2, 1)
    ]
    latest = await get(paths[0], limit=1)
    earlier = await get(paths[0], limit=1, cursor=latest["earlier"])
    assert latest["turns"] != earlier["turns"]
    assert (last["next"], earlier["earlier"]) == (None, None)
    assert (await get("/v1/conversations", cursor="nonsense"))["code"] == "invalid_message"


@pytest.mark.parametrize(
    "encode", [base64.b64encode, base64.encodebytes, lambda data: base64.urlsafe_b64encode(data).rstrip(b"=")]
)
async def test_a_file_comes_back_as_it_went_and_never_as_a_page(service, api, encode):
    path, data = new_path(), png(3_001)
    file = {"name": 'ré"çu.html', "media_type": "text/html", "data": encode(data).decode()}
    await api.http.post(f"{path}/messages", json={"files": [file]}, headers=new_key())
    assert [it.data for it in service.surecall.gemini.requests[-1].files] == [data]
    [listed] = (await api.http.get(path)).json()["turns"][0]["entries"][0]["files"]
    fetched = await api.http.get(f"{path}/files/{listed['id']}")
    assert fetched.content == data
    assert {
        "content-type": "image/png",
        "content-disposition": "attachment; filename*=UTF-8''r%C3%A9%22%C3%A7u.html",
        "x-content-type-options": "nosniff",
        "content-security-policy": "default-src 'none'; sandbox",
    }.items() <= dict(fetched.headers).items()
    assert (await api.http.get(f"{path}/files/file_0")).status_code == 404


async def test_the_largest_file_fits_and_a_bad_one_is_explained(api):
    async def send(data):
        return await api.http.post(
            f"{new_path()}/messages", json={"files": [{"data": data}]}, headers=new_key()
        )

    largest = base64.encodebytes(png(MAX_FILE_BYTES)).decode().replace("\n", "\r\n")
    assert (await send(largest)).json()["status"] == "answered"
    for data, cause in [
        (base64.b64encode(GIF).decode(), "GIF"),
        ("data:image/png;base64,AA", "`data:` prefix"),
    ]:
        refused = (await send(data)).json()
        assert refused["status"] == 422 and cause in refused["detail"]


async def test_a_text_channel_confirms_by_a_typed_yes(service, api):
    path, order = new_path(), service.order()

    def post(key, **body):
        return api.http.post(f"{path}/texts", json=body, headers={"Idempotency-Key": key})

    assert (await post("m1", text=f"refund {order}")).json()["reply"].endswith("or NO to decline.")
    assert (await post("m2", text="yes", sent_at="2020-01-02T00:00Z")).json()["taken_as"] == "nothing"
    assert problem(await post("m3", text="yes", sent_at="2020-01-02T00:00")) == (422, "invalid_request")
    assert problem(await api.http.post(f"{path}/texts", json={"text": "yes"}))[0] == 400
    approved, repeated = [(await post("m3", text="yes")).json() for _ in range(2)]
    assert (approved["taken_as"], approved, service.paid(order)) == ("approval", repeated, [1])
