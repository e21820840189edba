"""A conversation through each interface, in the form that the driver plays."""

import asyncio
import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import httpx2

from benchmarks.contenders import CUSTOMER
from benchmarks.workers.common import AGENT
from surecall import BlockingClient, Client, Principal
from surecall.base_models import JsonObject
from surecall.events import Event


@dataclass
class Clients:
    client: Client
    blocking: BlockingClient
    http: httpx2.AsyncClient
    """It acts as the customer, unless a request has another `bearer`."""
    bearer: Callable[[Principal], str]


class Way(ABC):
    label: str

    def __init__(self, clients: Clients, conversation: str) -> None:
        self.clients, self.conversation = clients, conversation
        self.chat = clients.client.conversation(AGENT, conversation, principal=CUSTOMER)
        self.workflow_id = self.chat.workflow_id
        self.text_arrivals: list[float] = []
        self._card = ""

    async def send(self, text: str) -> str | None:
        self.text_arrivals = []
        return self._answer(await self.ask(text, None))

    async def confirm(self) -> str | None:
        return self._answer(await self.ask("", self._card))

    @abstractmethod
    async def ask(self, text: str, card: str | None) -> JsonObject:
        """The turn that follows a message, or the approval of `card`."""

    def _answer(self, turn: JsonObject) -> str | None:
        if turn["status"] == "awaiting_confirmation":
            self._card = turn["confirmations"][0]["id"]
            return None
        return str(turn["text"] if turn["status"] == "answered" else turn)

    async def _turn_of(self, events: AsyncIterator[JsonObject]) -> JsonObject:
        """With the text as it was streamed, so that the driver checks that."""
        pieces = []
        async for event in events:
            if event["type"] == "text":
                self.text_arrivals.append(time.monotonic())
                pieces.append(event["text"])
        return dict(event["turn"], text="".join(pieces))


class Direct(Way):
    label = "Client"

    async def ask(self, text: str, card: str | None) -> JsonObject:
        return (await (self.chat.confirm(card) if card else self.chat.send(text))).model_dump()


class Blocking(Way):
    label = "Blocking client"

    async def ask(self, text: str, card: str | None) -> JsonObject:
        chat = self.clients.blocking.conversation(AGENT, self.conversation, principal=CUSTOMER)
        return (await asyncio.to_thread(lambda: chat.confirm(card) if card else chat.send(text))).model_dump()


class Http(Way):
    label = "HTTP"

    def request(self, text: str, card: str | None, accept: str) -> httpx2.Request:
        route, body = (f"confirmations/{card}", {"approve": True}) if card else ("messages", {"text": text})
        url = f"/v1/agents/{AGENT}/conversations/{self.conversation}/{route}"
        headers = {"Accept": accept, "Idempotency-Key": secrets.token_hex(8)}
        return self.clients.http.build_request("POST", url, json=body, headers=headers)

    async def ask(self, text: str, card: str | None) -> JsonObject:
        response = await self.clients.http.send(self.request(text, card, "application/json"))
        return dict(response.raise_for_status().json())


class DirectStream(Way):
    label = "Client, streamed"

    async def ask(self, text: str, card: str | None) -> JsonObject:
        events: AsyncIterator[Event]
        events = self.chat.stream_decision(card, approve=True) if card else self.chat.stream(text)
        return await self._turn_of(event.model_dump() async for event in events)


class HttpStream(Http):
    label = "HTTP, streamed"

    async def ask(self, text: str, card: str | None) -> JsonObject:
        response = await self.clients.http.send(self.request(text, card, "text/event-stream"), stream=True)
        return await self._turn_of(_events_of(response))


class AgUi(Way):
    """Like the official client, it folds events into its messages and sends all of them with each run."""

    label = "AG-UI"

    def __init__(self, clients: Clients, conversation: str) -> None:
        super().__init__(clients, conversation)
        self._messages: dict[str, JsonObject] = {}

    async def ask(self, text: str, card: str | None) -> JsonObject:
        run: JsonObject = {"threadId": self.conversation, "runId": (id := secrets.token_hex(8))}
        if card:
            run["resume"] = [{"interruptId": card, "status": "resolved", "payload": {"approved": True}}]
        else:
            self._message(id, "user")["content"] = text
        run["messages"] = list(self._messages.values())
        async with self.clients.http.stream("POST", f"/v1/agents/{AGENT}/ag-ui", json=run) as response:
            async for event in _events_of(response):
                self._fold(event)
        if cards := event["outcome"].get("interrupts"):
            return {"status": "awaiting_confirmation", "confirmations": cards}
        return dict(event["result"], text=next(reversed(self._messages.values()))["content"])

    def _message(self, id: str, role: str = "assistant") -> JsonObject:
        return self._messages.setdefault(id, {"id": id, "role": role})

    def _fold(self, event: JsonObject) -> None:
        match event["type"]:
            case "MESSAGES_SNAPSHOT":
                self._messages = {it["id"]: it for it in event["messages"]}
            case "TEXT_MESSAGE_CONTENT":
                self.text_arrivals.append(time.monotonic())
                message = self._message(event["messageId"])
                message["content"] = message.get("content", "") + event["delta"]
            case "TOOL_CALL_START":
                self._function = {"name": event["toolCallName"], "arguments": ""}
                call = {"id": event["toolCallId"], "type": "function", "function": self._function}
                self._message(event["parentMessageId"]).setdefault("toolCalls", []).append(call)
            case "TOOL_CALL_ARGS":
                self._function["arguments"] += event["delta"]
            case "TOOL_CALL_RESULT":
                result = {"toolCallId": event["toolCallId"], "content": event["content"]}
                self._message(event["messageId"], "tool").update(result)


def _events_of(response: httpx2.Response) -> AsyncIterator[JsonObject]:
    lines = response.raise_for_status().aiter_lines()
    return (json.loads(line.removeprefix("data:")) async for line in lines if line.startswith("data:"))


# Each way, and the one that it is compared with.
WAYS: dict[type[Way], type[Way]] = {
    Direct: Direct,
    Blocking: Direct,
    Http: Direct,
    DirectStream: Direct,
    HttpStream: DirectStream,
    AgUi: DirectStream,
}
STREAMED = (DirectStream, HttpStream, AgUi)
