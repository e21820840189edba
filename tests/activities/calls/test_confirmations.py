"""Who can approve what, and when."""

import asyncio

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from surecall import ConfirmationRefused
from surecall.store import ledger
from surecall.testing import call
from tests.activities.calls.provider import Gate, asking, raises
from tests.helpers.outcomes import refused, states
from tests.helpers.users import OTHER_TENANT, OTHER_USER
from tests.helpers.waiting import until


def approval(card, **changes):
    return {
        "principal": {"tenant": "acme", "user": "u1"},
        "confirmation_id": card.id,
        "approve": True,
    } | changes


async def test_strangers_and_foreign_tokens_are_refused_audited_once_and_change_nothing(
    payments, provider, order
):
    chat, card = await payments.card(order)
    _, foreign = await payments.card(order, amount=6)
    same_id = chat.address.conversation_id
    for stranger, reason in [(OTHER_USER, "wrong_user"), (OTHER_TENANT, "unknown_conversation")]:
        refusal = await refused(payments.chat(same_id, stranger).confirm(card.id))
        assert (refusal.reason, refusal.turn) == (reason, None)
    await payments.handle(chat).signal("decide", approval(card, principal=OTHER_TENANT.model_dump()))
    for token in (foreign.id, "cf_made_up"):
        assert (await refused(chat.confirm(token))).reason == "unknown_confirmation"

    assert await payments.audited(chat, "refusal") == ["wrong_user"] * 2 + ["unknown_confirmation"] * 2
    assert await payments.audited(payments.chat(same_id, OTHER_TENANT), "refusal") == ["unknown_conversation"]
    assert provider.keys[order] == []
    assert (states(await chat.confirm(card.id)), provider.paid[order]) == (["succeeded"], [5])


async def test_a_token_works_once_and_a_resent_decision_is_not_a_second_one(payments, provider, order):
    chat, card = await payments.card(order)
    done = await chat.confirm(card.id, decision_id="d1")
    for _ in range(2):
        assert await chat.confirm(card.id, decision_id="d1") == done
        for refusal in [
            await refused(chat.confirm(card.id, decision_id="d2")),
            await refused(chat.decline(card.id, decision_id="d1")),
        ]:
            assert (refusal.reason, refusal.turn) == ("used", done)
        await payments.handle(chat).terminate()
    assert (provider.paid[order], await payments.audited(chat, "refusal")) == ([5], ["used"] * 2)


async def test_a_declined_card_cannot_be_approved(payments, provider, order):
    chat, card = await payments.card(order)
    assert ((await chat.decline(card.id)).writes, payments.told()) == ([], ["DECLINED"])
    assert ((await refused(chat.confirm(card.id))).reason, provider.keys[order]) == ("used", [])


@pytest.mark.parametrize("approvals", [(True, True), (True, False), (False, True)])
async def test_two_racing_decisions_give_one_outcome(payments, provider, order, approvals):
    chat, card = await payments.card(order)
    racing = [(chat.confirm if approves else chat.decline)(card.id) for approves in approvals]
    ends = await asyncio.gather(*racing, return_exceptions=True)
    (loser,) = [end for end in ends if isinstance(end, ConfirmationRefused)]
    winner = 1 - ends.index(loser)
    assert (loser.reason, loser.turn) == ("used", ends[winner])
    assert provider.paid[order] == ([5] if approvals[winner] else [])
    assert await payments.audited(chat, "refusal") == ["used"]


@pytest.mark.parametrize(
    ("change", "reason", "code"),
    [
        (lambda provider, order: provider.card.update({order: "card-2"}), "stale", "STALE"),
        (lambda provider, order: provider.paid[order].append(38), "stale", "STALE"),
        (lambda provider, order: provider.denied.add(("u1", order)), "denied", "NOT_AUTHORIZED"),
        (
            lambda provider, order: provider.cue(order, *[raises(OSError())] * 3, on="prepare"),
            "blocked",
            "TOOL_FAILED",
        ),
    ],
    ids=["other plan", "no plan", "lost authorization", "prepare fails"],
)
async def test_what_changed_since_the_card_stops_the_commit(payments, provider, order, change, reason, code):
    chat, card = await payments.card(order)
    change(provider, order)
    refusal = await refused(chat.confirm(card.id, decision_id="d1"))
    assert (refusal.reason, refusal.turn.writes, payments.told()) == (reason, [], [code])

    await payments.handle(chat).terminate()
    assert (await refused(chat.confirm(card.id, decision_id="d1"))).reason == reason
    assert (provider.keys[order], await payments.audited(chat, "refusal")) == ([], [reason])


async def test_a_card_expires_unanswered_and_also_when_its_approval_is_acted_on_too_late(
    payments, provider, order
):
    slow, approved = await payments.card(order, "prepare_refund_soon")
    gate = provider.cue(order, Gate(), on="prepare")
    confirming = asyncio.create_task(refused(slow.confirm(approved.id)))
    ignored, card = await payments.card(f"{order}-2", "prepare_refund_soon")
    await until(lambda: payments.audited(ignored, "turn"))
    gate.opened.set()

    for chat, refusal in [(slow, await confirming), (ignored, await refused(ignored.confirm(card.id)))]:
        assert (refusal.reason, await payments.audited(chat, "refusal")) == ("expired", ["expired"])
        assert await payments.audited(chat, "call") == ["EXPIRED"]
    assert provider.keys[order] == provider.keys[f"{order}-2"] == []


async def test_malformed_signals_change_nothing_and_a_plain_json_one_approves(payments, provider, order):
    chat, card = await payments.card(order)
    good = approval(card)
    shapes = [None, True, 7, "yes", card.id, b"\xff", [good], {}, {"approve": True}, good | {"amount": 40}]
    shapes += [good | {"approve": value} for value in ("true", 1, None)]
    shapes += [good | {"principal": value} for value in (None, "u1", {"user": "u1"})]
    shapes += [good | {"confirmation_id": value} for value in ("", None, [card.id], "\0", "x" * 100_000)]
    signals = [[], [good, good], *([shape] for shape in shapes)]
    for encoding, data in [(b"json/plain", b"{not json"), (b"no/such-encoding", b"{}")]:
        await payments.handle(chat).signal(
            "decide", RawValue(Payload(metadata={"encoding": encoding}, data=data))
        )
    for arguments in signals:
        await payments.handle(chat).signal("decide", args=arguments)
    await refused(chat.confirm("cf_behind_all_those"))

    assert (await payments.audited(chat, "refusal")).count("malformed") >= len(signals)
    assert ((await chat.state()).confirmations, provider.keys[order]) == ([card], [])
    await payments.handle(chat).signal("decide", good)
    await until(lambda: payments.audited(chat, "turn"))
    assert provider.paid[order] == [5]


async def test_cards_are_decided_separately_and_commit_in_the_order_of_approval(payments, provider, order):
    chat = payments.chat()
    asked = await chat.send(asking([call("prepare_refund", order=order, amount=it) for it in (10, 20, 30)]))
    ten, twenty, thirty = asked.confirmations
    partly = await chat.confirm(twenty.id)
    assert (partly.status, partly.confirmations) == ("awaiting_confirmation", [ten, thirty])
    await chat.confirm(ten.id)
    assert (await refused(chat.confirm(thirty.id))).reason == "stale"
    assert (provider.paid[order], payments.told()) == ([20, 10], ["OK", "OK", "STALE"])


async def test_a_declined_card_does_not_come_back_however_the_call_is_worded(payments, provider, order):
    chat, first = payments.chat(), call("prepare_refund", order=order)
    (card,) = (
        await chat.send(asking(first, call("prepare_refund", order=order, amount=5, note="Again")))
    ).confirmations
    turn = await chat.decline(card.id)
    assert (turn.confirmations, payments.told()) == ([], ["DECLINED", "CALL_BARRED"])
    assert "declined" not in payments.answers()[0]["error"]["message"]
    assert (await payments.card(order, chat=chat))[1].summary == card.summary


async def test_after_a_decline_another_plan_is_offered_once_and_other_resources_as_ever(payments, order):
    asked = [(order, 5), (order, 4), (order, 3), (order * 2, 5)]
    chat, shown = payments.chat(), []
    turn = await chat.send(asking(*(call("prepare_refund", order=it, amount=amount) for it, amount in asked)))
    while turn.confirmations:
        (card,) = turn.confirmations
        shown.append((card.plan["order"], card.plan["amount"]))
        turn = await chat.decline(card.id)
    assert shown == [*asked[:2], asked[3]]


async def test_the_ledger_keeps_the_requester_apart_from_the_approval(payments, order):
    chat, card = await payments.card(order)
    promoted = chat.principal.model_copy(update={"roles": ("manager",)})
    (write,) = (await payments.chat(chat.address.conversation_id, promoted).confirm(card.id)).writes
    request = (await payments.surecall.database.read(ledger.peek, write.key)).request
    assert (request.proposal.principal, request.approval.decision.principal) == (chat.principal, promoted)
