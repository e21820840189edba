"""Everything that a run needs, on loopback: PostgreSQL, Temporal, two gateways, the stand-in and workers."""

import asyncio
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from temporalio.runtime import Runtime, TelemetryConfig

from activities.gateway.server import DropReply, Gateway
from surecall import Client, Settings, connect
from surecall.store import schema_version, tables
from surecall.store.database import Database
from surecall.testing import GeminiStandIn, PostgresServer, TemporalServer
from tests.chaos.fleet import PATIENCE_SECONDS, Fleet, fleet
from tests.chaos.model import Model
from tests.chaos.shop import Shop
from tests.chaos.switches import Switches


@dataclass(eq=False)
class Hold:
    """Keeps one request waiting at the gateway, before or after the money moves. `drop` then hangs up."""

    when: str
    drop: bool
    wanted: Callable[[str], bool]
    order: str | None = None
    key: str | None = None
    release: threading.Event = field(default_factory=threading.Event)


class Bank:
    """The two gateways. Their files are the record of what was paid."""

    def __init__(self):
        self.gateways = []
        self.paid_at = {}
        self.tools = {}
        """For each order, the tool that its user asks for."""
        self.spared = set()
        """The keys whose requests no hold may catch."""
        self._holds = deque()
        self._lock = threading.Lock()

    def open(self, stack, path, *, honour_keys):
        gateway = Gateway(path, honour_keys=honour_keys, after_payment=self._paid)
        pay = gateway.pay

        def pay_unless_held(key, request):
            self._wait("before", request.order_id, key)
            return pay(key, request)

        gateway.pay = pay_unless_held
        # While one connection stays open, SQLite does not checkpoint each time the gateway closes its own.
        stack.enter_context(closing(sqlite3.connect(path))).execute("SELECT 1 FROM payments").fetchall()
        self.gateways.append(stack.enter_context(gateway))

    def payments(self, **wanted):
        return [payment for gateway in self.gateways for payment in gateway.payments(**wanted)]

    @contextmanager
    def holding(self, when, *, drop=False, order=None, tools=None):
        """Catch the next request, or the next for `order` or from one of `tools`, until the block ends."""
        hold = Hold(when, drop, lambda it: order in (None, it) and (not tools or self.tools.get(it) in tools))
        with self._lock:
            self._holds.append(hold)
        try:
            yield hold
        finally:
            with self._lock:
                self._holds.remove(hold)
            hold.release.set()

    def _paid(self, payment):
        self.paid_at[payment.id] = time.monotonic()
        self._wait("after", payment.order_id, payment.key)

    def _wait(self, when, order, key):
        with self._lock:
            free = (it for it in self._holds if (it.when, it.order) == (when, None))
            if key in self.spared or not (hold := next((it for it in free if it.wanted(order)), None)):
                return
            hold.key, hold.order = key, order
        hold.release.wait(PATIENCE_SECONDS)
        if hold.drop:
            raise DropReply


@dataclass
class World:
    folder: Path
    postgres: PostgresServer
    temporal: TemporalServer
    bank: Bank
    shop: Shop
    switches: Switches
    model: Model
    gemini: GeminiStandIn
    client: Client
    fleet: Fleet

    async def ledger(self):
        """Every row by its key, as it stands: Surecall's own readers would first notice lapsed leases."""
        c = tables.ledger.c
        rows = tables.ledger.select().with_only_columns(c.key, c.tool, c.state, c.doubted, c.fence, c.parent)
        with closing(Database(self.postgres.url())) as database:
            return await database.read(lambda tx: {row.key: row for row in tx.execute(rows)})

    def note(self, text):
        with (self.folder / "events.log").open("a") as log:
            print(time.strftime("%H:%M:%S"), text, file=log)


@asynccontextmanager
async def world(folder, *, tool_timeout, tamper=None, local_model_calls="never", **settings):
    """No worker runs yet. `tamper` names a function that each worker calls first; `settings` are theirs."""
    async with AsyncExitStack() as stack:
        postgres, temporal = PostgresServer(folder), TemporalServer(folder)
        bank, model = Bank(), Model()
        bank.open(stack, folder / "keyed-gateway.db", honour_keys=True)
        bank.open(stack, folder / "keyless-gateway.db", honour_keys=False)
        gemini = stack.enter_context(GeminiStandIn(model, record=False))
        stack.callback(temporal.kill)
        stack.callback(postgres.stop)
        await _all_of(asyncio.to_thread(postgres.start), asyncio.to_thread(temporal.start))
        chosen = {"database_url": postgres.url(), "task_queue": "chaos"}
        environment = {f"SURECALL_{name.upper()}": str(value) for name, value in (chosen | settings).items()}
        environment |= temporal.environment | gemini.environment | {"TEMPORAL_CONFIG_FILE": os.devnull}
        urls = [gateway.url for gateway in bank.gateways]
        shop, switches = Shop(postgres.create_database()), Switches(folder / "switches")
        environment |= {"SHOP_DATABASE_URL": shop.url, "SHOP_GATEWAY_URL": urls[0]}
        order = {
            "gateways": urls,
            "switches": str(switches.folder),
            "timeout": tool_timeout,
            "tamper": tamper,
            "local_model_calls": local_model_calls,
        }
        workers = await stack.enter_async_context(fleet(folder, environment, **order))
        with closing(Database(postgres.url())) as database:
            schema_version.upgrade(database)
        client = await connect(
            Settings(**chosen, encryption_keys=None),
            target_host=temporal.address,
            namespace="default",
            api_key=None,
            tls=False,
            runtime=Runtime(telemetry=TelemetryConfig(logging=None)),  # Or each restart floods the report.
        )
        stack.push_async_callback(client.aclose)
        yield World(folder, postgres, temporal, bank, shop, switches, model, gemini, client, workers)


async def _all_of(*work):
    """Unlike a plain gather, this leaves no thread still starting a server when another has failed."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
