"""A real uvicorn server on loopback beside the `surecall` fixture, and tokens for it.

async with surecall.worker(agent), serving(surecall, agent) as api:
    path = new_path()
    turn = (await api.say(path, "Hello")).json()
"""

import json
import secrets
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import quote

import httpx2

from surecall import Principal
from surecall.server import create_app
from surecall.server.sockets import listen, url_of
from surecall.server.tokens import sign
from surecall.server.uvicorn_server import running
from surecall.settings import Settings

SECRET = "a secret for tests, of more than 32 bytes"
SSE = {"Accept": "text/event-stream"}


def token(user="u1", tenant="acme", *, operator=False, roles=(), seconds=3_600):
    principal = Principal(tenant=tenant, user=user, roles=("operator", *roles) if operator else roles)
    return sign(Settings(jwt_secret=SECRET), principal, timedelta(seconds=seconds))


def bearer(*who, **options):
    """Headers with a `token`."""
    return {"Authorization": f"Bearer {token(*who, **options)}"}


def new_path(conversation_id=None, agent="support"):
    return f"/v1/agents/{agent}/conversations/{quote(conversation_id or secrets.token_hex(6), safe='')}"


def for_staff(path):
    return path.replace("/v1/", "/v1/operator/", 1)


def new_key():
    return {"Idempotency-Key": secrets.token_hex(8)}


@dataclass
class Api:
    url: str
    http: httpx2.AsyncClient
    """Its requests are u1's, of the tenant acme, unless they carry other headers."""

    async def say(self, path, text, headers=None):
        return await self.http.post(
            f"{path}/messages", json={"text": text}, headers=new_key() | (headers or {})
        )

    async def decide(self, path, confirmation_id, approve=True, headers=None):
        url = f"{path}/confirmations/{confirmation_id}"
        return await self.http.post(url, json={"approve": approve}, headers=headers)


def settings_of(surecall, **changes):
    defaults = {"jwt_secret": SECRET, "http_requests_per_minute": 1_000_000, "http_wait_seconds": 120}
    return Settings(**surecall.settings.model_dump() | defaults | changes)


@asynccontextmanager
async def serving(surecall, agents, **settings):
    """`create_app`, on the test's own event loop. `settings` are fields of `Settings`."""
    chosen = settings_of(surecall, **settings)
    async with hosting(
        create_app(agents, client=surecall.client, settings=chosen), chosen.drain_seconds
    ) as api:
        yield api


@asynccontextmanager
async def hosting(app, drain_seconds=2):
    """Any FastAPI app."""
    listener = listen("127.0.0.1", 0)
    url = url_of(listener)
    async with (
        running(app, listener, drain_seconds),
        httpx2.AsyncClient(
            base_url=url, headers=bearer(), timeout=120, trust_env=False, verify=False
        ) as http,
    ):
        yield Api(url, http)


async def frames(response):
    """The data of each server-sent event, as it comes. A problem's `type` is replaced by "error"."""
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
            continue
        if "data" in fields:
            data = json.loads(fields["data"])
            assert fields["event"] in ("error", data["type"])
            assert fields.get("id") == (data.get("id") and str(data["id"]))
            yield data | {"type": fields["event"]}
        fields = {}


def problem(response):
    """The status and the code of an error, whose form is checked."""
    assert response.headers["Content-Type"] == "application/problem+json", response.text
    body = response.json()
    assert body["status"] == response.status_code and body["title"] and body["detail"]
    return response.status_code, body["code"]
