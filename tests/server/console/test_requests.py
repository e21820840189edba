"""A user's chat while their writes wait for staff or a provider."""

import re

from playwright.async_api import expect

from surecall import Role, User
from surecall.testing import call
from tests.server.console.browser import PHONE


async def test_a_user_withdraws_approves_an_edit_and_hears_each_outcome(visit):
    visit.treasury.policies["B"] = lambda: [User(), Role("manager", may_edit=["amount"])]
    await visit.ask_staff("c1", "A", 700)
    edited = await visit.ask_staff("c1", "B", 900)
    denied = await visit.ask_staff("c1", "C", 800)
    tab = await visit.open("chat", "treasury", "c1")
    await tab.page.set_viewport_size(PHONE)
    await expect(tab.receipts).to_have_text([re.compile("Waiting for approval.*Nothing is done yet")] * 3)
    await expect(tab.thread.locator(".progress span")).to_have_text(["waiting for approval"] * 3)
    await expect(tab.cards.get_by_text("After you confirm").first).to_be_hidden()

    withdraw = tab.button("Withdraw the request").first
    await tab.press(withdraw)
    await expect(tab.receipts.last).to_have_text(re.compile("Not done: withdrawn.*Refund 700$"))
    await expect(tab.thread).to_be_focused()

    await visit.decide(denied, "m1", approve=False, reason="The parcel <b>arrived</b>.")
    await expect(tab.receipts.last).to_contain_text("Refund 800Staff wrote: The parcel <b>arrived</b>.")

    await visit.decide(edited, "m1", edit={"amount": 600})
    await expect(tab.cards.last).to_have_text(re.compile(r"Needs your approval.*Refund 600\?.*amount600"))
    await expect(tab.cards.last.get_by_role("note")).to_be_visible()
    await tab.fits()
    assert visit.treasury.paid["B"] == []
    other = await visit.open()
    await expect(other.page.locator(".banner")).to_contain_text("A request needs your approval: Refund 600.")
    await expect(other.list).to_contain_text("To approve")
    await other.link("Open it").click()
    await other.button("Approve").click()
    await expect(tab.receipts).to_contain_text(["withdrawn", "rejected", "Refund 600paymentpay-B"])
    await expect(tab.thread.locator(".progress span")).to_have_text(["not done", "done", "not done"])
    assert {order: paid for order, paid in visit.treasury.paid.items() if paid} == {"B": [600]}


async def test_a_payout_is_on_its_way_done_and_reversed_and_a_trial_says_so(visit):
    client, chat = visit.surecall.client, visit.chat("c1", "treasury")
    visit.script(call("pay_out", order="A"), "Here you are.", call("tip", order="B", amount=1), "Tried.")
    await chat.send("Pay out")
    tab = await visit.open("chat", "treasury", "c1")
    await expect(tab.receipts).to_have_text([re.compile("On its way.*not complete yet")])
    await client.records.settle("po-A", tenant=visit.tenant, succeeded=True, result={"payment": "p1"})
    await expect(tab.receipts).to_have_text([re.compile("Done.*paymentp1")])
    await client.records.settle("po-A", tenant=visit.tenant, succeeded=False, reason="Account closed")
    await expect(tab.receipts).to_contain_text(["Done", "Reversed"])
    await expect(tab.main).not_to_contain_text("Account closed")

    await client.controls.shadow("tip", tenant=visit.tenant, by="ops1", reason="A trial")
    await tab.say("Tip")
    await expect(tab.receipts.last).to_have_text(re.compile("Only a trial.*Nothing was done"))
