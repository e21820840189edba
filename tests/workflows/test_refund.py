from surecall.testing import call
from tests.helpers.bank import Bank
from tests.helpers.database import on_each_database


@on_each_database
async def test_a_refund_waits_for_the_user_and_is_paid_once_under_its_activity_id(surecall):
    bank = Bank()
    surecall.gemini.script(
        call("get_order", order_id="A"), call("prepare_refund", order_id="A", amount=15), "Refunded."
    )
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support")
        asked = await chat.send("Refund A", message_id="m1")
        assert (asked.status, bank.paid) == ("awaiting_confirmation", [])
        (card,) = asked.confirmations
        assert (card.summary, card.plan["to"]) == ("Refund 15 for A?", "card-1")
        done = await chat.confirm(card.id)

    assert (done.status, done.text) == ("answered", "Refunded.")
    ((key, order, amount),) = bank.paid
    assert (order, amount) == ("A", 15)
    assert [(write.key, write.state, write.receipt) for write in done.writes] == [
        (key, "succeeded", {"payment": 1})
    ]
    history = await surecall.client.temporal.get_workflow_handle(chat.workflow_id).fetch_history()
    scheduled = [event.activity_task_scheduled_event_attributes for event in history.events]
    assert [it.activity_id for it in scheduled if it.activity_type.name == "surecall.commit"] == [key]
    assert surecall.gemini.requests[-1].results[0][1]["data"] == {"payment": 1}
    assert all(card.id not in str(request.body) for request in surecall.gemini.requests)
