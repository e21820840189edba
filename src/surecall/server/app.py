"""The API as a router for your FastAPI app, or as an app of its own."""

import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, TypeAlias

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from surecall.api.errors import ConfigurationError
from surecall.client import Client
from surecall.server import agui, approvals, controls, conversations, ledger, markdown, operators
from surecall.server.access import ByToken, by_host
from surecall.server.console import console_router
from surecall.server.health import health_router
from surecall.server.problems import problem_of
from surecall.server.service import Service
from surecall.settings import Settings

if TYPE_CHECKING:
    from surecall.tools import Agent
    from surecall.worker import App

Served: TypeAlias = "App | Agent | str | Sequence[Agent | str]"

_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[\w.:\[\]-]+")


def api_router(
    agents: Served,
    *,
    principal: Callable[..., Any] | None = None,
    client: Client | None = None,
    settings: Settings | None = None,
) -> APIRouter:
    """The routes under `/v1`, through which only `agents` can be reached. Their names are enough.

    `principal` is a FastAPI dependency that gives the caller's `Principal`. Without it, callers need a JWT
    as the settings describe. Without `client`, the router connects on first use.
    """
    return _router(_service(agents, client, settings), principal)


def create_app(
    agents: Served,
    *,
    principal: Callable[..., Any] | None = None,
    client: Client | None = None,
    settings: Settings | None = None,
) -> FastAPI:
    """`api_router` with the console, the probes and `/openapi.json`. It is what `surecall serve` runs."""
    service = _service(agents, client, settings)
    app = FastAPI(
        title="Surecall",
        version=version("surecall"),
        docs_url=None,  # FastAPI's pages load their scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers={HTTPException: _as_problem, Exception: _as_problem},
        # Its span for each request stays, since that takes up the caller's `traceparent`.
        telemetry={"operation_spans": False, "logs": False},
    )
    app.state.service = service
    for router in (_router(service, principal), health_router(service), console_router()):
        app.include_router(router)

    @app.get("/", include_in_schema=False)
    async def to_console() -> Response:
        return RedirectResponse("console/")

    if origins := cors_origins(service.settings):
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Idempotency-Key", "Last-Event-ID", "traceparent", "tracestate"],
            expose_headers=["Retry-After", "Content-Disposition"],
        )
    return app


def _service(served: Served, client: Client | None, settings: Settings | None) -> Service:
    agents: Any = getattr(served, "agents", served)
    listed = agents if isinstance(agents, list | tuple) else [agents]
    names: list[Any] = [getattr(agent, "name", agent) for agent in listed]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise ConfigurationError(f"Give an App, an Agent, an agent's name or a list of them, not {served!r}.")
    return Service(names, client, settings or (client.settings if client else Settings()))


def _router(service: Service, principal: Callable[..., Any] | None) -> APIRouter:
    authentication = Depends(ByToken(service) if principal is None else by_host(service, principal))
    router = APIRouter(lifespan=service.lifespan)
    for routes in (
        conversations.router,
        conversations.own,
        agui.router,
        markdown.router,
        approvals.router,
        operators.router,
        ledger.router,
        controls.router,
    ):
        router.include_router(routes, dependencies=[authentication])
    return router


async def _as_problem(_: Request, error: Exception) -> Response:
    return problem_of(error).response()


def cors_origins(settings: Settings) -> list[str]:
    origins = [origin.rstrip("/").lower() for origin in settings.cors_origins]
    for origin in origins:
        if not _ORIGIN.fullmatch(origin):
            raise ConfigurationError(
                f"SURECALL_CORS_ORIGINS has {origin!r}. List each origin, as in https://shop.example."
            )
    return origins
