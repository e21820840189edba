"""A card is approved only on purpose, and its countdown is the server's."""

import re

from playwright.async_api import expect

from tests.server.console.browser import refund

HOURS_AHEAD = """
const Real = Date, ahead = 3 * 3600 * 1000;
Date = class extends Real {
  constructor(...given) { super(...(given.length ? given : [Real.now() + ahead])); }
  static now() { return Real.now() + ahead; }
};
"""
PRESS_ON_SIGHT = """() => { new MutationObserver((_, observer) => {
  const approve = document.querySelector(".choices .primary");
  if (!approve) return;
  observer.disconnect();
  approve.click();
  window.pressed = true;
}).observe(document.body, { childList: true, subtree: true }); }"""


async def test_only_a_deliberate_press_decides(visit):
    tab = await visit.open(script=HOURS_AHEAD)
    visit.script([refund("A"), refund("B")], "One of two.")
    await tab.page.evaluate(PRESS_ON_SIGHT)
    await tab.say("Refund both")
    await expect(tab.button("Approve")).to_have_count(2)
    assert await tab.page.evaluate("window.pressed")
    await expect(tab.composer).to_be_focused()
    await tab.page.keyboard.press("Enter")
    await expect(tab.page.get_by_role("timer").first).to_have_text(
        re.compile(r"^Expires in (10|[6-9]):\d\d$")
    )
    assert visit.posts("/confirmations/") == []

    await tab.button("Approve").first.click(click_count=3)
    await expect(tab.receipts).to_have_count(1)
    await tab.button("Decline").click()
    await tab.shows("Refund both", "One of two.\nNot done: Refund 10 for B.")
    await expect(tab.cards).to_contain_text(["Approved", "Declined"])
    assert [request.post_data_json for request in visit.posts("/confirmations/")] == [
        {"approve": True},
        {"approve": False},
    ]
    assert [payment[1] for payment in visit.bank.paid] == ["A"]


async def test_a_card_closes_when_time_runs_out_or_the_user_types_instead(visit):
    tab = await visit.open()
    visit.script(refund(), "Not now, then.")
    await tab.say("Refund 10")
    await expect(tab.button("Approve")).to_be_visible()
    await tab.say("Wait")
    await tab.shows("Refund 10", "Not done: Refund 10 for A.", "Wait", "Not now, then.")
    await expect(tab.cards).to_contain_text("Withdrawn")

    await tab.link("New conversation").click()
    await tab.page.get_by_label("Agent").select_option("hasty")
    visit.script(refund(), "Too late.")
    await tab.say("Refund 10")
    await tab.shows("Refund 10", "Too late.\nNot done: Refund 10 for A.")
    await expect(tab.cards).to_contain_text("Expired")
    await expect(tab.button("Approve")).to_have_count(0)
    await expect(tab.page.get_by_role("navigation", name="List").get_by_role("listitem")).to_contain_text(
        ["hasty", "support"]
    )
    assert visit.bank.paid == []


async def test_a_plans_value_cannot_be_shown_backwards(visit):
    tab = await visit.open()
    visit.bank.card = "\u202e1234"
    visit.script(refund())
    await tab.say("Refund 10")
    await expect(tab.cards.get_by_role("definition").last).to_have_text("\ufffd1234")
    visit.script("It goes to \u202e1234.")
    await tab.say("Where to?")
    await expect(tab.said.last).to_have_text("It goes to \ufffd1234.")


async def test_a_second_card_for_what_was_just_paid_says_so(visit):
    tab = await visit.open()
    visit.script(refund(), "Paid.", refund())
    await tab.say("Refund 10")
    await expect(tab.button("Approve")).to_be_visible()
    await expect(tab.cards.get_by_role("note")).to_have_count(0)
    await tab.button("Approve").click()
    await tab.shows("Refund 10", "Paid.")
    await tab.say("Has that gone through?")
    await expect(tab.cards.get_by_role("note")).to_contain_text("already done")
