"""One seeded world after another, each with the real write path and store, and with faults everywhere."""

import hashlib
import random
import tempfile
import traceback
from collections import Counter
from contextlib import closing, contextmanager
from contextvars import Context
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from temporalio import activity

from surecall.activities.registry import activities_of
from surecall.client.records import Records
from surecall.journal.entries import ApprovalChanged, CallAnswered, WriteChanged, WriteResolved
from surecall.settings import Settings
from surecall.store import ledger
from surecall.workflows.payloads import CallRequest, JudgeRequest
from tests.proof import people, seams
from tests.proof.application import AGENT, agent_on
from tests.proof.cluster import Cluster, Workflow
from tests.proof.database import InlineDatabase
from tests.proof.loop import PROCESS, VirtualLoop, spawn
from tests.proof.oracle import Oracle
from tests.proof.provider import Provider

CHANCES = {
    # At each step of each of a worker's tasks.
    "crash": 0.001,
    "freeze": 0.0015,
    # At each transaction or read.
    "lost acknowledgement": 0.012,
    "database outage": 0.0015,
    "slow database": 0.002,
    # At each activity, signal or turn.
    "overlapping attempt": 0.02,
    "lost completion": 0.01,
    "terminated workflow": 0.03,
    "reset workflow": 0.04,
    "failing hook": 0.01,
    # At each request to the provider.
    "no connection": 0.06,
    "lost request": 0.04,
    "late request": 0.04,
    "lost reply": 0.06,
    "late reply": 0.06,
    "rejection": 0.05,
    "failed lookup": 0.1,
    # At each payment that settles later.
    "overdue payment": 0.1,
    "failed payment": 0.15,
    "return": 0.3,
    "early webhook": 0.25,
    "late webhook": 0.3,
    "repeated webhook": 0.2,
    "lost webhook": 0.1,
    # At each card or request for approval.
    "expired card": 0.04,
    "expired request": 0.1,
    "late decision": 0.05,
    "stray decision": 0.2,
    "denial": 0.05,
    "edit": 0.15,
    # Three times in each world.
    "pause": 0.4,
    "shadow": 0.3,
}
CUSTOMERS = 16
_WEIGHTS = (0, 0, 0, 1, 1, 1, 1, 5)
_START = datetime(2030, 1, 1, tzinfo=UTC)
_FAULTS_END = 900
_LAST_SECOND = timedelta(days=7).total_seconds()


@dataclass(frozen=True)
class Report:
    seed: int
    violation: tuple[str, str] | None
    counts: Counter
    trace: list[tuple]
    ledger: list[tuple]

    @property
    def digest(self):
        return hashlib.sha256(repr((self.trace, self.ledger)).encode()).hexdigest()

    @property
    def history(self):
        lines = (
            f"{at:9.3f} {' '.join(str(it) for it in what if it is not None)}" for at, *what in self.trace
        )
        return "\n".join([*lines, f"Digest of this and the ledger's rows: {self.digest}"])

    def __str__(self):
        kind, what = self.violation or ("no violation", "every promise was kept")
        return f'Seed {self.seed}: {kind}: {what}\nReplay it: make proof ARGS="--replay {self.seed}"'


class Stage:
    """What worlds share, because it is slow to make."""

    def __init__(self, database):
        self.database, self.settings, self.world = database, Settings(), None
        self.agents = {AGENT: agent_on(self)}
        defined = activities_of(lambda: PROCESS.get().runtime)
        self.activities = {activity._Definition.must_from_callable(it).name: it for it in defined}

    def run(self, seed, tool=None, faults=()):
        """With a `tool`, the world has only that tool and these `faults`, and has them often."""
        self.world = World(self, seed)
        if tool:
            self.world.narrow(tool, faults)
        return Context().run(self.world.run)


@contextmanager
def staged():
    with tempfile.TemporaryDirectory() as folder, closing(InlineDatabase(folder)) as database:
        stage = Stage(database)
        with seams.installed(stage):
            yield stage


class World:
    def __init__(self, stage, seed):
        self.stage, self.database, self.seed = stage, stage.database, seed
        self.dice = dice = random.Random(seed)
        self.loop = VirtualLoop(self.crashed)
        self.counts, self.keys = Counter(), {}
        self._trace, self._touched, self._with_operator, self._violation = [], set(), set(), None
        # Worlds differ in kind: one fault can hide another, and few tools or accounts make for contention.
        self._chances = {name: min(it * dice.choice(_WEIGHTS), 0.6) for name, it in CHANCES.items()}
        self.tools = dice.sample(list(stage.agents[AGENT].tools), dice.choice((1, 2, 4)))
        self.accounts = [f"a{number}" for number in range(dice.choice((4, 16, 40)))]
        self.busy_seconds = dice.choice((20, 100, 300))
        self.provider, self.oracle, self.cluster = Provider(self), Oracle(self), Cluster(self)
        self.records = Records(stage.settings)
        self.records._opened = self.database

    def narrow(self, tool, faults):
        self.tools, self._chances = [tool], dict.fromkeys(CHANCES, 0) | dict.fromkeys(faults, 0.5)
        self.accounts, self.busy_seconds = [f"a{number}" for number in range(40)], 40

    def run(self):
        self.database.begin(self)
        if not self.loop.run(self._begin, _LAST_SECOND):
            self.fail("stuck", "the world never comes to rest")
        if not self._violation:
            self.oracle.at_rest()
        rows = self.database.rows("SELECT * FROM surecall_ledger ORDER BY key")
        for key, state, parent in self.database.rows("SELECT key, state, parent FROM surecall_ledger"):
            faulted = ["faulted writes"] if key in self._touched else []
            self.counts.update(["writes", f"ended {state}", *faulted, *(["steps"] if parent else [])])
        self.counts["effects"] = len(self.provider.payments)
        return Report(self.seed, self._violation, self.counts, self._trace, rows)

    def _begin(self):
        for number in range(CUSTOMERS):
            self.watch(people.Customer(self, number).visit(), Workflow())
        self.watch(people.control(self))

    @property
    def date(self):
        return _START + timedelta(seconds=self.loop.now)

    def watch(self, work, process=None):
        """Start a task whose failure is a violation."""
        task = Context().run(spawn, work, process)
        task.set_name("watched")
        return task

    def later(self, seconds, callback):
        return self.loop.call_later(seconds, callback, context=Context())

    def fault_for(self, key, faults):
        """One of `faults` for a write that has met none yet, so that no time is spent on easy ones."""
        possible = [] if key in self._touched else [it for it in faults if self._chances[it]]
        return self.dice.choice(possible) if possible else None

    def strikes(self, fault, key=None, chosen=None):
        is_spared = fault != chosen and self.dice.random() >= self._chances[fault]
        if is_spared or self.loop.now > _FAULTS_END:
            return False
        self.counts[fault] += 1
        self.touch(key)
        self.note("FAULT", fault, key)
        return True

    def touch(self, key):
        self._touched.add(key)

    def note(self, *what):
        if not (self._violation or self.loop.is_over):
            self._trace.append((self.loop.now, *what))

    def fail(self, kind, what):
        self._violation = self._violation or (kind, what)
        self.loop.stop()

    def crashed(self, error):
        if not self.loop.is_over:
            self.fail("error", "".join(traceback.format_exception(error)))

    def key_of(self, request):
        if isinstance(request, CallRequest):
            return self.keys[request.conversation, request.seq, request.position]
        return request.key if isinstance(request, JudgeRequest) else request

    def state_of(self, key):
        found = self.database.rows("SELECT state FROM surecall_ledger WHERE key = ?", key)
        return found[0][0] if found else None

    def entry_of(self, key):
        return self.database.peek(ledger.peek, key)

    def committed(self, entries):
        for entry in entries:
            key = entry.about.key
            if isinstance(entry, WriteChanged):
                self.note("ledger", key, str(entry.outcome), str(entry.event or entry.ignored or "claim"))
                self.oracle.on_change(key, state := self.state_of(key))
                is_noticed = state == "unknown" or (state == "pending" and self.dice.random() < 0.1)
                if is_noticed and key not in self._with_operator:
                    self._with_operator.add(key)
                    self.watch(self._operate(key))
            elif isinstance(entry, CallAnswered | WriteResolved) and (write := entry.write):
                self.note("told", write.key, str(write.state), "in", entry.about.address.conversation_id)
                self.oracle.on_told(entry.about.address.conversation_id, write.key, str(write.state))
            elif isinstance(entry, ApprovalChanged):
                self.note("request", key, entry.outcome)
                self.oracle.on_request_changed(key, entry.outcome)
                request = entry.request
                is_next_stage = entry.outcome != "approved" or entry.role != request.role
                if request.state == "waiting" and is_next_stage:
                    people.ask_approvers(self, request)
        self.cluster.look_for_work()

    async def _operate(self, key):
        await people.resolve(self, key)
        self._with_operator.remove(key)
