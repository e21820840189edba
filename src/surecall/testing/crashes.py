"""Losing the outcome of a write, as a worker does that dies in the middle of it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, Literal, get_args

import sqlalchemy as sa
from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from surecall.activities.runtime import try_again
from surecall.api.context import Context
from surecall.base_models import Json
from surecall.store.database import Database, Tx
from surecall.store.tables import ledger
from surecall.tools import Arguments, Tool
from surecall.tools.runner import ToolRunner

When = Literal["before_commit", "after_commit"]


@dataclass(frozen=True)
class Crash:
    tool: str
    when: When
    step: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.tool, str):
            raise TypeError(f'crash() takes the name of a tool, such as "refund", not {self.tool!r}.')
        if self.when not in get_args(When):
            raise ValueError(f'`when` is {self.when!r}. Use "before_commit" or "after_commit".')


class WorkerDied(BaseException):
    """No `Exception`, so that Surecall does not get to record it as the tool's failure."""

    def __init__(self, key: str) -> None:
        self.key = key


class Crashes(Interceptor, ToolRunner):
    """Leaves what a dead worker leaves: a write still in flight, a lapsed lease and an activity to retry.

    Only the seconds of waiting for the lease and the heartbeat are skipped.
    """

    def __init__(self, database: Database, workflow_ids: set[str]) -> None:
        self.due: list[Crash] = []
        self.workflow_ids = workflow_ids
        """Gains each workflow that runs an activity, also one that the application's own code opens."""
        self.database = database

    async def run(self, tool: Tool, ctx: Context, arguments: Arguments) -> object:
        return await self._mortal(tool, ctx, partial(tool.run, ctx, arguments))

    async def commit(self, tool: Tool, ctx: Context, plan: Json) -> object:
        return await self._mortal(tool, ctx, partial(tool.commit, ctx, plan))

    async def step(
        self, tool: Tool, ctx: Context, name: str, call: Callable[[Context], Awaitable[object]]
    ) -> object:
        return await self._mortal(tool, ctx, partial(call, ctx), name)

    async def _mortal(
        self, tool: Tool, ctx: Context, body: Callable[[], Awaitable[object]], step: str | None = None
    ) -> object:
        names = (tool.name, tool.short_name)
        crash = next((it for it in self.due if it.tool in names and it.step == step), None)
        if crash is None or tool.effect == "read":
            return await body()
        self.due.remove(crash)
        if crash.when == "after_commit":
            with suppress(Exception):  # An error is an outcome too, and is lost like any other.
                await body()
        raise WorkerDied(ctx.idempotency_key)

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Aftermath(next, self)


class _Aftermath(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, crashes: Crashes) -> None:
        super().__init__(next)
        self._crashes = crashes

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        self._crashes.workflow_ids.add(str(activity.info().workflow_id))
        try:
            return await super().execute_activity(input)
        except WorkerDied as death:
            await self._crashes.database.write(_lapse, death.key)
            raise try_again("WORKER_CRASHED", 0) from None


def _lapse(tx: Tx, key: str) -> None:
    parent = tx.execute(sa.select(ledger.c.parent).where(ledger.c.key == key)).scalar()
    for lapsed in filter(None, [key, parent]):
        tx.execute(
            ledger.update().where(ledger.c.key == lapsed), {"lease_until": tx.now() - timedelta(seconds=1)}
        )
