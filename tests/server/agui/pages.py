"""Browser pages that run the official client, and a model that does as it is told."""

import asyncio
import base64
import json
import secrets
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from surecall.devserver.standin import call
from tests.helpers.http_api import bearer


def respond(request):
    """ "Refund A B" proposes two refunds. Anything else is echoed."""
    if request.results:
        return "Done." if any(result["ok"] for _, result in request.results) else "Not done."
    verb, *orders = request.user_text.split() or [""]
    if verb == "Refund":
        return ["Please confirm. ", *(call("prepare_refund", order_id=it, amount=10) for it in orders)]
    return f"Heard: {request.user_text.splitlines()[-1] if verb else 'a file'}"


def user(content, id=None):
    return {"id": id or secrets.token_hex(6), "role": "user", "content": content}


def file_part(data, name="photo.png", kind="image"):
    source = {"type": "data", "value": base64.b64encode(data).decode(), "mimeType": "image/png"}
    return {"type": kind, "source": source, "metadata": {"filename": name}}


def approve(interrupt, approved=True):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": approved}}


def cancel(interrupt):
    return {"interruptId": interrupt["id"], "status": "cancelled"}


def outline(messages):
    """What a page shows: each text, each call as `name()` and each result as its outcome."""
    shown = []
    for message in messages:
        if message["role"] == "tool":
            shown.append(json.loads(message["content"])["outcome"])
        else:
            shown += [message["content"]] if message.get("content") else []
            shown += [f"{it['function']['name']}()" for it in message.get("toolCalls", ())]
    return shown


def warnings(events):
    return [it["value"]["code"] for it in events if it["type"] == "CUSTOM"]


def types(events):
    return [it["type"] for it in events]


@dataclass
class Driver:
    process: Any

    def run(self, command, on_text=None):
        print(json.dumps(command), file=self.process.stdin, flush=True)
        while "done" not in (line := json.loads(self.process.stdout.readline())):
            if on_text:
                on_text(line["text"])
        assert line["done"]["complaints"] == []
        return line["done"]


@dataclass
class Page:
    """One `HttpAgent`. After a run, `messages` and `interrupts` are its own."""

    driver: Driver
    url: str
    thread: str
    name: str = field(default_factory=lambda: secrets.token_hex(6))
    messages: list = field(default_factory=list)
    interrupts: list = field(default_factory=list)
    error: dict | None = None

    async def run(self, *add, on_text=None, may_fail=False, **parameters):
        """Its events. A string in `add` is a message of the user's."""
        command = {"page": self.name, "url": self.url, "headers": bearer(), "threadId": self.thread}
        command |= {"add": [user(it) if isinstance(it, str) else it for it in add], "parameters": parameters}
        done = await asyncio.to_thread(self.driver.run, command, on_text)
        self.messages, self.interrupts, self.error = done["messages"], done["interrupts"], done["error"]
        if not may_fail:
            assert self.error is None
            assert done["events"][-1]["type"] == "RUN_FINISHED", done["events"][-1]
        return done["events"]

    @property
    def shown(self):
        return outline(self.messages)

    async def reloaded(self):
        page = replace(self, name=secrets.token_hex(6))
        await page.run()
        return page


@dataclass
class Endpoint:
    surecall: Any
    api: Any
    bank: Any
    temporal_address: str

    HASTE = timedelta(seconds=1)

    def page(self, driver, agent="support"):
        return Page(driver, f"{self.api.url}/v1/agents/{agent}/ag-ui", secrets.token_hex(6))

    def chat(self, page, agent="support"):
        return self.surecall.chat(agent, page.thread)

    @property
    def paid(self):
        return [order for _, order, _ in self.bank.paid]

    async def post(self, thread, *messages, headers=None, **more):
        """A run without the official client, which would refuse to send some."""
        body = {"threadId": thread, "runId": secrets.token_hex(4), "messages": messages} | more
        return await self.api.http.post("/v1/agents/support/ag-ui", json=body, headers=headers)

    async def events(self, thread, *messages, **more):
        return events_of(await self.post(thread, *messages, **more))


def events_of(response):
    assert response.status_code == 200, response.text
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: ")]
