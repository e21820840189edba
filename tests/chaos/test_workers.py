"""Real worker processes under default settings: killed, slow but alive, and asked to stop."""

import asyncio
import signal
from contextlib import ExitStack
from datetime import timedelta

import pytest

from surecall.store.locks import LEASE
from surecall.workflows.payloads import COMMIT, HEARTBEAT_TIMEOUT_SECONDS, REVIEW_DECISION
from tests.chaos import payouts, resume
from tests.chaos.fleet import PATIENCE_SECONDS, wait_for
from tests.chaos.model import DELEGATED, of_delegate
from tests.chaos.users import Diary, User
from tests.chaos.world import world
from tests.helpers.waiting import until

pytestmark = pytest.mark.timeout(600)

TARGET = timedelta(seconds=15)


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    async with world(tmp_path_factory.mktemp("workers"), tool_timeout=resume.TOOL_TIMEOUT_SECONDS) as started:
        yield started


@pytest.fixture
async def started(shared):
    yield shared
    await asyncio.gather(*(worker.kill() for worker in shared.fleet.workers))


async def events_of(user, kind):
    history = await user.world.client.temporal.get_workflow_handle(user.chat.workflow_id).fetch_history()
    name = f"{kind}_event_attributes"
    return [getattr(event, name) for event in history.events if event.HasField(name)]


def payments_to(user):
    return [it for it in user.world.bank.payments() if it.order_id == payouts.order_of(user.name)]


async def test_a_killed_workers_conversations_resume_through_heartbeats_and_lapsed_leases(started):
    at_card, in_model, *in_commits = (await resume.kill_and_resume(started)).values()
    ledger = await started.ledger()

    assert [write.state for write in at_card.turn.writes] == ["succeeded"]
    assert in_model.turn.status == "answered"
    assert [it.turn.writes[0].state for it in in_commits] == ["succeeded", "succeeded", "unknown"]
    for case in in_commits:
        (payment,) = payments_to(case.user)
        assert ledger[payment.key].doubted
    for case in (in_model, *in_commits):
        attempts = await events_of(case.user, "activity_task_started")
        assert any(it.attempt > 1 for it in attempts)
        for it in await events_of(case.user, "activity_task_scheduled"):
            noticed = max(it.heartbeat_timeout.ToTimedelta(), LEASE)
            assert it.heartbeat_timeout.seconds > 0
            assert noticed + it.retry_policy.maximum_interval.ToTimedelta() < TARGET
        for it in await events_of(case.user, "workflow_task_scheduled"):
            assert it.start_to_close_timeout.ToTimedelta() < TARGET
    causes = [it.last_failure.message for it in await events_of(in_model.user, "activity_task_started")]
    assert any("heartbeat" in cause.lower() for cause in causes)


async def test_a_refund_two_delegates_down_is_paid_once_with_workers_killed_before_and_during_its_commit(
    started,
):
    user, worker = User(started, Diary(), "nested"), await started.fleet.start()
    order = payouts.order_of(user.name)
    (card,) = (await user.say(f"refund 5.00 for {order} with {payouts.KEYED} {DELEGATED}")).confirmations
    await worker.kill()
    worker = await started.fleet.start()
    with started.bank.holding("after", order=order) as hold:
        deciding = asyncio.create_task(user.decide(card))
        await wait_for("the payment", lambda: hold.order)
        await worker.kill()
    await started.fleet.start()
    turn = await deciding

    (payment,) = payments_to(user)
    assert (turn.status, [(it.key, it.state) for it in turn.writes]) == (
        "answered",
        [(payment.key, "succeeded")],
    )
    assert (await started.ledger())[payment.key].doubted
    # Each of the three agents is asked for its call, and for its answer.
    assert (started.model.requests["nested-m0"], started.model.requests[of_delegate("nested-m0")]) == (6, 2)


async def test_a_live_workers_long_model_call_and_long_write_are_not_taken_from_it(started):
    await asyncio.gather(started.fleet.start(), started.fleet.start())
    talker, payer = User(started, Diary(), "talker"), User(started, Diary(), "payer")
    with ExitStack() as stack:
        answer = await resume.in_model_call(talker, stack)
        refund = await resume.in_commit(payer, stack, payouts.KEYED)
        await asyncio.sleep(max(HEARTBEAT_TIMEOUT_SECONDS, LEASE.total_seconds()) + 3)
        assert not (answer.done() or refund.done())

    assert (await answer).status == "answered"
    assert started.model.requests["talker-m0"] == 1
    (write,) = (await refund).writes
    row = (await started.ledger())[write.key]
    assert (row.state, row.fence, row.doubted) == ("succeeded", 1, False)


async def test_sigterm_lets_a_write_in_flight_finish_and_records_it(started):
    worker, user = await started.fleet.start(), User(started, Diary(), "leaver")
    with ExitStack() as stack:
        refund = await resume.in_commit(user, stack, payouts.BLIND, when="before")
        worker.signal(signal.SIGTERM)
        await wait_for("the worker to begin draining", lambda: "draining" in worker.said)
        await asyncio.sleep(2)  # Time enough for a worker that does not wait to be gone.
        assert (worker.gone, payments_to(user)) == (False, [])
    await worker.ended()

    assert "drained" in worker.said
    (payment,) = payments_to(user)
    row = (await started.ledger())[payment.key]
    assert (row.state, row.doubted) == ("succeeded", False)
    await started.fleet.start()
    assert [(write.key, write.state) for write in (await refund).writes] == [(payment.key, "succeeded")]


async def test_an_approval_resent_after_a_terminate_in_mid_commit_gets_the_outcome_not_the_used_card(started):
    await started.fleet.start()
    user = User(started, Diary(), "resender")
    with ExitStack() as stack:
        refund = await resume.in_commit(user, stack, payouts.BLIND)
        await started.client.temporal.get_workflow_handle(user.chat.workflow_id).terminate()

        async def is_committing_again():
            scheduled = [it.activity_type.name for it in await events_of(user, "activity_task_scheduled")]
            return REVIEW_DECISION in scheduled and COMMIT in scheduled

        await until(is_committing_again, PATIENCE_SECONDS)

    turn = await refund
    assert (turn.status, [write.state for write in turn.writes]) == ("answered", ["succeeded"])
    assert len(payments_to(user)) == 1
