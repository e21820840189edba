"""Search, the ledger and a write's story."""

import csv
from datetime import date, timedelta
from pathlib import Path

import pytest
from playwright.async_api import expect

from surecall import Context
from tests.activities.calls.treasury import Bank, Receipt, Treasury
from tests.helpers.http_api import serving
from tests.server.console.browser import ConsoleAgents, Visit, tab_to

PHONE = {"width": 360, "height": 700}
MARKUP = "=<img src=x>"


@pytest.fixture(scope="module")
async def books(open_surecall):
    """A refund that a manager has edited, a pending payout, a write in steps, and one that is unknown."""
    bank = Bank()
    agent = bank.agent()

    @agent.write(resource="order:{order}")
    async def exchange(ctx: Context, order: str) -> Receipt:
        """Swap an item."""
        await ctx.step("Reserve the item", lambda: "reserved")
        return await ctx.step("Charge the difference", lambda: {"payment": "pi_77"})

    async with open_surecall() as surecall, surecall.worker(agent), serving(surecall, "treasury") as api:
        t = Treasury(surecall, bank)
        t.order = "ORD_125"
        request = await t.approve(await t.request(), t.ann, edit={"amount": 650}, reason="Less the shipping.")
        await t.approve(request, t.user, t.bob)
        await t.reaches(request.write.key, "succeeded")
        await t.ask("pay_out", order="ORD_126")
        await t.ask("exchange", order="ORD_127")
        bank.silent.add("ORD_128")
        await t.ask("tip", t.chat(t.person(MARKUP)), order="ORD_128", amount=2)
        yield t, api


@pytest.fixture
async def visit(profile, books):
    t, api = books
    started = Visit(profile, t.surecall, api.url, ConsoleAgents(), t.tenant)
    yield started
    faults = started.faults()
    for page in profile.pages[1:]:
        await page.close()
    assert faults == []


def users_in(file):
    with Path(file).open(encoding="utf-8-sig") as text:
        return [it["user"] for it in csv.DictReader(text)]


def panel(tab, name):
    return tab.page.get_by_role("region", name=name)


async def test_an_order_number_leads_to_a_writes_whole_story_by_keyboard(visit):
    tab = await visit.open(user="ops1", operator=True)
    keyboard, box = tab.page.keyboard, tab.page.get_by_role("searchbox")
    await tab_to(tab, box, "Shift+Tab")
    await keyboard.type("ord_125\n")
    await tab_to(tab, panel(tab, "Writes").get_by_role("link", name="Refund 650"))
    await keyboard.press("Enter")

    await expect(panel(tab, "History").locator("li > p > b")).to_contain_text(
        [
            "A card was shown to u1",
            "Card approved by u1",
            "Approval was requested",
            "Edited by m1 (manager)",
            "Approved by u1",
            "Approved by m2 (manager)",
            "Attempt 1 began",
            "It went through",
        ]
    )
    await expect(tab.page.locator(".change > div")).to_contain_text(["900", "650"])
    await expect(tab.page.locator(".about")).to_contain_text("on the word ofthe tool")
    await expect(panel(tab, "Who asked").locator("figure").first).to_contain_text("AWAITING_APPROVAL")

    await tab_to(tab, panel(tab, "Turns").get_by_role("link"))
    await keyboard.press("Enter")
    await expect(tab.main.locator(".arguments")).to_contain_text("ORD_125")
    await tab_to(tab, tab.link("Open the conversation"))
    await keyboard.press("Enter")
    await expect(tab.cards.first).to_be_visible()

    await box.fill(MARKUP.upper())
    await box.press("Enter")
    await expect(panel(tab, "Conversations")).to_contain_text(MARKUP)
    await tab.page.go_back()
    await tab.page.go_back()
    await expect(box).to_have_value("ord_125")


async def test_the_ledger_is_filtered_and_exported_on_a_phone(visit):
    tab = await visit.open("ledger", user="ops1", operator=True)
    await tab.page.set_viewport_size(PHONE)
    rows, field = tab.main.get_by_role("listitem"), tab.page.get_by_role("form", name="Filters").get_by_label
    await expect(rows).to_contain_text(["Outcome unknown", "exchange", "pay_out", "Refund 650"])
    await tab.fits()

    async with tab.page.expect_download() as saving:
        await tab.button("Export CSV").click()
    assert users_in(await (await saving.value).path()) == [f"'{MARKUP}", "u1", "u1", "u1"]

    await field("State").select_option("pending")
    await expect(rows).to_contain_text(["pay_out"])
    await expect(rows).to_have_count(1)
    await field("State").select_option("incident")
    await expect(tab.main).to_contain_text("No write matches")
    await field("State").select_option("")
    await tab_to(tab, field("Tool"))
    await tab.page.keyboard.press("ArrowDown")
    await expect(rows).to_have_count(1)
    await expect(field("Tool")).to_be_focused()

    started = await rows.locator("time").evaluate("it => new Date(it.dateTime).toLocaleDateString('sv')")
    await tab.page.locator("[name=to]").fill(str(date.fromisoformat(started) - timedelta(days=1)))
    await expect(tab.main).to_contain_text("No write matches")
    await field("From").fill(started)
    await expect(tab.alert).to_contain_text("The first day is after the last one.")
    await tab.page.locator("[name=to]").fill(started)
    await tab.page.reload()
    await rows.get_by_role("link").click()
    await expect(panel(tab, "Steps").get_by_role("link")).to_contain_text(["Reserve the item", "Charge"])
    await tab.fits()
    await tab.link("Back to the ledger").click()
    await expect(field("Tool")).to_have_value("exchange")


async def test_a_search_on_a_phone_says_while_the_index_is_incomplete(visit, monkeypatch):
    tab = await visit.open("inbox", user="ops1", operator=True)
    await tab.page.set_viewport_size(PHONE)
    with monkeypatch.context() as patch:
        patch.setattr("surecall.admin.search._BATCHES_FOR_SEARCH", 0)
        await tab.page.get_by_role("searchbox").fill("ORD_999")
        await tab.page.keyboard.press("Enter")
        await expect(tab.list).to_contain_text("Some results may be missing")
    await tab.poll()
    await expect(tab.list).not_to_contain_text("Some results may be missing")
    await expect(tab.list).to_contain_text("Nothing has “ORD_999”")

    await tab.page.get_by_role("searchbox").fill("PO-ord_126")
    await tab.page.keyboard.press("Enter")
    await panel(tab, "Writes").get_by_role("link").click()
    await expect(panel(tab, "History")).to_contain_text("Reference po-ORD_126")
    await tab.fits()
    await tab.link("Back to the results").click()
    await expect(panel(tab, "Writes")).to_be_visible()
