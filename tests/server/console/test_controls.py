"""An operator pauses writes, reads the limits and settles a pending write."""

import re

from playwright.async_api import expect

from surecall.store import tables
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


async def test_an_operator_finds_the_totals_of_one_subject(visit):
    visit.script(call("tip", order="A", amount="8.50"), "Thanks.")
    await visit.chat("c1", "treasury").send("Tip")
    tab = await visit.open("controls", user="ops1", operator=True)
    limits, box = tab.page.get_by_role("region", name="Limits"), tab.page.get_by_label("Find the totals")
    total, nothing = "8.5 of 10", "No total has that ID."
    for typed, shown in [("nobody", nothing), (f" {visit.tenant} ", total), ("<b>", nothing)]:
        await box.fill(typed)
        await box.press("Enter")
        await expect(limits).to_contain_text(shown)
    await box.clear()
    await expect(limits).to_contain_text(total)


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


async def test_an_operator_gives_the_reference_that_a_lost_reply_took_with_it(visit):
    records = visit.surecall.client.records
    visit.treasury.silent.add("lost")
    visit.script(call("pay_out", order="lost"), "I am not sure.")
    [write] = (await visit.chat("c1", "treasury").send("Pay out")).writes
    await records.resolve(write.key, tenant=visit.tenant, succeeded=True, by="ops1", reason="Seen.")
    tab = await visit.open("inbox", "write", write.key, user="ops1", operator=True)
    await tab.page.get_by_label("The provider's reference").fill("po-lost")
    await tab.page.get_by_label("What was done about it?").fill("Looked it up.")
    await tab.button("Save the reference").click()
    await expect(tab.page.get_by_role("region", name="Unknown writes and incidents")).to_contain_text("None.")
    assert (await records.settle("po-lost", tenant=visit.tenant, succeeded=False)).state == "reversed"


async def test_a_verdict_outlasts_the_providers_word(visit):
    records = visit.surecall.client.records
    visit.script(call("pay_out", order="A"), "Here you are.")
    [write] = (await visit.chat("c1", "treasury").send("Pay out")).writes
    tab = await visit.open("inbox", "write", write.key, user="ops1", operator=True)
    form = tab.page.locator(".resolution")
    await tab.page.get_by_label("It went through").check()
    await tab.page.get_by_label("How do you know?").fill("The bank rang.")
    await tab.page.get_by_label("payment").fill("p-1")
    await records.settle("po-A", tenant=visit.tenant, succeeded=False)
    await tab.poll()
    await expect(form).to_have_text(re.compile("dealt with meanwhile.*reasonThe bank rang.paymentp-1"))
    await tab.button("Discard").click()
    await expect(form).to_have_count(0)

    await records.settle("po-A", tenant=visit.tenant, succeeded=True)
    await tab.poll()
    await expect(tab.main.locator(".pane-header .badge")).to_have_text(["Not done", "Incident"])


async def test_a_limit_with_many_users_does_not_hide_the_next(visit):
    visit.script(call("tip", order="A", amount=1), "Thanks.")
    await visit.chat("c1", "treasury").send("Tip")
    totals = tables.limit_totals
    with visit.surecall.database.transaction() as tx:
        tips = tx.execute(totals.select().where(totals.c.tenant == visit.tenant)).one()._asdict()
        tx.insert(totals, [tips | {"name": "a day", "bucket": f"{visit.tenant}{n}"} for n in range(31)])
    tab = await visit.open("controls", user="ops1", operator=True)
    crowded, following = (tab.page.get_by_role("region", name=it) for it in ("a day", tips["name"]))
    await expect(following).to_contain_text("1 of 10")
    await expect(crowded.get_by_role("listitem")).to_have_count(30)
    await crowded.get_by_role("button", name="Show more").click()
    await expect(crowded.get_by_role("listitem")).to_have_count(31)
