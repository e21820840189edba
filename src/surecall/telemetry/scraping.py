"""The port that Prometheus scrapes, and the series that only the database knows."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from itertools import product
from typing import get_args

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, start_http_server

from surecall.admin import operator_ledger, undelivered
from surecall.api.controls import ControlMode
from surecall.api.errors import ConfigurationError, DatabaseUnavailable
from surecall.journal.entries import WriteChanged, address_of
from surecall.rules.ledger import UNRESOLVED, Incident, State
from surecall.settings import Settings
from surecall.store.database import Database, Tx
from surecall.store.tables import controls, journal, ledger
from surecall.telemetry.metrics import Metrics
from surecall.tools import Agent

logger = logging.getLogger("surecall")

Backlog = Mapping[str, tuple[int, datetime]]
"""By agent: how many wait, and since when."""

_NEWEST_EVENT = sa.select(sa.func.coalesce(sa.func.max(journal.c.id), 0))


class Shared:
    """Every worker reads the same rows at the sweep's pace, so queries take the `max` of these."""

    def __init__(self, agents: Sequence[Agent], registry: CollectorRegistry) -> None:
        self._agents = {agent.name for agent in agents}

        def count_and_age(name: str, meaning: str) -> tuple[Gauge, Gauge]:
            return (
                Gauge(f"surecall_{name}s", meaning, ["agent"], registry=registry),
                Gauge(f"surecall_{name}_age_seconds", "The oldest one's age.", ["agent"], registry=registry),
            )

        self._unknown = count_and_age("unknown_write", "Writes whose outcome is unknown.")
        self._awaiting = count_and_age("waiting_approval", "Writes that await approval.")
        self._pending = count_and_age("pending_write", "Writes that await their provider's word.")
        self._undelivered = count_and_age("undelivered_event", "Events that on_event has yet to take.")
        self._controls = Gauge("surecall_controls", "Controls that are on.", ["mode"], registry=registry)
        self._reversals = Counter(
            "surecall_reversals", "Writes that came back after they succeeded.", ["agent"], registry=registry
        )
        self._incidents = Gauge(
            "surecall_incidents",
            "Incidents that nobody has acknowledged.",
            ["agent", "kind"],
            registry=registry,
        )
        self._feedback = Counter(
            "surecall_feedback", "Verdicts on answers.", ["agent", "verdict"], registry=registry
        )
        self._seen: int | None = None
        for agent in self._agents:
            self._reversals.labels(agent)
            for verdict in ("right", "wrong"):
                self._feedback.labels(agent, verdict)

    def refresh(self, tx: Tx) -> None:
        c, now = ledger.c, tx.now()
        is_unknown = sa.and_(c.state.in_(UNRESOLVED), sa.or_(c.doubted, c.lease_until < now))
        self._set(self._unknown, _open_writes(tx, is_unknown), now)
        self._set(self._awaiting, _open_writes(tx, c.state == State.AWAITING_APPROVAL), now)
        self._set(self._pending, _open_writes(tx, c.state == State.PENDING), now)
        self._set(self._undelivered, undelivered.backlog(tx), now)
        on = dict(tx.execute(sa.select(controls.c.mode, sa.func.count()).group_by(controls.c.mode)).all())
        for mode in get_args(ControlMode):
            self._controls.labels(mode).set(on.get(mode, 0))
        found = operator_ledger.incidents(tx)
        for labels in product(self._agents, Incident):
            self._incidents.labels(*labels).set(found[labels])
        newest = tx.execute(_NEWEST_EVENT).scalar()
        if self._seen is not None:
            self._count_feedback(tx, self._seen, newest)
            self._count_reversals(tx, self._seen, newest)
        self._seen = newest

    def _set(self, gauges: tuple[Gauge, Gauge], found: Backlog, now: datetime) -> None:
        for agent in self._agents:
            count, oldest = found.get(agent, (0, now))
            gauges[0].labels(agent).set(count)
            gauges[1].labels(agent).set((now - oldest).total_seconds())

    def _count_feedback(self, tx: Tx, after: int, until: int) -> None:
        """The backend records it, and has no port."""
        c = journal.c
        new = sa.select(c.workflow_id, c.outcome).where(c.id > after, c.id <= until, c.event == "feedback")
        for workflow_id, verdict in tx.execute(new).all():
            if verdict and (agent := address_of(workflow_id).agent) in self._agents:
                self._feedback.labels(agent, verdict).inc()

    def _count_reversals(self, tx: Tx, after: int, until: int) -> None:
        """The backend records a provider's word too."""
        c = journal.c
        new = sa.select(c.workflow_id, c.detail).where(c.id > after, c.id <= until)
        for workflow_id, detail in tx.execute(
            new.where(c.event == WriteChanged.KIND, c.outcome == State.REVERSED)
        ):
            if (agent := address_of(workflow_id).agent) in self._agents and not tx.open(detail).get(
                "ignored"
            ):
                self._reversals.labels(agent).inc()


def _open_writes(tx: Tx, which: sa.ColumnElement[bool]) -> Backlog:
    c = ledger.c
    found = sa.select(c.agent, sa.func.count(), sa.func.min(c.claimed_at)).where(c.blocks.is_not(None), which)
    return {agent: (count, oldest) for agent, count, oldest in tx.execute(found.group_by(c.agent))}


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
