"""The port that Prometheus scrapes, and the series that only the database knows."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import product

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, start_http_server

from surecall.admin import operator_ledger, undelivered
from surecall.api.errors import ConfigurationError, DatabaseUnavailable
from surecall.journal.entries import address_of
from surecall.rules.ledger import UNRESOLVED, Incident
from surecall.settings import Settings
from surecall.store.database import Database, Tx
from surecall.store.tables import journal, ledger
from surecall.telemetry.metrics import Metrics
from surecall.tools import Agent

logger = logging.getLogger("surecall")

_NEWEST_EVENT = sa.select(sa.func.coalesce(sa.func.max(journal.c.id), 0))


class Shared:
    """Every worker reads the same rows at the sweep's pace, so queries take the `max` of these."""

    def __init__(self, agents: Sequence[Agent], registry: CollectorRegistry) -> None:
        self._agents = {agent.name for agent in agents}
        self._unknown = Gauge(
            "surecall_unknown_writes", "Writes whose outcome is unknown.", ["agent"], registry=registry
        )
        self._age = Gauge(
            "surecall_unknown_write_age_seconds", "The oldest one's age.", ["agent"], registry=registry
        )
        self._incidents = Gauge(
            "surecall_incidents",
            "Incidents that nobody has acknowledged.",
            ["agent", "kind"],
            registry=registry,
        )
        self._undelivered = Gauge(
            "surecall_undelivered_events",
            "Events that on_event has yet to take.",
            ["agent"],
            registry=registry,
        )
        self._undelivered_age = Gauge(
            "surecall_undelivered_event_age_seconds", "The oldest one's age.", ["agent"], registry=registry
        )
        self._feedback = Counter(
            "surecall_feedback", "Verdicts on answers.", ["agent", "verdict"], registry=registry
        )
        self._seen: int | None = None
        for agent in self._agents:
            for verdict in ("right", "wrong"):
                self._feedback.labels(agent, verdict)

    def refresh(self, tx: Tx) -> None:
        self._count_unknown(tx)
        self._count_undelivered(tx)
        found = operator_ledger.incidents(tx)
        for labels in product(self._agents, Incident):
            self._incidents.labels(*labels).set(found[labels])
        newest = tx.execute(_NEWEST_EVENT).scalar()
        if self._seen is not None:
            self._count_feedback(tx, self._seen, newest)
        self._seen = newest

    def _count_unknown(self, tx: Tx) -> None:
        c, now = ledger.c, tx.now()
        waiting = (
            sa.select(c.agent, sa.func.count(), sa.func.min(c.claimed_at))
            .where(c.blocks.is_not(None), c.state.in_(UNRESOLVED), c.parent.is_(None))
            .where(sa.or_(c.doubted, c.lease_until < now))
            .group_by(c.agent)
        )
        found = {agent: (count, oldest) for agent, count, oldest in tx.execute(waiting)}
        for agent in self._agents:
            count, oldest = found.get(agent, (0, now))
            self._unknown.labels(agent).set(count)
            self._age.labels(agent).set((now - oldest).total_seconds())

    def _count_undelivered(self, tx: Tx) -> None:
        found, now = undelivered.backlog(tx), tx.now()
        for agent in self._agents:
            count, oldest = found.get(agent, (0, now))
            self._undelivered.labels(agent).set(count)
            self._undelivered_age.labels(agent).set((now - oldest).total_seconds())

    def _count_feedback(self, tx: Tx, after: int, until: int) -> None:
        """The backend records it, and has no port."""
        c = journal.c
        new = sa.select(c.workflow_id, c.outcome).where(c.id > after, c.id <= until, c.event == "feedback")
        for workflow_id, verdict in tx.execute(new).all():
            if verdict and (agent := address_of(workflow_id).agent) in self._agents:
                self._feedback.labels(agent, verdict).inc()


@asynccontextmanager
async def serving_metrics(
    database: Database, agents: Sequence[Agent], settings: Settings, port: int
) -> AsyncIterator[None]:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    database.observers.append(Metrics(agents, registry).count)
    shared = Shared(agents, registry)
    await database.read(shared.refresh)

    async def keep_refreshing() -> None:
        while True:
            await asyncio.sleep(settings.sweep_seconds)
            try:
                with suppress(DatabaseUnavailable):
                    await database.read(shared.refresh)
            except Exception:
                logger.exception("The metrics could not be read from the database")

    try:
        server, _ = start_http_server(port, settings.metrics_host, registry)
    except OSError as error:
        raise ConfigurationError(
            f"Cannot serve metrics on {settings.metrics_host}:{port}: {error.strerror}. "
            "Give each worker its own SURECALL_METRICS_PORT, and check SURECALL_METRICS_HOST."
        ) from None
    refreshing = asyncio.create_task(keep_refreshing())
    try:
        yield
    finally:
        refreshing.cancel()
        await asyncio.to_thread(server.shutdown)
        server.server_close()
