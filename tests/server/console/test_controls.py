"""An operator pauses writes, reads the limits and settles a pending write."""

import re

from playwright.async_api import expect

from surecall.testing import call
from tests.server.console.browser import PHONE, tab_to


async def test_an_operator_pauses_and_resumes_by_keyboard_on_a_phone(visit):
    controls, chat = visit.surecall.client.controls, visit.chat("c1", "treasury")
    visit.script(call("tip", order="A", amount="8.50"), "Thanks.", call("tip", order="B", amount=1), "Later.")
    await chat.send("Tip")
    tab = await visit.open("controls", user="ops1", operator=True)
    await tab.page.set_viewport_size(PHONE)
    keyboard, banners = tab.page.keyboard, tab.page.locator(".banner")
    await expect(tab.page.get_by_role("region", name="Limits")).to_contain_text(
        f"In the last day{visit.tenant}8.5 of 10"
    )
    await tab_to(tab, tab.page.get_by_label("Which"))
    await keyboard.type("tip")
    await keyboard.press("Tab")
    await keyboard.insert_text("It pays twice.")
    await tab.page.reload()
    await tab.press(tab.button("Pause tip"))
    await expect(banners).to_contain_text("Paused: tip.")
    await chat.send("Again")
    assert visit.treasury.paid["B"] == []

    await controls.shadow(tenant=visit.tenant, by="ops2", reason="A trial")
    await tab.link("Inbox").click()
    await tab.poll()
    await expect(banners).to_contain_text(["Paused: tip.", "In shadow: all writes."])
    await tab.fits()
    await tab.link("Review").click()
    await expect(tab.page.get_by_role("region", name="In force")).to_contain_text("It pays twice.ops1")
    await tab.press(tab.button("Resume: tip"))
    await keyboard.insert_text(" ")
    await tab.press(tab.button("Resume"))
    await expect(tab.alert).to_contain_text("Say why.")
    await tab.page.get_by_label("Why can it be lifted?").fill("Fixed.")
    await tab.fits()
    await tab.press(tab.button("Resume"))
    await expect(banners).to_have_text([re.compile("In shadow")])
    assert [it.mode for it in await controls.active(tenant=visit.tenant)] == ["shadow"]


async def test_an_operator_settles_a_pending_write_and_acknowledges_the_providers_other_word(visit):
    visit.script(call("pay_out", order="A"), "Here you are.")
    [write] = (await visit.chat("c1", "treasury").send("Pay out")).writes
    tab = await visit.open("inbox", user="ops1", operator=True)
    pending = tab.page.get_by_role("region", name="Pending at a provider")
    await pending.get_by_role("link", name="Pay out").click()
    await expect(tab.main).to_contain_text("referencepo-A")
    await tab.page.get_by_label("It did not go through").check()
    await tab.page.get_by_label("How do you know?").fill("The bank rang.")
    await tab.button("Review").click()
    await tab.button("Resolve the write").click()
    await expect(pending).to_contain_text("None.")

    records = visit.surecall.client.records
    assert (await records.write(write.key, tenant=visit.tenant)).state == "failed"
    await records.settle("po-A", tenant=visit.tenant, succeeded=True)
    await tab.poll()
    await tab.page.get_by_label("What was done about it?").fill("Checked the statement.")
    await tab.button("Acknowledge the incident").click()
    await expect(tab.page.get_by_role("region", name="Unknown writes and incidents")).to_contain_text("None.")
