"""What the routes of one router share."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.service import RPCError

from surecall.api.errors import Unavailable
from surecall.client import Client, connect
from surecall.client.records import Records
from surecall.client.watchdog import unreachable
from surecall.server.problems import logger
from surecall.server.rate_limits import Rate, Slots
from surecall.settings import Settings

MAX_UPLOADS = 4
_INDEX_SECONDS, _INDEX_SECONDS_AFTER_FAILURE = 2, 60
_PROBE_TIMEOUT = timedelta(seconds=3)


class Service:
    """Without a client it connects on first use, so that it can start before Temporal does."""

    def __init__(self, agents: Sequence[str], client: Client | None, settings: Settings) -> None:
        self.agents, self.settings = tuple(agents), settings
        self.rate = Rate(settings.http_requests_per_minute)
        self.streams = Slots(settings.http_streams, "streams")
        self.uploads = Slots(MAX_UPLOADS, "uploads")
        self.pumps: set[asyncio.Task[None]] = set()
        """One for each open stream."""
        self.is_stopping = False
        self._waits: set[asyncio.Timeout] = set()
        self._client, self._owns_client = client, client is None
        self._connecting: asyncio.Task[Client] | None = None

    async def client(self) -> Client:
        if self._client is None:
            # Callers share one attempt, or in an outage each would wait for all those before it.
            if self._connecting is None or self._connecting.done():
                self._connecting = asyncio.create_task(self._connect())
            return await asyncio.shield(self._connecting)
        return self._client

    async def _connect(self) -> Client:
        self._client = await connect(self.settings)
        return self._client

    async def records(self) -> Records:
        return (await self.client()).records

    async def probe(self) -> None:
        """Raises unless Temporal has the namespace and the database answers."""
        temporal = (await self.client()).temporal
        try:
            await temporal.workflow_service.describe_namespace(
                DescribeNamespaceRequest(namespace=temporal.namespace), timeout=_PROBE_TIMEOUT
            )
        except RPCError as error:
            raise unreachable(temporal, error) from None
        await (await self.records()).ping()

    @asynccontextmanager
    async def patience(self) -> AsyncIterator[None]:
        """Raises `TimeoutError` before a proxy would give up, or this process would."""
        async with asyncio.timeout(self.settings.http_wait_seconds) as wait:
            self._waits.add(wait)
            try:
                yield
            finally:
                self._waits.discard(wait)

    def stop(self, seconds: float) -> None:
        """End streams now, and waits within `seconds`. Their callers go on at another process."""
        self.is_stopping = True
        for pump in self.pumps:
            pump.cancel()
        latest = asyncio.get_running_loop().time() + seconds
        for wait in self._waits:
            if (wait.when() or 0) > latest:
                wait.reschedule(latest)

    async def _keep_indexing(self) -> None:
        """So that a search finds the index nearly up to date. Workers leave it alone."""
        pause = _INDEX_SECONDS
        while True:
            await asyncio.sleep(pause)
            try:
                with suppress(Unavailable):
                    await (await self.records()).index(in_background=True)
                pause = _INDEX_SECONDS
            except Exception:
                logger.exception("The search index could not be brought up to date")
                pause = _INDEX_SECONDS_AFTER_FAILURE

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        indexing = asyncio.create_task(self._keep_indexing())
        try:
            yield
        finally:
            indexing.cancel()
            await asyncio.wait([indexing])
            if self._owns_client and self._client:
                await self._client.aclose()
