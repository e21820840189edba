import subprocess
import sys
from datetime import timedelta

import pytest

from surecall.api.errors import InvalidMessage, UnknownConversation, WrongUser
from surecall.client.records import Records
from surecall.testing import Call, call
from surecall.testing.harness import USER
from tests.helpers.database import on_each_database
from tests.helpers.users import OTHER_TENANT, OTHER_USER
from tests.helpers.voucher_bank import VoucherBank, refund
from tests.helpers.waiting import until


def said(transcript):
    return [(it.kind, it.text) for turn in transcript.turns for it in turn.entries if hasattr(it, "text")]


@on_each_database
async def test_staff_read_all_of_a_conversation_and_its_user_only_what_is_theirs(surecall, name):
    records = surecall.client.records
    async with surecall.worker(VoucherBank().agent()):
        chat = surecall.chat("support", name)
        twice = [Call("get_profile", {"order_id": "A", "hint": hint}, id="same") for hint in "12"]
        surecall.gemini.script(
            *twice, call("get_order", order_id="A", password="hunter2hunter2"), "Hello.", "Noted."
        )
        await chat.send("Who am I?")
        await chat.notify("The parcel is late.")
        card, done = await refund(surecall, chat)
        await chat.hand_off("Seems upset.", author="s1")
        await chat.reply("I am here.", author="s1")
        await chat.hand_back("Sorted.", author="s1")

    whole = await records.transcript("support", name, tenant="acme")
    handoff = said(whole)[7]
    assert said(whole) == [
        ("user", "Who am I?"),
        ("assistant", "Hello."),
        ("notice", "The parcel is late."),
        ("assistant", "Noted."),
        ("user", "Refund it"),
        ("assistant", "Refunded."),
        ("hand_off", "Seems upset."),
        handoff,
        ("reply", "I am here."),
        ("hand_back", "Sorted."),
    ]
    first, second, invalid = whole.turns[0].calls
    assert (first.view["data"], first.raw) == ({"name": "buyer 1"}, {"name": "buyer 1", "risk": "risk 1"})
    assert (second.raw["risk"], invalid.outcome) == ("risk 2", "INVALID_ARGUMENTS")
    assert "hunter2" not in whole.model_dump_json()
    _, shown, paid, _ = whole.turns[2].entries
    assert (shown.id, shown.state, shown.decided_by) == (card.id, "approved", "u1")
    assert (paid.ledger_key, paid.raw, whole.confirmations) == (done.writes[0].key, {"payment": 1}, [])

    own = await records.transcript("support", name, principal=USER)
    assert said(own) == [it for it in said(whole) if it[0] in ("user", "assistant", "reply")]
    assert not any(secret in own.model_dump_json() for secret in ("risk 1", "upset", "Sorted"))

    pages = [await records.transcript("support", name, tenant="acme", limit=2)]
    while cursor := pages[0].earlier:
        pages.insert(0, await records.transcript("support", name, tenant="acme", limit=2, cursor=cursor))
    assert [len(page.turns) for page in pages] == [2, 2, 2]
    assert [turn for page in pages for turn in page.turns] == whole.turns

    for error, who in [
        (WrongUser, {"principal": OTHER_USER}),
        (WrongUser, {"principal": OTHER_TENANT, "tenant": "acme"}),
        (UnknownConversation, {"principal": OTHER_TENANT}),
        (UnknownConversation, {"tenant": "globex"}),
        (InvalidMessage, {}),
        (InvalidMessage, {"tenant": "acme", "cursor": "x"}),
        (InvalidMessage, {"tenant": "acme", "limit": 0}),
    ]:
        with pytest.raises(error):
            await records.transcript("support", name, **who)


async def test_a_card_past_its_time_is_not_open_even_with_no_worker_to_close_it(surecall, name):
    surecall.gemini.script(call("prepare_refund", order_id="A", amount=1), "Too late.")
    async with surecall.worker(VoucherBank().agent(expires=timedelta(seconds=2))):
        await surecall.chat("support", name).send("Refund")

    async def closed():
        transcript = await surecall.client.records.transcript("support", name, tenant="acme")
        return not transcript.confirmations and transcript

    assert (await until(closed)).turns[0].entries[1].state == "expired"


@on_each_database
async def test_conversations_are_listed_latest_first_by_tenant_user_and_handoff(surecall, name):
    async with surecall.worker(VoucherBank().agent()):
        for letter, principal in zip("abcde", [USER, OTHER_USER, USER, OTHER_TENANT, USER], strict=True):
            await surecall.chat("support", name + letter, principal=principal).hand_off("Help.", author="s1")
        await surecall.chat("support", name + "c").hand_back(author="s1")

    async with Records(surecall.settings) as records:

        async def names(**filters):
            found, cursor = "", None
            while True:
                page = await records.conversations(tenant="acme", limit=2, cursor=cursor, **filters)
                found += "".join(it.conversation_id[-1] for it in page.items)
                if not (cursor := page.next):
                    return found

        assert await names() == "ceba"
        assert await names(user="u1") == "cea"
        assert await names(handed_off=True) == "eba"
        for bad in ({"user": ""}, {"cursor": "1-\0"}, {"limit": 501}):
            with pytest.raises(InvalidMessage):
                await records.conversations(tenant="acme", **bad)


def test_a_client_that_only_sends_loads_no_sql_library(temporal_server, tmp_path):
    program = f"""
import asyncio, sys, surecall
async def main():
    client = await surecall.connect(target_host={temporal_server.address!r})
    client.conversation("a", "c", principal=surecall.Principal(tenant="t", user="u"))
    await client.aclose()
asyncio.run(main())
print(sorted({{"sqlalchemy", "alembic", "psycopg"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, cwd=tmp_path).strip() == "[]"
    assert not list(tmp_path.iterdir())
