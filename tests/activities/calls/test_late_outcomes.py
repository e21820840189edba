"""Outcomes that come after the turn: who records them, who hears of them, and what stays on the list."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest

from surecall import NotApplied, Outcome, Rejected
from surecall.api.errors import LedgerError
from surecall.store import follow_ups, ledger
from surecall.testing import call
from tests.activities.calls.payments import OPERATOR
from tests.activities.calls.provider import Gate, Receipt, Voucher, loses_the_reply, raises
from tests.helpers.outcomes import states
from tests.helpers.waiting import until

NO_FUNDS = Rejected("NO_FUNDS", "No funds.")
PAID = Receipt(amount=5, payer="account-of-u1")
VOUCHER = {"code": "V-77", "token": "tok_9f8e7d6c5b4a39281706", "margin": 31337}
REASON = OPERATOR["reason"]


async def test_nobody_can_declare_a_call_failed_while_it_runs(payments, provider, order):
    gate = Gate()
    key = await payments.left_unknown(order, "pay_and_hear_soon", cue=gate)
    with pytest.raises(LedgerError, match="can still go through"):
        await payments.resolve(key, succeeded=False)
    gate.opened.set()
    assert await until(lambda: provider.heard[order]) == [Outcome("succeeded", PAID, None, "tool")]
    assert (await payments.state_of(key), await payments.incident(key)) == ("succeeded", None)


@pytest.mark.parametrize(
    ("ending", "state"), [(NO_FUNDS, "failed"), (NotApplied(), "not_applied")], ids=["rejected", "never left"]
)
async def test_a_late_refusal_of_the_only_attempt_settles_it(payments, provider, order, ending, state):
    gate, chat = Gate(then=raises(ending)), payments.chat()
    key = await payments.left_unknown(order, "pay_and_hear_soon", chat, cue=gate)
    gate.opened.set()
    (outcome,) = await until(lambda: provider.heard[order])
    assert (await payments.state_of(key), outcome.state, outcome.by) == (state, "failed", "tool")
    turn, told = await payments.ask(call("pay", order=order), chat=chat)
    assert (turn.notices, told) == (["Not done: Pay and hear soon."], ["OK"])


async def test_a_call_that_has_ended_in_doubt_can_be_declared_failed(payments, order):
    gate = Gate(then=raises(OSError()))
    key = await payments.left_unknown(order, "pay_in_a_hurry", cue=gate)
    gate.opened.set()

    async def is_resolved():
        return not isinstance(
            (await asyncio.gather(payments.resolve(key, False), return_exceptions=True))[0], Exception
        )

    await until(is_resolved)
    assert await payments.state_of(key) == "failed"


async def test_a_success_after_a_verdict_of_failure_stands_until_acknowledged(payments, provider, order):
    gate = Gate()
    key = await payments.left_unknown(order, "pay_and_hear_soon", cue=gate)
    await payments.declare_failed(key)
    await until(lambda: provider.heard[order])
    gate.opened.set()
    assert await until(lambda: payments.incident(key)) == "succeeded_after_failure"
    await until(lambda: provider.heard[order][-1].state == "succeeded")
    assert await payments.incident(key) == "succeeded_after_failure"

    assert not (await payments.acknowledge(key)).needs_operator
    last = (await payments.surecall.client.records.write(key, tenant="acme")).history[-1]
    assert (last.event, last.detail["by"], await payments.incident(key)) == ("acknowledgement", "ops1", None)
    with pytest.raises(LedgerError, match="no incident"):
        await payments.acknowledge(key)


async def test_a_rejection_after_a_verdict_of_success_is_an_incident(payments, order):
    gate = Gate(then=raises(NO_FUNDS))
    key = await payments.left_unknown(order, "pay_in_a_hurry", cue=gate)
    await payments.resolve(key)
    gate.opened.set()
    assert await until(lambda: payments.incident(key)) == "rejected_after_success"


async def test_the_application_hears_however_a_late_outcome_comes_and_not_of_a_timely_one(
    payments, provider, order
):
    down = [raises(OSError())] * 2
    await payments.ask(call("pay_and_hear", order=f"{order}-timely"))
    for name, tool in [("retry", "pay_by_key_and_hear"), ("found", "pay_and_hear")]:
        provider.cue(f"{order}-{name}", loses_the_reply)
        assert (await payments.ask(call(tool, order=f"{order}-{name}")))[1] == ["OK"]
    for name, succeeded in [("yes", True), ("no", False)]:
        provider.cue(f"{order}-{name}", *down, on="reconcile")
        await payments.resolve(await payments.left_unknown(f"{order}-{name}", "pay_and_hear"), succeeded)

    expected = {
        "timely": [],
        "retry": [Outcome("succeeded", PAID, None, "tool")],
        "found": [Outcome("succeeded", PAID, None, "reconciler")],
        "yes": [Outcome("succeeded", None, REASON, "ops1")],
        "no": [Outcome("failed", None, REASON, "ops1")],
    }
    await until(lambda: all(provider.heard[f"{order}-{name}"] for name in list(expected)[1:]))
    assert {name: provider.heard[f"{order}-{name}"] for name in expected} == expected


async def test_a_verdict_given_while_no_worker_is_up_reaches_the_next_one(idle_payments, order):
    payments, provider = idle_payments, idle_payments.provider
    async with payments.worker():
        provider.cue(order, loses_the_reply)
        chat, card = await payments.card(order, "prepare_refund_and_hear")
        (write,) = (await chat.confirm(card.id)).writes
    await payments.resolve(write.key, receipt={"amount": 5, "payer": "bank"})
    async with payments.worker():
        assert (await chat.send("Any news?")).notices == ["Done: Refund 5."]
        (outcome,) = await until(lambda: provider.heard[order])
    assert outcome == Outcome("succeeded", Receipt(amount=5, payer="bank"), REASON, "ops1")


async def test_a_hook_that_outlasts_its_timeout_does_not_have_the_last_word(payments, provider, order):
    gate = Gate()

    async def cannot_be_stopped(act):
        while True:
            with suppress(asyncio.CancelledError):
                return await gate(act)

    provider.cue(order, cannot_be_stopped, on="settled")
    key = await payments.left_unknown(order, "pay_and_hear_soon")
    await payments.resolve(key)
    await payments.followed_up(key)
    await payments.surecall.client.records.settle(key, tenant="acme", succeeded=False)
    await payments.followed_up(key)
    gate.opened.set()
    await until(lambda: len(provider.heard[order]) == 4)
    assert [it.state for it in provider.heard[order]] == ["succeeded", "reversed"] * 2


async def test_the_hook_runs_only_while_its_attempt_is_sure_of_the_lock(
    payments, provider, order, monkeypatch
):
    key = await payments.left_unknown(order, "reserve_and_hear")
    begin, freezes = follow_ups.begin_telling, [60]

    def frozen_once(tx, seen, holder):
        telling = begin(tx, seen, holder)
        is_frozen = telling and freezes and seen.key == key
        return replace(telling, began=telling.began - freezes.pop()) if is_frozen else telling

    monkeypatch.setattr(follow_ups, "begin_telling", frozen_once)
    hearing, database = provider.cue(order, Gate(), on="settled"), payments.surecall.database
    await payments.resolve(key)
    await hearing.reached.wait()
    entry = await database.read(ledger.peek, key)
    assert entry.incidents == ("on_settled_failed",)
    assert await database.write(begin, entry, "another attempt") is None
    hearing.opened.set()
    await payments.followed_up(key)
    assert [it.state for it in provider.heard[order]] == ["succeeded"]


async def test_nothing_else_touches_the_resource_before_the_application_has_heard(payments, provider, order):
    hearing = provider.cue(order, Gate(), on="settled")
    key = await payments.left_unknown(order, "issue")
    resolving = asyncio.create_task(payments.resolve(key))
    await hearing.reached.wait()
    seen = []

    async def notes_what_was_heard(act):
        seen.append(len(provider.heard[order]))
        return act()

    provider.cue(order, notes_what_was_heard)
    provider.cue(order, notes_what_was_heard, on="prepare")
    asked = payments.surecall.gemini.request_count
    later = asyncio.gather(payments.ask(call("pay", order=order)), payments.card(order))
    await until(lambda: payments.surecall.gemini.request_count >= asked + 2)
    await asyncio.sleep(0.3)
    hearing.opened.set()
    await asyncio.gather(later, resolving)
    assert seen == [1, 1]


async def test_a_hook_that_fails_blocks_the_resource_and_is_tried_until_it_returns(payments, provider, order):
    again = Gate()
    provider.cue(order, raises(OSError()), again, on="settled")
    key = await payments.left_unknown(order, "issue")
    await payments.resolve(key)
    await again.reached.wait()
    assert await payments.incident(key) == "on_settled_failed"
    assert (await payments.ask(call("pay", order=order)))[1] == ["RESOURCE_BLOCKED"]
    again.opened.set()

    async def has_cleared():
        return await payments.incident(key) is None

    await until(has_cleared)
    assert (len(provider.heard[order]), (await payments.ask(call("pay", order=order)))[1]) == (1, ["OK"])


async def test_acknowledging_gives_up_a_hook_that_keeps_failing(payments, provider, order):
    provider.cue(order, *[raises(OSError())] * 1_000, on="settled")
    key = await payments.left_unknown(order, "issue")
    await payments.resolve(key)
    await until(lambda: payments.incident(key))
    await payments.acknowledge(key)
    assert (await payments.ask(call("pay", order=order)))[1] == ["OK"]


async def test_a_receipt_must_fit_the_tools_type_and_is_shown_as_the_tools_own_would_be(
    payments, provider, order
):
    chat, records = payments.chat(), payments.surecall.client.records
    key = await payments.left_unknown(order, "issue", chat)
    for wrong, why in [({"code": "V"}, "'token' is a required"), (VOUCHER | {"margin": "x"}, r"\$.margin")]:
        with pytest.raises(LedgerError, match=why):
            await payments.resolve(key, receipt=wrong)
    await payments.resolve(key, receipt=VOUCHER | {"note": "for staff only"})
    (outcome,) = await until(lambda: provider.heard[order])
    assert outcome.result == Voucher(**VOUCHER)

    await chat.send("Any news?")
    transcript = await records.transcript("payments", chat.address.conversation_id, principal=chat.principal)
    for seen in (str(payments.surecall.gemini.requests[-1].body), transcript.model_dump_json()):
        assert "V-77" in seen
        assert not any(it in seen for it in ("31337", "for staff only", VOUCHER["token"]))
    staff = await records.transcript("payments", chat.address.conversation_id, tenant="acme")
    assert (staff.turns[0].calls[0].raw, (await records.write(key, tenant="acme")).resolved_by) == (
        None,
        "ops1",
    )


async def test_a_receipt_passes_a_view_function_and_a_long_one_is_paged(payments, order):
    async def shown(key):
        return (await payments.surecall.database.read(ledger.peek, key)).answer.data

    viewed, long = (
        await payments.left_unknown(order, "issue_briefly"),
        await payments.left_unknown(order * 2, "export"),
    )
    await asyncio.gather(
        payments.resolve(viewed, receipt=VOUCHER), payments.resolve(long, receipt=[{"a": "x" * 100}] * 5_000)
    )
    assert await until(lambda: shown(viewed)) == {"ends": "77"}
    page = await until(lambda: shown(long))
    assert (page["total"], len(str(page)) < 20_000) == (5_000, True)


@pytest.mark.parametrize("guard", ["authorize", "check"])
async def test_a_retry_that_a_guard_refuses_pays_nothing_and_settles_nothing(
    payments, provider, order, guard
):
    async def is_lost_and_then_refused(_):
        if guard == "authorize":
            provider.denied.add(("u1", order))
        else:
            provider.cue(order, *[raises(Rejected("FROZEN", "The account is frozen."))] * 3, on="check")
        raise TimeoutError

    key = await payments.left_unknown(order, "pay_by_checked_key", cue=is_lost_and_then_refused)
    await payments.make_due(key)
    await payments.sweep()
    assert (await payments.state_of(key), provider.keys[order], provider.paid[order]) == (
        "unknown",
        [key],
        [],
    )
    history = (await payments.surecall.client.records.write(key, tenant="acme")).history
    assert [it.outcome for it in history].count("RETRY_REFUSED") == 3


async def test_the_reconciler_finds_a_payment_whose_retry_a_rule_refuses_because_it_landed(
    payments, provider, order
):
    async def lands_unheard(act):
        provider.cue(order, raises(Rejected("PAID", "It is paid already.")), on="check")
        await loses_the_reply(act)

    provider.cue(order, lands_unheard)
    turn, told = await payments.ask(call("pay_by_checked_key", order=order))
    assert (told, states(turn), len(provider.keys[order])) == (["OK"], ["succeeded"], 1)


async def test_a_reconciler_that_looked_while_the_call_ran_has_proved_nothing(payments, provider, order):
    gate = Gate(then=loses_the_reply)

    async def finds_nothing_just_before_it_lands(_):
        gate.opened.set()
        await until(lambda: provider.paid[order])
        await asyncio.sleep(0.2)
        raise NotApplied

    provider.cue(order, gate)
    provider.cue(order, finds_nothing_just_before_it_lands, on="reconcile")
    turn, _ = await payments.ask(call("pay_and_check_soon", order=order))
    assert (states(turn), provider.paid[order]) == (["succeeded"], [5])


async def test_a_conversation_hears_when_another_makes_the_write_that_never_left(payments, provider, order):
    provider.cue(order, *[raises(NotApplied("No connection."))] * 3)
    chat = payments.chat()
    (failed,) = (await payments.ask(call("pay_invoice", order=order), chat=chat))[0].writes
    (made,) = (await payments.ask(call("pay_invoice", order=order)))[0].writes
    assert (failed.state, made.state, made.key) == ("failed", "succeeded", failed.key)
    assert (await chat.send("Well?")).notices == ["Done: Pay invoice."]
