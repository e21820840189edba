"""A refused message leaves no file behind, and a user's files have a quota."""

import asyncio
import base64
import itertools
import secrets
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall import File, Mode, Principal
from surecall.api.errors import ConversationBusy, InvalidMessage, MessageConflict, StillWorking, UnknownAgent
from surecall.api.file_refs import MAX_FILE_BYTES
from surecall.api.messages import Address
from surecall.client.chat import compose
from surecall.server.inputs import NewFile
from surecall.store import files, schema_version, tables
from surecall.store.database import Database
from surecall.testing import call
from surecall.workflows import inbox
from tests.activities.files.depot import CONTRACT, PHOTO, Depot, seen
from tests.helpers.database import statements
from tests.helpers.http_api import bearer, new_key, new_path, problem, serving
from tests.helpers.sample_files import png
from tests.helpers.waiting import until
from tests.server.agui.pages import events_of, file_part, user

SEEDS = itertools.count()


def respond(request):
    return (
        call("prepare_insurance", parcel_id="P")
        if request.user_text == "Insure" and not request.results
        else "Seen."
    )


def new_file(size=2_000):
    return File(png(size, seed=next(SEEDS)))


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
async def surecall(request, open_surecall):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SURECALL_FILE_QUOTA_MB", "1")
        async with open_surecall(request.param) as surecall, surecall.worker(Depot().agent()):
            patch.undo()
            surecall.gemini.responder = respond
            yield surecall


@pytest.fixture
def who():
    return Principal(tenant="acme", user=secrets.token_hex(4))


def kept(database, who):
    with database.connect() as tx:
        return sorted(
            tx.execute(sa.select(tables.files.c.id).where(tables.files.c.user_id == who.user)).scalars()
        )


async def test_no_kind_of_refusal_keeps_a_file(surecall, who, monkeypatch):
    chat = surecall.chat("depot", principal=who)
    with pytest.raises(UnknownAgent):
        await surecall.chat("nobody", principal=who).send(files=[new_file()])
    with pytest.raises(UnknownAgent):
        await anext(surecall.chat("nobody", principal=who).stream(files=[new_file()]))
    with pytest.raises(InvalidMessage, match="The mode names"):
        await chat.notify(files=[new_file()], mode=Mode.any("absent"))
    await chat.send("Hello", files=[PHOTO], message_id="m1")
    with pytest.raises(MessageConflict):
        await chat.send("Other words", files=[PHOTO], message_id="m1")
    with statements(surecall.database) as sent, pytest.raises(MessageConflict):
        await chat.send("Hello", files=[new_file()], message_id="m1")
    assert not any(it.startswith("INSERT INTO surecall_files") for it in sent)
    monkeypatch.setattr(inbox, "MAX_QUEUED_MESSAGES", 0)
    same = new_file()
    crowd = (chat.send(files=[same, new_file()]) for _ in range(6))
    assert set(map(type, await asyncio.gather(*crowd, return_exceptions=True))) == {ConversationBusy}
    assert kept(surecall.database, who) == [PHOTO.ref.id]


async def test_a_waiting_message_keeps_the_file_that_a_refused_one_shares(surecall, who):
    chat = surecall.chat("depot", principal=who)
    (card,) = (await chat.send("Insure")).confirmations
    waiting = asyncio.create_task(chat.notify("Look", files=[CONTRACT], message_id="n1"))

    async def is_queued():
        return (await chat.state()).queued == 1

    await until(is_queued)
    for text, others in (("Other words", [CONTRACT]), ("Look", [CONTRACT, PHOTO])):
        with pytest.raises(MessageConflict):
            await chat.notify(text, files=others, message_id="n1")
    with pytest.raises(StillWorking):
        await chat.notify("Look", files=[CONTRACT], message_id="n1", timeout=timedelta(milliseconds=1))
    await chat.decline(card.id)
    assert ((await waiting).text, seen(surecall)) == ("Seen.", [CONTRACT.data])
    assert kept(surecall.database, who) == [CONTRACT.ref.id]


async def test_the_quota_spans_conversations_and_holds_against_a_crowd(surecall, who):
    chats = [(surecall.chat("depot", principal=who), [new_file(300_000)]) for _ in range(6)]
    sends = (chat.send(files=given, message_id="m1") for chat, given in chats)
    outcomes = await asyncio.gather(*sends, return_exceptions=True)
    assert sorted(getattr(it, "code", "ok") for it in outcomes) == ["file_quota_exceeded"] * 3 + ["ok"] * 3
    chat, given = next(
        it for it, outcome in zip(chats, outcomes, strict=True) if not hasattr(outcome, "code")
    )
    await chat.send(files=[new_file()])  # It counts as 100 kB, and fills the quota.
    with pytest.raises(InvalidMessage, match=r"1 MB allowed.*SURECALL_FILE_QUOTA_MB"):
        await chat.notify(files=[new_file()])
    assert (await chat.send(files=given, message_id="m1")).text == (await chat.send("Text")).text == "Seen."
    await surecall.chat("depot", principal=Principal(tenant="globex", user=who.user)).send(files=[new_file()])
    await surecall.client.records.erase_conversation("depot", chat.address.conversation_id, tenant="acme")
    await surecall.chat("depot", principal=who).send(files=[new_file(400_000)])


async def test_over_http_and_ag_ui(surecall, who):
    path, key, headers = new_path(agent="depot"), new_key(), bearer(who.user)
    async with serving(surecall, ["depot", "nobody"]) as api:

        async def post(path, file, key):
            body = {"files": [{"data": base64.b64encode(file.data).decode(), "name": file.name}]}
            return await api.http.post(f"{path}/messages", json=body, headers=headers | key)

        async def run(agent, file):
            body = {"threadId": who.user, "runId": "r", "messages": [user([file_part(file.data)])]}
            return await api.http.post(f"/v1/agents/{agent}/ag-ui", json=body, headers=headers)

        assert (await post(path, PHOTO, key)).status_code == 200
        assert problem(await post(path, new_file(), key)) == (422, "message_conflict")
        assert problem(await post(path, new_file(950_000), new_key())) == (413, "file_quota_exceeded")
        assert problem(await post(new_path(agent="nobody"), new_file(), key)) == (503, "unknown_agent")
        assert events_of(await run("depot", new_file(950_000)))[-1]["code"] == "file_quota_exceeded"
        assert "unknown_agent" in (await run("nobody", new_file())).text
    assert kept(surecall.database, who) == [PHOTO.ref.id]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('held')}/surecall.db")) as database:
        schema_version.upgrade(database)
        yield database


SOME = [File(png(seed=seed)) for seed in range(3)]
MESSAGES = st.tuples(st.sampled_from("ab"), st.frozensets(st.sampled_from(range(3)), min_size=1))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.booleans(), MESSAGES), max_size=8))
def test_exactly_the_files_of_messages_that_were_not_refused_stay(database, moves):
    who, waiting = Principal(tenant="acme", user=secrets.token_hex(8)), set()
    address = Address(agent="depot", tenant="acme", conversation_id="c")
    with database.transaction() as tx:
        for is_refused, (id, numbers) in moves:
            chosen = [SOME[it] for it in sorted(numbers)]
            message = compose(who, "", id, chosen)
            files.upload(tx, address, message, chosen, 1)
            waiting.add((id, numbers))
            if is_refused:
                files.withdraw(tx, address, message)
                waiting.remove((id, numbers))
    assert kept(database, who) == sorted({SOME[it].ref.id for _, numbers in waiting for it in numbers})


def test_too_much_is_refused_before_all_of_it_is_copied_or_hashed(who):
    huge = bytearray(png()) + bytearray(3 * MAX_FILE_BYTES)
    for buffer in (huge, memoryview(huge)):
        file = File(buffer)
        assert len(file.data) == MAX_FILE_BYTES + 1
        with pytest.raises(InvalidMessage, match="larger than the limit"):
            compose(who, "", None, [file])
    many = [File(png(), str(number)) for number in range(100)]
    with pytest.raises(InvalidMessage, match="at least 21 files, and the limit is 20"):
        compose(who, "", None, many)
    assert "ref" not in vars(many[-1])


def test_base64_is_refused_by_its_length_from_one_byte_past_the_limit():
    assert len(NewFile(data=base64.encodebytes(bytes(MAX_FILE_BYTES)).decode()).data) == MAX_FILE_BYTES
    with pytest.raises(InvalidMessage, match="larger than the limit of 14 MB"):
        NewFile(data=base64.b64encode(bytes(MAX_FILE_BYTES + 1)).decode())
