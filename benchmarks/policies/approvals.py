"""How long a page of a manager's queue takes, wherever in the queue it is."""

import statistics
import time
from collections import defaultdict
from contextlib import closing
from datetime import timedelta

from benchmarks import shop
from benchmarks.contenders import CUSTOMER, Contender
from benchmarks.driver import WrongWork
from benchmarks.policies import seeding
from benchmarks.report import figure, table, verdict
from benchmarks.stage import Venue, staged
from benchmarks.workers.with_policies import MANAGER, PLAIN, STAFFED
from surecall import Principal
from surecall.store.database import Database

_PAGE, _REPEATS, _MOST = 50, 50, 1.25
_MANAGER = Principal(tenant=CUSTOMER.tenant, user="m1", roles=(MANAGER,))


async def pages(venue: Venue, surecall: Contender, waiting: int, rows: int) -> str:
    async with staged(venue, surecall, shop.USUAL_TOOLS) as stage:
        done = await seeding.original(stage, PLAIN, "succeeded")
        request = await seeding.original(stage, STAFFED, "awaiting_approval")
        with closing(Database(stage.database_url)) as database:
            seeding.copy(database, done, rows, timedelta(days=10))
            seeding.copy(database, request, waiting - 1, timedelta(days=2))
            seeding.analyze(database)
        cursors: list[str | None] = [None]
        keys, seconds = [], defaultdict(list)
        while True:
            page = await stage.surecall.approvals.list(principal=_MANAGER, cursor=cursors[-1], limit=_PAGE)
            keys += [it.write.key for it in page.items]
            if page.next is None:
                break
            cursors.append(page.next)
        if not len(keys) == len(set(keys)) == waiting:
            raise WrongWork(f"{waiting} requests wait, and the pages have {len(keys)}")
        places = {"First": 0, "Middle": len(cursors) // 2, "Last": len(cursors) - 1}
        for _ in range(_REPEATS):
            for name, place in places.items():
                began = time.monotonic()
                await stage.surecall.approvals.list(principal=_MANAGER, cursor=cursors[place], limit=_PAGE)
                seconds[name].append(time.monotonic() - began)
    medians = [statistics.median(it) * 1_000 for it in seconds.values()]
    spread = max(medians) / min(medians)
    header = ["Waiting", "Other rows", *(f"{it} page, ms" for it in places), "Slowest against fastest"]
    line = [f"{waiting:,}", f"{rows:,}", *map(figure, medians), f"{spread:.2f}×", verdict(spread <= _MOST)]
    return table([*header, f"At most {_MOST}×"], [line])
