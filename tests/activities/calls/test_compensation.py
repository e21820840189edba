"""Writes that run together, and are undone when one of them fails."""

import asyncio
from decimal import Decimal

import pytest

from surecall import NotApplied, Rejected
from surecall.admin.operator_ledger import OVERDUE
from surecall.api.errors import LedgerError
from surecall.store import tables
from surecall.testing import call
from tests.activities.calls.payments import states
from tests.activities.calls.provider import Gate, Voucher, asking, loses_the_reply, raises, returns
from tests.helpers.waiting import until

SOLD_OUT = Rejected("SOLD_OUT", "None is left.")


@pytest.fixture
def sibling(order):
    return f"{order}-2"


def both(order, sibling, tool="reserve"):
    return [call(tool, order=order), call(tool, order=sibling)]


async def test_they_run_together_and_nothing_is_undone_when_all_succeed(desk, world, order, sibling):
    gates = [world.cue(each, Gate()) for each in (order, sibling)]
    asked = asyncio.create_task(desk.ask(both(order, sibling)))
    await asyncio.gather(*(gate.reached.wait() for gate in gates))
    for gate in gates:
        gate.opened.set()
    assert ((await asked)[1], world.undone[order], world.undone[sibling]) == (["OK", "OK"], [], [])


async def test_a_failure_undoes_its_sibling_once_and_the_model_may_try_again(desk, world, order, sibling):
    world.cue(sibling, raises(SOLD_OUT))
    turn, told = await desk.ask(both(order, sibling), call("reserve", order=order))
    assert (told, states(turn)) == (["COMPENSATED", "SOLD_OUT", "OK"], ["undone", "failed", "succeeded"])
    assert (world.paid[order], world.undone[order], world.undone[sibling]) == ([5, 5], [5], [])


async def test_a_sibling_that_is_not_authorized_counts_as_a_failure(desk, world, order, sibling):
    world.denied.add(("u1", sibling))
    assert (await desk.ask(both(order, sibling)))[1] == ["COMPENSATED", "NOT_AUTHORIZED"]
    assert world.undone[order] == [5]


async def test_nothing_starts_beside_a_sibling_with_invalid_arguments(desk, world, order):
    _, told = await desk.ask([call("reserve", order=order), call("reserve", order=7)])
    assert (told, world.keys[order]) == (["PREREQUISITE_FAILED", "INVALID_ARGUMENTS"], [])


async def test_an_unknown_sibling_is_no_failure(desk, world, order, sibling):
    world.cue(sibling, loses_the_reply)
    assert (await desk.ask(both(order, sibling)))[1] == ["OK", "OUTCOME_UNKNOWN"]
    assert world.undone[order] == world.undone[sibling] == []


async def test_a_replayed_write_belongs_to_its_first_call_and_stays(desk, world, order, sibling):
    world.cue(sibling, raises(SOLD_OUT))
    _, told = await desk.ask(call("reserve", order=order), both(order, sibling))
    assert (told, world.undone[order]) == (["OK", "REPLAYED", "SOLD_OUT"], [])


@pytest.mark.parametrize("tool", ["reserve", "reserve_by_key"])
async def test_a_compensation_in_doubt_is_not_repeated_and_blocks_the_resource(
    desk, world, order, sibling, tool
):
    world.cue(sibling, raises(SOLD_OUT))
    world.cue(order, loses_the_reply, on="undo")
    turn, told = await desk.ask(both(order, sibling, tool))
    assert (told, states(turn)) == (["COMPENSATION_FAILED", "SOLD_OUT"], ["succeeded", "failed"])
    assert world.undone[order] == [5]
    assert (await desk.ask(call("pay", order=order)))[1] == ["RESOURCE_BLOCKED"]


async def test_a_rejected_compensation_leaves_the_write_standing(desk, world, order, sibling):
    world.cue(sibling, raises(SOLD_OUT))
    world.cue(order, raises(Rejected("SHIPPED", "It has shipped.")), on="undo")
    turn, told = await desk.ask(both(order, sibling))
    assert (told[0], states(turn)[0], world.undone[order]) == ("COMPENSATION_FAILED", "succeeded", [])
    assert await desk.incident(turn.writes[0].key) == "compensation_failed"
    await desk.acknowledge(turn.writes[0].key)
    assert await desk.incident(turn.writes[0].key) is None


async def test_a_turn_resumed_in_the_middle_of_undoing_undoes_once(desk, world, order, sibling):
    world.cue(sibling, raises(SOLD_OUT))
    gate, chat, text = world.cue(order, Gate(), on="undo"), desk.chat(), asking(both(order, sibling))
    first = asyncio.create_task(chat.send(text, message_id="m1"))
    await gate.reached.wait()
    await desk.handle(chat).terminate()
    again = asyncio.create_task(chat.send(text, message_id="m1"))
    gate.opened.set()
    assert states(await again) == ["undone", "failed"]
    await asyncio.gather(first, return_exceptions=True)
    assert (world.undone[order], (await desk.audited(chat, "call")).count("COMPENSATED")) == ([5], 1)


async def test_a_sibling_that_later_proves_failed_has_the_others_undone(desk, world, order, sibling):
    world.cue(sibling, raises(TimeoutError()))
    chat = desk.chat()
    done, unknown = (await desk.ask(both(order, sibling, "reserve_and_hear"), chat=chat))[0].writes
    await desk.resolve(unknown.key, succeeded=False)
    await desk.reaches(done.key, "undone")
    assert (world.undone[order], world.undone[sibling]) == ([5], [])
    assert [it.state for it in await until(lambda: world.heard[order])] == ["undone"]
    assert (await chat.send("Any news?")).notices == [
        "Not done: Reserve and hear.",
        "Undone: Reserve and hear.",
    ]


@pytest.mark.parametrize("has_failed", [False, True])
async def test_a_sibling_that_later_succeeds_is_undone_only_in_a_failed_group(
    desk, world, order, sibling, has_failed
):
    if has_failed:
        world.cue(order, raises(SOLD_OUT))
    world.cue(sibling, loses_the_reply)
    _, unknown = (await desk.ask(both(order, sibling)))[0].writes
    await desk.resolve(unknown.key, receipt={"amount": 5, "payer": "bank"})
    await desk.followed_up(unknown.key)
    assert (world.undone[order], world.undone[sibling]) == ([], [5] if has_failed else [])


async def test_an_undoing_that_needs_a_result_that_nobody_has_is_an_incident(desk, world, order, sibling):
    world.cue(order, raises(SOLD_OUT))
    world.cue(sibling, loses_the_reply)
    _, unknown = (await desk.ask(both(order, sibling)))[0].writes
    await desk.resolve(unknown.key)
    assert await until(lambda: desk.incident(unknown.key)) == "compensation_failed"
    assert (await desk.state_of(unknown.key), world.undone[sibling]) == ("succeeded", [])


async def test_an_undoing_in_doubt_is_an_incident_until_it_proves_to_have_worked(desk, world, order, sibling):
    world.cue(sibling, raises(SOLD_OUT))
    world.cue(order, loses_the_reply, on="undo")
    done, _ = (await desk.ask(both(order, sibling)))[0].writes
    listed = (await desk.rig.client.records.writes(tenant="acme")).items
    undoing, stands = (it for it in listed if it.resource == f"order:{order}")
    assert (stands.incidents, undoing.state) == (["compensation_failed"], "unknown")
    await desk.resolve(undoing.key)
    assert (await desk.state_of(done.key), await desk.incident(done.key)) == ("undone", None)


class Hold:
    """What a provider's SDK returns."""


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("issue", Voucher(code="4242 4242 4242 4242", token="tok_9f8e7d6c5b4a39281706", margin=3)),
        ("issue_anything", {"token": "tok_9f8e7d6c5b4a39281706", "fee": Decimal("1.50"), "id": 2**60}),
        ("issue_anything", {101: [Decimal("1.50")], "seats": {b"\x01"}}),
        ("issue_anything", Hold()),
    ],
    ids=["typed", "untyped", "not JSON", "opaque"],
)
async def test_compensate_gets_the_exact_result_and_nobody_else_does(
    desk, world, order, sibling, tool, result
):
    world.cue(order, returns(result))
    world.cue(sibling, raises(SOLD_OUT))
    turn, _ = await desk.ask(both(order, sibling, tool))
    assert (world.undone[order], states(turn)[0]) == ([result], "undone")
    record = await desk.rig.client.records.write(turn.writes[0].key, tenant="acme")
    assert "tok_9f8e" not in f"{record} {desk.rig.gemini.requests[-1].body}"


async def test_a_write_is_not_undone_late_once_its_resource_has_changed(desk, world, order, sibling):
    world.cue(sibling, raises(TimeoutError()))
    done, unknown = (await desk.ask(both(order, sibling)))[0].writes
    await desk.ask(call("pay", order=order, amount=-5))
    await desk.resolve(unknown.key, succeeded=False)
    assert (await until(lambda: desk.incident(done.key)), world.undone[order]) == ("compensation_failed", [])


async def test_what_an_operator_has_undone_by_hand_is_not_undone_again(desk, world, order, sibling):
    world.cue(sibling, raises(SOLD_OUT))
    world.cue(order * 2, raises(TimeoutError()))
    world.cue(order, *[raises(NotApplied())] * 3, on="undo")
    done, _, unknown = (await desk.ask([*both(order, sibling), call("reserve", order=order * 2)]))[0].writes
    await desk.acknowledge(done.key)
    await desk.resolve(unknown.key, succeeded=False)
    await desk.followed_up(unknown.key)
    assert (world.undone[order], await desk.incident(done.key)) == ([], None)


async def test_one_incident_hides_no_other(desk, world, order, sibling):
    gate = world.cue(order, Gate())
    world.cue(sibling, raises(SOLD_OUT))
    world.cue(order, raises(Rejected("SHIPPED", "It has shipped.")), on="undo")
    late, _ = (await desk.ask(both(order, sibling, "reserve_in_a_hurry")))[0].writes
    await desk.declare_failed(late.key)
    gate.opened.set()

    async def has_both():
        return await desk.incident(late.key) == "succeeded_after_failure compensation_failed"

    await until(has_both)


async def test_a_due_compensation_outlasts_an_erasure_and_a_hook_given_up(idle_desk, order, sibling):
    desk, world, chat = idle_desk, idle_desk.world, idle_desk.chat()
    world.cue(sibling, raises(TimeoutError()))
    async with desk.worker():
        done, unknown = (await desk.ask(both(order, sibling, "reserve_and_hear"), chat=chat))[0].writes
    await desk.declare_failed(unknown.key)
    overdue = tables.ledger.update().where(tables.ledger.c.key == unknown.key)
    await desk.rig.database.write(
        lambda tx: tx.execute(overdue, {"follow_up_at": tx.now() - OVERDUE * 2}).close()
    )
    assert await desk.incident(unknown.key) == "on_settled_failed"
    await desk.acknowledge(unknown.key)
    with pytest.raises(LedgerError, match="has not been dealt with"):
        await desk.rig.client.records.erase_conversation(
            "payments", chat.address.conversation_id, tenant="acme"
        )
    async with desk.worker():
        await desk.reaches(done.key, "undone")
    assert (world.undone[order], world.heard[sibling]) == ([5], [])
