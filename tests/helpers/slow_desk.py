"""An agent whose tools wait until a test lets them go on."""

import asyncio
from datetime import timedelta

from surecall import Agent, Context, Retry, anyone
from tests.helpers.histories import handle_of
from tests.helpers.waiting import until


class Desk:
    """`look` and the action's `prepare` wait for `release`."""

    def __init__(self, *, attempts=3, failures=0, **options):
        self.release, self.looks, self.written, self.cancelled = asyncio.Event(), 0, [], False
        self.agent = agent = Agent("desk", instructions="Help.", authorize=anyone, **options)
        desk = self

        @agent.read(retry=Retry(attempts=attempts), timeout=timedelta(seconds=90))
        async def look() -> int:
            """Look something up."""
            desk.looks += 1
            try:
                await desk.release.wait()
            except asyncio.CancelledError:
                desk.cancelled = True
                raise
            if desk.looks <= failures:
                raise OSError("No connection.")
            return desk.looks

        @agent.write
        async def note(ctx: Context) -> None:
            """Write something down."""
            desk.written.append("note")

        @agent.action(approvals=lambda plan: [], resource="tips", summary="Tip {amount}?")
        class Tip:
            """Pay a small tip."""

            async def prepare(self, amount: int) -> dict[str, int]:
                desk.looks += 1
                await desk.release.wait()
                return {"amount": amount}

            async def commit(self, ctx: Context, plan: dict[str, int]) -> None:
                desk.written.append("tip")


async def until_handed_over(surecall, chat):
    async def is_running():
        pending = (await handle_of(surecall, chat).describe()).raw_description.pending_activities
        return any(it.activity_type.name == "surecall.read" and it.last_worker_identity for it in pending)

    await until(is_running)
