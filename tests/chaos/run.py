"""One run: users ask for refunds while faults strike, then all goes quiet and the evidence is gathered."""

import asyncio
import itertools
import time
from collections import Counter, deque
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from random import Random

from surecall.workflows.payloads import write_workflow_id
from tests.chaos import errands, faults, operators, payouts
from tests.chaos.clearing import Clearing
from tests.chaos.fleet import PATIENCE_SECONDS, within
from tests.chaos.oracle import Evidence
from tests.chaos.receiver import Receiver
from tests.chaos.replays import replay_all
from tests.chaos.users import Diary, User
from tests.chaos.world import world

WORKERS = 3
_ORDERS_IN_A_CONVERSATION = 6


@dataclass(frozen=True)
class Plan:
    """Users go on until `refunds` are confirmed and every fault and errand has been counted `each` times."""

    seed: int = 1
    refunds: int = 2_000
    each: int = 12
    users: int = 60
    errand_share: float = 0.25
    """Of the users. The others ask for plain refunds with `tools`."""
    minutes: float = 45
    """A run that has not reached its numbers by then stops, and fails."""
    kinds: tuple = faults.KINDS
    errands: tuple = errands.KINDS
    tools: tuple = payouts.TOOLS
    tamper: str | None = None
    local_model_calls: str = "never"
    """Or "always", or on "some" workers, as in a deploy that changes it."""
    seconds_to_settle: float = PATIENCE_SECONDS


SHORT = Plan(refunds=40, each=1, users=20, errand_share=0.5, minutes=8, local_model_calls="some")

# Workers lack the safeguard that each of these faults and errands tries. This violation must then be found.
UNGUARDED = {
    "starved writes": "calls started after their timeout",
    "verdict against a running call": "verdicts accepted against a running call",
    "verdict on a lost cancellation": "errors in the shop's books",
    "authorization revoked": "payments after a revocation",
    "edit": "payments short of their approvals",
    "race for a limit": "payments over a limit",
    "pause": "payments claimed during a pause",
    "early webhook": "wrong final states",
    "receiver down": "outbound events lost",
}
SELF_CHECK = replace(
    SHORT,
    refunds=1,
    users=9,
    kinds=tuple(kind for kind in UNGUARDED if kind in faults.KINDS),
    errands=tuple(kind for kind in UNGUARDED if kind in errands.KINDS),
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
        self.errands_done, self._errands_running = Counter(), Counter()
        self.clearing, self.receiver = Clearing(started), Receiver(started.switches)
        self.pausing = asyncio.Lock()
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
        has_errands = all(self.errands_done[kind] >= self.plan.each for kind in self.plan.errands)
        return has_faults and has_errands and len(self.diary.confirmed) >= self.plan.refunds

    @property
    def is_over(self):
        return self.is_late or self.is_complete

    async def storm(self):
        for worker in await asyncio.gather(*(self.world.fleet.start() for _ in range(WORKERS))):
            self.spare_workers.put_nowait(worker)
        async with asyncio.TaskGroup() as tasks:
            for number in range(self.plan.users):
                has_errands = self.plan.errands and number < self.plan.users * self.plan.errand_share
                tasks.create_task(self._converse(self._run_errand if has_errands else self._refund_orders))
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

    async def _converse(self, work):
        while not self.is_over:
            await self.visit(work)

    async def visit(self, work):
        """A new user opens a conversation, and does `work` in it."""
        async with self._new_user() as user:
            await user.surviving(work(user))

    @asynccontextmanager
    async def joined_by(self, count, team=None):
        async with AsyncExitStack() as stack:
            yield [await stack.enter_async_context(self._new_user(team)) for _ in range(count)]

    @asynccontextmanager
    async def _new_user(self, team=None):
        number = len(self.users)
        user = User(self.world, self.diary, f"u{number}", self.plan.seed, streams=number % 2 == 1, team=team)
        self.users.append(user)
        self.active[user.name] = user
        async with user.reader.following():
            yield user
        del self.active[user.name]

    async def _run_errand(self, user):
        counts = self.errands_done + self._errands_running
        kind = min(self.plan.errands, key=counts.__getitem__)
        if counts[kind] >= self.plan.each and len(self.diary.confirmed) >= self.plan.refunds:
            return await self._refund_orders(user)  # One more errand would only draw the run out.
        self._errands_running[kind] += 1
        self.world.note(f"{user.name} begins the errand: {kind}")
        try:
            self.errands_done[kind] += bool(await errands.ERRANDS[kind](self, user))
        finally:
            self._errands_running[kind] -= 1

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
            await self.clearing.settle_the_rest()
            evidence = await self._evidence()
            # The records are read one after another, so only two like readings show one moment.
            reading = (evidence.payments, evidence.ledger, evidence.operator_list, evidence.books)
            if (reading == earlier and not evidence.is_catching_up()) or time.monotonic() > deadline:
                return evidence
            earlier = reading
            await asyncio.sleep(0.5)

    async def _evidence(self):
        started = self.world
        self.diary.counts.update({f"rounds after {it}": n for it, n in started.model.transfers.items()})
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
            payout_endings=dict(self.clearing.endings),
            arrived=self.receiver.arrived(),
            faults=self.struck,
            errands=self.errands_done,
            mishaps=mishaps,
        )


async def run(plan, folder):
    began = time.monotonic()
    options = {"tool_timeout": faults.TOOL_TIMEOUT_SECONDS, "tamper": plan.tamper, "sweep_seconds": 3}
    async with world(folder, local_model_calls=plan.local_model_calls, **options) as started:
        running = Run(started, plan)
        await running.storm()
        started.note("The faults are over.")
        evidence = await running.calm()
        started.note("Every history is replayed.")
        conversations = [user.chat.workflow_id for user in running.users if user.messages]
        wanted = [*conversations, *map(write_workflow_id, running.diary.endings)]
        evidence.replayed, evidence.unreplayable = await replay_all(started.client.temporal, wanted)
        started.note("The run is over.")
    evidence.seconds = time.monotonic() - began
    (folder / "report.txt").write_text(f"{plan}\n{evidence.report()}\n")
    return evidence
