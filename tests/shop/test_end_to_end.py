"""The shop on real Temporal, databases and gateway. Only Gemini's server is a stand-in."""

import asyncio
import os
import signal
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import uuid4

import pytest
from sqlmodel import select
from temporalio.client import WorkflowFailureError

from activities import books, database
from activities.back_office import OrderRef
from activities.gateway import client
from activities.tables import Order, Ticket
from surecall import File
from surecall.api.errors import Unavailable
from tests.helpers.commands import Running
from tests.helpers.paths import ROOT
from tests.helpers.sample_files import pdf
from tests.helpers.waiting import until
from worker import demo
from worker.app import app
from workflows.late_delivery import LateDelivery


@pytest.fixture
def running(surecall, database_url, shop, gateway):
    """The shop and Surecall share one database here."""
    surecall.gemini.responder = demo.respond
    return surecall


@pytest.fixture
async def chat(running):
    async with running.worker(app):
        yield running.chat("support")


async def test_a_refund_from_question_to_receipt(chat, gateway, running):
    await chat.send("Refund ORD_123")
    [card] = (await chat.send("yes")).confirmations  # Typing is no approval, so the user is asked again.
    assert card.summary == "Refund $40.00 for ORD_123 (Wireless headphones)?"
    assert gateway.payments() == []

    turn = await chat.confirm(card.id)

    [payment] = gateway.payments()
    assert turn.text == f"I have refunded $40.00 for ORD_123. Your receipt is {payment.id}."
    assert [(write.state, write.key) for write in turn.writes] == [("succeeded", payment.key)]
    assert "$0.00 is refundable" in (await chat.send("Refund ORD_123")).text
    sent = str(running.gemini.requests[-1].body)
    assert "risk_score" not in sent
    assert books.order("acme", "ORD_123").phone not in sent


async def test_a_tour_of_the_other_tools(chat, gateway):
    for text, words in [
        ("List my orders", "ORD_124: Desk lamp, $25.50, pending"),
        ("more", "ORD_101"),
        ("Where is my grinder?", "ORD_125 (Espresso grinder) is shipped. I am sorry"),
        ("Refund 5 for ORD_200", "cannot find that order"),
        ("Refund 41 for ORD_123", "At most 40.00"),
        ("Add a note to ORD_124: ring twice", "Noted on ORD_124: ring twice"),
    ]:
        assert words in (await chat.send(text)).text
    turn = await chat.send("Change the address of ORD_124 to 5 Oak Lane")
    assert (await chat.confirm(turn.confirmations[0].id)).text == "ORD_124 will be sent to 5 Oak Lane."
    refund, cancel = (await chat.send("Refund 5 for ORD_123 and cancel ORD_124")).confirmations
    await chat.decline(refund.id)
    assert "ORD_124 is cancelled. I have refunded $25.50" in (await chat.confirm(cancel.id)).text
    assert [payment.order_id for payment in gateway.payments()] == ["ORD_124"]


async def test_racing_partial_refunds_go_through_while_they_fit(chat, running, gateway):
    chats = [chat, running.chat("support"), running.chat("support")]
    turns = [await each.send("Refund 15 for ORD_123") for each in chats]
    confirming = (each.confirm(turn.confirmations[0].id) for each, turn in zip(chats, turns, strict=True))
    outcomes = await asyncio.gather(*confirming, return_exceptions=True)
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["ConfirmationRefused", "Turn", "Turn"]
    assert len(gateway.payments()) == 2
    assert str(books.order("acme", "ORD_123").refundable) == "10.00"


async def test_a_handoff_opens_one_ticket(chat):
    assert (await chat.send("I want a person")).status == "handed_off"
    # Turns run one at a time, so each answer shows that the hook of the turn before has run.
    await chat.send("Hello?")
    await chat.send("Anybody?")
    with database.transaction() as session:
        [ticket] = session.exec(select(Ticket))
    assert (ticket.tenant, ticket.reason) == ("acme", "The customer wrote: I want a person")


async def test_a_late_order_opens_a_conversation_once(chat, running):
    async def follow_up(order_id):
        return await running.client.temporal.execute_workflow(
            LateDelivery.run,
            OrderRef("acme", order_id),
            id=uuid4().hex,
            task_queue=running.settings.task_queue,
        )

    assert await follow_up("ORD_123") is None
    with pytest.raises(WorkflowFailureError):
        await follow_up("ORD_999")
    # The conversation is named after the order, and outlives this test on the shared Temporal server.
    order_id = f"ORD_{uuid4().int % 10**18}"
    due_soon = {"id": order_id, "promised_at": datetime.now(UTC) + timedelta(seconds=1)}
    with database.transaction() as session:
        session.add(
            Order(**session.get_one(Order, {"tenant": "acme", "id": "ORD_126"}).model_dump() | due_soon)
        )

    told = await follow_up(order_id)

    assert order_id in told
    assert "is late" in told
    asked = running.gemini.request_count
    assert await follow_up(order_id) == told
    assert running.gemini.request_count == asked
    assert (await running.chat("support", f"late-{order_id}").send("Refund 5 of it")).confirmations


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_worker_killed_at_the_card_and_another_just_after_paying_pay_once(
    running, gateway, temporal_server, tmp_path
):
    environment = temporal_server.environment | running.gemini.environment
    environment |= {
        "SURECALL_DATABASE_URL": running.settings.database_url,
        "SURECALL_TASK_QUEUE": running.settings.task_queue,
        "PYTHONPATH": os.pathsep.join([*os.environ.get("PYTHONPATH", "").split(os.pathsep), str(ROOT)]),
    }
    start = partial(Running, cwd=tmp_path, env=environment)
    chat = running.chat("support")

    with start("worker", "worker.app:app") as first:
        first.expect("Serving")
        [card] = (await chat.send("Refund 10 for ORD_123")).confirmations
        first.kill()
    assert gateway.payments() == []

    with start("worker", "tests.shop.short_leases:app") as second:
        gateway.after_payment = lambda payment: second.send_signal(signal.SIGKILL)
        second.expect("Serving")
        confirming = asyncio.create_task(insist(chat.confirm, card.id, decision_id="d1"))
        assert await asyncio.to_thread(second.process.wait, 120) == -signal.SIGKILL
    assert len(gateway.payments()) == 1
    assert str(books.order("acme", "ORD_123").refundable) == "40.00"  # Paid, but not yet recorded.

    with start(program=(sys.executable, "-m", "worker")) as third:
        turn = await confirming
        assert "$30.00 is refundable" in (await chat.send("Where is ORD_123?")).text
        assert third.stop(grace=120) == 0

    [payment] = gateway.payments()
    assert turn.text == f"I have refunded $10.00 for ORD_123. Your receipt is {payment.id}."
    assert str(books.order("acme", "ORD_123").refundable) == "30.00"


async def insist(request, *args, **ids):
    """Repeat a request while no worker is up. Its ID makes that safe."""
    for _ in range(10):
        with suppress(Unavailable):
            return await request(*args, **ids)
    return await request(*args, **ids)


async def test_a_file_is_acknowledged_and_not_passed_off_as_read(chat):
    turn = await chat.send(files=[File(pdf(), "invoice.pdf")])
    assert turn.text.startswith("Your attachment arrived, but it takes Gemini")
    assert not turn.flags
    assert (await chat.send("Hello")).text.startswith("I did not follow")


async def test_the_books_follow_an_operators_verdict(chat, gateway, running, monkeypatch):
    def pays_unheard(*request):
        pay(*request)
        raise ConnectionResetError

    async def lost_and_resolved(text):
        with monkeypatch.context() as patch:
            patch.setattr(client, "pay", pays_unheard)
            patch.setattr(client, "find", lambda key: None)
            (write,) = (await chat.confirm((await chat.send(text)).confirmations[0].id)).writes
            assert write.state == "unknown"
            await running.client.records.resolve(
                write.key, tenant="acme", succeeded=True, by="ops1", reason="Paid"
            )

    pay = client.pay
    await lost_and_resolved("Refund 10 for ORD_123")
    await lost_and_resolved("Cancel ORD_124")
    assert (await chat.send("Send ORD_124 to 1 Other Street")).confirmations == []
    await until(lambda: books.order("acme", "ORD_123").refundable == 30)
    cancelled = books.order("acme", "ORD_124")
    assert (cancelled.status, cancelled.refundable, len(gateway.payments())) == ("cancelled", 0, 2)
