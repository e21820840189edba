"""Nothing is lost or doubled when a stream is retried, reloaded, cut or stopped."""

import threading

from playwright.async_api import expect

from surecall.devserver.standin import faults, held, pause
from tests.helpers.waiting import until
from tests.server.console.browser import cable


async def test_a_retried_model_call_takes_its_text_back_and_a_turn_can_be_stopped(visit, gate):
    tab, broken, never = await visit.open(), threading.Event(), threading.Event()
    visit.script(faults.cut_stream(["Wrong words", pause(broken), "."]), held(gate, "Right words."))
    await tab.say("One")
    await expect(tab.said).to_have_text(["One", "Wrong words"])
    broken.set()
    await expect(tab.said).to_have_text(["One"])
    gate.set()
    await tab.shows("One", "Right words.")

    visit.script(["On and on", pause(never), "."])
    await tab.say("Two")
    await expect(tab.said.last).to_have_text("On and on")
    await tab.button("Stop").click()
    await expect(tab.thread).to_contain_text("Stopped.")
    await tab.shows("One", "Right words.", "Two")
    never.set()


async def test_an_answer_survives_a_reload_and_a_broken_connection(visit, gate):
    visit.tolerate("net::ERR_")
    reloaded, asked_before = threading.Event(), visit.surecall.gemini.request_count
    visit.script(["One, ", pause(reloaded), "two, ", pause(gate), "three."])
    async with cable(visit.url) as (url, cut):
        tab = await visit.open(url=url)
        await tab.say("Count")
        await expect(tab.said).to_have_text(["Count", "One,"])
        await tab.page.reload()
        await expect(tab.said).to_have_text(["Count", "One,"])
        reloaded.set()
        await expect(tab.said).to_have_text(["Count", "One, two,"])
        cut()
        await until(lambda: "last-event-id" in visit.posts("/messages")[-1].headers)
        gate.set()
        await tab.shows("Count", "One, two, three.")

        await visit.chat(tab.page.url.rpartition("/")[2]).hand_off("To say hello", author="ops1")
        await expect(tab.page.get_by_role("main")).to_contain_text("With staff")

    keys = [request.headers["idempotency-key"] for request in visit.posts("/messages")]
    assert len(keys) >= 3 and len(set(keys)) == 1
    assert visit.surecall.gemini.request_count == asked_before + 1


async def test_as_many_tabs_as_connections_all_keep_up(visit):
    visit.script("First.", "Second.")
    await visit.chat("c1").send("One")
    tabs = []
    for _ in range(6):
        tabs.append(await visit.open("chat", "support", "c1"))
        await expect(tabs[-1].said).to_have_count(2)
    await tabs[-1].say("Two")
    for tab in tabs:
        await expect(tab.said).to_have_text(["One", "First.", "Two", "Second."])


async def test_earlier_turns_come_by_the_page_and_news_leaves_the_reader_in_place(visit):
    chat, said = visit.chat("c1"), []
    for number in range(22):
        said += [f"Question {number}", "Yes."]
        visit.script("Yes.")
        await chat.send(said[-2])
    tab = await visit.open("chat", "support", "c1")
    await tab.shows(*said[4:])
    await expect(tab.said.last).to_be_in_viewport()
    nudged = await tab.thread.evaluate("""async (thread) => {
      const top = (thread.scrollTop -= 10);
      for (let frame = 0; frame < 4; frame++) await new Promise(requestAnimationFrame);
      return thread.scrollTop - top;
    }""")
    assert nudged == 0

    reading = tab.thread.get_by_text("Question 2", exact=True)
    await tab.button("Show earlier messages").scroll_into_view_if_needed()
    place = (await reading.bounding_box())["y"]
    await tab.button("Show earlier messages").click()
    await tab.shows(*said)
    visit.script("Indeed.")
    await chat.send("From another device")
    await tab.shows(*said, "From another device", "Indeed.")
    assert abs((await reading.bounding_box())["y"] - place) < 2
    await expect(tab.button("Show earlier messages")).to_have_count(0)
    await tab.button("Latest").click()
    await expect(tab.said.last).to_be_in_viewport()


async def test_a_reader_at_the_end_stays_there_when_the_phone_is_turned(visit):
    visit.script("Yes. " * 400, "The end.")
    for text in ("One", "Two"):
        await visit.chat("c1").send(text)
    tab = await visit.open("chat", "support", "c1")
    await expect(tab.thread.get_by_text("The end.")).to_be_in_viewport()
    await tab.page.set_viewport_size({"width": 375, "height": 667})
    await tab.page.evaluate("new Promise(requestAnimationFrame)")
    await expect(tab.thread.get_by_text("The end.")).to_be_in_viewport()


async def test_a_message_that_is_through_is_not_kept_in_memory(visit):
    tab = await visit.open()
    await tab.page.evaluate("""async () => {
      const { prototype } = (await import(new URL("conversation/outbox.js", document.scripts[0].src))).Outbox;
      const { add } = prototype;
      prototype.add = function (item) {
        window.sent = new WeakRef(item);
        add.call(this, item);
      };
    }""")
    visit.script("Yes.")
    await tab.say("One")
    await tab.shows("One", "Yes.")

    async def is_freed():
        await tab.page.request_gc()
        return await tab.page.evaluate("sent.deref() === undefined")

    await until(is_freed)
