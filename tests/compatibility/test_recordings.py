"""What each release stored still replays and opens."""

import json

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from surecall import Agent, ConfirmationRefused, File, SurecallPlugin
from surecall.testing.harness import USER, harness
from surecall.workflows import payloads
from tests.compatibility.dumps import KEYS, RECORDINGS, restore, text_of
from tests.compatibility.record import agent_of, calls, refund, respond
from tests.helpers.bank import Bank
from tests.helpers.sample_files import png
from tests.helpers.streams import drained, on_show

each_release = pytest.mark.parametrize(
    "release", sorted(RECORDINGS.iterdir()), ids=lambda folder: folder.name
)


async def replay(release):
    # An agent with none of the recorded tools: replay must not depend on them.
    replayer = Replayer(workflows=[], plugins=[SurecallPlugin(Agent("other", instructions="Help."))])
    runs = json.loads(text_of(release / "histories.json.gz"))
    for run in runs:
        await replayer.replay_workflow(WorkflowHistory.from_json(run["workflow_id"], run["history"]))
    return len(runs)


async def check_events_and_files(rig):
    chat = rig.chat("support", "files")
    events = await drained(chat.stream("What is this?", files=[File(png(), "a.png")], message_id="m1"))
    assert (events[0].id, on_show(events)) == (1, events[-1].turn.text)
    stored = await rig.client.records.file("support", "files", events[0].files[0].id, principal=USER)
    assert stored.data == png()


@each_release
async def test_histories_replay(release):
    assert await replay(release) >= 7


@each_release
async def test_replay_notices_a_changed_workflow(release, monkeypatch):
    monkeypatch.setattr(payloads, "CLOSE_CARD", "surecall.renamed")
    with pytest.raises(NondeterminismError):
        await replay(release)


@each_release
@pytest.mark.parametrize(("name", "keys"), [("plain", None), ("encrypted", KEYS)], ids=["plain", "encrypted"])
async def test_a_database_opens_whole_and_its_conversations_go_on(
    release, name, keys, temporal_server, tmp_path
):
    restore(f"sqlite:///{tmp_path}/old.db", text_of(release / f"{name}.sql.gz"))
    bank = Bank()
    async with harness(temporal_server.address, f"sqlite:///{tmp_path}/old.db", encryption_keys=keys) as rig:
        rig.gemini.responder = respond
        records = rig.client.records
        chats = {
            name: rig.chat("support", name) for name in ("cards", "open", "writes", "staff", "long", "expiry")
        }
        for conversation in chats:
            assert (await records.transcript("support", conversation, tenant=USER.tenant)).turns
        events = {event.event async for event in records.audit(tenant=USER.tenant)}
        assert events >= {"message", "model", "call", "card_shown", "write", "refusal", "compaction", "turn"}

        async with rig.worker(agent_of(bank)):
            old = await chats["cards"].send(calls(refund(1), refund(2), refund(3)), message_id="m1")
            assert [write.receipt for write in old.writes] == [{"payment": 1}]
            (card,) = (await chats["open"].send(calls(refund(5)), message_id="m1")).confirmations
            assert rig.gemini.requests == []
            assert (await chats["open"].confirm(card.id)).text == "Done."
            with pytest.raises(ConfirmationRefused):
                await chats["open"].confirm(card.id)
            await chats["writes"].send(calls(("ship", {"parcel": "p1"})))
            assert rig.gemini.requests[-1].results[0][1]["error"]["code"] == "RESOURCE_BLOCKED"
            for chat in chats.values():
                assert (await drained(chat.stream("Still there?")))[-1].turn.status == "answered"
            if release.name != "0.1.0":
                await check_events_and_files(rig)

    assert [amount for _, _, amount in bank.paid] == [5]
    assert rig.gemini.rejections == []
