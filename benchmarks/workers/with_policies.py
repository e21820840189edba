"""Surecall serving the shop once for each policy that is measured, with a count of its SQL statements."""

from datetime import timedelta
from typing import Any

import sqlalchemy as sa
import uvloop

from benchmarks import shop
from benchmarks.call_log import CallLog
from benchmarks.workers.common import until_stopped
from benchmarks.workers.with_surecall import Refund, RefundPlan, shop_agent
from surecall import Context, Limit, Pending, Role, User
from surecall.worker import serving

PLAIN, LIMITED, STAFFED, SLOW = "plain", "limited", "staffed", "slow"
MANAGER, TENANT_LIMIT, STATEMENTS = "manager", "tenant", "statements"
WINDOW = timedelta(days=1)
_LIMITS = [
    Limit(10**12, of="cents", per="user", within=WINDOW),
    Limit(10**12, of="cents", per="tenant", within=WINDOW, name=TENANT_LIMIT),
]


class SlowRefund:
    """Refund part of an order."""

    prepare = Refund.prepare

    async def commit(self, ctx: Context, plan: RefundPlan) -> shop.Receipt | Pending:
        return Pending(ctx.idempotency_key, timedelta(days=3))

    async def on_settled(self) -> None:
        """The shop has nothing to do."""

    async def reconcile(self) -> None:
        """The provider has nothing to say yet."""


async def main() -> None:
    statements = CallLog.of_this_process(STATEMENTS)

    @sa.event.listens_for(sa.Engine, "do_execute")
    @sa.event.listens_for(sa.Engine, "do_executemany")
    def count(*_: Any) -> None:
        statements.add()

    agents = [
        shop_agent(PLAIN),
        shop_agent(LIMITED, limits=_LIMITS),
        shop_agent(STAFFED, approvals=[User(), Role(MANAGER)]),
        shop_agent(SLOW, SlowRefund),
    ]
    async with serving(agents):
        await until_stopped()


if __name__ == "__main__":
    uvloop.run(main())
