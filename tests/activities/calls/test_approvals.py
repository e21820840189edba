"""Policies, staff decisions and edits, end to end. The rules themselves are in tests/rules/test_quorum.py."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest
import sqlalchemy as sa
from temporalio.service import RPCError
from temporalio.worker import Replayer

from surecall import ApprovalRefused, Principal, Role, User
from surecall.api.errors import LedgerError
from surecall.store import approvals
from surecall.workflows import Write
from surecall.workflows.payloads import write_workflow_id
from tests.activities.calls.provider import asking
from tests.activities.calls.treasury import DAY, Bank, Treasury
from tests.helpers.database import events, on_each_database
from tests.helpers.histories import activities_in, handle_of, reset
from tests.helpers.waiting import until


async def refusal(deciding):
    with pytest.raises(ApprovalRefused) as refused:
        await deciding
    return refused.value.reason


async def test_a_small_refund_needs_no_card_until_it_repeats_one_or_follows_a_no(treasury):
    t = treasury
    turn = await t.ask("prepare_refund", amount=15)
    assert (turn.status, turn.writes[0].state, turn.writes[0].summary) == (
        "answered",
        "succeeded",
        "Refund 15?",
    )
    (card,) = (await t.ask("prepare_refund", amount=15)).confirmations
    assert "already done" in card.warnings[0]

    chat = t.chat()
    turn = await chat.send(asking(t.call("prepare_refund", amount=25), t.call("prepare_refund", amount=19)))
    turn = await chat.decline(turn.confirmations[0].id)
    assert [card.summary for card in turn.confirmations] == ["Refund 19?"]
    assert t.paid == [15]


async def test_two_managers_approve_while_the_conversation_goes_on(treasury):
    t, chat = treasury, treasury.chat()
    (card,) = (await t.ask("prepare_refund", chat, amount=900)).confirmations
    assert card.warnings == ["After you confirm, a member of staff must approve this too."]
    turn = await chat.confirm(card.id)
    assert turn.status == "answered"
    assert turn.text.endswith("Waiting for approval, so nothing is done yet: Refund 900.")
    for asked_in in (chat, t.chat()):
        again = await t.ask("prepare_refund", asked_in, amount=900)
        assert (again.confirmations, again.writes) == ([], turn.writes)

    (request,) = (await t.approvals.list(principal=t.ann)).items
    assert (request.requested_by, request.role, request.needed, request.may_decide) == (
        "u1",
        "manager",
        2,
        True,
    )
    assert (await t.approvals.list(principal=t.person("c1", "clerk"))).items == []
    stranger = Principal(tenant="other", user="m1", roles=["manager"])
    assert (await t.approvals.list(principal=stranger)).items == []
    assert await refusal(t.approvals.get(request.id, principal=stranger)) == "unknown_approval"
    assert await refusal(t.approve(request, stranger)) == "wrong_tenant"
    assert await refusal(t.approve(request, t.person("c1", "clerk"))) == "wrong_role"
    assert await refusal(t.approve(request, t.person("u1", "manager"))) == "own_request"
    assert await refusal(t.approvals.decide("ap_0", principal=t.ann, approve=True)) == "unknown_approval"
    for _ in range(2):
        assert (await t.approve(request, t.ann, decision_id="d1")).needed == 1
    assert await refusal(t.approve(request, t.ann)) == "already_counted"
    assert t.paid == []
    with pytest.raises(LedgerError, match="Nothing was erased"):
        await t.records.erase_user("u1", tenant=t.tenant)

    workflow = t.surecall.client.temporal.get_workflow_handle(request.workflow_id)
    principal = {"tenant": t.tenant, "user": "m2", "roles": ["manager"]}
    await workflow.signal("decide", "yes")
    await workflow.signal("decide", {"principal": principal, "approval_id": request.id, "approve": True})
    assert await workflow.result() == "succeeded"
    assert t.paid == [900]
    assert await refusal(t.approve(request, t.person("m3", "manager"))) == "already_approved"
    assert [(it.state, it.receipt) for it in await t.news(chat, 1)] == [
        ("succeeded", {"payment": f"pay-{t.order}"})
    ]
    assert (await chat.send("Well?")).notices == ["Done: Refund 900."]
    assert (await t.write(request.write.key)).approved_by == ["u1", "m1", "m2"]

    history = await workflow.fetch_history()
    scheduled = [it.activity_task_scheduled_event_attributes.activity_id for it in history.events]
    assert scheduled.count(request.write.key) == 1
    await Replayer(
        workflows=[Write], data_converter=t.surecall.client.temporal.data_converter
    ).replay_workflow(history)


async def test_a_denial_or_a_withdrawal_ends_it_and_frees_the_business_key(treasury):
    t, chat = treasury, treasury.chat()
    request = await t.request(chat=chat, tool="prepare_refund_once")
    await t.approve(request, t.ann)
    assert await refusal(t.approvals.decide(request.id, principal=t.bob, approve=False)) == "reason_needed"
    denied = await t.approvals.decide(request.id, principal=t.bob, approve=False, reason="Too old.")
    assert (denied.state, denied.write.state, denied.write.code) == ("denied", "failed", "APPROVAL_DENIED")
    assert await refusal(t.approve(request, t.bob)) == "request_denied"
    assert (await chat.send("Well?")).notices == ["Not done: Refund 900. Reason: Too old."]

    request = await t.request(chat=chat, tool="prepare_refund_once")
    assert await refusal(t.approvals.withdraw(request.id, principal=t.ann)) == "not_requester"
    assert (await t.approvals.withdraw(request.id, principal=t.user)).state == "withdrawn"
    assert await refusal(t.approve(request, t.ann)) == "request_withdrawn"
    assert (t.paid, (await t.approvals.list(principal=t.ann)).items) == ([], [])


async def test_a_preview_changes_nothing_and_binds_the_edit_to_its_plan(treasury):
    t = treasury
    request = await t.request()
    preview = await t.approve(request, t.bob, edit={"amount": 10}, preview=True)
    assert (preview.plan["amount"], preview.state) == ("10", "approved")
    assert await t.own_request() == request
    assert (
        await refusal(t.approve(request, t.bob, edit={"amount": 11}, edited_id=preview.id)) == "edit_changed"
    )
    assert t.paid == []
    done = await t.approve(request, t.bob, edit={"amount": 10}, edited_id=preview.id)
    assert (done.id, t.paid) == (preview.id, [10])
    audit = await events(t.records, t.tenant, events=["approval"])
    assert [it.outcome for it in audit] == ["requested", "edited"]


async def test_an_edit_is_planned_again_and_voids_every_other_approval(treasury):
    t, third = treasury, treasury.person("m3", "manager")
    request = await t.approve(await t.request(), t.ann)
    assert await refusal(t.approve(request, t.bob, edit={"order": "other"})) == "forbidden_edit"
    assert await refusal(t.approve(request, t.bob, edit={"amount": 20_000})) == "bad_edit"
    assert await refusal(t.approve(request, t.bob, edit={"amount": 3_000})) == "bad_edit"  # Past the limit.

    edited = await t.approve(request, t.bob, edit={"amount": 600})
    assert (edited.summary, edited.approved_by, edited.role) == ("Refund 600?", ["m2"], None)
    assert await refusal(t.approve(request, third)) == "request_changed"
    assert await refusal(t.approve(edited, third)) == "waits_for_user"
    own = await t.own_request()
    assert (own.id, own.may_decide, own.approved_by) == (edited.id, True, [])
    assert (await t.approve(own, t.user)).needed == 1
    assert t.paid == []
    assert (await t.approve(edited, t.ann)).write.state == "succeeded"
    assert t.paid == [600]

    audit = await events(t.records, t.tenant, events=["approval"])
    assert [(it.outcome, it.detail.get("by")) for it in audit] == [
        ("requested", None), ("approved", "m1"), ("edited", "m2"), ("approved", "u1"), ("approved", "m1"),
    ]  # fmt: skip
    assert (audit[2].detail["edit"], audit[2].detail["plan_before"]["amount"]) == ({"amount": 600}, "900")


@pytest.mark.parametrize(("change", "code"), [("rights", "NOT_AUTHORIZED"), ("balance", "STALE")])
async def test_the_commit_rechecks(treasury, change, code):
    t = treasury
    request = await t.approve(await t.request(), t.ann)
    if change == "rights":
        t.bank.denied.add(t.order)
    else:
        t.bank.refundable[t.order] = 100
    ended = await t.approve(request, t.bob)
    assert (ended.state, ended.write.state, ended.write.code, t.paid) == ("void", "failed", code, [])


async def test_the_policy_is_asked_again_and_one_that_crashes_allows_nothing(treasury):
    t, chat = treasury, treasury.chat()
    for broken in (lambda: 1 / 0, lambda: None):
        t.bank.policies[t.order] = broken
        assert (await t.ask("prepare_refund", amount=5)).confirmations == []
        assert t.error()["code"] == "TOOL_FAILED"

    answers = iter([[], [User()], [User()]])
    t.bank.policies[t.order] = lambda: next(answers, [User(), Role("manager")])
    (card,) = (await t.ask("prepare_refund", chat, amount=5)).confirmations
    assert (await chat.confirm(card.id)).writes[0].state == "awaiting_approval"

    t.bank.policies[t.order] = lambda: [User(), Role("manager"), Role("director")]
    request = await t.approve(await t.own_request(), t.ann)
    assert (request.state, request.role, t.paid) == ("waiting", "director", [])
    assert await refusal(t.approve(request, t.person("m1", "manager", "director"))) == "already_counted"
    assert (await t.approve(request, t.person("d1", "director"))).write.state == "succeeded"


async def test_an_approved_write_that_never_leaves_fails_and_one_in_doubt_is_unknown(treasury):
    t, chat = treasury, treasury.chat()
    t.bank.unreachable.add(t.order)
    ended = await t.approve(await t.request(), t.ann, t.bob)
    assert (ended.write.state, (await t.write(ended.write.key)).attempts) == ("failed", 2)

    t.bank.unreachable.remove(t.order)
    t.bank.silent.add(t.order)
    key = (await t.approve(await t.request(chat=chat), t.ann, t.bob)).write.key
    await t.records.resolve(key, succeeded=True, **t.operator)
    assert [it.state for it in await t.news(chat, 2)] == ["unknown", "succeeded"]
    assert t.paid == [900]


async def test_a_stage_escalates_and_then_expires_on_the_workflows_own_timer(treasury):
    t, chat, moment = treasury, treasury.chat(), timedelta(seconds=0.3)
    t.bank.policies[t.order] = lambda: [
        Role("manager", expires=moment, escalate=Role("director", expires=moment))
    ]
    await t.ask("prepare_refund", chat, amount=5)
    assert [(it.state, it.code) for it in await t.news(chat, 1)] == [("failed", "APPROVAL_EXPIRED")]
    audit = await events(t.records, t.tenant, events=["approval"])
    assert [(it.outcome, it.detail.get("role")) for it in audit] == [
        ("requested", None), ("escalated", "manager"), ("expired", "director"),
    ]  # fmt: skip


@on_each_database
async def test_three_days_a_deploy_a_reset_and_a_closed_conversation_end_in_one_payment(surecall, skip_time):
    bank = Bank()
    t = Treasury(surecall, bank)
    late = t.order + "-late"
    bank.policies[t.order] = lambda: [User(), Role("manager", count=2, expires=4 * DAY)]
    async with surecall.worker(bank.agent()):
        chat = t.chat()
        request = await t.approve(await t.request(chat=chat), t.ann)
        await handle_of(surecall, chat).terminate()
        other = t.chat()
        await other.confirm(
            (await t.ask("prepare_refund", other, order=late, amount=600)).confirmations[0].id
        )
        overdue = await t.own_request()
    skip_time(3 * DAY + timedelta(hours=1))
    assert await refusal(t.approve(overdue, t.ann)) == "request_expired"

    workflow = surecall.client.temporal.get_workflow_handle(request.workflow_id)

    async def reset_to_its_start():
        history = await workflow.fetch_history()
        first = next(it for it in history.events if it.HasField("workflow_task_completed_event_attributes"))
        await reset(surecall, request.workflow_id, first.event_id)

    async with surecall.worker(bank.agent(description="Give money back, in other words.")):
        await reset_to_its_start()  # Brings the first approval back.
        assert await refusal(t.approve(request, t.ann)) == "already_counted"
        await workflow.terminate()
        assert (await t.approve(request, t.bob)).write.state == "succeeded"
        await workflow.result()
        await reset_to_its_start()
        assert await workflow.result() == "succeeded"
        assert (await chat.send("Well?")).notices == ["Done: Refund 900."]
        assert (t.paid, bank.paid[late]) == ([900], [])

        await surecall.client.temporal.get_workflow_handle(overdue.workflow_id).result()
        erased = await t.records.erase_conversation(
            "treasury", other.address.conversation_id, tenant=t.tenant
        )
        assert erased.runs >= 2, "the write's own history goes too"


async def test_a_plain_signal_that_came_too_early_counts_when_it_is_sent_again(treasury):
    t = treasury
    t.bank.policies[t.order] = lambda: [User(), Role("manager"), Role("director")]
    request = await t.request()
    workflow = t.surecall.client.temporal.get_workflow_handle(request.workflow_id)
    director = {"tenant": t.tenant, "user": "d1", "roles": ["director"]}
    signal = {"principal": director, "approval_id": request.id, "approve": True}
    await until(lambda: is_running(workflow))
    await workflow.signal("decide", signal)
    assert (await t.approve(request, t.ann)).role == "director"
    await workflow.signal("decide", signal)
    assert await workflow.result() == "succeeded"


async def is_running(workflow):
    (found,) = await asyncio.gather(workflow.describe(), return_exceptions=True)
    return not isinstance(found, Exception)


async def test_a_page_of_requests_takes_as_many_statements_as_one_request(treasury):
    for amount in (600, 700):
        await treasury.request(amount)

    def statements_for(limit):
        seen = []
        with treasury.surecall.database.connect() as tx:
            sa.event.listen(tx.connection, "before_cursor_execute", lambda *_: seen.append(None))
            assert len(approvals.listing(tx, treasury.ann, None, None, limit).items) == limit
        return len(seen)

    assert statements_for(2) == statements_for(1) > 0


async def test_the_commit_follows_the_last_approval_at_once(treasury):
    t, chat = treasury, treasury.chat()
    (card,) = (await t.ask("prepare_refund", chat, amount=900)).confirmations
    await chat.confirm(card.id)
    (request,) = (await t.approvals.list(principal=t.ann)).items
    for manager in (t.ann, t.person("m9", "manager")):
        await t.approve(request, manager)
    history = await t.surecall.client.temporal.get_workflow_handle(request.workflow_id).fetch_history()
    names = [it.name.removeprefix("surecall.") for it in activities_in(history)]
    assert t.paid == [900]
    assert names[names.index("commit_approved") - 1] == "judge_decision"


async def test_a_requests_workflow_starts_without_waiting_for_the_workers_next_look(surecall, monkeypatch):
    monkeypatch.setattr("surecall.worker.write_workflows._PAUSE_SECONDS", 600)
    t = Treasury(surecall, bank := Bank())
    async with surecall.worker(bank.agent()):
        workflow_id = write_workflow_id((await t.request()).write.key)

        async def has_started():
            with suppress(RPCError):
                return await surecall.client.temporal.get_workflow_handle(workflow_id).describe()

        await until(has_started, 20)
