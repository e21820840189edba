"""What a write asks of the database, and what happens when each of those requests goes wrong."""

from contextlib import contextmanager
from datetime import timedelta
from functools import partial

import pytest
import sqlalchemy as sa
from temporalio import activity

from surecall import Rejected
from surecall.api.errors import DatabaseUnavailable
from surecall.store import tables, write_transactions
from surecall.store.database import Database
from surecall.store.locks import LEASE
from surecall.testing import call
from tests.activities.calls.payments import OPERATOR
from tests.activities.calls.provider import loses_the_reply, returns
from tests.helpers.database import on_each_database, statements
from tests.helpers.outcomes import refused, states


@contextmanager
def failing(monkeypatch, activity_type, nth, *, committed, meanwhile=None):
    """Break the `nth` transaction of an activity: before it starts, or by losing the reply to its COMMIT."""
    write, seen = Database.write, []

    async def faulty(self, work, *args, **kwargs):
        if activity.in_activity() and activity.info().activity_type == activity_type:
            seen.append(work)
            if len(seen) == nth:
                if committed:
                    await write(self, work, *args, **kwargs)
                if meanwhile:
                    await meanwhile()
                raise DatabaseUnavailable("The connection was lost.")
        return await write(self, work, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Database, "write", faulty)
        yield seen
    assert len(seen) >= nth


@pytest.mark.parametrize("committed", [False, True], ids=["rolled back", "unacknowledged"])
@pytest.mark.parametrize("nth", [1, 2, 3], ids=["lock", "claim", "record"])
async def test_a_commit_pays_once_and_knows_it_whichever_transaction_breaks(
    payments, provider, order, monkeypatch, nth, committed
):
    chat, card = await payments.card(order)
    with failing(monkeypatch, "surecall.commit", nth, committed=committed):
        assert states(await chat.confirm(card.id)) == ["succeeded"]
    assert (len(provider.keys[order]), payments.told()) == (1, ["OK"])
    assert (await payments.audited(chat, "card_closed"), await payments.audited(chat, "call")) == (
        ["approved"],
        ["OK"],
    )


@pytest.mark.parametrize(("is_declared_failed", "paid"), [(False, [5]), (True, [])])
async def test_a_claim_heard_of_only_after_its_lease_is_used_unless_declared_failed(
    payments, provider, order, monkeypatch, is_declared_failed, paid
):
    async def others_notice():
        in_flight = sa.select(tables.ledger.c.key).where(tables.ledger.c.state == "in_flight")
        key = await payments.surecall.database.read(lambda tx: tx.execute(in_flight).scalar_one())
        await payments.lapse(key)
        if is_declared_failed:
            await payments.declare_failed(key)

    with failing(monkeypatch, "surecall.write", 2, committed=True, meanwhile=others_notice):
        turn, _ = await payments.ask(call("pay", order=order))
    assert (states(turn), provider.paid[order]) == (["succeeded" if paid else "failed"], paid)


@pytest.mark.parametrize(("mode", "told"), [("pause", "PAUSED"), ("shadow", "SIMULATED")])
async def test_a_claim_heard_of_only_after_a_pause_is_not_used(
    payments, provider, order, monkeypatch, mode, told
):
    controls = payments.surecall.client.controls
    put_on = partial(getattr(controls, mode), "pay", **OPERATOR)
    try:
        with failing(monkeypatch, "surecall.write", 2, committed=True, meanwhile=put_on):
            _, answers = await payments.ask(call("pay", order=order))
    finally:
        await controls.resume("pay", **OPERATOR)
    assert (answers, provider.keys[order]) == ([told], [])


async def test_a_retry_claimed_just_before_an_outage_is_not_sent_once_its_key_may_be_forgotten(
    payments, provider, order, monkeypatch, skip_time
):
    async def a_day_passes():
        skip_time(timedelta(days=1))

    provider.cue(order, loses_the_reply)
    with failing(monkeypatch, "surecall.write", 6, committed=True, meanwhile=a_day_passes) as seen:
        turn, _ = await payments.ask(call("pay_by_key", order=order))
    assert seen[5] is write_transactions.claim_retry
    assert (states(turn), len(provider.keys[order])) == (["unknown"], 1)


async def test_a_refusal_is_audited_once_when_its_acknowledgement_is_lost(payments, order, monkeypatch):
    chat, _ = await payments.card(order)
    with failing(monkeypatch, "surecall.review_decision", 1, committed=True):
        await refused(chat.confirm("cf_made_up"))
    with failing(monkeypatch, "surecall.review_decision", 1, committed=True):
        await payments.handle(chat).signal("decide", "yes")
        await refused(chat.confirm("cf_made_up_too"))
    assert await payments.audited(chat, "refusal") == [
        "unknown_confirmation",
        "malformed",
        "unknown_confirmation",
    ]


async def test_a_rejection_counts_after_an_outage_that_outlasted_the_lease(payments, provider, order):
    async def rejects_after_the_outage(_):
        run_out = tables.ledger.update().where(tables.ledger.c.key == provider.keys[order][0])
        await payments.surecall.database.write(
            lambda tx: tx.execute(run_out, {"lease_until": tx.now() - LEASE}).close()
        )
        raise Rejected("NO_FUNDS", "No funds.")

    provider.cue(order, rejects_after_the_outage)
    assert (await payments.ask(call("pay", order=order)))[1] == ["NO_FUNDS"]


@on_each_database
async def test_a_write_takes_three_transactions_and_a_card_one_more(idle_payments, order):
    payments = idle_payments  # On the module's worker, what earlier tests left unfinished would count too.

    async def transactions(request):
        with statements(payments.surecall.database) as sent:
            await request
        # Each of the model's two steps is stored in a transaction too.
        return sent.count("COMMIT") - 2

    async def refund():
        _, card = await payments.card(order, chat=chat)
        await chat.confirm(card.id)

    async with payments.worker():
        chat = payments.chat()
        await chat.send("Hello")
        assert await transactions(payments.ask(call("pay", order=order), chat=chat)) == 3
        assert await transactions(refund()) == 4


async def test_the_pages_of_a_long_result_are_stored_in_one_statement(payments, provider, order):
    provider.cue(order, returns([{"line": f"{number} " + "text " * 20} for number in range(3_000)]))
    chat = payments.chat()
    with statements(payments.surecall.database) as sent:
        await payments.ask(call("export", order=order), chat=chat)
    assert sum(statement.startswith("INSERT INTO surecall_pages") for statement in sent) == 1
    first = payments.answers()[0]["data"]
    await payments.ask(call("read_more", cursor=first["next_cursor"]), chat=chat)
    assert payments.answers()[0]["data"]["items"][0]["line"].startswith(f"{len(first['items'])} ")
