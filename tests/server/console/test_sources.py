"""A recording and a table go in, and an answer with sources comes out."""

from playwright.async_api import expect

from surecall.testing import searched, thought
from tests.helpers.sample_files import wav


async def test_a_source_says_where_it_leads_and_only_staff_see_the_thinking(visit):
    pages = {"https://evil.example/pay": "<b>bank.example</b>", "javascript:alert(1)": "Click"}
    visit.script([thought("Best to search."), searched("postal strike", pages), "It is over."])
    visit.tolerate("404")  # The conversation is yet to begin.
    tab = await visit.open("chat", "support", "c1")
    for name, data in (("voice.wav", wav()), ("orders.csv", "id;sum\nA;£4\n".encode("utf-16"))):
        await tab.attach(name, data)
        await expect(tab.main).to_contain_text(name)
    await tab.say("Is it over?")
    sources = tab.page.get_by_role("list", name="Sources")
    await expect(sources.get_by_role("listitem")).to_have_text(["<b>bank.example</b> (evil.example)"])
    await expect(sources.get_by_role("link", name="evil.example", exact=True)).to_have_attribute(
        "href", "https://evil.example/pay"
    )
    await expect(tab.page.locator("body")).not_to_contain_text("Best to search.")
    assert [it.data for it in visit.surecall.gemini.requests[-1].files] == [wav(), "id;sum\nA;£4\n".encode()]

    staff = await visit.open("inbox", "conversation", "support", "c1", user="s1", operator=True)
    await expect(staff.page.locator(".turn-calls .note")).to_have_text(
        ["Thought: Best to search.", "Searched: postal strike"]
    )
