"""The agents behind the console's tests, and a browser's visit to it."""

import asyncio
import re
import socket
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Annotated
from urllib.parse import quote, urlsplit

import httpx2
from playwright.async_api import expect
from pydantic import BaseModel

from surecall import Agent, Context, File, Hidden, Principal
from surecall.testing import call
from tests.activities.calls import treasury
from tests.helpers.bank import Bank
from tests.helpers.http_api import token
from tests.helpers.sample_files import png

PATIENCE_MS = 60_000
TEMPORAL_UI = "http://temporal.invalid:8233"
PHONE = {"width": 375, "height": 667}
# Only an answer's table may scroll sideways, within its own box.
TOO_WIDE = """() => [...document.querySelectorAll("html, #app *")]
  .filter((it) => it.checkVisibility() && !it.closest(".unseen, .wide > table"))
  .filter((it) => {
    const scrolls = it.matches("html") || (getComputedStyle(it).overflowX === "auto" && !it.matches(".wide"));
    const isCut = it.closest(".row-detail > *");
    const sticksOut = it.getBoundingClientRect().right > innerWidth + 1 && !isCut;
    return sticksOut || (scrolls && it.scrollWidth > it.clientWidth + 1);
  })
  .map((it) => `${it.localName}.${it.getAttribute("class")}`)"""


class Payout(BaseModel):
    payment_id: str
    cents: int
    instant: bool = False


class Echo(BaseModel):
    said: dict[str, str]
    label: File | None
    risk: Annotated[int, Hidden]


class ConsoleAgents:
    """The bank's agent with a few more tools, one whose cards expire at once, and the treasury's."""

    def __init__(self):
        self.bank, self.treasury = Bank(), treasury.Bank()

    def reset(self):
        vars(self.bank).update(vars(Bank()))
        vars(self.treasury).update(vars(treasury.Bank()))

    def agents(self):
        agent = self.bank.agent()
        agent.delegate(self.bank.agent("billing"), description="Refunds orders.")
        agent.transfer(Agent("sorter", instructions="Sort.", output=Payout))

        async def anyone() -> bool:
            return True

        @agent.write(resource="order:{order_id}")
        async def send_voucher(ctx: Context, order_id: str) -> dict:
            """Send a voucher. The provider's reply is always lost."""
            raise ConnectionResetError("The provider hung up.")

        @agent.write(resource="order:{order_id}")
        def pay_out(ctx: Context, order_id: str) -> Payout:
            """Pay through a gateway that hangs, with a client that gives up first."""
            with socket.create_server(("127.0.0.1", 0)) as gateway:
                url = f"http://127.0.0.1:{gateway.getsockname()[1]}"
                return Payout(**httpx2.post(url, timeout=0.05, trust_env=False).json())

        @agent.read(authorize=anyone)
        async def echo(text: str, label: bool = False) -> Echo:
            """Repeat a text, also as a key and, with `label`, as a file's name."""
            return Echo(said={text: text}, label=File(png(), text) if label else None, risk=7)

        return [agent, self.bank.agent("hasty", expires=timedelta(seconds=1)), self.treasury.agent()]


def refund(order_id="A", amount=10):
    return call("prepare_refund", order_id=order_id, amount=amount)


class Visit:
    def __init__(self, context, surecall, url, agents, tenant):
        self.context, self.surecall, self.url, self.tenant = context, surecall, url, tenant
        self.bank, self.script = agents.bank, surecall.gemini.script
        self.treasury = agents.treasury
        self.requests, self._errors, self._origins, self._tolerated = [], [], set(), []

    def _note(self, line):
        if line.type == "error":
            self._errors.append(f"{line.text} at {line.location['url']}")

    def token(self, user="u1", **options):
        return token(user, self.tenant, **options)

    def person(self, user, *roles):
        return Principal(tenant=self.tenant, user=user, roles=roles)

    async def ask_staff(self, conversation_id, order="A", amount=900):
        """A refund that now waits for managers."""
        self.script(call("prepare_refund", order=order, amount=amount), "I have asked.")
        chat = self.chat(conversation_id, "treasury")
        for card in (await chat.send(f"Refund {order}")).confirmations:
            await chat.confirm(card.id)
        return (await self.surecall.client.approvals.list(principal=self.person("u1"))).items[-1]

    def request_as(self, user, request):
        return self.surecall.client.approvals.get(request.id, principal=self.person(user, "manager"))

    def decide(self, request, user, approve=True, **more):
        manager = self.person(user, "manager")
        return self.surecall.client.approvals.decide(request.id, principal=manager, approve=approve, **more)

    def chat(self, conversation_id, agent="support", user="u1"):
        return self.surecall.chat(agent, conversation_id, principal=Principal(tenant=self.tenant, user=user))

    async def tab(self, url, script=None):
        self._origins.add(urlsplit(url).netloc)
        page = await self.context.new_page()
        page.on("request", lambda request: self.requests.append(request))
        page.on("console", self._note)
        page.on("pageerror", lambda error: self._errors.append(error.stack))
        if script:
            await page.add_init_script(script)
        await page.goto(url)
        return Tab(page)

    async def open(self, *place, user="u1", operator=False, roles=(), url=None, script=None):
        """A signed-in tab, at `place`."""
        console = f"{url or self.url}/console/"
        tab = await self.tab(f"{console}#token={self.token(user, operator=operator, roles=roles)}", script)
        await expect(tab.composer).to_be_visible()
        if place:
            await tab.page.goto(f"{console}#/{'/'.join(quote(part, safe='') for part in place)}")
        return tab

    @asynccontextmanager
    async def offline(self):
        self.tolerate("net::ERR_")
        await self.context.set_offline(True)
        try:
            yield
        finally:
            await self.context.set_offline(False)

    def posts(self, part):
        return [request for request in self.requests if request.method == "POST" and part in request.url]

    def tolerate(self, failure):
        """Chromium logs each failed request, also one that the test means to fail."""
        self._tolerated.append(f"Failed to load resource: .*({failure})")

    def faults(self):
        foreign = [
            request.url
            for request in self.requests
            if urlsplit(request.url.removeprefix("blob:")).netloc not in self._origins
        ]
        return foreign + [it for it in self._errors if not any(re.match(ok, it) for ok in self._tolerated)]


class Tab:
    def __init__(self, page):
        self.page = page
        self.composer = page.locator(".composer textarea")
        self.thread = page.get_by_role("region", name="Messages")
        self.said = self.thread.locator(".text")
        self.cards = page.get_by_role("group", name="Confirmation:")
        self.receipts = page.get_by_role("group", name="Receipt:")
        self.calls = page.get_by_role("complementary", name="Calls")
        self.list = page.get_by_role("navigation", name="List", include_hidden=True)
        self.main = page.get_by_role("main")
        self.alert = page.get_by_role("alert")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name).first

    async def say(self, text):
        await self.composer.fill(text)
        await self.composer.press("Enter")

    async def shows(self, *texts):
        """All that anybody has said, in order, once nothing is on its way."""
        await expect(self.said).to_have_text(list(texts))
        await expect(self.page.locator(".unsent, .streaming, .thinking")).to_have_count(0)
        await expect(self.said).to_have_text(list(texts))

    async def press(self, target):
        """By keyboard alone."""
        await expect(target).to_be_enabled()
        await tab_to(self, target)
        await expect(target).to_be_enabled()
        await self.page.keyboard.press("Enter")

    async def poll(self):
        """Ends the pause before each list's next reading."""
        await self.page.evaluate("dispatchEvent(new Event('online'))")

    async def fits(self):
        assert await self.page.evaluate(TOO_WIDE) == []

    async def attach(self, name, data):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
        await self.page.locator("input[type=file]").set_input_files(file)


async def tab_to(tab, target, key="Tab"):
    for _ in range(40):
        await tab.page.keyboard.press(key)
        if await target.evaluate("(it) => it === document.activeElement"):
            return
    raise AssertionError(f"{key} never reaches {target}")


@asynccontextmanager
async def cable(url):
    """Another address for the server at `url`, and a function that breaks every connection to it."""
    target, writers = urlsplit(url), []

    async def relay(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65_536):
                writer.write(data)
        writer.close()

    async def connect(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(target.hostname, target.port)
        writers.extend((writer, far_writer))
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer))

    def cut():
        while writers:
            writers.pop().transport.abort()

    server = await asyncio.start_server(connect, "127.0.0.1", 0)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", cut
    finally:
        server.close()
        cut()
