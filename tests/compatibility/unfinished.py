"""Records work that an upgrade catches half done: `python -m tests.compatibility.unfinished NAME`.

Run it in a checkout of the release that is to be recorded.
The tools below are part of the recordings, so never change one.
"""

import asyncio
import json
import sys
import threading
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from surecall import Agent, Context, Rejected, Retry, anyone
from surecall.testing import PostgresServer, TemporalServer, call, held
from surecall.testing.harness import harness
from tests.compatibility.dumps import RECORDINGS, dump, save
from tests.compatibility.record import without_hosts
from tests.helpers.histories import histories
from tests.helpers.waiting import until

AGENT = "desk"


@dataclass
class Provider:
    """What the tools call. `trouble` says, for a thing, what its next call awaits or raises."""

    done: list = field(default_factory=list)
    trouble: dict = field(default_factory=dict)
    waiting: set = field(default_factory=set)

    async def reach(self, thing):
        if isinstance(trouble := self.trouble.get(thing), Exception):
            raise trouble
        if trouble:
            self.waiting.add(thing)
            await trouble.wait()

    async def do(self, ctx, thing):
        await self.reach(thing)
        self.done.append((thing, ctx.idempotency_key))
        return f"receipt for {thing}"

    def agent(self):
        agent, once, provider = Agent(AGENT, instructions="Help.", authorize=anyone), Retry(attempts=1), self

        @agent.action(resource="order:{order}", summary="Refund {order}?")
        class Refund:
            """Refund an order."""

            async def prepare(self, order: str) -> dict[str, str]:
                return {"order": order}

            async def commit(self, ctx: Context, plan: dict[str, str]) -> str:
                return await provider.do(ctx, plan["order"])

        @agent.write(resource="parcel:{parcel}", retry=once, retry_safe=True)
        async def ship(ctx: Context, parcel: str, speed: str) -> str:
            """Send a parcel."""
            return await self.do(ctx, parcel)

        @agent.write(resource="seat:{seat}", retry=once)
        async def book(ctx: Context, seat: str, meal: str) -> str:
            """Book a seat."""
            return await self.do(ctx, seat)

        @agent.write(retry=once)
        async def send_gift(ctx: Context, gift: str) -> str:
            """Send a gift."""
            return await self.do(ctx, gift)

        @agent.write(intent="{invoice}")
        async def pay(ctx: Context, invoice: str, amount: int) -> str:
            """Pay an invoice."""
            return await self.do(ctx, invoice)

        async def is_checked(note: str) -> None:
            await self.reach(f"check of {note}")

        @agent.write(check=is_checked)
        async def add_note(ctx: Context, note: str) -> str:
            """Add a note."""
            return await self.do(ctx, note)

        return agent


def asking(tool, *, times=1, **arguments):
    """A message on which the model makes this call, in each of `times` responses."""
    return json.dumps([tool, arguments, times])


def respond(request):
    if not request.user_text.startswith("["):
        return "Hello."
    tool, arguments, times = json.loads(request.user_text)
    return call(tool, **arguments) if request.round < times and request.mode != "NONE" else "Done."


# Each conversation's message `m1`, and how far it has got.
MESSAGES = {
    "open card": asking("prepare_refund", order="order", times=2),
    "unknown and retry_safe": asking("ship", parcel="parcel", speed="slow"),
    "unknown with a resource": asking("book", seat="seat", meal="fish"),
    "unknown with no resource": asking("send_gift", gift="gift"),
    "used key": asking("pay", invoice="invoice", amount=5),
    "failed key": asking("pay", invoice="second invoice", amount=5),
    "key used after a failure": asking("pay", invoice="second invoice", amount=5),
    "written in mid-turn": asking("add_note", note="written note", times=2),
    "planned in mid-turn": asking("add_note", note="planned note", times=2),
    "in flight": asking("ship", parcel="moving parcel", speed="slow"),
}
UNFINISHED = ("written in mid-turn", "planned in mid-turn", "in flight")


async def leave_unfinished(rig):
    """The database and the histories, as a worker that is killed now would leave them."""
    provider, never, answering = Provider(), asyncio.Event(), threading.Event()
    provider.trouble = dict.fromkeys(["parcel", "seat", "gift"], ConnectionError())
    provider.trouble |= dict.fromkeys(["check of planned note", "moving parcel"], never)
    provider.trouble["second invoice"] = Rejected("CLOSED", "The bank is closed.")
    chats, sending = {name: rig.chat(AGENT, name) for name in MESSAGES}, []

    def respond_or_wait(request):
        if request.user_text != MESSAGES["written in mid-turn"] or not request.results:
            return respond(request)
        provider.waiting.add("the model")
        return held(answering, "Too late.")

    rig.gemini.responder = respond_or_wait
    async with rig.worker(provider.agent(), sweep_seconds=3_600):
        for name, text in MESSAGES.items():
            sending.append(asyncio.create_task(chats[name].send(text, message_id="m1")))
            if name not in UNFINISHED:
                await sending[-1]
            if name == "failed key":
                del provider.trouble["second invoice"]
        await until(lambda: len(provider.waiting) == len(UNFINISHED))
        runs = {
            name: [without_hosts(it.to_json_dict()) for it in await histories(rig, chat)]
            for name, chat in chats.items()
        }
        recording = {
            "sql": await asyncio.to_thread(dump, rig.settings.database_url),
            "histories": runs,
            "done": dict(provider.done),
        }
        for task in sending:
            task.cancel()
        answering.set()
        never.set()
    return recording


async def record(folder):
    with TemporaryDirectory() as scratch, PostgresServer(Path(scratch)) as postgres:
        for kind, database_url in (
            ("sqlite", f"sqlite:///{scratch}/old.db"),
            ("postgresql", postgres.create_database()),
        ):
            target = folder / f"unfinished-{kind}.json.gz"
            with TemporalServer(exact_timers=True) as temporal:
                async with harness(temporal.address, database_url) as rig:
                    # The audit trail would otherwise hold this machine's paths.
                    with mock.patch("traceback.format_exception", traceback.format_exception_only):
                        save(target, json.dumps(await leave_unfinished(rig)))


if __name__ == "__main__":
    asyncio.run(record(RECORDINGS / sys.argv[1]))
