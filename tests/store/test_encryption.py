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
from tests.helpers.voucher_bank import Desk, bytes_of, events, everything_in, unknown_write
from tests.helpers.waiting import diagnosed

PLANTED = "marzipan"
OLD, NEW = f"old:{Keyring.generate()[-44:]}", f"new:{Keyring.generate()[-44:]}"


def with_keys(rig, *keys):
    return type(rig.settings)(**dict(rig.settings) | {"encryption_keys": ",".join(keys) or None})


async def redeployed(rig, temporal_server, *keys):
    return Harness(
        await connect(with_keys(rig, *keys), target_host=temporal_server.address), rig.gemini, rig.database
    )


async def test_with_keys_no_content_is_readable_in_sql_or_temporal(temporal_server, database_url, tmp_path):
    desk = Desk(card=PLANTED)
    async with (
        harness(temporal_server.address, database_url, encryption_keys=OLD) as rig,
        rig.worker(desk.agent()),
    ):
        chat, records = rig.chat("support"), rig.client.records
        rig.gemini.script(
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
        key = await unknown_write(rig, desk, chat)
        await records.resolve(
            key, tenant="acme", succeeded=True, by="ops1", reason=PLANTED, receipt={"voucher": PLANTED * 99}
        )
        await chat.hand_off(PLANTED, author="s1")
        await chat.hand_back(PLANTED, author="s1")
        with pytest.raises(Exception, match="not handed off"):
            await chat.reply(PLANTED, author="s1")

        assert sum(PLANTED in str(event.detail) for event in await events(records)) > 10
        assert PLANTED not in everything_in(rig.database)
        if rig.database.is_sqlite:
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
    temporal_server, database_url, monkeypatch
):
    monkeypatch.setattr(key_rotation, "_BATCH", 2)
    desk, name = Desk(), secrets.token_hex(6)
    async with harness(temporal_server.address, database_url) as rig:
        rig.gemini.script(PLANTED, call("prepare_refund", order_id="A", amount=1), "Refunded.", "Hi.")
        async with rig.worker(desk.agent()):
            await rig.chat("support", name).send("Before any key")
        old = await redeployed(rig, temporal_server, OLD)
        async with old.worker(desk.agent()):
            (card,) = (await old.chat("support", name).send("Refund")).confirmations

        for keys in ([], [NEW]):
            async with Records(with_keys(rig, *keys)) as lacking:
                with pytest.raises(ConfigurationError, match="key 'old'"):
                    await lacking.transcript("support", name, tenant="acme")
                with pytest.raises(ConfigurationError, match="SURECALL_ENCRYPTION_KEYS"):
                    await lacking.rotate_keys()

        both = await redeployed(rig, temporal_server, NEW, OLD)
        async with both.worker(desk.agent()), both.client.records as records:
            done, turn = await asyncio.gather(
                records.rotate_keys(), both.chat("support", name).confirm(card.id)
            )
            assert (turn.text, len(desk.paid), done.rewritten > 0) == ("Refunded.", 1, True)
            again = await records.rotate_keys()
            whole = await records.transcript("support", name, tenant="acme")
        assert again.rewritten == 0
        assert [(use.key_id, use.values > 0, use.audit_rows > 0) for use in again.in_use] == [
            (None, False, True),
            ("new", True, True),
            ("old", False, True),
        ]
        assert whole.turns[0].entries[-1].text == PLANTED
        await rig.client.records.erase_conversation("support", name, tenant="acme")  # With no key.
        async with both.client.records as records:
            assert [use.key_id for use in (await records.rotate_keys()).in_use] == []


async def test_a_worker_that_lacks_a_stored_key_says_so_and_the_turn_goes_on_once_it_has_it(
    temporal_server, tmp_path
):
    desk, name = Desk(), secrets.token_hex(6)
    async with harness(temporal_server.address, f"sqlite:///{tmp_path}/s.db", encryption_keys=OLD) as rig:
        rig.gemini.script(PLANTED, "Still here.")
        async with rig.worker(desk.agent()):
            chat = rig.chat("support", name)
            await chat.send("Hello")
            await rig.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
        lacking = await redeployed(rig, temporal_server, NEW)
        async with lacking.worker(desk.agent()):
            with diagnosed(ConfigurationError, match="key 'old'"):
                await lacking.chat("support", name).send("Again", message_id="m2")
        both = await redeployed(rig, temporal_server, NEW, OLD)
        async with both.worker(desk.agent()):
            assert (await both.chat("support", name).send("Again", message_id="m2")).text == "Still here."
        assert PLANTED in str(rig.gemini.requests[-1].body)


async def test_rotation_keeps_a_value_that_a_worker_writes_meanwhile(db_rig):
    db_rig.gemini.script("Hi.")
    async with db_rig.worker(Desk().agent()):
        await db_rig.chat("support").send("Hello")
    column = tables.steps.c.contents
    with db_rig.database.connect() as tx:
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
    rig, temporal_server, backend_keys, worker_keys
):
    backend = await redeployed(rig, temporal_server, *backend_keys)
    rig.gemini.script("Hi.")
    async with (await redeployed(rig, temporal_server, *worker_keys)).worker(Desk().agent()):
        with diagnosed(ConfigurationError, match="SURECALL_ENCRYPTION_KEYS"):
            await backend.chat("support").send("Hello", timeout=timedelta(seconds=40))
