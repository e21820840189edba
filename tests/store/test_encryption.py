import asyncio
import secrets
from datetime import timedelta

import pytest
from temporalio.client import Client as TemporalClient

from surecall import ConfigurationError, connect
from surecall.admin import key_rotation
from surecall.client.records import Records
from surecall.keyring import Keyring
from surecall.store import tables
from surecall.testing import call, faults
from surecall.testing.harness import Harness, harness
from tests.helpers.database import bytes_of, events, everything_in, on_each_database
from tests.helpers.voucher_bank import VoucherBank, unknown_write
from tests.helpers.waiting import diagnosed

PLANTED = "marzipan"
OLD, NEW = f"old:{Keyring.generate()[-44:]}", f"new:{Keyring.generate()[-44:]}"


def with_keys(surecall, *keys):
    return type(surecall.settings)(**dict(surecall.settings) | {"encryption_keys": ",".join(keys) or None})


async def redeployed(surecall, temporal_server, *keys):
    return Harness(
        await connect(with_keys(surecall, *keys), target_host=temporal_server.address),
        surecall.gemini,
        surecall.database,
    )


async def test_with_keys_no_content_is_readable_in_sql_or_temporal(temporal_server, database_url, tmp_path):
    bank = VoucherBank(card=PLANTED)
    async with (
        harness(temporal_server.address, database_url, encryption_keys=OLD) as surecall,
        surecall.worker(bank.agent()),
    ):
        chat, records = surecall.chat("support"), surecall.client.records
        surecall.gemini.script(
            faults.http(503, PLANTED),
            [call(tool, order_id="A", hint=PLANTED) for tool in ("get_profile", "break_down")],
            [
                PLANTED,
                call("add_note", order_id="A", note=PLANTED),
                call("prepare_refund", order_id="A", amount=1),
            ],
            PLANTED,
        )
        (card,) = (await chat.send(PLANTED)).confirmations
        assert (await chat.confirm(card.id)).text == PLANTED
        key = await unknown_write(surecall, bank, chat)
        await records.resolve(
            key, tenant="acme", succeeded=True, by="ops1", reason=PLANTED, receipt={"voucher": PLANTED * 99}
        )
        await chat.hand_off(PLANTED, author="s1")
        [queued] = (await records.handoffs(tenant="acme")).items
        [listed] = (await records.conversations(tenant="acme")).items
        assert queued.reason == listed.title == PLANTED
        await chat.hand_back(PLANTED, author="s1")
        with pytest.raises(Exception, match="not handed off"):
            await chat.reply(PLANTED, author="s1")

        assert sum(PLANTED in str(event.detail) for event in await events(records)) > 10
        assert PLANTED not in everything_in(surecall.database)
        if surecall.database.is_sqlite:
            assert PLANTED.encode() not in bytes_of(tmp_path)
        keyless = await TemporalClient.connect(temporal_server.address)
        history = await keyless.get_workflow_handle(chat.workflow_id).fetch_history()
    raw = b"".join(event.SerializeToString() for event in history.events)
    assert [text in raw for text in (PLANTED.encode(), b"not handed off", b"Encoded failure")] == [
        False,
        False,
        True,
    ]


async def test_keys_rotate_in_mid_conversation_and_a_missing_one_loses_nothing(
    surecall, temporal_server, database_url, monkeypatch
):
    monkeypatch.setattr(key_rotation, "_BATCH", 2)
    bank, name = VoucherBank(), secrets.token_hex(6)
    surecall.gemini.script(PLANTED, call("prepare_refund", order_id="A", amount=1), "Refunded.", "Hi.")
    async with surecall.worker(bank.agent()):
        await surecall.chat("support", name).send("Before any key")
    old = await redeployed(surecall, temporal_server, OLD)
    async with old.worker(bank.agent()):
        (card,) = (await old.chat("support", name).send("Refund")).confirmations

    for keys in ([], [NEW]):
        async with Records(with_keys(surecall, *keys)) as lacking:
            with pytest.raises(ConfigurationError, match="key 'old'"):
                await lacking.transcript("support", name, tenant="acme")
            with pytest.raises(ConfigurationError, match="SURECALL_ENCRYPTION_KEYS"):
                await lacking.rotate_keys()

    both = await redeployed(surecall, temporal_server, NEW, OLD)
    async with both.worker(bank.agent()), both.client.records as records:
        done, turn = await asyncio.gather(records.rotate_keys(), both.chat("support", name).confirm(card.id))
        assert (turn.text, len(bank.paid), done.rewritten > 0) == ("Refunded.", 1, True)
        again = await records.rotate_keys()
        whole = await records.transcript("support", name, tenant="acme")
    assert again.rewritten == 0
    assert [(use.key_id, use.values > 0, use.audit_rows > 0) for use in again.in_use] == [
        (None, False, True),
        ("new", True, True),
        ("old", False, True),
    ]
    assert whole.turns[0].entries[-1].text == PLANTED
    await surecall.client.records.erase_conversation("support", name, tenant="acme")  # With no key.
    async with both.client.records as records:
        assert [use.key_id for use in (await records.rotate_keys()).in_use] == []


async def test_a_worker_that_lacks_a_stored_key_says_so_and_the_turn_goes_on_once_it_has_it(
    temporal_server, tmp_path
):
    bank, name = VoucherBank(), secrets.token_hex(6)
    async with harness(
        temporal_server.address, f"sqlite:///{tmp_path}/s.db", encryption_keys=OLD
    ) as surecall:
        surecall.gemini.script(PLANTED, "Still here.")
        async with surecall.worker(bank.agent()):
            chat = surecall.chat("support", name)
            await chat.send("Hello")
            await surecall.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
        lacking = await redeployed(surecall, temporal_server, NEW)
        async with lacking.worker(bank.agent()):
            with diagnosed(ConfigurationError, match="key 'old'"):
                await lacking.chat("support", name).send("Again", message_id="m2")
        both = await redeployed(surecall, temporal_server, NEW, OLD)
        async with both.worker(bank.agent()):
            assert (await both.chat("support", name).send("Again", message_id="m2")).text == "Still here."
        assert PLANTED in str(surecall.gemini.requests[-1].body)


@on_each_database
async def test_rotation_keeps_a_value_that_a_worker_writes_meanwhile(surecall):
    surecall.gemini.script("Hi.")
    async with surecall.worker(VoucherBank().agent()):
        await surecall.chat("support").send("Hello")
    column = tables.steps.c.contents
    with surecall.database.connect() as tx:
        place = tx.execute(tables.steps.select()).one()[:2]

        def overtaken(data):
            tx.execute(tables.steps.update(), {"contents": "newer"})
            return "older"

        tx.seal_bytes = overtaken
        assert key_rotation._reseal(tx, column, place) == 0
        assert tx.execute(tables.steps.select()).one().contents == "newer"


@pytest.mark.parametrize(
    ("backend_keys", "worker_keys"),
    [([NEW, OLD], [OLD]), ([OLD], []), ([OLD], [NEW, OLD]), ([], [OLD])],
    ids=["worker lacks one", "worker has none", "backend lacks one", "backend has none"],
)
async def test_a_key_that_only_one_side_has_is_named_as_the_cause(
    surecall, temporal_server, backend_keys, worker_keys
):
    backend = await redeployed(surecall, temporal_server, *backend_keys)
    surecall.gemini.script("Hi.")
    async with (await redeployed(surecall, temporal_server, *worker_keys)).worker(VoucherBank().agent()):
        with diagnosed(ConfigurationError, match="SURECALL_ENCRYPTION_KEYS"):
            await backend.chat("support").send("Hello", timeout=timedelta(seconds=40))
