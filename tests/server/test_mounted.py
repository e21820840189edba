"""The router inside another FastAPI app, whose users have a session cookie."""

from typing import Annotated

import pytest
from fastapi import Cookie, FastAPI, HTTPException
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from surecall import Principal
from surecall.server import api_router, streams
from surecall.server.bodies import MAX_BODY_BYTES
from surecall.server.console import console_router
from tests.helpers.http_api import for_staff, frames, hosting, new_key, new_path, problem, settings_of


class Locked(Exception):
    pass


class Turn(BaseModel):
    """The host's own, under a name that Surecall has too."""

    degrees: int


def signed_in(session: Annotated[str | None, Cookie()] = None):
    failures = {
        "stale": HTTPException(401, "Sign in again.", {"WWW-Authenticate": "Cookie"}),
        "elsewhere": HTTPException(303, headers={"Location": "/login"}),
        "locked": Locked(),
        "broken": RuntimeError("redis://10.0.0.5 is down"),
    }
    if session in failures:
        raise failures[session]
    if session == "mistyped":
        return {"tenant": "acme", "user": "u1"}
    return session and Principal(tenant="acme", user=session, roles=["operator"] if session == "s1" else [])


def host_of(surecall, **settings):
    host = FastAPI()
    router = api_router(
        "support", principal=signed_in, client=surecall.client, settings=settings_of(surecall, **settings)
    )
    host.include_router(router, prefix="/help")
    host.include_router(console_router(), prefix="/help")
    host.add_exception_handler(Locked, lambda *_: PlainTextResponse("Locked.", 423))

    @host.post("/help/v1/turns")
    def turn(body: Turn) -> Turn:
        return body

    return host


def cookie(session):
    return {"Cookie": f"session={session}"}


@pytest.fixture(scope="module")
async def mounted(service):
    async with hosting(host_of(service.surecall)) as api:
        api.http.base_url, api.http.headers = f"{api.url}/help", cookie("u1")
        yield api


async def test_the_hosts_dependency_says_who_is_calling(service, mounted):
    path, order, card = await service.card(mounted)
    assert problem(await mounted.decide(path, card, headers=cookie("u2"))) == (404, "unknown_conversation")
    assert problem(await mounted.http.get(for_staff(path))) == (403, "not_an_operator")
    assert (await mounted.http.get(for_staff(path), headers=cookie("s1"))).status_code == 200
    assert ((await mounted.decide(path, card)).json()["status"], service.paid(order)) == ("answered", [1])
    assert (await mounted.say(new_path(f"{order}/events"), "Hello")).json()["text"] == "Done."


async def test_the_hosts_refusals_keep_their_meaning(mounted, caplog):
    async def me(session):
        return await mounted.http.get("/v1/me", headers=cookie(session))

    assert problem(await me("")) == (401, "unauthenticated")
    stale = await me("stale")
    assert (problem(stale), stale.headers["WWW-Authenticate"]) == ((401, "unauthorized"), "Cookie")
    assert (await me("elsewhere")).headers["Location"] == "/login"
    assert (await me("locked")).text == "Locked."
    for session, cause in (("broken", "10.0.0.5"), ("mistyped", "not a Principal")):
        failed = await me(session)
        assert problem(failed) == (500, "internal_error")
        assert cause in caplog.text and cause not in failed.text


@pytest.mark.parametrize(
    "kind",
    [
        None,
        "text/plain",
        "text/plain; application/json",
        "application/x-www-form-urlencoded",
        "multipart/form-data",
    ],
)
async def test_what_another_site_can_post_with_the_cookie_does_nothing(service, mounted, kind):
    path, order, card = await service.card(mounted)
    headers = {"Sec-Fetch-Site": "same-site", "Authorization": "Basic dTE6cHc="} | (
        {"Content-Type": kind} if kind else {}
    )
    [turn] = (await mounted.http.get(path)).json()["turns"]
    cancel = f"{path}/messages/{turn['message_id']}/cancel"
    for url in (f"{path}/confirmations/{card}", cancel):
        posted = await mounted.http.post(url, content=b'{"approve": true}', headers=headers)
        assert problem(posted) == (415, "unsupported_media_type")
    assert service.paid(order) == []
    own = await mounted.http.post(cancel, headers={"Sec-Fetch-Site": "same-origin"})
    assert own.json()["turn"]["reason"] == "cancelled"


async def test_errors_and_limits_hold_there_and_only_there(service):
    large = {"degrees": 1, "padding": "x" * MAX_BODY_BYTES}
    async with hosting(host_of(service.surecall, http_requests_per_minute=2)) as api:
        api.http.base_url, api.http.headers = f"{api.url}/help", cookie("u1")
        assert problem(await api.http.put("/v1/me")) == (405, "method_not_allowed")
        assert problem(await api.http.get("/v1/conversations?limit=0")) == (422, "invalid_request")
        too_large = await api.http.post(f"{new_path()}/confirmations/c", json=large, headers=new_key())
        assert problem(too_large) == (413, "body_too_large")
        assert problem(await api.http.get("/v1/me")) == (429, "rate_limited")

        own = await api.http.post("/v1/turns", json=large)
        assert own.json() == {"degrees": 1} and "Cache-Control" not in own.headers
        assert (await api.http.post("/v1/turns", json={})).json()["detail"][0]["type"] == "missing"
        assert (await api.http.get("/healthz")).json() == {"detail": "Not Found"}


async def test_a_stream_ends_in_time_for_the_session_to_be_checked_again(mounted, monkeypatch):
    monkeypatch.setattr(streams, "SESSION_STREAM_SECONDS", 0.1)
    path = new_path()
    await mounted.say(path, "Hello")
    ended = await mounted.http.get(f"{path}/events")
    assert ended.status_code == 200
    assert "error" not in [event["type"] async for event in frames(ended)]


async def test_the_hosts_document_is_whole_and_its_overrides_apply(service):
    host = host_of(service.surecall)
    host.dependency_overrides[signed_in] = lambda: Principal(tenant="acme", user="u9")
    async with hosting(host) as api:
        assert (await api.http.get("/help/v1/me")).json()["user"] == "u9"
        document = await api.http.get("/openapi.json")
    referred = {part.partition('"')[0] for part in document.text.split("#/components/schemas/")[1:]}
    assert {"SurecallProblem", "SurecallEvent"} <= referred <= document.json()["components"]["schemas"].keys()
