import asyncio
import random
import threading
from datetime import timedelta

import pytest
from temporalio.service import RPCError

from surecall import ConfirmationRefused, Principal, connect
from surecall.admin.histories import Histories
from surecall.api.errors import LedgerError, TemporalUnavailable, UnknownConversation
from surecall.api.messages import Address
from surecall.store import erasure, tables
from surecall.testing import TemporalServer, call, held
from surecall.testing.harness import harness
from surecall.workflows import conversation
from tests.helpers.database import (
    START,
    audit_row,
    bytes_of,
    events,
    everything_in,
    migrated,
    on_each_database,
)
from tests.helpers.users import OTHER_USER
from tests.helpers.voucher_bank import VoucherBank, refund, unknown_write
from tests.helpers.waiting import until

PLANTED = "marzipan"


class PromptlyDeleting(TemporalServer):
    def _command(self):
        # A closed run is deleted only after this queue's next checkpoint, by default in half a minute.
        return [
            *super()._command(),
            '--dynamic-config-value=history.transferProcessorUpdateAckInterval="200ms"',
        ]


@pytest.fixture(scope="module")
def server():
    with PromptlyDeleting() as started:
        yield started


async def runs_of(temporal, workflow_id):
    return {run.run_id async for run in temporal.list_workflows() if run.id == workflow_id}


@on_each_database
async def test_an_erased_conversation_is_gone_and_its_writes_cannot_repeat(surecall, name, tmp_path):
    records, bank = surecall.client.records, VoucherBank()
    writes = [call("add_note", order_id="A", note=PLANTED), call("send_voucher", order_id="B", words=PLANTED)]
    async with surecall.worker(bank.agent()):
        chat, kept = surecall.chat("support", name), surecall.chat("support")
        card, _ = await refund(surecall, chat)
        surecall.gemini.script(
            call("get_profile", order_id="A", hint=PLANTED), writes, f"Done, {PLANTED}.", "Hi."
        )
        first = await chat.send(f"Note {PLANTED}", message_id="m1")
        await kept.send("nougat")
        before = everything_in(surecall.database)
        assert (await records.erase_conversation("support", name, tenant="acme", dry_run=True)).runs == 1
        assert everything_in(surecall.database) == before

        for _ in range(2):
            assert (await records.erase_conversation("support", name, tenant="acme")).count == 1
        left = everything_in(surecall.database)
        assert [word in left for word in (PLANTED, card.id, "nougat")] == [False, False, True]
        if surecall.database.is_sqlite:
            assert [word.encode() in bytes_of(tmp_path) for word in (PLANTED, "nougat")] == [False, True]
        (tombstone,) = await events(records, agent="support", conversation_id=name)
        assert (tombstone.event, tombstone.user, tombstone.detail["writes"]) == ("erased", None, 3)
        write = await records.write(first.writes[0].key, tenant="acme")
        assert (write.state, write.erased, write.arguments, write.history) == ("succeeded", True, None, [])
        for missing in (
            records.transcript("support", name, tenant="acme"),
            records.erase_conversation("support", "typo", tenant="acme"),
        ):
            with pytest.raises(UnknownConversation):
                await missing

        surecall.gemini.script(writes[0], "Again.", writes[1], "Again.")
        same_message = await chat.send(f"Note {PLANTED}", message_id="m1")
        same_business_key = await surecall.chat("support").send("A voucher, please")
        with pytest.raises(ConfirmationRefused):
            await chat.confirm(card.id)
    assert [it.key for it in same_message.writes + same_business_key.writes] == [
        it.key for it in first.writes
    ]
    assert (len(bank.notes), len(bank.paid)) == (2, 1)


@pytest.mark.parametrize("name", ["plain", "it's 中文 %", "q\" or WorkflowId != '\\"])
async def test_every_run_of_the_workflow_id_is_deleted_and_no_other(server, tmp_path, monkeypatch, name):
    async with (
        harness(server.address, f"sqlite:///{tmp_path}/s.db") as surecall,
        surecall.worker(VoucherBank().agent()),
    ):
        temporal = surecall.client.temporal
        chat, neighbour = surecall.chat("support", name), surecall.chat("support", f"{name}2")
        handle = temporal.get_workflow_handle(chat.workflow_id)
        surecall.gemini.script(*["Hi."] * 3)
        await neighbour.send("Hello")
        await chat.send("One")
        runs = {(await handle.describe()).run_id}
        await handle.terminate()
        with monkeypatch.context() as patch:
            patch.setattr(conversation.Conversation, "_history_is_full", full_after_a_turn)
            await chat.send("Two")

            async def continued():
                runs.update(await runs_of(temporal, chat.workflow_id))
                return len(runs) == 3

            await until(continued)
        assert (await surecall.client.records.erase_conversation("support", name, tenant="acme")).runs == 3

        async def gone():
            described = [
                temporal.get_workflow_handle(chat.workflow_id, run_id=run).describe() for run in runs
            ]
            found = await asyncio.gather(*described, return_exceptions=True)
            return all(isinstance(it, RPCError) for it in found) and not await runs_of(
                temporal, chat.workflow_id
            )

        await until(gone)
        assert (await temporal.get_workflow_handle(neighbour.workflow_id).describe()).status.name == "RUNNING"


def full_after_a_turn(workflow):
    return workflow._inbox.last_turn is not None and conversation.workflow.info().continued_run_id is None


@on_each_database
async def test_a_user_is_erased_whole_or_not_at_all_and_a_crash_is_finished_by_a_rerun(
    surecall, name, monkeypatch
):
    records, bank = surecall.client.records, VoucherBank()
    async with surecall.worker(bank.agent()):
        surecall.gemini.script(PLANTED, "nougat")
        await surecall.chat("support").send("Hello")
        await surecall.chat("support", principal=OTHER_USER).send("Hello")
        key = await unknown_write(surecall, bank, surecall.chat("support"))
        with pytest.raises(ConfirmationRefused):
            await surecall.chat("support", name).confirm(PLANTED)
    before = everything_in(surecall.database)
    with pytest.raises(LedgerError, match=key):
        await records.erase_user("u1", tenant="acme")
    assert everything_in(surecall.database) == before
    await records.resolve(key, tenant="acme", succeeded=True, by="ops1", reason=PLANTED)

    elsewhere = await connect(
        surecall.settings,
        target_host=surecall.client.temporal.service_client.config.target_host,
        namespace="absent",
    )
    with pytest.raises(TemporalUnavailable, match="absent"):
        await elsewhere.records.erase_user("u1", tenant="acme")
    await elsewhere.aclose()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(erasure, "remove", lambda *_: 1 / 0)
        await records.erase_user("u1", tenant="acme")
    assert (await records.erase_user("u1", tenant="globex")).count == 0
    assert (await records.erase_user("u1", tenant="acme")).count == 3
    left = everything_in(surecall.database)
    assert [word in left for word in (PLANTED, "'u1'", '"u1"', "nougat")] == [False, False, False, True]


@on_each_database
async def test_pruning_keeps_and_reports_what_is_still_in_use(surecall, name):
    records, bank, release = surecall.client.records, VoucherBank(), threading.Event()
    async with surecall.worker(bank.agent()):
        chats = {
            it: surecall.chat("support", f"{it}-{name}")
            for it in ("quiet", "card", "unknown", "busy", "never")
        }
        surecall.gemini.script(PLANTED, "Hi.", call("prepare_refund", order_id="B", amount=1))
        await chats["quiet"].send("Hello")
        await surecall.chat("support", principal=Principal(tenant="globex", user="u1")).send("Hello")
        (card,) = (await chats["card"].send("Refund")).confirmations
        await unknown_write(surecall, bank, chats["unknown"])
        with pytest.raises(ConfirmationRefused):
            await chats["never"].confirm(PLANTED)
        asked = len(surecall.gemini.requests)
        surecall.gemini.script(held(release, "Slowly."), "Refunded.")
        slow = asyncio.create_task(chats["busy"].send("Think"))
        await until(lambda: len(surecall.gemini.requests) > asked)

        async def settled():
            quiet = (
                Histories(surecall.client.temporal, chats[it].workflow_id)
                for it in ("quiet", "card", "never")
            )
            return not any([await histories.is_busy() for histories in quiet])

        await until(settled)
        recent = await records.prune(timedelta(hours=1), tenant=None)
        assert (recent.count, recent.skipped) == (0, [])
        pruned = await records.prune(timedelta(0), tenant="acme")
        release.set()
        assert (await slow).text == "Slowly."
        assert (await chats["card"].confirm(card.id)).text == "Refunded."
    assert pruned.conversations == [chats["quiet"].address, chats["never"].address]
    assert {it.conversation.conversation_id.removesuffix(f"-{name}"): it.reason for it in pruned.skipped} == {
        "card": "open_confirmation",
        "unknown": "unresolved_write",
        "busy": "active",
    }
    assert PLANTED not in everything_in(surecall.database)
    assert len((await records.conversations(tenant="globex")).items) == 1


async def test_pruning_lists_workflows_once_for_a_hundred_conversations(surecall, name, monkeypatch):
    temporal, listings = surecall.client.temporal, []
    ids = [f"{name}-{it}" for it in ("plain", "it's 中文 %", 'q" or \\', *(f"{n:x>180}" for n in range(117)))]
    chats = [Address(agent="support", tenant="acme", conversation_id=it) for it in ids]
    with surecall.database.transaction() as tx:
        tx.insert(tables.journal, [audit_row(0, workflow_id=it.workflow_id, event="refusal") for it in chats])
    for chat in chats[:3] * 2:  # Two runs each, and no history names the first.
        await (await temporal.start_workflow("any", id=chat.workflow_id, task_queue=name)).terminate()

    async def are_visible():
        found = temporal.list_workflows(f"TaskQueue = '{name}'")
        return len([run async for run in found]) == 6

    await until(are_visible)
    list_workflows = temporal.list_workflows
    monkeypatch.setattr(temporal, "list_workflows", lambda it: listings.append(it) or list_workflows(it))
    pruned = await surecall.client.records.prune(timedelta(0), tenant="acme")
    assert (pruned.count, pruned.runs, len(listings)) == (120, 6, 2)


async def test_an_old_conversation_stays_while_its_resolution_is_recent(surecall):
    records, bank = surecall.client.records, VoucherBank()
    async with surecall.worker(bank.agent()):
        key = await unknown_write(surecall, bank, surecall.chat("support"))
    with surecall.database.transaction() as tx:
        tx.execute(tables.conversations.update(), {"active_at": START.replace(year=2000)})
        tx.execute(tables.steps.update(), {"at": START.replace(year=2000)})
    await records.resolve(key, tenant="acme", succeeded=True, by="ops1", reason="Found it.")
    pruned = await records.prune(timedelta(days=90), tenant=None)
    assert (pruned.count, [it.reason for it in pruned.skipped]) == (0, ["active"])


def test_no_stale_copy_of_a_row_stays_in_a_sqlite_file(tmp_path):
    """Deleting interleaved rows moves their neighbours between pages, which leaves copies behind."""
    chance = random.Random(1)
    owners = [chance.randrange(20) for _ in range(3_000)]
    rows = [
        audit_row(0, workflow_id=f"surecall/a/acme/{it}", detail=f"<planted {it}>" * chance.randrange(2, 60))
        for it in owners
    ]
    with migrated(f"sqlite:///{tmp_path}/s.db") as database:
        with database.transaction() as tx:
            tx.insert(tables.journal, rows)
        for owner in range(20):
            assert f"<planted {owner}>".encode() in bytes_of(tmp_path)
            with database.transaction() as tx:
                erasure.remove(tx, f"surecall/a/acme/{owner}", None)
            erasure.purge_file(database)
            assert f"<planted {owner}>".encode() not in bytes_of(tmp_path)
