"""The console by keyboard and on a phone, and with text that looks like markup."""

from playwright.async_api import expect

from surecall.testing import call
from tests.helpers.sample_files import pdf, png
from tests.server.console.browser import PHONE, refund, tab_to

MARKUP = "<img src=x onerror=alert(1)><b id=hit>&amp;[a](javascript:alert(1))"
LONG = "W" * 150


async def test_a_refund_by_keyboard_alone(visit):
    visit.tolerate("401")
    tab = await visit.tab(f"{visit.url}/console")
    keyboard = tab.page.keyboard
    await tab_to(tab, tab.page.get_by_label("Token"))
    await keyboard.insert_text(f' Bearer "{visit.token()}" ')
    await keyboard.press("Enter")
    await tab_to(tab, tab.button("Skip to the content"))
    await keyboard.press("Enter")

    await tab.page.evaluate("""() => {
      window.heard = [];
      const note = (change) => heard.push(...[...change.addedNodes].map((line) => line.textContent));
      new MutationObserver((all) => all.forEach(note)).observe(announcements, { childList: true });
    }""")
    visit.script(refund(), "It is on its way.")
    for key in ("H", "i", "Shift+Enter", "A", "Enter"):
        await keyboard.press(key)
    await expect(tab.button("Approve")).to_be_enabled()
    await tab_to(tab, tab.button("Approve"), "Shift+Tab")
    await expect(tab.button("Approve")).to_have_css("outline-style", "solid")
    await expect(tab.button("Approve")).to_be_enabled()
    await keyboard.press("Enter")
    await tab.shows("Hi\nA", "It is on its way.")
    await expect(tab.cards).to_be_focused()
    assert await tab.said.first.inner_text() == "Hi\nA"
    assert len(visit.bank.paid) == 1
    assert await tab.page.evaluate("heard") == [
        "Needs your approval: Refund 10 for A?",
        "Approved: Refund 10 for A?",
        "Done: Refund 10 for A",
        "It is on its way.",
    ]

    await tab_to(tab, tab.button("Right answer"))
    await keyboard.press("Space")
    await expect(tab.button("Right answer")).to_have_attribute("aria-pressed", "true")
    await tab_to(tab, tab.button("Sign out"), "Shift+Tab")
    await keyboard.press("Enter")
    await expect(tab.page.get_by_label("Token")).to_be_visible()
    assert await tab.page.evaluate("sessionStorage.length") == 0


async def test_markup_stays_text_and_files_come_back_whole(visit):
    visit.bank.card = MARKUP
    tab = await visit.open(user="u1", operator=True)
    visit.script([call("echo", text=MARKUP, label=True), call("<b id=hit>")], [MARKUP, refund()])
    await tab.attach(f"{MARKUP}.png", png(seed=1))
    await tab.attach("invoice.pdf", pdf())
    await expect(tab.page.locator(".composer bdi")).to_have_text([f"{MARKUP}.png", "invoice.pdf"])
    await tab.say(MARKUP)

    await tab.shows(MARKUP, MARKUP.replace("&amp;", "&"))  # Markdown has entities.
    await expect(tab.cards).to_contain_text(MARKUP)
    await expect(tab.thread.locator(".file bdi")).to_have_text([f"{MARKUP}.png", "invoice.pdf", MARKUP])
    await expect(tab.thread.locator(".progress").nth(1)).to_contain_text("<b id=hit>")
    await expect(tab.calls.get_by_role("figure").nth(1)).to_contain_text(f'"{MARKUP}": "{MARKUP}"')
    for picture in (tab.thread.locator("img").first, tab.thread.locator("img").nth(1)):
        await expect(picture).to_have_js_property("naturalWidth", 1)
    await expect(tab.page.locator("#hit, [onerror], img[src=x], [href^=javascript]")).to_have_count(0)

    assert [data for _, data, _ in visit.surecall.gemini.requests[-2].files] == [png(seed=1), pdf()]
    async with tab.page.expect_download() as downloading:
        await tab.page.get_by_role("button", name="invoice.pdf").click()
    download = await downloading.value
    assert (download.suggested_filename, (await download.path()).read_bytes()) == ("invoice.pdf", pdf())


async def test_no_view_scrolls_sideways_on_a_phone(visit):
    visit.bank.card, chat = LONG, visit.chat(LONG)
    visit.script([call("echo", text=LONG, label=True), call("send_voucher", order_id="B")], LONG, refund())
    await chat.send(LONG)
    await chat.send("Refund 10")
    tab = await visit.open("chat", "support", LONG, operator=True)
    await tab.page.set_viewport_size(PHONE)

    for way_there, landmark in [
        (None, tab.button("Approve")),
        (tab.button("Calls"), tab.calls.get_by_role("figure").first),
        (tab.button("Close the calls"), tab.composer),
        (tab.button("Conversations"), tab.link("New conversation")),
        (tab.link("Inbox"), tab.link("Send voucher")),
        (tab.link("Send voucher"), tab.button("Review")),
        (tab.link(LONG), tab.thread.get_by_text("Waiting for the user's approval")),
        (tab.link("Measures"), tab.page.get_by_role("table")),
    ]:
        if way_there:
            await way_there.click()
        await expect(landmark).to_be_visible()
        await tab.fits()
