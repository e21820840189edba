"""Probes for a load balancer. They need no token, so they cost little and tell little."""

import asyncio
import math
import time
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from surecall.server.openapi import problems
from surecall.server.problems import Problem, problem_of, unavailable
from surecall.server.routing import PROBES, Route
from surecall.server.service import Service

FRESH_SECONDS = 1
_PATIENCE_SECONDS = 8


class Health(BaseModel):
    status: Literal["ok"]


class Readiness:
    """However many ask, one probe runs at a time, and at most one a second."""

    def __init__(self, service: Service) -> None:
        self._service, self._ended_at = service, -math.inf
        self._probing: asyncio.Task[Problem | None] | None = None

    async def problem(self) -> Problem | None:
        if not self._probing or (self._probing.done() and time.monotonic() - self._ended_at > FRESH_SECONDS):
            self._probing = asyncio.create_task(self._probe())
        return await asyncio.shield(self._probing)

    async def _probe(self) -> Problem | None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._service.probe()
        except Exception as error:
            return unavailable("unavailable") if isinstance(error, TimeoutError) else problem_of(error)
        finally:
            self._ended_at = time.monotonic()
        return None


def health_router(service: Service) -> APIRouter:
    router, readiness = APIRouter(tags=[PROBES], route_class=Route), Readiness(service)

    @router.get("/healthz")
    async def get_health() -> Health:
        """The process is running."""
        return Health(status="ok")

    @router.get("/readyz", responses=problems())
    async def get_readiness() -> Health:
        """Temporal has the namespace, and the database has this release's tables."""
        if problem := await readiness.problem():
            raise problem.with_traceback(None)
        return Health(status="ok")

    return router
