"""Cards, keys, blocks and turns that an earlier release left half done carry on after the upgrade."""

import asyncio
import base64
import gzip
import json
import re

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from surecall import ConfirmationRefused, SurecallPlugin
from surecall.testing.harness import USER, harness
from surecall.workflows.payloads import CALL_MODEL
from tests.compatibility.dumps import RECORDINGS, restore
from tests.compatibility.unfinished import AGENT, MESSAGES, Provider, asking, respond
from tests.helpers.waiting import until

each_release = pytest.mark.parametrize(
    "release",
    sorted({file.parent for file in RECORDINGS.glob("*/unfinished-*")}),
    ids=lambda folder: folder.name,
)


def recording_for(release, database_url):
    kind = database_url.partition(":")[0]
    return json.loads(gzip.decompress((release / f"unfinished-{kind}.json.gz").read_bytes()))


class Upgraded:
    def __init__(self, rig, recording):
        self.rig, self.records = rig, rig.client.records
        self.histories = {
            name: WorkflowHistory.from_json(self.chat(name).workflow_id, history)
            for name, (history,) in recording["histories"].items()
        }
        self.provider = Provider(trouble={"parcel": ConnectionError()})

    def chat(self, name):
        return self.rig.chat(AGENT, name)

    def key_of(self, name):
        """The one that the workflow was given for its first call, and would run it under."""
        events = self.histories[name].events
        done = (it.activity_task_completed_event_attributes for it in events)
        first = next(it for it in done if it.scheduled_event_id)
        scheduled = events[first.scheduled_event_id - 1].activity_task_scheduled_event_attributes
        assert scheduled.activity_type.name == CALL_MODEL
        return json.loads(first.result.payloads[0].data)["calls"][0]["key"]

    def keys_that_did(self, thing):
        return [key for done, key in self.provider.done if done == thing]

    async def resend(self, name):
        return await self.chat(name).send(MESSAGES[name], message_id="m1")

    async def outcome(self, tool, **arguments):
        """What the model is told when a new conversation makes this call."""
        text = asking(tool, **arguments)
        await self.rig.chat(AGENT).send(text)
        told = next(it for it in reversed(self.rig.gemini.requests) if it.user_text == text and it.results)
        ((_, result),) = told.results
        return (
            result["error"]["code"] if "error" in result else "replayed" if result.get("replayed") else "OK"
        )

    async def resolve(self, name, *, succeeded):
        key = self.key_of(name)
        await self.records.resolve(key, tenant=USER.tenant, succeeded=succeeded, by="op1", reason="Seen.")

    async def has_succeeded(self, name):
        return (await self.records.write(self.key_of(name), tenant=USER.tenant)).state == "succeeded"


async def the_open_card_pays_once_under_its_key(old):
    (card,) = (await old.resend("open card")).confirmations
    assert (await old.chat("open card").confirm(card.id)).status == "answered"  # The model asked twice.
    with pytest.raises(ConfirmationRefused):
        await old.chat("open card").confirm(card.id)
    assert old.keys_that_did("order") == [old.key_of("open card")]


async def used_business_keys_replay_or_conflict(old):
    for invoice in ("invoice", "second invoice"):
        assert await old.outcome("pay", invoice=invoice, amount=5) == "replayed"
        assert await old.outcome("pay", invoice=invoice, amount=6) == "IDEMPOTENCY_CONFLICT"
        assert old.keys_that_did(invoice) == []


async def the_retry_safe_write_blocks_until_it_is_retried(old):
    assert await old.outcome("ship", parcel="parcel", speed="fast") == "RESOURCE_BLOCKED"
    old.provider.trouble.clear()
    await until(lambda: old.has_succeeded("unknown and retry_safe"))
    assert old.keys_that_did("parcel") == [old.key_of("unknown and retry_safe")]
    (notice,) = (await old.chat("unknown and retry_safe").send("Well?")).notices
    assert "Done" in notice


async def the_resource_is_blocked_until_its_write_is_resolved(old):
    assert await old.outcome("book", seat="seat", meal="soup") == "RESOURCE_BLOCKED"
    await old.resolve("unknown with a resource", succeeded=True)
    assert old.keys_that_did("seat") == []
    assert await old.outcome("book", seat="seat", meal="soup") == "OK"


async def the_same_call_is_blocked_until_its_write_is_resolved(old):
    assert await old.outcome("send_gift", gift="gift") == "RESOURCE_BLOCKED"
    assert await old.outcome("send_gift", gift="another gift") == "OK"
    await old.resolve("unknown with no resource", succeeded=False)
    assert old.keys_that_did("gift") == []
    assert await old.outcome("send_gift", gift="gift") == "OK"


async def a_turn_that_has_written_does_not_write_again(old):
    turn = await old.resend("written in mid-turn")
    assert [(it.key, it.state) for it in turn.writes] == [(old.key_of("written in mid-turn"), "succeeded")]
    assert old.keys_that_did("written note") == []


async def a_planned_write_runs_once_under_its_key(old):
    assert (await old.resend("planned in mid-turn")).status == "answered"
    assert old.keys_that_did("planned note") == [old.key_of("planned in mid-turn")]


async def a_write_in_flight_is_retried_under_its_key(old):
    assert [it.state for it in (await old.resend("in flight")).writes] == ["succeeded"]
    assert old.keys_that_did("moving parcel") == [old.key_of("in flight")]


@each_release
async def test_unfinished_work_carries_on(release, temporal_server, database_url):
    recording = recording_for(release, database_url)
    # As if its writes had been claimed just now, so that the window for retries is open.
    restore(database_url, recording["sql"], "UPDATE surecall_ledger SET claimed_at = CURRENT_TIMESTAMP;")
    async with harness(temporal_server.address, database_url, sweep_seconds=1) as rig:
        rig.gemini.responder = respond
        old = Upgraded(rig, recording)
        replayer = Replayer(workflows=[], plugins=[SurecallPlugin(old.provider.agent())])
        for history in old.histories.values():
            await replayer.replay_workflow(history)
        async with rig.worker(old.provider.agent()), asyncio.TaskGroup() as checks:
            for check in (
                the_open_card_pays_once_under_its_key,
                used_business_keys_replay_or_conflict,
                the_retry_safe_write_blocks_until_it_is_retried,
                the_resource_is_blocked_until_its_write_is_resolved,
                the_same_call_is_blocked_until_its_write_is_resolved,
                a_turn_that_has_written_does_not_write_again,
                a_planned_write_runs_once_under_its_key,
                a_write_in_flight_is_retried_under_its_key,
            ):
                checks.create_task(check(old))

    assert set(recording["done"]) == {"invoice", "second invoice", "written note"}
    assert rig.gemini.rejections == []


@pytest.mark.parametrize("file", sorted(RECORDINGS.glob("*/unfinished-*")), ids=lambda file: file.name)
def test_a_recording_names_no_machine(file):
    text = gzip.decompress(file.read_bytes()).decode()
    payloads = (base64.b64decode(it).decode() for it in re.findall(r'"data": "([^"]+)"', text))
    assert not re.search(r"\.py\b|/tmp/|/home/|\d+@\w|127\.0\.0\.1", " ".join([text, *payloads]))
