"""The examples, on a real worker. Only Gemini's server is a stand-in."""

import json
from decimal import Decimal

from examples import front_desk, ticket_job
from surecall import Agent, Principal
from surecall.lint import review
from surecall.testing import call


async def test_the_front_desk_passes_a_customer_to_each_specialist(surecall, monkeypatch):
    monkeypatch.setitem(front_desk.ORDERS, "ORD_1", order := front_desk.Order("dev", Decimal(80)))
    surecall.gemini.script(
        *(call("transfer_to_repairs"), call("book_repair", order_id="ORD_1", fault="Leaks"), "Booked."),
        *(call("transfer_to_front"), call("transfer_to_billing"), call("prepare_refund", order_id="ORD_1")),
        "Refunded.",
    )
    async with surecall.worker(front_desk.app):
        chat = surecall.chat("front", principal=Principal(tenant="dev", user="dev"))
        booked = await chat.send("ORD_1 leaks.")
        asked = await chat.send("On second thought, refund it.")
        refunded = await chat.confirm(asked.confirmations[0].id)
    assert [it.agent for it in (booked, asked, refunded)] == ["repairs", "billing", "billing"]
    assert (order.repair, list(order.refunds.values())) == ("Leaks", [80])


async def test_the_ticket_job_sorts_each_ticket_once(surecall):
    def sort(request):
        is_urgent = "sparks" in json.dumps(request.contents)
        return json.dumps({"team": "repairs" if is_urgent else "billing", "urgent": is_urgent})

    surecall.gemini.responder = sort
    async with surecall.worker(ticket_job.app):
        first, again = [await ticket_job.sort(surecall.client, ticket_job.TICKETS) for _ in range(2)]
    assert [(it.team, it.urgent) for it in first.values()] == [("billing", False), ("repairs", True)]
    assert (again, len(surecall.gemini.requests)) == (first, 2)


def test_the_check_finds_nothing_in_them_or_in_plain_transfers():
    plain = Agent("desk", instructions="Route.", transfers=["billing", "repairs", "returns"])
    agents = [*front_desk.app.every_agent, ticket_job.triage, plain]
    assert [finding for agent in agents for finding in review(agent)] == []
