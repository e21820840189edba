"""Records streams, late news, timeouts and an erasure: `python -m tests.compatibility.eventful NAME`.

Run it in a checkout of the release that is to be recorded. The PostgreSQL database is encrypted.
"""

import asyncio
import sys
import threading
import traceback
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from surecall import Agent, ConfirmationRefused, Rejected, Retry, anyone
from surecall.testing import PostgresServer, TemporalServer, call, faults, pause
from surecall.testing.harness import USER, harness
from tests.compatibility.dumps import KEYS, RECORDINGS, dump, save

AGENT = "desk"
HALF_SAID = "These words were streamed, and their step was never stored. " * 3


def agent_of(hanging=None):
    agent, once = Agent(AGENT, instructions="Help.", authorize=anyone), Retry(attempts=1)

    @agent.action(resource="order:{order}", summary="Refund {order}?")
    class Refund:
        """Refund an order."""

        async def prepare(self, order: str) -> dict[str, str]:
            if order == "old":
                raise Rejected("TOO_OLD", "That order is too old.")
            return {"order": order}

        async def commit(self, plan: dict[str, str]) -> dict[str, str]:
            return {"refunded": plan["order"]}

    @agent.write(resource="parcel:{parcel}", retry=once, timeout=timedelta(seconds=0.5))
    async def ship(parcel: str) -> dict[str, str]:
        """Send a parcel."""
        if parcel == "slow":
            await hanging.wait()
        raise ConnectionError

    @agent.read(retry=Retry(attempts=2))
    async def track(parcel: str) -> str:
        """Find a parcel."""
        raise ConnectionError

    return agent


async def converse(rig, database_url):
    hanging, speaking, records, script = (
        asyncio.Event(),
        threading.Event(),
        rig.client.records,
        rig.gemini.script,
    )

    async def streamed(chat, text):
        return [event async for event in chat.stream(text)][-1].turn

    async def shipped(chat, parcel, *, succeeded):
        script(call("ship", parcel=parcel), "I cannot tell yet.")
        (write,) = (await chat.send(f"Ship {parcel}")).writes
        receipt = {"label": parcel} if succeeded else None
        await records.resolve(
            write.key, tenant=USER.tenant, succeeded=succeeded, by="op1", reason="Seen.", receipt=receipt
        )

    async with rig.worker(agent_of(hanging), sweep_seconds=3_600):
        chat = rig.chat(AGENT, "streamed")
        script(
            faults.cut_stream("This answer breaks off in the middle"),
            ["One moment, please, ", pause(0.3), "here it is."],
        )
        turn = await streamed(chat, "Hello")
        await records.feedback(AGENT, "streamed", turn.message_id, principal=USER, right=True, tools=[])
        script(
            ["I will refund it.", call("prepare_refund", order="old")],
            ["This one, then.", call("prepare_refund", order="A")],
            "Done.",
        )
        (card,) = (await streamed(chat, "Refund")).confirmations
        await chat.confirm(card.id)
        with suppress(ConfirmationRefused):
            await chat.decline(card.id)
        script(["Shall I?", call("prepare_refund", order="B")])
        await chat.send("Another", message_id="open")

        chat = rig.chat(AGENT, "news")
        await shipped(chat, "told", succeeded=False)
        await shipped(chat, "untold", succeeded=True)

        script([call("ship", parcel="slow"), call("track", parcel="slow")], "I cannot tell yet.")
        await rig.chat(AGENT, "timeout").send("Ship it")

        script("Hello.")
        await rig.chat(AGENT, "erased").send("Hello")
        await records.erase_conversation(AGENT, "erased", tenant=USER.tenant)

        script([HALF_SAID, pause(speaking), "Too late."])
        async for event in rig.chat(AGENT, "half said").stream("Hello", message_id="m1"):
            if event.type == "text":
                break
        sql = await asyncio.to_thread(dump, database_url)
        speaking.set()
        hanging.set()
    return sql


async def record(folder):
    with TemporaryDirectory() as scratch, PostgresServer(Path(scratch)) as postgres:
        for name, url, keys in (
            ("eventful-sqlite", f"sqlite:///{scratch}/old.db", None),
            ("eventful-postgresql-encrypted", postgres.create_database(), KEYS),
        ):
            with TemporalServer(exact_timers=True) as temporal:
                async with harness(temporal.address, url, encryption_keys=keys) as rig:
                    # The audit trail would otherwise hold this machine's paths.
                    with mock.patch("traceback.format_exception", traceback.format_exception_only):
                        save(folder / f"{name}.sql.gz", await converse(rig, url))


if __name__ == "__main__":
    asyncio.run(record(RECORDINGS / sys.argv[1]))
