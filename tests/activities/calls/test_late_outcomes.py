"""Outcomes that come after the turn: who records them, who hears of them, and what stays on the list."""

import asyncio

import pytest

from surecall import NotApplied, Outcome, Rejected
from surecall.api.errors import LedgerError
from surecall.store import ledger
from surecall.testing import call
from tests.activities.calls.payments import OPERATOR, states
from tests.activities.calls.provider import Gate, Receipt, Voucher, loses_the_reply, raises
from tests.helpers.waiting import until

NO_FUNDS = Rejected("NO_FUNDS", "No funds.")
PAID = Receipt(amount=5, payer="account-of-u1")
VOUCHER = {"code": "V-77", "token": "tok_9f8e7d6c5b4a39281706", "margin": 31337}
REASON = OPERATOR["reason"]


async def test_nobody_can_declare_a_call_failed_while_it_runs(desk, world, order):
    gate = Gate()
    key = await desk.left_unknown(order, "pay_and_hear_soon", cue=gate)
    with pytest.raises(LedgerError, match="can still go through"):
        await desk.resolve(key, succeeded=False)
    gate.opened.set()
    assert await until(lambda: world.heard[order]) == [Outcome("succeeded", PAID, None, "tool")]
    assert (await desk.state_of(key), await desk.incident(key)) == ("succeeded", None)


@pytest.mark.parametrize(
    ("ending", "state"), [(NO_FUNDS, "failed"), (NotApplied(), "not_applied")], ids=["rejected", "never left"]
)
async def test_a_late_refusal_of_the_only_attempt_settles_it(desk, world, order, ending, state):
    gate, chat = Gate(then=raises(ending)), desk.chat()
    key = await desk.left_unknown(order, "pay_and_hear_soon", chat, cue=gate)
    gate.opened.set()
    (outcome,) = await until(lambda: world.heard[order])
    assert (await desk.state_of(key), outcome.state, outcome.by) == (state, "failed", "tool")
    turn, told = await desk.ask(call("pay", order=order), chat=chat)
    assert (turn.notices, told) == (["Not done: Pay and hear soon."], ["OK"])


async def test_a_call_that_has_ended_in_doubt_can_be_declared_failed(desk, order):
    gate = Gate(then=raises(OSError()))
    key = await desk.left_unknown(order, "pay_in_a_hurry", cue=gate)
    gate.opened.set()

    async def is_resolved():
        return not isinstance(
            (await asyncio.gather(desk.resolve(key, False), return_exceptions=True))[0], Exception
        )

    await until(is_resolved)
    assert await desk.state_of(key) == "failed"


async def test_a_success_after_a_verdict_of_failure_stands_until_acknowledged(desk, world, order):
    gate = Gate()
    key = await desk.left_unknown(order, "pay_and_hear_soon", cue=gate)
    await desk.declare_failed(key)
    await until(lambda: world.heard[order])
    gate.opened.set()
    assert await until(lambda: desk.incident(key)) == "succeeded_after_failure"
    await until(lambda: world.heard[order][-1].state == "succeeded")
    assert await desk.incident(key) == "succeeded_after_failure"

    assert not (await desk.acknowledge(key)).needs_operator
    last = (await desk.rig.client.records.write(key, tenant="acme")).history[-1]
    assert (last.event, last.detail["by"], await desk.incident(key)) == ("acknowledgement", "ops1", None)
    with pytest.raises(LedgerError, match="no incident"):
        await desk.acknowledge(key)


async def test_a_rejection_after_a_verdict_of_success_is_an_incident(desk, order):
    gate = Gate(then=raises(NO_FUNDS))
    key = await desk.left_unknown(order, "pay_in_a_hurry", cue=gate)
    await desk.resolve(key)
    gate.opened.set()
    assert await until(lambda: desk.incident(key)) == "rejected_after_success"


async def test_the_application_hears_however_a_late_outcome_comes_and_not_of_a_timely_one(desk, world, order):
    down = [raises(OSError())] * 2
    await desk.ask(call("pay_and_hear", order=f"{order}-timely"))
    for name, tool in [("retry", "pay_by_key_and_hear"), ("found", "pay_and_hear")]:
        world.cue(f"{order}-{name}", loses_the_reply)
        assert (await desk.ask(call(tool, order=f"{order}-{name}")))[1] == ["OK"]
    for name, succeeded in [("yes", True), ("no", False)]:
        world.cue(f"{order}-{name}", *down, on="reconcile")
        await desk.resolve(await desk.left_unknown(f"{order}-{name}", "pay_and_hear"), succeeded)

    expected = {
        "timely": [],
        "retry": [Outcome("succeeded", PAID, None, "tool")],
        "found": [Outcome("succeeded", PAID, None, "reconciler")],
        "yes": [Outcome("succeeded", None, REASON, "ops1")],
        "no": [Outcome("failed", None, REASON, "ops1")],
    }
    await until(lambda: all(world.heard[f"{order}-{name}"] for name in list(expected)[1:]))
    assert {name: world.heard[f"{order}-{name}"] for name in expected} == expected


async def test_a_verdict_given_while_no_worker_is_up_reaches_the_next_one(idle_desk, order):
    desk, world = idle_desk, idle_desk.world
    async with desk.worker():
        world.cue(order, loses_the_reply)
        chat, card = await desk.card(order, "prepare_refund_and_hear")
        (write,) = (await chat.confirm(card.id)).writes
    await desk.resolve(write.key, receipt={"amount": 5, "payer": "bank"})
    async with desk.worker():
        assert (await chat.send("Any news?")).notices == ["Done: Refund 5."]
        (outcome,) = await until(lambda: world.heard[order])
    assert outcome == Outcome("succeeded", Receipt(amount=5, payer="bank"), REASON, "ops1")


async def test_nothing_else_touches_the_resource_before_the_application_has_heard(desk, world, order):
    hearing = world.cue(order, Gate(), on="settled")
    key = await desk.left_unknown(order, "issue")
    resolving = asyncio.create_task(desk.resolve(key))
    await hearing.reached.wait()
    seen = []

    async def notes_what_was_heard(act):
        seen.append(len(world.heard[order]))
        return act()

    world.cue(order, notes_what_was_heard)
    world.cue(order, notes_what_was_heard, on="prepare")
    asked = desk.rig.gemini.request_count
    later = asyncio.gather(desk.ask(call("pay", order=order)), desk.card(order))
    await until(lambda: desk.rig.gemini.request_count >= asked + 2)
    await asyncio.sleep(0.3)
    hearing.opened.set()
    await asyncio.gather(later, resolving)
    assert seen == [1, 1]


async def test_a_hook_that_fails_blocks_the_resource_and_is_tried_until_it_returns(desk, world, order):
    again = Gate()
    world.cue(order, raises(OSError()), again, on="settled")
    key = await desk.left_unknown(order, "issue")
    await desk.resolve(key)
    await again.reached.wait()
    assert await desk.incident(key) == "on_settled_failed"
    assert (await desk.ask(call("pay", order=order)))[1] == ["RESOURCE_BLOCKED"]
    again.opened.set()

    async def has_cleared():
        return await desk.incident(key) is None

    await until(has_cleared)
    assert (len(world.heard[order]), (await desk.ask(call("pay", order=order)))[1]) == (1, ["OK"])


async def test_acknowledging_gives_up_a_hook_that_keeps_failing(desk, world, order):
    world.cue(order, *[raises(OSError())] * 1_000, on="settled")
    key = await desk.left_unknown(order, "issue")
    await desk.resolve(key)
    await until(lambda: desk.incident(key))
    await desk.acknowledge(key)
    assert (await desk.ask(call("pay", order=order)))[1] == ["OK"]


async def test_a_receipt_must_fit_the_tools_type_and_is_shown_as_the_tools_own_would_be(desk, world, order):
    chat, records = desk.chat(), desk.rig.client.records
    key = await desk.left_unknown(order, "issue", chat)
    for wrong, why in [({"code": "V"}, "'token' is a required"), (VOUCHER | {"margin": "x"}, r"\$.margin")]:
        with pytest.raises(LedgerError, match=why):
            await desk.resolve(key, receipt=wrong)
    await desk.resolve(key, receipt=VOUCHER | {"note": "for staff only"})
    (outcome,) = await until(lambda: world.heard[order])
    assert outcome.result == Voucher(**VOUCHER)

    await chat.send("Any news?")
    transcript = await records.transcript("payments", chat.address.conversation_id, principal=chat.principal)
    for seen in (str(desk.rig.gemini.requests[-1].body), transcript.model_dump_json()):
        assert "V-77" in seen
        assert not any(it in seen for it in ("31337", "for staff only", VOUCHER["token"]))
    staff = await records.transcript("payments", chat.address.conversation_id, tenant="acme")
    assert (staff.turns[0].calls[0].raw, (await records.write(key, tenant="acme")).resolved_by) == (
        None,
        "ops1",
    )


async def test_a_receipt_passes_a_view_function_and_a_long_one_is_paged(desk, order):
    async def shown(key):
        return (await desk.rig.database.read(ledger.peek, key)).answer.data

    viewed, long = (
        await desk.left_unknown(order, "issue_briefly"),
        await desk.left_unknown(order * 2, "export"),
    )
    await asyncio.gather(
        desk.resolve(viewed, receipt=VOUCHER), desk.resolve(long, receipt=[{"a": "x" * 100}] * 5_000)
    )
    assert await until(lambda: shown(viewed)) == {"ends": "77"}
    page = await until(lambda: shown(long))
    assert (page["total"], len(str(page)) < 20_000) == (5_000, True)


@pytest.mark.parametrize("guard", ["authorize", "check"])
async def test_a_retry_that_a_guard_refuses_pays_nothing_and_settles_nothing(desk, world, order, guard):
    async def is_lost_and_then_refused(_):
        if guard == "authorize":
            world.denied.add(("u1", order))
        else:
            world.cue(order, *[raises(Rejected("FROZEN", "The account is frozen."))] * 3, on="check")
        raise TimeoutError

    key = await desk.left_unknown(order, "pay_by_checked_key", cue=is_lost_and_then_refused)
    await desk.make_due(key)
    await desk.sweep()
    assert (await desk.state_of(key), world.keys[order], world.paid[order]) == ("unknown", [key], [])
    history = (await desk.rig.client.records.write(key, tenant="acme")).history
    assert [it.outcome for it in history].count("RETRY_REFUSED") == 3


async def test_the_reconciler_finds_a_payment_whose_retry_a_rule_refuses_because_it_landed(
    desk, world, order
):
    async def lands_unheard(act):
        world.cue(order, raises(Rejected("PAID", "It is paid already.")), on="check")
        await loses_the_reply(act)

    world.cue(order, lands_unheard)
    turn, told = await desk.ask(call("pay_by_checked_key", order=order))
    assert (told, states(turn), len(world.keys[order])) == (["OK"], ["succeeded"], 1)


async def test_a_reconciler_that_looked_while_the_call_ran_has_proved_nothing(desk, world, order):
    gate = Gate(then=loses_the_reply)

    async def finds_nothing_just_before_it_lands(_):
        gate.opened.set()
        await until(lambda: world.paid[order])
        await asyncio.sleep(0.2)
        raise NotApplied

    world.cue(order, gate)
    world.cue(order, finds_nothing_just_before_it_lands, on="reconcile")
    turn, _ = await desk.ask(call("pay_and_check_soon", order=order))
    assert (states(turn), world.paid[order]) == (["succeeded"], [5])
