"""A delegate's calls and cards are in the thread, under the call that asked it."""

from playwright.async_api import expect

from tests.helpers.desks import ask
from tests.server.console.browser import refund


async def test_a_delegates_card_is_approved_in_the_thread(visit):
    tab = await visit.open(operator=True)
    visit.script(ask("billing"), refund(), "For the other agent.", "All done.")
    await tab.say("Refund A")
    await expect(tab.thread.locator(".progress")).to_have_text(
        ["ask_billingwaiting", "billing: prepare_refundwaiting for approval"]
    )
    await tab.button("Approve").click()
    await tab.shows("Refund A", "All done.")
    await expect(tab.receipts).to_have_count(1)
    await expect(tab.page.locator('.call[data-depth="1"] > summary')).to_contain_text(
        "billing: prepare_refund"
    )
    assert len(visit.bank.paid) == 1
