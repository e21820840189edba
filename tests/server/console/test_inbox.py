"""Operators at work beside each other, a user and the sweeper."""

import re
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

from surecall import Principal
from surecall.store import tables
from surecall.testing import call
from tests.server.console.browser import PHONE, refund, tab_to


async def test_handoffs_queue_and_a_colleagues_hand_back_loses_nothing(visit):
    first, second = visit.chat("first"), visit.chat("second", user="u2")
    await first.hand_off("A key account", author="ops2")
    await second.hand_off("Seems upset", author="ops2")
    await first.send("Refund 10, please")
    staff = await visit.open("inbox", user="ops1", operator=True)
    await staff.page.set_viewport_size(PHONE)
    queue = staff.page.get_by_role("region", name="Handoffs").get_by_role("link")
    await expect(queue).to_have_text(
        [
            re.compile("^u1Waiting <?1 minRefund 10, pleaseWith ops2 · A key account$"),
            re.compile("^u2Waiting <?1 minWith ops2 · Seems upset$"),
        ]
    )
    await expect(staff.link("Inbox")).to_contain_text("2 waiting")
    await staff.fits()
    await tab_to(staff, queue.first)
    await staff.page.keyboard.press("Enter")
    await tab_to(staff, staff.button("Assign to me"))
    await staff.fits()
    await staff.page.keyboard.press("Enter")
    await expect(staff.main).to_contain_text("With you")
    await staff.page.keyboard.insert_text("I can help.")

    user = await visit.open("chat", "support", "first")
    await expect(user.main).to_contain_text("With staff")
    visit.script(refund())
    await first.hand_back(author="ops2")
    await expect(user.thread).to_contain_text("Staff have handed this conversation back to the assistant.")
    await expect(user.button("Approve")).to_be_visible()
    await expect(user.main).not_to_contain_text("With staff")

    await expect(staff.alert).to_have_text(
        "ops2 has handed this conversation back, so a reply cannot be sent."
    )
    await staff.composer.press("Enter")
    await expect(staff.composer).to_have_value("I can help.")
    await staff.fits()
    assert (len(visit.posts("/handoff")), visit.posts("/replies")) == (1, [])
    await staff.button("Take over and reply").click()
    await expect(user.said.last).to_have_text("I can help.")
    await staff.link("Back to the inbox").click()
    await expect(queue).to_contain_text(["u2Waiting", "u1AnsweredI can help.With you"])
    await expect(staff.link("Inbox")).to_contain_text("1 waiting")


async def test_a_payment_that_timed_out_is_counted_resolved_and_labelled(visit):
    records = visit.surecall.client.records
    visit.script(call("pay_out", order_id="A"), "I am not sure.", "Yes.", "Yes.")
    chat = visit.chat("c1")
    turn = await chat.send("Pay me")
    [write] = turn.writes
    for _ in range(2):  # An open page reads only the latest turns again.
        await chat.send("Still there?")

    def set_state(state):
        values = {"state": state, "lease_until": datetime.now(UTC) + timedelta(hours=1)}
        with visit.surecall.database.transaction() as tx:
            tx.execute(tables.ledger.update().where(tables.ledger.c.key == write.key), values)

    tab = await visit.open("measures", user="ops1", operator=True)
    await expect(tab.page.get_by_role("region", name="Execute")).to_contain_text("Timed out100% (1 of 1)")
    await expect(tab.page.get_by_role("region", name="Answer")).to_contain_text("100%Passed the check3 of 3")
    watching = await visit.open("inbox", "conversation", "support", "c1", user="ops2", operator=True)
    await expect(watching.calls.locator(".badge")).to_have_text("outcome unknown")

    await tab.link("Inbox").click()
    await tab.link("Pay out order:A · u1").click()
    await tab.page.get_by_label("It went through").check()
    await tab.page.get_by_label("How do you know?").fill("In the dashboard")
    await tab.page.get_by_label("payment id").fill(" pay_123 ")
    set_state("in_flight")
    await tab.poll()
    await expect(tab.main).to_contain_text("Surecall is trying this write again.")
    await expect(tab.link("Pay out")).to_contain_text("Retrying")
    await expect(tab.page.get_by_label("payment id")).to_be_focused()

    await tab.page.set_viewport_size(PHONE)
    keyboard = tab.page.keyboard
    await keyboard.press("Enter")
    await expect(tab.alert).to_contain_text("Fill in “cents” too")
    await keyboard.press("Tab")
    await keyboard.insert_text("1050")
    await tab.fits()
    await keyboard.press("Enter")
    await expect(tab.page.get_by_role("region", name="Review")).to_contain_text("payment idpay_123cents1050")
    await expect(tab.page.get_by_role("heading", name="It went through")).to_be_in_viewport(ratio=1)
    await expect(tab.button("Resolve the write")).to_be_disabled()
    set_state("unknown")
    await tab.poll()
    await expect(tab.button("Resolve the write")).to_be_enabled()
    await tab_to(tab, tab.button("Resolve the write"))
    await tab.fits()
    await keyboard.press("Enter")
    await expect(tab.main).to_contain_text("It went through, says ops1")
    receipt = (await records.write(write.key, tenant=visit.tenant)).receipt
    assert (receipt["payment_id"], receipt["cents"]) == ("pay_123", 1050)

    await expect(watching.calls.locator(".badge")).to_have_text("done")
    await expect(watching.calls.get_by_role("figure").last).to_contain_text(
        "Resolved by ops1In the dashboard"
    )
    await expect(watching.calls).not_to_contain_text("The tool returned")

    right, wrong = watching.button("Right answer").first, watching.button("Wrong answer").first
    await right.click()
    await expect(right).to_have_attribute("aria-pressed", "true")
    which = ("support", "c1", turn.message_id)
    await records.feedback(*which, tenant=visit.tenant, by="ops1", right=False, tools=["get_order"])
    await records.feedback(*which, principal=Principal(tenant=visit.tenant, user="u1"), right=True)
    await watching.poll()
    await expect(wrong).to_have_attribute("aria-pressed", "true")
    await expect(watching.calls).to_contain_text("Should have called: get_order")
