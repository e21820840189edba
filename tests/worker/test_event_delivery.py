"""The outbox and its delivery on real databases, without Temporal."""

import asyncio
import random
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from prometheus_client import CollectorRegistry

from surecall.admin import undelivered
from surecall.api.messages import Address, Write
from surecall.journal.entries import Subject, TextShown, WriteResolved
from surecall.keyring import Keyring
from surecall.rules.sentences import STANDARD
from surecall.store import erasure, journal, outbox, tables, transcript
from surecall.store.database import Database
from surecall.telemetry.scraping import Shared
from surecall.worker import event_delivery
from surecall.worker.event_delivery import delivering_events
from tests.helpers.bank import Bank
from tests.helpers.database import everything_in, migrated, on_postgresql, statements
from tests.helpers.waiting import until

AGENTS = {"support": STANDARD}
KEYS = "k1:" + "A" * 43 + "="
HANGING_WORKER = """
import asyncio, datetime, sys
from surecall.keyring import Keyring
from surecall.store import database, locks
from surecall.rules.sentences import STANDARD
from surecall.worker.event_delivery import delivering_events

async def on_event(event):
    if event.data.write.key == "2":
        print(event.id, flush=True)
        await asyncio.Future()

async def main():
    locks.LEASE = datetime.timedelta(seconds=0.5)
    opened = database.Database(sys.argv[1], Keyring.parse(sys.argv[2]))
    async with delivering_events(opened, {"support": STANDARD}, on_event):
        await asyncio.Future()

asyncio.run(main())
"""


@pytest.fixture
def database(database_url, monkeypatch):
    monkeypatch.setattr(event_delivery, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(event_delivery, "_FIRST_PAUSE", timedelta(milliseconds=1))
    with migrated(database_url, Keyring.parse(KEYS)) as database:
        yield database


def address(name, agent="support"):
    return Address(agent=agent, tenant="acme", conversation_id=name)


def news(tx, name, *keys, agent="support", texts=1):
    """An outbound event for each key, and before each some that are not."""
    at = address(name, agent)
    if not transcript.find(tx, at.workflow_id):
        transcript.create(tx, at, "u1")
    for key in keys:
        write = Write(tool="pay", key=str(key), state="succeeded", summary="Pay")
        journal.append(tx, *(TextShown(about=Subject(at, "u1"), step=1, text="…") for _ in range(texts)))
        journal.append(tx, WriteResolved(about=Subject(at, "u1"), write=write))


class Heard(defaultdict):
    def __init__(self):
        super().__init__(list)

    async def take(self, event):
        self[event.conversation_id].append(int(event.data.write.key))


async def waiting(database):
    return {it.conversation_id: it for it in (await database.read(undelivered.listing, None, None, 50)).items}


async def until_waiting(database, *names):
    async def only_those():
        return (await waiting(database)).keys() == set(names)

    await until(only_those)


async def test_three_workers_deliver_in_order_while_events_are_written_and_calls_fail(database):
    heard, busy, overlaps, dice = Heard(), set(), [], random.Random(1)

    async def flaky(event):
        overlaps.append(event.conversation_id in busy)
        busy.add(event.conversation_id)
        await asyncio.sleep(dice.random() / 100)
        busy.discard(event.conversation_id)
        if dice.random() < 0.2:
            raise dice.choice([OSError, SystemExit, TimeoutError, asyncio.CancelledError])
        await heard.take(event)

    async def write(name):
        for key in range(0, 12, 2):
            await database.write(news, name, key, key + 1, texts=250 if (name, key) == ("a", 4) else 1)

    async with (
        delivering_events(database, AGENTS, flaky),
        delivering_events(database, AGENTS, flaky),
        delivering_events(database, AGENTS, flaky),
    ):
        await asyncio.gather(*map(write, "abcde"))
        await until_waiting(database)
    assert heard == {name: list(range(12)) for name in "abcde"}
    assert not any(overlaps)


@on_postgresql
async def test_an_entry_that_commits_after_later_ones_is_delivered(database):
    heard = Heard()
    async with delivering_events(database, AGENTS, heard.take):
        with database.transaction() as slow:
            news(slow, "slow", 1)
            slow.finish()
            await database.write(news, "quick", 2)
            await until(lambda: heard == {"quick": [2]})
        await until(lambda: heard == {"quick": [2], "slow": [1]})


@on_postgresql
async def test_a_killed_workers_event_comes_again_with_its_id(database, database_url):
    await database.write(outbox.subscribe, AGENTS)
    await database.write(news, "a", 1, 2, 3)
    command, again = [sys.executable, "-c", HANGING_WORKER, database_url, KEYS], []
    child = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    try:
        cut_short = (await child.stdout.readline()).decode().strip()
    finally:
        child.kill()
        await child.wait()
    async with delivering_events(database, AGENTS, again.append):
        await until_waiting(database)
    assert [it.data.write.key for it in again] == ["2", "3"]
    assert again[0].id == cut_short


async def test_receivers_that_hang_hold_up_no_other_conversation(database, monkeypatch):
    monkeypatch.setattr(event_delivery, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(event_delivery, "_SLOTS", {False: 2, True: 1})
    monkeypatch.setattr(event_delivery, "_RENEW_SECONDS", 0.05)
    heard, mended, threads = Heard(), threading.Event(), []

    async def hang(event):
        await until(mended.is_set)
        await heard.take(event)

    def on_event(event):
        if event.conversation_id == "thread":
            threads.append(event)
            mended.wait()
        elif event.conversation_id != "well":
            return hang(event)
        return heard[event.conversation_id].append(int(event.data.write.key))

    def longest_lease(tx):
        rows = tx.execute(tables.outbox.select().where(tables.outbox.c.failures == 0))
        return max(it.due_at - it.waiting_since for it in rows)

    async def is_renewed():
        return await database.read(longest_lease) > first_lease

    async def each_has_timed_out_twice():
        return all(it.failures > 1 for name, it in (await waiting(database)).items() if name != "thread")

    async with delivering_events(database, AGENTS, on_event):
        try:
            for name in ("thread", "a", "b", "c"):
                await database.write(news, name, 1, 2)
            await until(each_has_timed_out_twice)
            first_lease = await database.read(longest_lease)
            await until(is_renewed)
            await database.write(news, "well", 1, 2)
            await until(lambda: 2 in heard["well"])
            assert (await waiting(database))["a"].cause == "on_event did not return within 0.2 seconds."
            assert len(threads) == 1
        finally:
            mended.set()
        await until_waiting(database)
    assert {name: sorted(set(keys)) for name, keys in heard.items()} == {
        name: [1, 2] for name in ("thread", "a", "b", "c", "well")
    }


async def test_only_what_follows_the_subscription_goes_and_only_to_its_own_app(database):
    ours, theirs = Heard(), Heard()
    await database.write(news, "a", 1)
    async with delivering_events(database, AGENTS, ours.take):
        await database.write(outbox.subscribe, ["sales"])
        await database.write(news, "b", 2, agent="sales")
        await database.write(news, "c", 3, agent="plain")
        await database.write(news, "a", 4)
        await until_waiting(database, "b")
    async with delivering_events(database, {"sales": STANDARD}, theirs.take):
        await until_waiting(database)
    assert (ours, theirs) == ({"a": [4]}, {"b": [2]})

    with statements(database) as sent:
        await database.write(news, "c", 5, agent="plain")
    assert len([it for it in sent if "surecall_subscriptions" in it or "surecall_outbox" in it]) == 1
    assert any("INSERT INTO surecall_streams" in it and "surecall_subscriptions" in it for it in sent)


async def test_a_worker_that_stops_delivers_what_it_was_leasing(database, monkeypatch):
    heard, is_leasing, is_stopping, claim = Heard(), threading.Event(), threading.Event(), outbox.claim

    def claim_across_the_stop(*args, **options):
        is_leasing.set()
        is_stopping.wait()
        return claim(*args, **options)

    monkeypatch.setattr(outbox, "claim", claim_across_the_stop)
    monkeypatch.setattr(event_delivery, "_GRACE_SECONDS", 60)
    async with delivering_events(database, AGENTS, heard.take):
        await database.write(news, "a", 1)
        await until(is_leasing.is_set)
        asyncio.get_running_loop().call_soon(is_stopping.set)
    assert heard == {"a": [1]}
    assert not await waiting(database)


async def test_the_backlog_is_shown_kept_from_pruning_and_dropped_by_erasure(database, caplog):
    def on_event(event):
        if event.data.write.key != "1":
            raise ValueError("Ada's " + "address")

    async def have_failed():
        return [it.failures > 0 for it in (await waiting(database)).values()] == [True, True]

    async with delivering_events(database, AGENTS, on_event):
        await database.write(news, "a", 1, 2, 3)
        await database.write(news, "b", 4)
        await until(have_failed)
    stuck = (await waiting(database))["a"]
    assert stuck.waiting == 2
    assert stuck.cause.startswith("ValueError in on_event, at test_event_delivery.py:")
    assert stuck.cause in caplog.text
    assert "Ada" not in caplog.text + everything_in(database)
    assert not (await database.read(undelivered.listing, "other", None, 50)).items

    registry = CollectorRegistry()
    await database.read(Shared([Bank().agent()], registry).refresh)
    assert registry.get_sample_value("surecall_undelivered_events", {"agent": "support"}) == 3
    assert registry.get_sample_value("surecall_undelivered_event_age_seconds", {"agent": "support"}) > 0

    with pytest.raises(erasure.Kept, match="yet to take"):
        await database.write(erasure.remove, address("a").workflow_id, datetime.now(UTC))
    await database.write(erasure.remove, address("a").workflow_id, None)
    assert await database.write(undelivered.unsubscribe, "support") == 1
    await database.write(news, "b", 5)
    assert not await waiting(database)


async def test_a_worker_without_the_key_loses_nothing(database, database_url):
    heard = Heard()

    async def cause():
        return (await waiting(database))["a"].cause

    with closing(Database(database_url)) as keyless:
        async with delivering_events(keyless, AGENTS, heard.take):
            await database.write(news, "a", 1)
            assert "SURECALL_ENCRYPTION_KEYS" in await until(cause)
    async with delivering_events(database, AGENTS, heard.take):
        await until(lambda: heard == {"a": [1]})
