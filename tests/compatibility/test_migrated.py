"""A migrated database reads as it did under the release that stored it, and its streams go on."""

import json
from collections import defaultdict
from contextlib import closing

import pytest
import sqlalchemy as sa

from surecall.client.records import Records
from surecall.rules.ledger import State
from surecall.store import journal, tables
from surecall.store.database import Database
from surecall.testing import call
from surecall.testing.harness import USER, harness
from tests.compatibility.dumps import RECORDINGS, text_of
from tests.compatibility.eventful import AGENT, HALF_SAID, agent_of
from tests.compatibility.readings import events_of, reading, upgraded
from tests.helpers.streams import drained

READINGS = json.loads(text_of(RECORDINGS / "0.2.0" / "readings.json.gz"))
EVENTFUL = [name for name in READINGS if "eventful" in name]
ADDED = ("opened_by", "write_state", "resolution")
ADDED_EMPTY = [("warnings", []), ("approvals", []), ("reference", None)]
ADDED_EMPTY += [(name, None) for name in ("agent", "output", "transferred_to", "found")]
ADDED_EMPTY += [("delegated_to", None), ("parent_call_id", None), ("depth", 0), ("preloaded", False)]
ADDED_EMPTY += [("thoughts", ""), *((name, []) for name in ("citations", "queries", "urls", "code"))]


@pytest.fixture
def settings(name, request, tmp_path):
    if "postgresql" in name:
        return upgraded(name, request.getfixturevalue("postgres_server").create_database())
    return upgraded(name, f"sqlite:///{tmp_path}/old.db")


def without_additions(value):
    """Since 0.2.0, cards and transcripts have gained the fields in `ADDED` and `ADDED_EMPTY`."""
    if isinstance(value, dict):
        if "stand_in" in value and "seconds" in value:  # A response. Calls have always had a version.
            assert value.pop("version") is None
        kept = {name: it for name, it in value.items() if name not in ADDED and (name, it) not in ADDED_EMPTY}
        return {name: without_additions(it) for name, it in kept.items()}
    return list(map(without_additions, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("name", READINGS)
async def test_transcripts_events_export_and_report_are_the_same(name, settings):
    then = READINGS[name]
    async with Records(settings) as records:
        now = await reading(records)
        assert now["export"] == then["export"] != []
        for figures in now["report"]["agents"]:
            assert [(it["version"], it["turns"]) for it in figures.pop("versions")] == [
                (None, figures["turns"])
            ]
            assert figures.pop("cached")["of"] > 0
            for tool in figures["tools"]:
                del tool["cached"]
        assert now["report"] == then["report"]
        assert without_additions(now["conversations"]) == then["conversations"] != {}
        for workflow_id, conversation in then["conversations"].items():
            events = conversation["events"]
            for after in range(0, len(events), 1 + len(events) // 50):
                assert without_additions(await events_of(records, workflow_id, after)) == events[after:]


@pytest.mark.parametrize("name", ["0.1.0/encrypted.sql.gz", *EVENTFUL])
async def test_old_writes_and_conversations_can_be_searched_for(name, settings):
    async with Records(settings) as records:
        assert await records.index() > 0
        writes = [it for it in (await records.writes(tenant=None, states=list(State))).items if not it.erased]
        assert writes
        for write in writes:
            for text in (write.user, write.conversation_id, write.resource.partition(":")[2]):
                found = await records.search(text.swapcase(), tenant=write.tenant, limit=500)
                assert write.key in [it.key for it in found.writes], text
                assert write.conversation_id in [it.conversation_id for it in found.matches], text


@pytest.mark.parametrize("name", READINGS)
def test_every_old_row_reads_as_an_entry_and_loses_no_field(name, settings):
    details = {it["id"]: it["detail"] for it in READINGS[name]["export"]}
    with closing(Database.from_settings(settings)) as database, database.connect() as tx:
        entries = {row.id: journal.entry_of(tx, row) for row in tx.execute(tables.journal.select()).all()}
    assert [id for id, detail in details.items() if not detail.keys() <= entries[id].detail().keys()] == []


@pytest.mark.parametrize("name", EVENTFUL)
def test_the_recordings_have_what_the_migration_must_carry(name):
    conversations = READINGS[name]["conversations"].values()
    assert {event["type"] for it in conversations for event in it["events"]} == {
        *("message", "text", "discard", "call", "result", "confirmation", "closed", "resolved", "turn")
    }
    entries = [entry for it in conversations for turn in it["user"]["turns"] for entry in turn["entries"]]
    assert [it["told"] for it in entries if it["kind"] == "resolved"] == [True, False]
    assert {"erased", "feedback", "refusal", "attempt_failed"} <= {
        it["event"] for it in READINGS[name]["export"]
    }
    assert any(it["detail"].get("cause", "").startswith("No result") for it in READINGS[name]["export"])


def shapes(export):
    found = defaultdict(set)
    for record in export:
        added = {"agent", "version"} if record["event"] == "model" else set()
        found[record["event"], record["outcome"]].add(frozenset(record["detail"]) - added)
    return found


@pytest.mark.parametrize("name", EVENTFUL)
async def test_conversations_go_on_from_their_old_event_ids(name, settings, temporal_server):
    then = READINGS[name]
    keys = settings.encryption_keys
    async with harness(temporal_server.address, settings.database_url, encryption_keys=keys) as surecall:
        records, script = surecall.client.records, surecall.gemini.script

        async def news_of(chat):
            old = then["conversations"][chat.workflow_id]["events"]
            new = await events_of(records, chat.workflow_id, len(old))
            assert [it["id"] for it in new] == list(range(len(old) + 1, len(old) + len(new) + 1))
            return [it["type"] for it in new]

        async with surecall.worker(agent_of(), sweep_seconds=3_600):
            chat = surecall.chat(AGENT, "half said")
            assert HALF_SAID.startswith(then["conversations"][chat.workflow_id]["events"][-1]["text"])
            script("Hi.")
            await drained(chat.stream("Hello", message_id="m1"))
            assert await news_of(chat) == ["discard", "text", "turn"]

            chat = surecall.chat(AGENT, "streamed")
            (card,) = (await chat.send("Another", message_id="open")).confirmations
            script("Done.")
            await chat.confirm(card.id)
            assert await news_of(chat) == ["closed", "result", "turn"]  # The card's words stay.

            chat = surecall.chat(AGENT, "news")
            script(call("track", parcel="p"), "Well.", "No more.")
            (notice,) = (await chat.send("Well?")).notices
            assert ("Done" in notice, (await chat.send("More?")).notices) == (True, [])
            assert await news_of(chat) == ["message", "call", "result", "turn", "message", "turn"]

        # New entries are exported in the old ones' form.
        old, new = shapes(then["export"]), shapes((await reading(records))["export"][len(then["export"]) :])
        assert len(new) >= 8
        assert {kind: it for kind, it in new.items() if not it <= old[kind]} == {}

        await records.erase_conversation(AGENT, "news", tenant=USER.tenant)
        left = sa.select(tables.journal.c.event).where(tables.journal.c.workflow_id == chat.workflow_id)
        assert await surecall.database.read(lambda tx: tx.execute(left).scalars().all()) == ["erased"]
