"""Unknown writes are settled on a Temporal Schedule, after their turn or workflow has ended."""

import asyncio
from datetime import timedelta

from surecall import NotApplied
from surecall.store import ledger, tables
from surecall.testing import call
from tests.activities.calls.payments import states
from tests.activities.calls.provider import Gate, loses_the_reply, raises

DOWN = [raises(OSError())] * 2  # A turn asks the reconciler on its second and third try.


async def left_unknown(desk, order, tool, chat=None):
    turn, _ = await desk.ask(call(tool, order=order), chat=chat)
    assert states(turn) == ["unknown"]
    await desk.make_due(turn.writes[0].key)
    return turn.writes[0].key


async def change_row(desk, key, **values):
    change = tables.ledger.update().where(tables.ledger.c.key == key).values(values)
    await desk.rig.database.write(lambda tx: tx.execute(change).close())


async def test_the_schedule_reconciles_by_itself_and_the_conversation_hears(idle_desk, order):
    desk, world, chat = idle_desk, idle_desk.world, idle_desk.chat()
    world.cue(order, loses_the_reply)
    world.cue(order, *DOWN, on="reconcile")
    async with desk.worker():
        key = await left_unknown(desk, order, "pay_and_check", chat)
        await desk.handle(chat).terminate()
    async with desk.worker(sweep_seconds=1):
        await desk.reaches(key, "succeeded")
        assert (await chat.send("Any news?")).notices == ["Done: Pay and check."]
    assert world.paid[order] == [5]


async def test_a_sweep_retries_only_what_is_retry_safe_and_inside_its_window(desk, world, order):
    keys = {}
    for name, tool in [("fresh", "pay_by_key"), ("old", "pay_by_key"), ("plain", "pay")]:
        world.cue(order + name, *[loses_the_reply] * 3)
        keys[name] = await left_unknown(desk, order + name, tool)
    old = await desk.rig.database.read(ledger.peek, keys["old"])
    await change_row(desk, old.key, claimed_at=old.claimed_at - timedelta(hours=23))

    await desk.sweep()
    assert [await desk.state_of(key) for key in keys.values()] == ["succeeded", "unknown", "unknown"]
    assert [world.keys[order + name] for name in keys] == [
        [keys["fresh"]] * 4,
        [old.key] * 3,
        [keys["plain"]],
    ]
    assert old.key not in await desk.rig.database.read(ledger.due, ["payments"], 100)


async def test_an_unreadable_row_does_not_hold_up_the_sweep(desk, world, order):
    keys = []
    for each in (order, f"{order}-2"):
        world.cue(each, loses_the_reply)
        world.cue(each, *DOWN, on="reconcile")
        keys.append(await left_unknown(desk, each, "pay_and_check"))
    await change_row(desk, keys[0], request="enc:retired-key:AAAA")
    assert (await desk.sweep())["settled"] == 1
    assert await desk.state_of(keys[1]) == "succeeded"


async def test_a_proof_does_not_cover_an_attempt_made_after_it(desk, world, order):
    world.cue(order, raises(TimeoutError()))
    world.cue(order, *DOWN, on="reconcile")
    key = await left_unknown(desk, order, "pay_and_check")
    proof = world.cue(order, Gate(then=raises(NotApplied())), on="reconcile")
    sweeping = asyncio.create_task(desk.sweep())
    await proof.reached.wait()
    assert await desk.rig.database.write(lambda tx: ledger.claim_again(tx, ledger.look(tx, key), "other"))
    await desk.lapse(key)
    proof.opened.set()
    await sweeping
    assert await desk.state_of(key) == "unknown"
