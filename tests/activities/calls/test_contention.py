"""Many conversations on several workers. Each worker has its own connections and shares only the database."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, closing

import pytest

from surecall import ConfirmationRefused, connect
from surecall.rules import idempotency
from surecall.store import locks, schema_version
from surecall.store.database import Database
from surecall.testing import call
from surecall.testing.harness import Harness
from tests.activities.calls.payments import Payments
from tests.activities.calls.provider import REFUNDABLE, Gate, Provider, asking
from tests.helpers.database import on_postgresql
from tests.helpers.outcomes import refused, states
from tests.helpers.waiting import until


@asynccontextmanager
async def workers(payments, count):
    async with AsyncExitStack() as stack:
        for _ in range(count):
            # Temporal allows a connection one worker for each task queue.
            address = payments.surecall.client.temporal.service_client.config.target_host
            client = await connect(payments.surecall.settings, target_host=address)
            own = Harness(client, payments.surecall.gemini, payments.surecall.database)
            await stack.enter_async_context(Payments(own, payments.provider).worker())
        yield


async def slowly(act):
    await asyncio.sleep(0.05)  # Widens the gap between the check and the payment.
    return act()


@pytest.mark.timeout(600)
@on_postgresql
async def test_fifty_conversations_race_to_refund_one_order(surecall, order):
    payments = Payments(surecall, Provider())
    payments.provider.cue(order, *[slowly] * 50)
    async with workers(payments, 3):
        shown = await asyncio.gather(*(payments.card(order, amount=7) for _ in range(50)))
        ends = await asyncio.gather(*(chat.confirm(card.id) for chat, card in shown), return_exceptions=True)
    told = [end.reason if isinstance(end, ConfirmationRefused) else states(end)[0] for end in ends]
    assert payments.provider.paid[order] == [7] * (REFUNDABLE // 7)
    assert sorted(told) == ["stale"] * 45 + ["succeeded"] * 5


async def test_a_resource_and_a_cap_hold_across_conversations_and_workers(payments, provider, order):
    async with workers(payments, 1):
        turns = await asyncio.gather(
            *(
                payments.chat().send(asking(call(tool, order=f"{order}-{tool}-{number}", shelf=order + tool)))
                for tool in ("use_shelf", "use_two_slots")
                for number in range(6)
            )
        )
    assert [states(turn) for turn in turns] == [["succeeded"]] * 12
    assert provider.most_busy[f"{order}use_shelf"] == 1
    assert provider.most_busy[f"{order}use_two_slots"] <= 2


async def test_a_cap_is_used_to_the_full_and_a_dead_holders_place_is_freed(database_url):
    with closing(Database(database_url)) as database:
        schema_version.upgrade(database)
        taken = [await database.write(locks.acquire, "cap", 2, holder) for holder in "abc"]
        assert taken == [True, True, False]
        lapse = locks.locks.update().where(locks.locks.c.holder == "b")
        await database.write(lambda tx: tx.execute(lapse, {"lease_until": tx.now() - locks.LEASE}).close())
        assert await database.write(locks.acquire, "cap", 2, "c")
        assert [await database.write(locks.release, "cap", holder) for holder in "abc"] == [True, False, True]


async def test_a_timed_out_sync_tool_keeps_its_slot_until_its_thread_ends(payments, provider, order):
    try:
        assert (await payments.ask(call("block", order=order)))[1] == ["OUTCOME_UNKNOWN"]
        assert not await payments.surecall.database.write(
            locks.acquire, idempotency.concurrency_lock("payments", "block"), 1, "x"
        )
        second = asyncio.create_task(payments.ask(call("block", order=f"{order}-2")))
    finally:
        provider.threads_may_end.set()
    await second
    await until(lambda: provider.threads[f"{order}-2"])


async def test_the_loser_of_a_race_for_a_business_key_is_told_of_the_conflict(payments, provider, order):
    gate = provider.cue(order, Gate(), on="check")
    slow = asyncio.create_task(payments.ask(call("pay_from_account", order=order, amount=1)))
    await gate.reached.wait()
    assert (await payments.ask(call("pay_from_account", order=order, amount=2)))[1] == ["OK"]
    gate.opened.set()
    assert ((await slow)[1], provider.paid[order]) == (["IDEMPOTENCY_CONFLICT"], [2])


async def test_checks_made_under_a_lost_lease_are_made_again(payments, provider, order):
    paused, first = await payments.card(order, amount=30)

    async def plans_and_is_paused(plan):
        planned = plan()
        return await gate(lambda: planned)

    gate = Gate()
    provider.cue(order, plans_and_is_paused, on="prepare")
    confirming = asyncio.create_task(refused(paused.confirm(first.id)))
    await gate.reached.wait()
    # Another worker finds the lease lapsed, takes the resource, and refunds.
    await payments.surecall.database.write(lambda tx: tx.execute(locks.locks.delete()).close())
    provider.paid[order].append(30)
    gate.opened.set()
    assert ((await confirming).reason, provider.keys[order]) == ("stale", [])
