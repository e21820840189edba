"""The API and the console of `surecall dev`: on loopback, with a token of its own, for no other site."""

import secrets
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from pathlib import Path

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from surecall.api.errors import ConfigurationError
from surecall.api.messages import Principal
from surecall.client import Client
from surecall.devserver.processes import LOOPBACK
from surecall.server import create_app
from surecall.server.app import cors_origins
from surecall.server.problems import Problem
from surecall.server.sockets import listen, url_of
from surecall.server.tokens import sign
from surecall.server.uvicorn_server import running
from surecall.settings import Settings
from surecall.worker import App

_LIFETIME = timedelta(days=7)
_DRAIN_SECONDS = 0.5
# Not "operator": the app's own checks should treat the user as they do in the terminal.
_OPERATOR = "surecall-dev-operator"
_HOSTS = (LOOPBACK, "localhost", "[::1]")


class Web:
    def __init__(self, folder: Path, port: int, people: Collection[Principal], temporal_ui_url: str) -> None:
        self.listener = _listener(folder / "http-port", port)
        self.url = url_of(self.listener)
        # A deployment's secret must never sign this token, nor its provider's tokens count here.
        unset = {name: it.default for name, it in Settings.model_fields.items() if name.startswith("jw")}
        own = {
            "jwt_secret": _secret(folder / "http-secret"),
            "jwt_attribute_claims": tuple({name: None for it in people for name in it.attributes}),
            "operator_role": _OPERATOR,
            "temporal_ui_url": temporal_ui_url,
        }
        self._settings = Settings(**unset | own)

    def console_link(self, principal: Principal) -> str:
        operator = principal.model_copy(update={"roles": (*principal.roles, _OPERATOR)})
        return f"{self.url}/console/#token={sign(self._settings, operator, _LIFETIME)}"

    @asynccontextmanager
    async def serving(self, app: App, client: Client) -> AsyncIterator[None]:
        api = create_app(app, client=client, settings=self._settings)
        api.add_middleware(OwnSiteOnly, origins=cors_origins(self._settings))
        try:
            async with running(api, self.listener, _DRAIN_SECONDS):
                yield
        finally:
            await client.aclose()


class OwnSiteOnly:
    """Any page can make a browser call loopback, and by rebinding its own name can read the answers."""

    def __init__(self, app: ASGIApp, origins: Collection[str]) -> None:
        self._app, self._origins = app, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        answer = Problem(403, "other_site", refusal).response() if refusal else self._app
        await answer(scope, receive, send)

    def _refusal(self, headers: Headers) -> str | None:
        host = headers.get("host", "").lower()
        if host not in _HOSTS and host.rpartition(":")[0] not in _HOSTS:
            return f"`surecall dev` answers only to the names {LOOPBACK} and localhost."
        if headers.get("origin") not in (None, f"http://{host}", *self._origins):
            return "`surecall dev` refuses other sites. Name your own front end in SURECALL_CORS_ORIGINS."
        return None


def _listener(memo: Path, wanted: int) -> socket.socket:
    """Failing the port that is wanted, the last start's, where a tab may still be open, or else any."""
    with suppress(ConfigurationError):
        return listen(LOOPBACK, wanted)
    with suppress(ConfigurationError, FileNotFoundError, ValueError):
        return listen(LOOPBACK, int(memo.read_text()))
    listener = listen(LOOPBACK, 0)
    memo.write_text(str(listener.getsockname()[1]))
    return listener


def _secret(file: Path) -> str:
    """Kept, so that a tab outlives a restart. Whoever can read it can read the database beside it."""
    if not (file.exists() and file.stat().st_size):
        file.write_text(secrets.token_hex(32))
    return file.read_text().strip()
