"""Refunds race through three workers for a limit that fits only some: `python -m tests.chaos.race`.

A write holds its share from its claim on, and keeps it while its outcome is unknown. So a worker that dies
between claim and call leaves a share that nobody else can have. The action is `retry_safe`, so another worker
pays that write, and the number paid must be exact. Without that, only "at most" could be promised.
"""

import argparse
import asyncio
import signal
import tempfile
import time
from collections import Counter, deque
from decimal import ROUND_DOWN, Decimal
from pathlib import Path

from tests.chaos import errands, governed, payouts
from tests.chaos.faults import STEPS
from tests.chaos.fleet import PATIENCE_SECONDS, within
from tests.chaos.run import WORKERS
from tests.chaos.users import Diary, User
from tests.chaos.world import world

_CARDS_AT_ONCE = 20


async def race(started, name, refunds, fits, kills):
    """Each measure's figure, and the figure that it must have. `kills` are steps of a write."""
    diary, room = Diary(), asyncio.Semaphore(_CARDS_AT_ONCE)
    users = [User(started, diary, f"{name}{number}", team=name) for number in range(refunds)]
    amount = (governed.TEAM_LIMIT / fits).quantize(Decimal("0.01"), ROUND_DOWN)

    async def open_card(user):
        async with room:
            return await errands.ask(user, governed.RACED, amount)

    workers = await asyncio.gather(*(started.fleet.start() for _ in range(WORKERS)))
    cards = await asyncio.gather(*map(open_card, users))
    began, left, killed, is_over = time.monotonic(), deque(kills), [], asyncio.Event()

    async def keep_killing(worker):
        while left:
            trap = worker.order(step=(step := left.popleft()), signal=signal.SIGKILL)
            await within(PATIENCE_SECONDS, lambda it=worker: it.gone or is_over.is_set())
            if worker.sprung(trap) is None:
                return
            killed.append(step)
            worker = await started.fleet.start()

    killers = asyncio.gather(*map(keep_killing, workers))
    await asyncio.gather(*(user.decide(card) for user, card in zip(users, cards, strict=True)))
    while (states := await _states(started)).keys() & {"in_flight", "unknown"}:
        if time.monotonic() > began + PATIENCE_SECONDS:
            break
        await asyncio.sleep(0.5)
    is_over.set()
    await killers
    seconds = time.monotonic() - began
    refusals = await asyncio.gather(*(_was_refused(user, room) for user in users))
    await asyncio.gather(*(worker.kill() for worker in started.fleet.workers if not worker.gone))
    paid = [it for it in started.bank.payments() if it.order_id in diary.teams]
    ledger = await started.ledger()
    rows = [ledger.get(it.key) for it in paid]
    payers = {payouts.owner_of(it.order_id) for it in paid}
    return {
        "refunds confirmed at once": (len(diary.approved_at), refunds),
        "payments at the gateway": (len(paid), fits),
        "  for different orders": (len(payers), fits),
        "  that the ledger has as succeeded": (
            sum(bool(it and it.state == "succeeded") for it in rows),
            fits,
        ),
        "  that were ever unknown": (sum(bool(it and it.doubted) for it in rows), None),
        "writes left unresolved": (states["in_flight"] + states["unknown"], 0),
        "refused with LIMIT_EXCEEDED": (sum(refusals), refunds - fits),
        "workers killed": (len(killed), len(kills)),
        **{f"  {step}": (count, None) for step, count in Counter(killed).items()},
        "seconds": (round(seconds), None),
    }


async def _states(started):
    return Counter(row.state for row in (await started.ledger()).values())


async def _was_refused(user, room):
    async with room:
        records = user.world.client.records
        page = await records.transcript(payouts.AGENT, user.name, principal=user.principal)
    return any(call.outcome == "LIMIT_EXCEEDED" for turn in page.turns for call in turn.calls)


async def main(refunds, fits, folder):
    is_exact = True
    async with world(folder, tool_timeout=60, sweep_seconds=3) as started:
        for name, kills in {"calm": (), "killed": STEPS}.items():
            print("\nWhile workers are killed" if kills else "\nWith no fault", flush=True)
            for measure, (figure, wanted) in (await race(started, name, refunds, fits, kills)).items():
                is_exact &= (is_right := wanted in (None, figure))
                print(f"{measure:<44}{figure:>6}{'' if is_right else f'  VIOLATION, must be {wanted}'}")
    return is_exact


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.race", description=__doc__)
    parser.add_argument("--refunds", type=int, default=200)
    parser.add_argument("--fits", type=int, default=37, help="how many the limit has room for")
    options = parser.parse_args()
    if not len(STEPS) <= options.fits <= min(options.refunds, 300):
        parser.error(f"--fits must be from {len(STEPS)} to 300, and no more than --refunds")
    logs = Path(tempfile.mkdtemp(prefix="surecall-race-"))
    print(f"Logs and databases are in {logs}.", flush=True)
    raise SystemExit(not asyncio.run(main(options.refunds, options.fits, logs)))
