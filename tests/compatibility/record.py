"""Records what a release leaves behind: `python -m tests.compatibility.record NAME`.

Run it once for each release that changes a stored format, and never change an earlier recording.
"""

import asyncio
import json
import sys
import traceback
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from surecall import ConfirmationRefused, File, Rejected, Retry, anyone
from surecall.activities.model.compaction import INSTRUCTIONS
from surecall.testing import TemporalServer, call
from surecall.testing.harness import harness
from tests.compatibility.dumps import KEYS, RECORDINGS, dump, save
from tests.helpers.bank import Bank
from tests.helpers.histories import handle_of, histories
from tests.helpers.sample_files import png
from tests.helpers.streams import drained
from tests.helpers.waiting import until, until_closed


def agent_of(bank, expires=timedelta(hours=1)):
    agent = bank.agent(expires=expires)

    @agent.write(authorize=anyone, resource="parcel:{parcel}", retry=Retry(attempts=1))
    async def ship(parcel: str) -> str:
        """Send a parcel."""
        raise ConnectionError

    @agent.write(authorize=anyone, resource="seat:{seat}", parallel=True, compensate=lambda seat: None)
    async def hold_seat(seat: str) -> str:
        """Hold a seat."""
        if seat == "taken":
            raise Rejected("TAKEN", "That seat is taken.")
        return seat

    @agent.read(authorize=anyone)
    async def list_numbers() -> list[int]:
        """List many numbers."""
        return list(range(120))

    return agent


def respond(request):
    """A message is the JSON of the calls to make, or else is answered at length."""
    if request.instructions == INSTRUCTIONS:
        return "A summary."
    if request.results or not request.user_text.startswith("["):
        return "Done." if request.results else "Well. " * 300
    return [call(name, **arguments) for name, arguments in json.loads(request.user_text)]


def calls(*made):
    return json.dumps(made)


def refund(amount):
    return "prepare_refund", {"order_id": "A", "amount": amount}


async def converse(rig, *, at_length):
    bank = Bank()
    chats = {
        name: rig.chat("support", name)
        for name in ("cards", "open", "writes", "staff", "long", "expiry", "files")
    }
    async with rig.worker(agent_of(bank), compact_after_tokens=3_000):
        chat = chats["cards"]
        first, second, _ = (
            await chat.send(calls(refund(1), refund(2), refund(3)), message_id="m1")
        ).confirmations
        await chat.confirm(first.id, decision_id="d1")
        await chat.decline(second.id)
        await handle_of(rig, chat).signal("decide", "malformed")
        await chat.send(calls(refund(4)))
        await chat.cancel()
        with suppress(ConfirmationRefused):
            await chat.confirm(first.id)

        await chats["open"].send(calls(refund(5)), message_id="m1")
        await drained(chats["files"].stream("What is this?", files=[File(png(), "a.png")], message_id="m1"))

        chat = chats["writes"]
        await chat.send(
            calls(("add_note", {"order_id": "A", "note": "n"}), ("list_numbers", {}), ("nope", {}))
        )
        await chat.send(calls(("hold_seat", {"seat": "1"}), ("hold_seat", {"seat": "taken"})))
        await chat.send(calls(("ship", {"parcel": "p1"})))

        chat = chats["staff"]
        await chat.hand_off("A complaint", author="staff-1")
        await chat.reply("On it.", author="staff-1")
        await chat.hand_back(author="staff-1")

        for _ in range(8):
            await chats["long"].send("Tell me more.")
        while at_length and len(await histories(rig, chats["long"])) == 1:
            await chats["long"].send(calls(*[("get_order", {"order_id": "A"})] * 60))
        await chats["long"].send("And now?")
    async with rig.worker(agent_of(bank, timedelta(seconds=1)), idle_seconds=0.5):
        asked = len(rig.gemini.requests)
        await chats["expiry"].send(calls(refund(6)))
        await until(lambda: len(rig.gemini.requests) > asked + 1)
        await until_closed(rig, chats["expiry"])
    runs = [run for chat in chats.values() for run in await histories(rig, chat)]
    return [{"workflow_id": run.workflow_id, "history": without_hosts(run.to_json_dict())} for run in runs]


def without_hosts(value):
    """Identities, sticky queues and stack traces name the machine, and replay reads none of them."""
    if isinstance(value, list):
        return [without_hosts(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "TASK_QUEUE_KIND_STICKY":
        return {"name": "sticky"}
    return {key: without_hosts(item) for key, item in value.items() if key not in ("identity", "stackTrace")}


async def record(folder):
    folder.mkdir(parents=True)
    with TemporaryDirectory() as scratch, TemporalServer(exact_timers=True) as temporal:
        for name, keys in (("plain", None), ("encrypted", KEYS)):
            file = Path(scratch) / f"{name}.db"
            async with harness(temporal.address, f"sqlite:///{file}", encryption_keys=keys) as rig:
                rig.gemini.responder = respond
                # The audit trail would otherwise hold this machine's paths.
                with mock.patch("traceback.format_exception", traceback.format_exception_only):
                    runs = await converse(rig, at_length=keys is None)
            temporal.restart()
            save(folder / f"{name}.sql.gz", dump(f"sqlite:///{file}"))
            if keys is None:
                save(folder / "histories.json.gz", json.dumps(runs))


if __name__ == "__main__":
    asyncio.run(record(RECORDINGS / sys.argv[1]))
