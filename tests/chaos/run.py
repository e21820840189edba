"""One run: users ask for refunds while faults strike, then all goes quiet and the evidence is gathered."""

import asyncio
import itertools
import time
from collections import Counter, deque
from dataclasses import dataclass, replace
from random import Random

from tests.chaos import faults, operators, payouts
from tests.chaos.fleet import PATIENCE_SECONDS, within
from tests.chaos.oracle import Evidence
from tests.chaos.replays import replay_all
from tests.chaos.users import Diary, User
from tests.chaos.world import world

WORKERS = 3
_ORDERS_IN_A_CONVERSATION = 6


@dataclass(frozen=True)
class Plan:
    """Users go on until `refunds` are confirmed and every kind of fault has struck `each` times."""

    seed: int = 1
    refunds: int = 2_000
    each: int = 12
    users: int = 60
    minutes: float = 45
    """A run that has not reached its numbers by then stops, and fails."""
    kinds: tuple = faults.KINDS
    tools: tuple = payouts.TOOLS
    tamper: str | None = None
    seconds_to_settle: float = PATIENCE_SECONDS


SHORT = Plan(refunds=40, each=1, users=20, minutes=8)

# Workers that lack the safeguard against each of these faults, and the violation that must then be found.
UNGUARDED = {
    "starved writes": "calls started after their timeout",
    "verdict against a running call": "verdicts accepted against a running call",
    "verdict on a lost cancellation": "errors in the shop's books",
    "authorization revoked": "payments after a revocation",
}
SELF_CHECK = replace(
    SHORT,
    refunds=1,
    users=6,
    kinds=tuple(UNGUARDED),
    tamper="tests.chaos.bypass:the_later_safeguards",
    seconds_to_settle=0,
)


class Run:
    def __init__(self, started, plan):
        self.world, self.plan = started, plan
        self.diary = Diary()
        self.users = []
        self.active = {}
        self.spare_workers = asyncio.Queue()
        self.struck = Counter()
        self.troubled_until = {}
        """When a fault last let go of a worker, or of PostgreSQL."""
        self.jams = set()
        """The jams of a worker's threads that held up a write until past its timeout."""
        self._deadline = time.monotonic() + plan.minutes * 60

    @property
    def is_late(self):
        return time.monotonic() > self._deadline

    @property
    def is_complete(self):
        has_faults = all(self.struck[kind] >= self.plan.each for kind in self.plan.kinds)
        return has_faults and len(self.diary.confirmed) >= self.plan.refunds

    @property
    def is_over(self):
        return self.is_late or self.is_complete

    async def storm(self):
        for worker in await asyncio.gather(*(self.world.fleet.start() for _ in range(WORKERS))):
            self.spare_workers.put_nowait(worker)
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self.plan.users):
                tasks.create_task(self._converse())
            for at_once, group in faults.GROUPS:
                schedule = self._schedule(group)
                for _ in range(at_once):
                    tasks.create_task(self._strike(group, schedule))
            tasks.create_task(operators.settle_some(self))
        self.world.model.outages.clear()

    def _schedule(self, group):
        """The group's faults in seeded order, each due at a count of refunds, so any machine spreads them."""
        kinds = [kind for kind in group if kind in self.plan.kinds] * self.plan.each
        random = Random(f"{self.plan.seed}/{next(iter(group))}")
        random.shuffle(kinds)
        share = 0.95 * self.plan.refunds / max(len(kinds), 1)
        return deque(
            ((index + random.random()) * share, kind, Random(random.random()))
            for index, kind in enumerate(kinds)
        )

    async def _strike(self, group, schedule):
        while schedule:
            due, kind, random = schedule.popleft()
            await within(self._deadline - time.monotonic(), lambda due=due: len(self.diary.confirmed) >= due)
            self.world.note(f"FAULT begins: {kind}")
            while not self.is_late:
                if await group[kind](self, random):
                    self.struck[kind] += 1
                    self.world.note(f"FAULT counted: {kind} (refunds: {len(self.diary.confirmed)})")
                    break
                await asyncio.sleep(0.2)

    async def _converse(self):
        while not self.is_over:
            await self.visit(self._refund_orders)

    async def visit(self, work):
        """A new user opens a conversation, and does `work` in it."""
        number = len(self.users)
        user = User(self.world, self.diary, f"u{number}", self.plan.seed, streams=number % 2 == 1)
        self.users.append(user)
        self.active[user.name] = user
        async with user.reader.following():
            await user.surviving(work(user))
        del self.active[user.name]

    async def _refund_orders(self, user):
        for number in itertools.takewhile(lambda _: not self.is_over, range(_ORDERS_IN_A_CONVERSATION)):
            await user.want_refund(payouts.order_of(user.name, number), user.random.choice(self.plan.tools))

    async def calm(self):
        """Every conversation must answer once more, and the ledger gets time to settle what it can."""
        room = asyncio.Semaphore(self.plan.users)

        async def check_in(user):
            async with room:
                await user.surviving(user.check_in())

        await asyncio.gather(*(check_in(user) for user in self.users if user.name not in self.diary.stuck))
        await self.world.client.aclose()  # Its connections may date from before a restart.
        deadline, earlier = time.monotonic() + self.plan.seconds_to_settle, None
        while True:
            evidence = await self._evidence()
            # The records are read one after another, so only two like readings show one moment.
            reading = (evidence.payments, evidence.ledger, evidence.operator_list, evidence.books)
            if (reading == earlier and not evidence.is_catching_up()) or time.monotonic() > deadline:
                return evidence
            earlier = reading
            await asyncio.sleep(0.5)

    async def _evidence(self):
        started = self.world
        mishaps = [f"Gemini would refuse a request: {why}" for why in started.gemini.rejections]
        mishaps += [f"the scripted model failed: {error!r}" for error in started.gemini.errors]
        mishaps += [
            f"worker {worker.pid} ended unbidden"
            for worker in started.fleet.workers
            if worker.gone and "ready" in worker.said and not worker.dismissed
        ]
        if not self.is_complete:
            mishaps.append(f"the run did not reach its numbers in {self.plan.minutes} minutes")
        return Evidence(
            self.diary,
            started.bank.payments(),
            started.bank.paid_at,
            await started.ledger(),
            await operators.listed(started.client.records),
            started.model.read,
            books=await started.shop.books(),
            late_starts=[it for it in self.jams if started.fleet.heard(f"started behind {it}")],
            faults=self.struck,
            mishaps=mishaps,
        )


async def run(plan, folder):
    began = time.monotonic()
    options = {"tool_timeout": faults.TOOL_TIMEOUT_SECONDS, "tamper": plan.tamper, "sweep_seconds": 3}
    async with world(folder, **options) as started:
        running = Run(started, plan)
        await running.storm()
        started.note("The faults are over.")
        evidence = await running.calm()
        started.note("Every history is replayed.")
        conversations = [user.chat.workflow_id for user in running.users if user.messages]
        evidence.replayed, evidence.unreplayable = await replay_all(started.client.temporal, conversations)
        started.note("The run is over.")
    evidence.seconds = time.monotonic() - began
    (folder / "report.txt").write_text(f"{plan}\n{evidence.report()}\n")
    return evidence
