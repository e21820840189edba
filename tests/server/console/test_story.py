"""A user and an operator, from the first word to a settled write."""

import re
from urllib.parse import quote

from playwright.async_api import expect

from surecall import Principal
from surecall.devserver.standin import pause
from surecall.testing import call
from tests.helpers.voucher_bank import lands_after_all
from tests.server.console.browser import TEMPORAL_UI, refund

BIG_NUMBER = 2**63 - 1


async def test_a_refund_a_takeover_and_an_unknown_write(visit, gate):
    user = await visit.open()
    assert "token" not in user.page.url
    await expect(user.link("Inbox")).to_have_count(0)

    visit.script(call("get_order", order_id="A"), ["Order A ", pause(gate), "can be refunded."])
    await user.say("What about A?")
    await expect(user.said).to_have_text(["What about A?", "Order A"])
    await expect(user.thread.locator(".progress")).to_have_text("get_orderdone")
    gate.set()
    said = ["What about A?", "Order A can be refunded."]
    await user.shows(*said)

    visit.script(["Please confirm.", refund()], "I have refunded it.")
    await user.say("Refund 10")
    await expect(user.cards).to_contain_text("Refund 10 for A?")
    await user.composer.fill("half a thought")
    await user.page.reload()
    await expect(user.cards).to_contain_text(re.compile("Needs your approval.*amount10tocard-1"))
    await expect(user.composer).to_have_value("half a thought")
    assert visit.bank.paid == []
    await user.button("Approve").dblclick()
    said += ["Refund 10", "Please confirm.", "I have refunded it."]
    for _ in ("live", "reloaded"):
        await user.shows(*said)
        await expect(user.receipts).to_have_text([re.compile("Done.*Refund 10 for Apayment1")])
        await user.page.reload()
    assert [payment[1:] for payment in visit.bank.paid] == [("A", 10)]
    assert len({request.headers["idempotency-key"] for request in visit.posts("/confirmations/")}) == 1

    visit.script(call("send_voucher", order_id="B"), "I am not sure.")
    await user.say("A voucher too")
    await expect(user.receipts.last).to_contain_text("Outcome unknown")
    await expect(user.said.last).to_contain_text("Not known yet")
    await user.composer.fill("still typing")

    staff = await visit.open("inbox", user="ops1", operator=True)
    await staff.link("What about A?").click()
    await staff.composer.fill("Checking the voucher")
    await staff.button("Take over").click()
    await expect(staff.page.get_by_role("region", name="Handoffs")).to_contain_text("u1")
    await staff.page.get_by_label("Reply to the user").fill("I am looking into it.")
    await staff.button("Reply").click()
    await expect(user.said.last).to_have_text("I am looking into it.")
    await expect(user.page.get_by_role("main")).to_contain_text("With staff")
    await expect(user.thread).not_to_contain_text("Checking the voucher")
    await staff.button("Hand back").click()
    await expect(staff.button("Take over")).to_be_visible()
    await expect(user.page.get_by_role("main")).not_to_contain_text("With staff")

    [unknown] = (await visit.surecall.client.records.writes(tenant=visit.tenant)).items
    await staff.link("Send voucher").click()
    for needed in (unknown.key, "order:B", "The provider hung up."):
        await expect(staff.page.get_by_role("main")).to_contain_text(needed)
    await staff.page.get_by_label("It went through").check()
    await staff.page.get_by_label("How do you know?").fill("In the provider's dashboard")
    await staff.page.get_by_label("Value 1").fill(str(BIG_NUMBER))
    await staff.button("Review").click()
    await expect(staff.alert).to_contain_text("Give each value of the receipt a name")
    await staff.page.get_by_label("Name 1").fill("voucher")
    await expect(staff.alert).to_have_count(0)
    await staff.button("Review").click()
    await staff.button("Resolve the write").click()
    await expect(staff.page.get_by_role("region", name="Unknown writes")).to_contain_text("None.")
    await expect(staff.page.get_by_role("main")).to_contain_text("It went through, says ops1")

    settled = await visit.surecall.client.records.write(unknown.key, tenant=visit.tenant)
    assert (settled.state, settled.receipt) == ("succeeded", {"voucher": str(BIG_NUMBER)})
    assert settled.history[-1].detail["reason"] == "In the provider's dashboard"
    late = re.compile(f"Done.*Send vouchervoucher{BIG_NUMBER}")
    await expect(user.receipts).to_have_text([re.compile("Refund 10"), late])
    await expect(user.thread.locator(".progress").last).to_have_text("send_voucherdone")
    await expect(user.composer).to_be_focused()
    await expect(user.composer).to_have_value("still typing")
    assert len(visit.bank.paid) == 1


async def test_an_operator_sees_the_calls_and_labels_them_for_the_charts(visit):
    tab = await visit.open("measures", operator=True)
    await expect(tab.page.get_by_role("main")).to_contain_text("No turn has ended in the last 7 days.")

    chat = visit.chat("a/b ü?#")
    visit.script([call("echo", text="hi"), call("get_order", order_id="X")], *["I have refunded $93.17."] * 2)
    await chat.send("Look")
    await tab.link("Chat").click()
    await tab.link("Look").click()
    echoed, refused = tab.calls.locator(".call").first, tab.calls.locator(".call").last
    await expect(echoed.get_by_role("figure", name="The model saw")).to_contain_text('"hi": "hi"')
    await expect(echoed.get_by_role("figure", name="The model saw")).not_to_contain_text("risk")
    await expect(echoed.locator("pre mark")).to_have_text('"risk": 7')
    await expect(echoed.get_by_role("figure", name="The tool returned")).to_contain_text('"hi": "hi"')
    await expect(echoed.locator(".took")).to_have_text(re.compile(r"\d m?s"))
    await expect(refused.get_by_role("listitem")).to_have_text(
        ["schema passed", "authorization refused", "rules not reached"]
    )
    await expect(tab.calls).to_contain_text("Flagged amount: $93.17")
    await expect(tab.receipts).to_have_count(0)
    workflow = f"{TEMPORAL_UI}/namespaces/default/workflows/{quote(chat.workflow_id, safe='')}"
    await expect(tab.link("Open in Temporal")).to_have_attribute("href", workflow)

    await tab.button("Wrong answer").click()
    await expect(tab.button("Wrong answer")).to_have_attribute("aria-pressed", "true")
    await tab.calls.get_by_text("Label the right tools").click()
    await tab.page.get_by_label("should have called").fill("echo")
    await tab.button("Save").click()
    await expect(tab.calls).to_contain_text("Should have called: echo")

    await tab.link("Measures").click()
    await expect(tab.page.get_by_role("main")).to_contain_text("Stand-in")
    for stage, reading in {
        "Select": "50%.*1 of 2",
        "Fill": "100%.*2 of 2",
        "Execute": r"100%.*1 of 1Timed out0% \(0 of 1\).*blockedNot measured",
        "Answer": r"[^0]0%Passed the check0 of 1.*judgeNot measured.*feedback100% \(1 of 1\)",
    }.items():
        await expect(tab.page.get_by_role("region", name=stage)).to_contain_text(re.compile(reading))


async def test_an_operator_acknowledges_an_incident(visit):
    visit.script(call("send_voucher", order_id="B"), "I am not sure.")
    (write,) = (
        await visit.surecall.chat("support", principal=Principal(tenant=visit.tenant, user="u1")).send("Go")
    ).writes
    await lands_after_all(visit.surecall, write.key)
    staff = await visit.open("inbox", operator=True)
    listed = staff.page.get_by_role("region", name="Unknown writes and incidents")
    await expect(listed).to_contain_text("Went through after it was declared failed")
    await staff.link("Send voucher").click()
    await staff.page.get_by_label("What was done about it?").fill("No second one was sent")
    await staff.button("Acknowledge the incident").click()
    await expect(listed).to_contain_text("None.")
    await expect(staff.page.get_by_role("main")).to_contain_text("No second one was sent")
