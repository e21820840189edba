"""Managers who are no operators decide requests, beside each other and the user."""

import re

from playwright.async_api import expect

from surecall import Role, User
from tests.server.console.browser import PHONE


async def test_a_manager_edits_by_keyboard_on_a_phone_and_approves_only_what_they_have_seen(visit):
    visit.tolerate("422|409")
    visit.treasury.policies["A"] = lambda: [Role("manager", count=2, may_edit=["amount"])]
    request = await visit.ask_staff("c1", "A", 900)
    tab = await visit.open(user="m1", roles=["manager"])
    await tab.page.set_viewport_size(PHONE)
    keyboard, decision = tab.page.keyboard, tab.page.locator(".resolution")
    await expect(tab.page.get_by_role("navigation", name="Sections").get_by_role("link")).to_have_text(
        ["Chat", "Approvals1 waiting"]
    )
    await tab.press(tab.link("Approvals"))
    await tab.press(tab.link("Refund 900"))
    await expect(tab.main).to_contain_text("still needs2 approvals by the role manager")
    await tab.press(tab.button("Edit"))
    for typed, refusal in [("9,5", "Write “amount” as a number"), ("20000", "That much is not refundable.")]:
        await keyboard.press("Control+A")
        await keyboard.insert_text(typed)
        await keyboard.press("Enter")
        await expect(tab.alert).to_contain_text(refusal)
    await tab.page.get_by_label("amount").fill("600")
    await keyboard.press("Enter")
    await expect(decision).to_have_text(
        re.compile(r"The new plan.*needs 1 approval.*Refund 600\?.*amount600")
    )
    await tab.fits()

    # The page has not heard of a colleague's edit when the button is pressed.
    stale = (await visit.request_as("m1", request)).model_dump(mode="json")
    await tab.page.route(f"**/approvals/{request.id}", lambda route: route.fulfill(json=stale))
    await visit.decide(request, "m2", edit={"amount": 850})
    await tab.press(tab.button("Approve the new plan"))
    await expect(tab.alert).to_contain_text("your decision did not count")
    await tab.page.unroute_all()
    await tab.poll()
    await expect(decision).to_have_text(re.compile(r"This request has changed.*It said beforeRefund 900"))
    await tab.page.reload()
    await expect(tab.page.get_by_role("region", name="Request")).to_contain_text("amount850")
    await expect(tab.page.get_by_role("button", name="Approve")).to_have_count(0)
    await tab.press(tab.button("I have read it again"))
    await expect(tab.page.get_by_label("amount")).to_have_value("600")
    await keyboard.press("Enter")
    await tab.press(tab.button("Approve the new plan"))
    await expect(decision).to_contain_text("You have approved")
    assert visit.treasury.paid["A"] == []

    await visit.decide(await visit.request_as("m2", request), "m2")
    await tab.poll()
    await expect(decision).to_contain_text("It has been carried out")
    await tab.fits()
    assert visit.treasury.paid["A"] == [600]
    assert not [it.url for it in visit.requests if "/v1/operator/" in it.url]


async def test_a_manager_works_through_the_queue_and_loses_no_reason(visit):
    for order in "ABC":
        visit.treasury.policies[order] = lambda: [User(), Role("manager")]
    first, _, _ = [await visit.ask_staff("c1", *it) for it in zip("ABC", (600, 610, 620), strict=True)]
    tab = await visit.open("approvals", user="m1", roles=["manager"])
    rows, decision = tab.list.get_by_role("link"), tab.page.locator(".resolution")
    await expect(rows).to_contain_text(["Refund 600u1", "Refund 610", "Refund 620"])
    await rows.first.click()
    await expect(tab.button("Edit")).to_have_count(0)
    await tab.button("Reject").click()
    await tab.page.keyboard.insert_text("A long explanation")
    await visit.surecall.client.approvals.withdraw(first.id, principal=visit.person("u1"))
    await tab.poll()
    await expect(decision).to_have_text(re.compile("Not done: withdrawn.*reasonA long explanation"))

    await tab.link("Next request").click()
    await expect(tab.page.get_by_role("heading", level=1)).to_have_text("Refund 610")
    await tab.button("Reject").click()
    await tab.page.keyboard.insert_text("It was delivered.")
    async with visit.offline():
        await tab.button("Reject the request").click()
        await expect(tab.alert.last).to_contain_text("cannot be reached")
    await expect(tab.alert).to_have_count(0)
    await tab.button("Reject the request").click()
    await expect(tab.main).to_contain_text("rejected asIt was delivered.")

    await tab.link("Next request").click()
    await tab.button("Approve").dblclick()
    await expect(tab.main).to_contain_text("Receiptpaymentpay-C")
    await expect(tab.list).to_contain_text("Nothing waits for you.")
    assert {order: paid for order, paid in visit.treasury.paid.items() if paid} == {"C": [620]}


async def test_a_trial_says_so_and_a_slow_decision_can_be_left(visit):
    visit.treasury.policies["A"] = lambda: [User(), Role("manager")]
    await visit.surecall.client.controls.shadow(tenant=visit.tenant, by="ops1", reason="A trial")
    request = await visit.ask_staff("c1")
    tab = await visit.open("approvals", request.id, user="m1", roles=["manager"])
    await expect(tab.list).to_contain_text("Only a trial")
    await expect(tab.main).to_contain_text("Approving it only simulates the write.")
    await expect(tab.main).not_to_contain_text("carried out")

    await tab.button("Reject").click()
    await tab.page.keyboard.insert_text("It was delivered.")
    await tab.page.route("**/decision", lambda route: route.fulfill(status=202, json={"status": "working"}))
    async with tab.page.expect_response("**/decision"):
        await tab.button("Reject the request").click()
    await tab.link("Chat").click()
    await expect(tab.composer).to_be_visible()
    await tab.link("Approvals").click()
    await tab.link("Refund 900").click()
    await expect(tab.page.get_by_label("Why?")).to_have_value("It was delivered.")
