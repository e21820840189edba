"""Writes that run together, and are undone when one of them fails."""

import asyncio
from decimal import Decimal

import pytest

from surecall import NotApplied, Rejected
from surecall.admin.operator_ledger import OVERDUE
from surecall.api.errors import LedgerError
from surecall.store import follow_ups, ledger, tables
from surecall.testing import call
from tests.activities.calls.provider import Gate, Voucher, asking, loses_the_reply, raises, returns
from tests.helpers.outcomes import states
from tests.helpers.waiting import until

SOLD_OUT = Rejected("SOLD_OUT", "None is left.")


@pytest.fixture
def sibling(order):
    return f"{order}-2"


def both(order, sibling, tool="reserve"):
    return [call(tool, order=order), call(tool, order=sibling)]


async def test_they_run_together_and_nothing_is_undone_when_all_succeed(payments, provider, order, sibling):
    gates = [provider.cue(each, Gate()) for each in (order, sibling)]
    asked = asyncio.create_task(payments.ask(both(order, sibling)))
    await asyncio.gather(*(gate.reached.wait() for gate in gates))
    for gate in gates:
        gate.opened.set()
    assert ((await asked)[1], provider.undone[order], provider.undone[sibling]) == (["OK", "OK"], [], [])


async def test_a_failure_undoes_its_sibling_once_and_the_model_may_try_again(
    payments, provider, order, sibling
):
    provider.cue(sibling, raises(SOLD_OUT))
    turn, told = await payments.ask(both(order, sibling), call("reserve", order=order))
    assert (told, states(turn)) == (["COMPENSATED", "SOLD_OUT", "OK"], ["undone", "failed", "succeeded"])
    assert (provider.paid[order], provider.undone[order], provider.undone[sibling]) == ([5, 5], [5], [])


async def test_a_sibling_that_is_not_authorized_counts_as_a_failure(payments, provider, order, sibling):
    provider.denied.add(("u1", sibling))
    assert (await payments.ask(both(order, sibling)))[1] == ["COMPENSATED", "NOT_AUTHORIZED"]
    assert provider.undone[order] == [5]


async def test_nothing_starts_beside_a_sibling_with_invalid_arguments(payments, provider, order):
    _, told = await payments.ask([call("reserve", order=order), call("reserve", order=7)])
    assert (told, provider.keys[order]) == (["PREREQUISITE_FAILED", "INVALID_ARGUMENTS"], [])


async def test_an_unknown_sibling_is_no_failure(payments, provider, order, sibling):
    provider.cue(sibling, loses_the_reply)
    assert (await payments.ask(both(order, sibling)))[1] == ["OK", "OUTCOME_UNKNOWN"]
    assert provider.undone[order] == provider.undone[sibling] == []


async def test_a_replayed_write_belongs_to_its_first_call_and_stays(payments, provider, order, sibling):
    provider.cue(sibling, raises(SOLD_OUT))
    _, told = await payments.ask(call("reserve", order=order), both(order, sibling))
    assert (told, provider.undone[order]) == (["OK", "REPLAYED", "SOLD_OUT"], [])


@pytest.mark.parametrize("tool", ["reserve", "reserve_by_key"])
async def test_a_compensation_in_doubt_is_not_repeated_and_blocks_the_resource(
    payments, provider, order, sibling, tool
):
    provider.cue(sibling, raises(SOLD_OUT))
    provider.cue(order, loses_the_reply, on="undo")
    turn, told = await payments.ask(both(order, sibling, tool))
    assert (told, states(turn)) == (["COMPENSATION_FAILED", "SOLD_OUT"], ["succeeded", "failed"])
    assert provider.undone[order] == [5]
    assert (await payments.ask(call("pay", order=order)))[1] == ["RESOURCE_BLOCKED"]


async def test_a_rejected_compensation_leaves_the_write_standing(payments, provider, order, sibling):
    provider.cue(sibling, raises(SOLD_OUT))
    provider.cue(order, raises(Rejected("SHIPPED", "It has shipped.")), on="undo")
    turn, told = await payments.ask(both(order, sibling))
    assert (told[0], states(turn)[0], provider.undone[order]) == ("COMPENSATION_FAILED", "succeeded", [])
    assert await payments.incident(turn.writes[0].key) == "compensation_failed"
    await payments.acknowledge(turn.writes[0].key)
    assert await payments.incident(turn.writes[0].key) is None


async def test_a_turn_resumed_in_the_middle_of_undoing_undoes_once(payments, provider, order, sibling):
    provider.cue(sibling, raises(SOLD_OUT))
    gate, chat, text = provider.cue(order, Gate(), on="undo"), payments.chat(), asking(both(order, sibling))
    first = asyncio.create_task(chat.send(text, message_id="m1"))
    await gate.reached.wait()
    await payments.handle(chat).terminate()
    again = asyncio.create_task(chat.send(text, message_id="m1"))
    gate.opened.set()
    assert states(await again) == ["undone", "failed"]
    await asyncio.gather(first, return_exceptions=True)
    assert (provider.undone[order], (await payments.audited(chat, "call")).count("COMPENSATED")) == ([5], 1)


async def test_a_sibling_that_later_proves_failed_has_the_others_undone(payments, provider, order, sibling):
    provider.cue(sibling, raises(TimeoutError()))
    chat = payments.chat()
    done, unknown = (await payments.ask(both(order, sibling, "reserve_and_hear"), chat=chat))[0].writes
    await payments.resolve(unknown.key, succeeded=False)
    await payments.reaches(done.key, "undone")
    assert (provider.undone[order], provider.undone[sibling]) == ([5], [])
    assert [it.state for it in await until(lambda: provider.heard[order])] == ["undone"]
    assert (await chat.send("Any news?")).notices == [
        "Not done: Reserve and hear.",
        "Undone: Reserve and hear.",
    ]


async def test_a_sibling_that_succeeded_at_once_and_comes_back_has_the_others_undone(
    payments, provider, order, sibling
):
    done, returned = (await payments.ask(both(order, sibling)))[0].writes
    await payments.surecall.client.records.settle(returned.key, tenant="acme", succeeded=False)
    await payments.reaches(done.key, "undone")
    assert (provider.undone[order], provider.undone[sibling]) == ([5], [])


async def test_a_late_undoing_is_still_owed_while_it_is_in_flight(payments, provider, order, sibling):
    def owed(tx):
        (group,) = follow_ups.groups_of(tx, ledger.peek(tx, unknown.key))
        return [it.ledger_key for it in follow_ups.to_undo(tx, group)]

    provider.cue(sibling, raises(TimeoutError()))
    undoing = provider.cue(order, Gate(), on="undo")
    done, unknown = (await payments.ask(both(order, sibling)))[0].writes
    await payments.resolve(unknown.key, succeeded=False)
    await undoing.reached.wait()
    assert await payments.surecall.database.read(owed) == [done.key]
    undoing.opened.set()
    await payments.reaches(done.key, "undone")
    assert await payments.surecall.database.read(owed) == []


@pytest.mark.parametrize("has_failed", [False, True])
async def test_a_sibling_that_later_succeeds_is_undone_only_in_a_failed_group(
    payments, provider, order, sibling, has_failed
):
    if has_failed:
        provider.cue(order, raises(SOLD_OUT))
    provider.cue(sibling, loses_the_reply)
    _, unknown = (await payments.ask(both(order, sibling)))[0].writes
    await payments.resolve(unknown.key, receipt={"amount": 5, "payer": "bank"})
    await payments.followed_up(unknown.key)
    assert (provider.undone[order], provider.undone[sibling]) == ([], [5] if has_failed else [])


async def test_an_undoing_that_needs_a_result_that_nobody_has_is_an_incident(
    payments, provider, order, sibling
):
    provider.cue(order, raises(SOLD_OUT))
    provider.cue(sibling, loses_the_reply)
    _, unknown = (await payments.ask(both(order, sibling)))[0].writes
    await payments.resolve(unknown.key)
    assert await until(lambda: payments.incident(unknown.key)) == "compensation_failed"
    assert (await payments.state_of(unknown.key), provider.undone[sibling]) == ("succeeded", [])


async def test_an_undoing_in_doubt_is_an_incident_until_it_proves_to_have_worked(
    payments, provider, order, sibling
):
    provider.cue(sibling, raises(SOLD_OUT))
    provider.cue(order, loses_the_reply, on="undo")
    done, _ = (await payments.ask(both(order, sibling)))[0].writes
    listed = (await payments.surecall.client.records.writes(tenant="acme")).items
    undoing, stands = (it for it in listed if it.resource == f"order:{order}")
    assert (stands.incidents, undoing.state) == (["compensation_failed"], "unknown")
    await payments.resolve(undoing.key)
    assert (await payments.state_of(done.key), await payments.incident(done.key)) == ("undone", None)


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
    payments, provider, order, sibling, tool, result
):
    provider.cue(order, returns(result))
    provider.cue(sibling, raises(SOLD_OUT))
    turn, _ = await payments.ask(both(order, sibling, tool))
    assert (provider.undone[order], states(turn)[0]) == ([result], "undone")
    record = await payments.surecall.client.records.write(turn.writes[0].key, tenant="acme")
    assert "tok_9f8e" not in f"{record} {payments.surecall.gemini.requests[-1].body}"


async def test_a_write_is_not_undone_late_once_its_resource_has_changed(payments, provider, order, sibling):
    provider.cue(sibling, raises(TimeoutError()))
    done, unknown = (await payments.ask(both(order, sibling)))[0].writes
    await payments.ask(call("pay", order=order, amount=-5))
    await payments.resolve(unknown.key, succeeded=False)
    assert (await until(lambda: payments.incident(done.key)), provider.undone[order]) == (
        "compensation_failed",
        [],
    )


async def test_what_an_operator_has_undone_by_hand_is_not_undone_again(payments, provider, order, sibling):
    provider.cue(sibling, raises(SOLD_OUT))
    provider.cue(order * 2, raises(TimeoutError()))
    provider.cue(order, *[raises(NotApplied())] * 3, on="undo")
    done, _, unknown = (await payments.ask([*both(order, sibling), call("reserve", order=order * 2)]))[
        0
    ].writes
    await payments.acknowledge(done.key)
    await payments.resolve(unknown.key, succeeded=False)
    await payments.followed_up(unknown.key)
    assert (provider.undone[order], await payments.incident(done.key)) == ([], None)


async def test_one_incident_hides_no_other(payments, provider, order, sibling):
    gate = provider.cue(order, Gate())
    provider.cue(sibling, raises(SOLD_OUT))
    provider.cue(order, raises(Rejected("SHIPPED", "It has shipped.")), on="undo")
    late, _ = (await payments.ask(both(order, sibling, "reserve_in_a_hurry")))[0].writes
    await payments.declare_failed(late.key)
    gate.opened.set()

    async def has_both():
        return await payments.incident(late.key) == "succeeded_after_failure compensation_failed"

    await until(has_both)


async def test_a_due_compensation_outlasts_an_erasure_and_a_hook_given_up(idle_payments, order, sibling):
    payments, provider, chat = idle_payments, idle_payments.provider, idle_payments.chat()
    provider.cue(sibling, raises(TimeoutError()))
    async with payments.worker():
        done, unknown = (await payments.ask(both(order, sibling, "reserve_and_hear"), chat=chat))[0].writes
    await payments.declare_failed(unknown.key)
    overdue = tables.ledger.update().where(tables.ledger.c.key == unknown.key)
    await payments.surecall.database.write(
        lambda tx: tx.execute(overdue, {"follow_up_at": tx.now() - OVERDUE * 2}).close()
    )
    assert await payments.incident(unknown.key) == "on_settled_failed"
    await payments.acknowledge(unknown.key)
    with pytest.raises(LedgerError, match="has not been dealt with"):
        await payments.surecall.client.records.erase_conversation(
            "payments", chat.address.conversation_id, tenant="acme"
        )
    async with payments.worker():
        await payments.reaches(done.key, "undone")
    assert (provider.undone[order], provider.heard[sibling]) == ([5], [])
