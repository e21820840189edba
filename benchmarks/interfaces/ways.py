"""A conversation through each interface, in the form that the driver plays."""

import asyncio
import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass

import httpx2

from benchmarks.contenders import CUSTOMER
from benchmarks.workers.common import AGENT
from surecall import BlockingClient, Client
from surecall.core.model import JsonObject
from surecall.events import Event


@dataclass
class Clients:
    client: Client
    blocking: BlockingClient
    http: httpx2.AsyncClient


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
        lines = response.raise_for_status().aiter_lines()
        return await self._turn_of(
            json.loads(line.removeprefix("data:")) async for line in lines if line.startswith("data:")
        )


# Each way, and the one that it is compared with.
WAYS: dict[type[Way], type[Way]] = {
    Direct: Direct,
    Blocking: Direct,
    Http: Direct,
    DirectStream: Direct,
    HttpStream: DirectStream,
}
STREAMED = (DirectStream, HttpStream)
