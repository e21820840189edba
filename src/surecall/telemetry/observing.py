"""Connecting a worker's committed journal entries to its spans, logs and metrics."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from surecall.api.errors import ConfigurationError
from surecall.settings import Settings
from surecall.store.database import Database
from surecall.telemetry import logs, spans
from surecall.telemetry.export import INSTALL
from surecall.tools import Agent


async def observe(
    stack: AsyncExitStack, database: Database, agents: Sequence[Agent], settings: Settings
) -> None:
    database.observers.append(spans.note_calls_not_run)
    if settings.log_format == "json":
        database.observers.append(logs.log_events)
    if settings.metrics_port:
        try:
            from surecall.telemetry.scraping import serving_metrics
        except ModuleNotFoundError as error:
            raise ConfigurationError(f"SURECALL_METRICS_PORT needs {error.name}. {INSTALL}") from None
        await stack.enter_async_context(serving_metrics(database, agents, settings, settings.metrics_port))
