"""Timing approvals, limits, controls, settling and text channels through each interface that has them."""

import asyncio
import random
import secrets
import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import closing
from datetime import timedelta
from typing import Any

from pydantic_core import to_jsonable_python

from benchmarks.contenders import CUSTOMER
from benchmarks.driver import WrongWork
from benchmarks.interfaces.timing import clients_of
from benchmarks.interfaces.ways import Clients
from benchmarks.policies import seeding
from benchmarks.report import figure, table
from benchmarks.scripts import Turn
from benchmarks.stage import Stage
from benchmarks.workers.with_policies import LIMITED, MANAGER, PLAIN, SLOW, STAFFED
from surecall import Principal
from surecall.base_models import Json
from surecall.store.database import Database
from surecall.workflows.payloads import write_workflow_id

_STAFF = Principal(tenant=CUSTOMER.tenant, user="m1", roles=(MANAGER, "operator"))
_TENANT = {"tenant": _STAFF.tenant}
_BY = _TENANT | {"by": _STAFF.user}
_PAGE = 50


class Direct:
    """Each method gives its result as JSON."""

    label = "Client"

    def __init__(self, clients: Clients) -> None:
        self.clients = clients

    async def call(self, request: Callable[[Any], Any]) -> Json:
        return to_jsonable_python(await request(self.clients.client))

    async def say(self, agent: str, turn: Turn) -> Json:
        return await self.call(lambda it: _chat(it, agent, turn).send(turn.message))

    async def confirm(self, agent: str, turn: Turn, card: str) -> Json:
        return await self.call(lambda it: _chat(it, agent, turn).confirm(card))

    async def text(self, agent: str, turn: Turn, text: str) -> Json:
        return await self.call(lambda it: _chat(it, agent, turn).receive(text, message_id=_new_id()))

    async def waiting(self) -> Json:
        return await self.call(lambda it: it.approvals.list(principal=_STAFF, limit=_PAGE))

    async def approve(self, id: str) -> Json:
        return await self.call(lambda it: it.approvals.decide(id, principal=_STAFF, approve=True))

    async def limits(self) -> Json:
        return await self.call(lambda it: it.controls.limits(**_TENANT))

    async def control(self, change: str) -> Json:
        active = await self.call(lambda it: getattr(it.controls, change)("refund", reason="A drill", **_BY))
        return {"items": active}

    async def settle(self, reference: str) -> Json:
        return await self.call(lambda it: it.records.settle(reference, succeeded=True, **_BY))


class Blocking(Direct):
    label = "Blocking client"

    async def call(self, request: Callable[[Any], Any]) -> Json:
        return to_jsonable_python(await asyncio.to_thread(request, self.clients.blocking))


class Http(Direct):
    label = "HTTP"

    async def request(self, route: str, body: Json = None, principal: Principal = _STAFF) -> Json:
        headers = {"Authorization": self.clients.bearer(principal), "Idempotency-Key": _new_id()}
        method = "GET" if body is None else "POST"
        response = await self.clients.http.request(method, f"/v1/{route}", json=body, headers=headers)
        return response.raise_for_status().json()

    async def in_chat(self, agent: str, turn: Turn, route: str, body: Json) -> Json:
        return await self.request(f"agents/{agent}/conversations/{turn.conversation}/{route}", body, CUSTOMER)

    async def say(self, agent: str, turn: Turn) -> Json:
        return await self.in_chat(agent, turn, "messages", {"text": turn.message})

    async def confirm(self, agent: str, turn: Turn, card: str) -> Json:
        return await self.in_chat(agent, turn, f"confirmations/{card}", {"approve": True})

    async def text(self, agent: str, turn: Turn, text: str) -> Json:
        return await self.in_chat(agent, turn, "texts", {"text": text})

    async def waiting(self) -> Json:
        return await self.request(f"approvals?limit={_PAGE}")

    async def approve(self, id: str) -> Json:
        return await self.request(f"approvals/{id}/decision", {"approve": True})

    async def limits(self) -> Json:
        return await self.request("operator/limits")

    async def control(self, change: str) -> Json:
        return await self.request(f"operator/controls/{change}", {"tool": "refund", "reason": "A drill"})

    async def settle(self, reference: str) -> Json:
        return await self.request("operator/settlements", {"reference": reference, "succeeded": True})


def _chat(client: Any, agent: str, turn: Turn) -> Any:
    return client.conversation(agent, turn.conversation, principal=CUSTOMER)


def _new_id() -> str:
    return secrets.token_hex(6)


def _require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise WrongWork(f"{what} gave {found!r}, not {expected!r}")


async def _each_feature(stage: Stage, way: Direct, seconds: dict[str, list[float]]) -> None:
    async def timed(label: str, work: Awaitable[Json]) -> Json:
        began = time.monotonic()
        result = await work
        seconds[label].append(time.monotonic() - began)
        return result

    async def refund(agent: str, state: str, *, by_text: bool = False) -> str:
        turn = Turn("refund", _new_id(), 0)
        asked = await (way.text(agent, turn, turn.message) if by_text else way.say(agent, turn))
        card = asked["confirmations"][0]["id"]
        ended = await (way.text(agent, turn, "Yes") if by_text else way.confirm(agent, turn, card))
        _require(f"A refund by {agent}", [it["state"] for it in ended["writes"]], [state])
        return str(ended["writes"][0]["key"])

    await timed("Confirmed write", refund(PLAIN, "succeeded"))
    await timed("The same, under two limits", refund(LIMITED, "succeeded"))
    await timed("The same, in a text channel", refund(PLAIN, "succeeded", by_text=True))

    key = await timed("The same, left to a manager", refund(STAFFED, "awaiting_approval"))
    request = await stage.surecall.records.write(key, tenant=_STAFF.tenant)
    decided = await timed("The manager's approval, with the commit", way.approve(str(request.approval_id)))
    _require("An approval", decided["write"]["state"], "succeeded")
    _require("The queue", len((await timed("A page of the queue", way.waiting()))["items"]), _PAGE)

    key = await timed("Confirmed write, left pending", refund(SLOW, "pending"))
    await asyncio.sleep(random.uniform(0.5, 1))  # A provider's word finds the write's workflow asleep.
    _require("A settlement", (await timed("Settling it", way.settle(key)))["state"], "succeeded")
    own_workflow = stage.temporal.get_workflow_handle(write_workflow_id(key))
    _require(
        "Its workflow",
        await timed("From then until `on_settled` has run", own_workflow.result()),
        "succeeded",
    )

    _require("The limits", len((await timed("The limits' totals", way.limits()))["items"]), 2)
    _require("A pause", len((await timed("Pausing a tool", way.control("pause")))["items"]), 1)
    _require("Resuming", (await timed("Resuming it", way.control("resume")))["items"], [])


async def measure(stage: Stage, repeats: int, waiting: int, rows: int) -> str:
    done = await seeding.original(stage, PLAIN, "succeeded")
    request = await seeding.original(stage, STAFFED, "awaiting_approval")
    with closing(Database(stage.database_url)) as database:
        seeding.copy(database, done, rows, timedelta(days=10))
        seeding.copy(database, request, waiting - 1, timedelta(days=2))
        seeding.analyze(database)
    async with clients_of(stage, [PLAIN, LIMITED, STAFFED, SLOW]) as clients:
        ways, order = [way(clients) for way in (Direct, Blocking, Http)], random.Random(0)
        seconds: dict[Direct, dict[str, list[float]]] = {way: defaultdict(list) for way in ways}
        for number in range(repeats + 1):
            for way in order.sample(ways, len(ways)):
                await _each_feature(stage, way, seconds[way] if number else defaultdict(list))
    lines = (
        [label, *(figure(1_000 * statistics.median(seconds[way][label])) for way in ways)]
        for label in seconds[ways[0]]
    )
    return table(["Median, ms", *(way.label for way in ways)], lines)
