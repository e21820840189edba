"""A user's list of conversations, what waits in them while offline, and Markdown in answers."""

import re

from playwright.async_api import expect

from surecall.devserver.standin import call, pause
from tests.helpers.waiting import until
from tests.server.console.browser import PHONE, refund, tab_to

TABLE = "| Order | " + "Particulars | " * 6 + "Total |\n|-|" + "-|" * 6 + "-:|\n| A |" + " x |" * 6 + " 40 |"
ANSWER = f"""
# Approved
- a [help page](https://shop.example@help.example/a)
- ![a logo](https://help.example/logo.png) and <section class="card receipt">

{TABLE}

```
<b>code</b>
```"""


async def test_what_is_sent_offline_is_shown_as_waiting_and_arrives_in_order(visit):
    visit.script("Tomorrow.", refund())
    await visit.chat("lamp").send("Where is my lamp?")
    await visit.chat("refund").send("Refund 10")
    tab = await visit.open("chat", "support", "refund")
    rows = tab.list.locator(".row-title")
    await expect(rows).to_have_text(["Refund 10To approve", "Where is my lamp?"])
    await expect(tab.page.get_by_role("heading", level=1)).to_have_text("Refund 10")

    visit.script(*["Noted."] * 3)
    async with visit.offline():
        await tab.button("Approve").click()
        await expect(tab.main).to_contain_text("A message will not take it back.")
        await tab.say("no wait")
        await expect(tab.thread).to_contain_text("Not delivered yet")
        await tab.link("New conversation").click()
        await expect(tab.main).to_contain_text("Some changes are made at once.")
        await tab.say("A first message")
        await tab.link("Where is my lamp?").click()
        await tab.composer.fill("half a thought")
        await expect(rows).to_have_text(
            ["A first messageNot sent yet", "Refund 10Not sent yet", "Where is my lamp?Draft"]
        )
        await expect(tab.page.locator(".banner")).to_contain_text(["Your decision", "Your message"])
        await expect(tab.list.get_by_role("alert")).to_contain_text("cannot be reached")

    await tab.shows("Where is my lamp?", "Tomorrow.")
    await expect(tab.page.locator(".note")).to_have_count(0)

    async def all_are_answered():
        listed = await visit.surecall.client.records.conversations(tenant=visit.tenant)
        read = visit.surecall.client.records.transcript
        turns = [
            (await read("support", it.conversation_id, tenant=visit.tenant)).turns for it in listed.items
        ]
        return [turn.status for own in turns for turn in own] == ["answered"] * 4

    await until(all_are_answered)
    assert len(visit.bank.paid) == 1

    await tab.page.set_viewport_size(PHONE)
    await tab.button("Conversations").press("Enter")
    await tab_to(tab, tab.page.get_by_label("Search by title"))
    await tab.fits()
    await tab.page.keyboard.insert_text("REFUND")
    await expect(rows).to_have_count(1)
    await tab.page.keyboard.press("Tab")
    await tab.page.keyboard.press("Enter")
    await tab.shows("Refund 10", "Noted.", "no wait", "Noted.")


async def test_a_refused_decision_is_explained_in_the_users_words(visit):
    visit.tolerate("409")
    visit.script(refund(), "Not this time.")
    await visit.chat("c1").send("Refund 10")
    tab = await visit.open("chat", "support", "c1")
    visit.bank.card = "card-2"
    await tab.button("Approve").click()
    await expect(tab.cards).to_contain_text("Not carried out: the details have changed")
    await expect(tab.alert).to_contain_text(
        "The details have changed since you were asked, so nothing was done."
    )
    await tab.composer.fill("Then")
    await expect(tab.alert).to_have_count(0)

    worded = await tab.page.evaluate("""async () => {
      const { Problem } = await import(new URL("net/problem.js", document.scripts[0].src));
      const told = [[422, "invalid_request"], [422, "invalid_message"], [503, "unavailable"]];
      return told.map(([status, code]) => new Problem({ status, code, detail: "Idempotency-Key" }).message);
    }""")
    assert len(worded) == 3 and not any("Idempotency" in it for it in worded)


async def test_an_answer_shows_its_markdown_and_cannot_pass_for_a_card(visit, gate):
    tab = await visit.open()
    await tab.page.set_viewport_size(PHONE)
    visit.script(["**Two** _things_:\n\nNamely these ", pause(gate), ANSWER])
    await tab.say("**Well?**")
    answer = tab.said.last
    await expect(tab.page.locator(".streaming strong")).to_have_text("Two")
    gate.set()
    await expect(tab.button("Right answer")).to_be_visible()

    await expect(tab.said.first).to_have_text("**Well?**")
    await expect(answer.locator("strong, em")).to_have_text(["Two", "things", "Approved"])
    await expect(answer.get_by_role("listitem")).to_have_text(
        [
            "a help page (https://help.example/a)",
            'a logo (https://help.example/logo.png) and <section class="card receipt">',
        ]
    )
    await expect(answer.get_by_role("cell").last).to_have_css("text-align", "right")
    await expect(answer.locator("pre")).to_have_text("<b>code</b>")
    await expect(answer.locator("img, svg, b, h1, section, .card")).to_have_count(0)
    await expect(tab.page.locator("#announcements")).to_contain_text(
        re.compile(r"^Two things:\s+Namely these\s+Approved")
    )
    await tab.fits()
    await tab_to(tab, answer.locator(".wide"), "Shift+Tab")
    await tab_to(tab, answer.get_by_role("link").first, "Shift+Tab")
    await expect(answer.get_by_role("link").first).to_have_attribute("href", "https://help.example/a")


async def test_a_search_covers_the_conversations_that_the_list_has_not_loaded(visit):
    for title in ("Café order", "Second", "Third"):
        visit.script("Noted.")
        await visit.chat(title.split()[0]).send(title)
    tab = await visit.open()
    await tab.page.route(
        "**/v1/conversations?*",
        lambda route: route.continue_(url=re.sub(r"limit=\d+", "limit=1", route.request.url)),
    )
    await tab.page.reload()
    rows, search = tab.list.get_by_role("listitem"), tab.page.get_by_label("Search by title")
    await expect(rows).to_have_text([re.compile("Third")])
    await search.fill("CAFE")
    await expect(rows).to_have_text([re.compile("Café order")])
    await expect(tab.button("Show more")).to_have_count(0)
    await search.fill("")
    await expect(rows).to_have_text([re.compile("Third")])


async def test_a_transfer_and_typed_output_are_shown(visit):
    visit.script(call("transfer_to_sorter"), '{"payment_id": "<b>p</b>", "cents": 5}')
    await visit.chat("sorted").send("Sort this")
    tab = await visit.open("chat", "support", "sorted")
    await expect(tab.thread.locator(".progress")).to_contain_text("sorter takes over")
    await expect(tab.thread.locator(".assistant .speaker")).to_have_text("sorter")
    await expect(tab.said.last).to_contain_text('"payment_id": "<b>p</b>"')
