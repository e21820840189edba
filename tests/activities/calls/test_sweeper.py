"""Unknown writes are settled on a Temporal Schedule, after their turn or workflow has ended."""

import asyncio
from datetime import timedelta

import sqlalchemy as sa

from surecall import NotApplied
from surecall.store import ledger, tables
from surecall.testing import call
from tests.activities.calls.provider import Gate, loses_the_reply, raises
from tests.helpers.outcomes import states

DOWN = [raises(OSError())] * 2  # A turn asks the reconciler on its second and third try.


async def left_unknown(payments, order, tool, chat=None):
    turn, _ = await payments.ask(call(tool, order=order), chat=chat)
    assert states(turn) == ["unknown"]
    await payments.make_due(turn.writes[0].key)
    return turn.writes[0].key


async def change_row(payments, key, **values):
    change = tables.ledger.update().where(tables.ledger.c.key == key).values(values)
    await payments.surecall.database.write(lambda tx: tx.execute(change).close())


async def test_the_schedule_reconciles_by_itself_and_the_conversation_hears(idle_payments, order):
    payments, provider, chat = idle_payments, idle_payments.provider, idle_payments.chat()
    provider.cue(order, loses_the_reply)
    provider.cue(order, *DOWN, on="reconcile")
    async with payments.worker():
        key = await left_unknown(payments, order, "pay_and_check", chat)
        await payments.handle(chat).terminate()
    async with payments.worker(sweep_seconds=1):
        await payments.reaches(key, "succeeded")
        assert (await chat.send("Any news?")).notices == ["Done: Pay and check."]
    assert provider.paid[order] == [5]


async def test_a_sweep_retries_only_what_is_retry_safe_and_inside_its_window(payments, provider, order):
    keys = {}
    for name, tool in [("fresh", "pay_by_key"), ("old", "pay_by_key"), ("plain", "pay")]:
        provider.cue(order + name, *[loses_the_reply] * 3)
        keys[name] = await left_unknown(payments, order + name, tool)
    old = await payments.surecall.database.read(ledger.peek, keys["old"])
    await change_row(payments, old.key, claimed_at=old.claimed_at - timedelta(hours=23))

    await payments.sweep()
    assert [await payments.state_of(key) for key in keys.values()] == ["succeeded", "unknown", "unknown"]
    assert [provider.keys[order + name] for name in keys] == [
        [keys["fresh"]] * 4,
        [old.key] * 3,
        [keys["plain"]],
    ]
    assert old.key not in await payments.surecall.database.read(ledger.due, ["payments"], 100)


async def test_an_unreadable_row_does_not_hold_up_the_sweep(payments, provider, order):
    keys = []
    for each in (order, f"{order}-2"):
        provider.cue(each, loses_the_reply)
        provider.cue(each, *DOWN, on="reconcile")
        keys.append(await left_unknown(payments, each, "pay_and_check"))
    stored = sa.select(tables.ledger).where(tables.ledger.c.key == keys[0])
    before = await payments.surecall.database.read(lambda tx: tx.execute(stored).one())
    claimed_at = before.claimed_at - timedelta(minutes=40)
    await change_row(payments, keys[0], request="enc:retired-key:AAAA", claimed_at=claimed_at)
    assert (await payments.sweep())["settled"] == 1
    assert await payments.state_of(keys[1]) == "succeeded"

    # The next worker may have the key, so it waits as any write of its age does.
    after = await payments.surecall.database.read(lambda tx: tx.execute(stored).one())
    assert timedelta(minutes=10) < after.lease_until - before.claimed_at < timedelta(minutes=15)


async def test_a_proof_does_not_cover_an_attempt_made_after_it(payments, provider, order):
    provider.cue(order, raises(TimeoutError()))
    provider.cue(order, *DOWN, on="reconcile")
    key = await left_unknown(payments, order, "pay_and_check")
    proof = provider.cue(order, Gate(then=raises(NotApplied())), on="reconcile")
    sweeping = asyncio.create_task(payments.sweep())
    await proof.reached.wait()
    assert await payments.surecall.database.write(
        lambda tx: ledger.claim_again(tx, ledger.look(tx, key), "other")
    )
    await payments.lapse(key)
    proof.opened.set()
    await sweeping
    assert await payments.state_of(key) == "unknown"
