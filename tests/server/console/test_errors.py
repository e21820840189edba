"""Each failure says what is wrong, and keeps what was typed."""

from fastapi import FastAPI, HTTPException, Request
from playwright.async_api import expect

from surecall import Principal
from surecall.api import file_refs
from surecall.api.messages import MAX_MESSAGE_CHARACTERS
from surecall.server import create_app, markdown
from surecall.testing import call
from tests.helpers.bank import Bank
from tests.helpers.http_api import hosting, serving, settings_of
from tests.helpers.sample_files import GIF, png

HOLD_A_POLL = """() => new Promise((held) => {
  const { text } = Response.prototype;
  Response.prototype.text = async function () {
    const read = await text.call(this);
    if (!this.url.includes("/writes/") || window.release) return read;
    held();
    return new Promise((resolve) => (window.release = () => resolve(read)));
  };
  dispatchEvent(new Event("online"));
})"""
RELEASE_THE_POLL = """async () => {
  release();
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  return document.querySelectorAll(".resolution").length;
}"""


async def test_an_expired_token_keeps_the_message_for_the_same_user_only(visit):
    visit.tolerate("401")
    tab = await visit.open()
    expired = visit.token(seconds=-3_600)
    await tab.page.evaluate("(token) => sessionStorage.setItem('surecall /console/ token', token)", expired)
    await tab.say("Still there?")
    await expect(tab.alert).to_contain_text("Your sign-in has expired")
    place = tab.page.url

    await tab.page.goto(f"{visit.url}/console/#token={visit.token('u2')}")
    await expect(tab.composer).to_have_value("")
    visit.tolerate("404")
    await tab.page.goto(place)
    await expect(tab.page.get_by_role("main")).to_contain_text("There is no such conversation.")
    assert len(visit.posts("/messages")) == 1

    visit.script("Yes.")
    await tab.page.goto(f"{visit.url}/console/#token={visit.token()}")
    await tab.shows("Still there?", "Yes.")
    assert tab.page.url == place


async def test_refused_files_leave_the_message_in_the_composer(visit):
    visit.tolerate("422")
    tab = await visit.open()
    limits = "import('./any/js/conversation/draft.js').then((it) => [it.MAX_FILES, it.MAX_TOTAL_BYTES])"
    assert await tab.page.evaluate(limits) == [file_refs.MAX_FILES, file_refs.MAX_TOTAL_BYTES]
    limits = "import('./any/js/conversation/markdown.js').then((it) => [it.MAX_CHARACTERS, it.MAX_TEXTS])"
    assert await tab.page.evaluate(limits) == [markdown.MAX_CHARACTERS, markdown.MAX_TEXTS]
    await tab.page.evaluate("""() => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(15e6)], "huge.pdf"));
      const drop = new DragEvent("drop", { dataTransfer, bubbles: true });
      document.querySelector(".welcome").dispatchEvent(drop);
    }""")
    await expect(tab.alert).to_contain_text("15 MB. A message takes 14 MB at most.")

    await tab.attach("moving.gif", GIF)
    await expect(tab.button("Remove moving.gif")).to_be_visible()
    await tab.say("See this")
    await expect(tab.alert).to_contain_text("a GIF image")
    await tab.link("New conversation").click()
    await expect(tab.composer).to_have_value("See this")
    await tab.button("Remove moving.gif").click()
    await expect(tab.alert).to_have_count(0)
    await tab.composer.fill("x" * (MAX_MESSAGE_CHARACTERS + 1))
    await expect(tab.alert).to_contain_text("This has 32,001 characters, and a message takes 32,000.")
    await tab.composer.fill("See this")
    await expect(tab.alert).to_have_count(0)
    await tab.attach("still.png", png())
    await expect(tab.button("Remove still.png")).to_be_visible()
    visit.script("I see.")
    await tab.button("Send").click()
    await tab.shows("See this", "I see.")
    await expect(tab.alert).to_have_count(0)


async def test_the_rate_limit_gives_the_text_back_for_editing(visit):
    visit.tolerate("429")
    async with serving(visit.surecall, "support", http_requests_per_minute=1) as api:
        tab = await visit.open(url=api.url)
        await tab.say("Hello")
        await expect(tab.page.get_by_role("main").get_by_role("alert")).to_contain_text("Too many requests")
        await tab.button("Edit").click()
        await expect(tab.composer).to_have_value("Hello")
        await expect(tab.said).to_have_count(0)
        await tab.say("Hello")
        await tab.button("Edit").click()
        first, second = (request.headers["idempotency-key"] for request in visit.posts("/messages"))
        assert first == second
        await tab.page.close()


async def test_with_a_cookie_under_a_prefix_a_message_waits_for_a_worker(visit, surecall):
    def by_cookie(request: Request):
        return Principal(tenant=visit.tenant, user=request.cookies["user"])

    visit.tolerate("503")
    agent, host = Bank().agent(), FastAPI()
    host.mount(
        "/help",
        create_app(agent, principal=by_cookie, client=surecall.client, settings=settings_of(surecall)),
    )
    surecall.gemini.script("Here now.")
    async with hosting(host) as api:
        await visit.context.add_cookies([{"name": "user", "value": "u1", "url": api.url}])
        tab = await visit.tab(f"{api.url}/help/console")
        await tab.say("Anyone?")
        await expect(tab.alert).to_contain_text("The service cannot answer right now.")
        await expect(tab.said).to_have_text(["Anyone?"])
        async with surecall.worker(agent):
            await tab.button("Try again").click()
            await tab.shows("Anyone?", "Here now.")
        await tab.page.close()
    assert surecall.gemini.request_count == 1
    assert not any("authorization" in request.headers for request in visit.requests)


async def test_when_a_hosts_session_ends_no_token_is_asked_for_and_the_message_waits(visit):
    sessions = []

    def signed_in():
        if sessions == ["ended"]:
            raise HTTPException(303, headers={"Location": "/sign-in"})
        return Principal(tenant=visit.tenant, user="u1") if sessions else None

    visit.tolerate("401")
    settings = settings_of(visit.surecall)
    host = create_app("support", principal=signed_in, client=visit.surecall.client, settings=settings)
    async with hosting(host) as api:
        tab = await visit.tab(f"{api.url}/console/")
        await expect(tab.button("Continue")).to_be_visible()
        await expect(tab.page.get_by_label("Token")).to_have_count(0)
        sessions[:] = ["open"]
        await tab.button("Continue").click()
        await expect(tab.page.get_by_text("None yet.")).to_be_visible()
        sessions[:] = ["ended"]
        await tab.say("Hello")
        await expect(tab.page.get_by_role("heading")).to_have_text(["You are signed out"])
        sessions[:] = ["open"]
        visit.script("Welcome back.")
        await tab.button("Continue").click()
        await tab.shows("Hello", "Welcome back.")
        await tab.page.close()


async def test_a_slow_poll_does_not_bring_back_the_form_of_a_resolved_write(visit):
    visit.script(call("send_voucher", order_id="B"), "I am not sure.")
    [write] = (await visit.chat("c1").send("A voucher")).writes
    tab = await visit.open("inbox", "write", write.key, operator=True)
    await tab.page.get_by_label("It went through").check()
    await tab.page.get_by_label("How do you know?").fill("Seen")
    await tab.button("Review").click()
    await tab.page.evaluate(HOLD_A_POLL)
    await tab.button("Resolve the write").click()
    await expect(tab.page.get_by_role("main")).to_contain_text("It went through, says u1")
    assert await tab.page.evaluate(RELEASE_THE_POLL) == 0
