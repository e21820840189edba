"""Bad and excessive requests."""

import asyncio
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall import Principal
from surecall.api.errors import ConfigurationError
from surecall.api.messages import MAX_MESSAGE_CHARACTERS
from surecall.server import bodies, create_app, rate_limits
from surecall.server.problems import Problem
from surecall.server.service import MAX_UPLOADS
from tests.helpers.http_api import bearer, new_key, new_path, problem, serving, settings_of

JSON = {"Content-Type": "application/json"}


async def post(api, content, headers=JSON, route="messages"):
    return await api.http.post(f"{new_path()}/{route}", content=content, headers=new_key() | headers)


async def in_chunks(*chunks):
    for chunk in chunks:
        yield chunk


BAD_BODIES = {
    "empty": (b"", 400, "not JSON"),
    "cut off": (b'{"text": "Hi"', 400, "not JSON"),
    "Latin-1": ('{"text": "é"}'.encode("latin-1"), 400, "UTF-8"),
    "UTF-16": ('{"text": "Hi"}'.encode("utf-16"), 400, "UTF-8"),
    "lone surrogate": (rb'{"text": "\ud800"}', 400, "not JSON"),
    "long number": (b'{"text": %b}' % (b"9" * 100_000), 400, "not JSON"),
    "very deep": (b"[" * 100_000, 400, "not JSON"),
    "deep": (b"[" * 34 + b"]" * 34, 422, "32 levels"),
    "NUL": (rb'{"text": "a\u0000"}', 422, "NUL"),
    "NUL in a key": (rb'{"\u0000": 1}', 422, "NUL"),
    "infinite": (b'{"text": 1e999}', 422, "not finite"),
    "no object": (b'"Hi"', 422, "Invalid body"),
    "blank": (b'{"text": " "}', 422, "empty"),
    "long text": (b'{"text": "%b"}' % (b"x" * (MAX_MESSAGE_CHARACTERS + 1)), 422, "32000"),
    "many values": (b"[%b0]" % (b"0," * bodies.MAX_VALUES), 413, "10,000"),
    "a flood of values": (b"[%b0]" % (b"0," * 2**20), 413, "too many values"),
}


@pytest.mark.parametrize("name", BAD_BODIES)
async def test_a_bad_body_is_told_its_fault(api, name):
    content, status, cause = BAD_BODIES[name]
    response = await post(api, content)
    assert problem(response)[0] == status
    assert cause in response.json()["detail"]


async def test_the_longest_message_fits_however_it_is_written(service, api):
    text = "💳" * MAX_MESSAGE_CHARACTERS
    content = b"\xef\xbb\xbf" + json.dumps({"text": text}).encode() + b"\r\n"
    assert len(content) < bodies.MAX_BODY_BYTES
    await post(api, in_chunks(content[:2], content[2:]), {"Content-Type": "Application/JSON; charset=utf-8"})
    assert service.surecall.gemini.requests[-1].user_text == text


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "text/plain"}, JSON | {"Content-Encoding": "gzip"}])
async def test_only_plain_json_is_read(api, headers):
    assert problem(await post(api, b'{"text": "Hi"}', headers)) == (415, "unsupported_media_type")


@pytest.mark.parametrize(
    ("route", "limit"),
    [("messages", bodies.MAX_BODY_BYTES_WITH_FILES), ("confirmations/c", bodies.MAX_BODY_BYTES)],
)
async def test_a_body_has_a_size_with_or_without_a_length(api, route, limit):
    full = b" " * limit
    assert problem(await post(api, full, route=route)) == (400, "invalid_json")
    for content in (full + b" ", in_chunks(full, b" ")):
        assert problem(await post(api, content, route=route)) == (413, "body_too_large")


async def begun(api, headers, sent=b""):
    """A request of 10 MB, of which only `sent` comes."""
    reader, writer = await asyncio.open_connection("127.0.0.1", api.http.base_url.port)
    fields = {"Host": "localhost", "Content-Length": 10**7} | JSON | new_key() | headers
    lines = [f"POST {new_path()}/messages HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    writer.write("\r\n".join([*lines, "\r\n"]).encode() + sent)
    return reader, writer


async def test_a_stranger_or_a_length_past_the_limit_is_refused_before_the_body(api, monkeypatch):
    monkeypatch.setattr(bodies, "READ_SECONDS", 0.05)
    for headers, status in [({}, b"401"), (bearer() | {"Content-Length": 10**9}, b"413"), (bearer(), b"408")]:
        reader, writer = await begun(api, headers)
        assert (await reader.readline()).split()[1] == status
        writer.close()


async def test_large_uploads_are_few_at_a_time(api):
    large = b" " * (bodies.MAX_BODY_BYTES + 1)
    uploads = [await begun(api, bearer("uploader"), large) for _ in range(MAX_UPLOADS + 1)]
    answers = [asyncio.create_task(reader.readline()) for reader, _ in uploads]
    assert (await next(asyncio.as_completed(answers))).split()[1] == b"429"
    assert problem(await post(api, large)) == (400, "invalid_json")
    for _, writer in uploads:
        writer.close()
    assert sum(map(bool, await asyncio.gather(*answers))) == 1


async def test_the_rate_is_each_principals_own(service):
    async with serving(service.surecall, "support", http_requests_per_minute=1) as api:
        assert (await api.http.get("/v1/me", headers=bearer(seconds=-1))).status_code == 401
        assert (await api.http.get("/v1/me")).status_code == 200
        refused = await api.say(new_path(), "Hello", bearer(operator=True))
        assert problem(refused) == (429, "rate_limited")
        assert 1 <= int(refused.headers["Retry-After"]) <= 60
        for other in (bearer("u2"), bearer("u1", "other")):
            assert (await api.http.get("/v1/me", headers=other)).status_code == 200
        assert (await api.http.get("/healthz")).status_code == 200


@given(
    st.integers(1, 30),
    st.lists(st.tuples(st.sampled_from([0, 0, 0, 0.5, 7]), st.sampled_from("ab")), max_size=80),
)
def test_a_burst_is_admitted_then_only_the_refill_and_retry_after_is_true(per_minute, requests):
    now, admitted = 1_000.0, Counter()
    rate = rate_limits.Rate(per_minute, lambda: now)
    for pause, user in requests:
        now += pause
        try:
            rate.spend(Principal(tenant="t", user=user))
        except Problem as refused:
            assert admitted[user] >= per_minute
            now += int(refused.headers["Retry-After"])
            rate.spend(Principal(tenant="t", user=user))
        admitted[user] += 1
        assert admitted[user] <= per_minute * (1 + (now - 1_000) / 60) + 0.001


def test_the_rates_memory_is_bounded_and_given_back(monkeypatch):
    monkeypatch.setattr(rate_limits, "MAX_TRACKED", 100)
    now = 0
    rate = rate_limits.Rate(600, lambda: now)
    for user in range(1_000):
        rate.spend(Principal(tenant="t", user=user))
    assert len(rate) == 100
    now = 60
    rate.spend(Principal(tenant="t", user="u1"))
    assert len(rate) == 1


async def test_unknown_paths_and_methods_are_problems_too(api):
    assert (await api.http.get("/", follow_redirects=True)).url.path == "/console/"
    for url in ("/docs", "/redoc", "/v1/me/", "/console/missing.js", "/v1%2Fme"):
        assert problem(await api.http.get(url)) == (404, "not_found")
    for url, allowed in (("/v1/me", "GET"), (f"{new_path()}/messages", "POST"), ("/openapi.json", "GET")):
        refused = await api.http.delete(url)
        assert problem(refused) == (405, "method_not_allowed")
        assert allowed in refused.headers["Allow"]


async def test_no_other_site_may_read_unless_it_is_listed(service, api):
    async def allowed(api, origin):
        asked = "authorization, content-type, idempotency-key, last-event-id"
        preflight = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": asked}
        response = await api.http.options(f"{new_path()}/messages", headers={"Origin": origin} | preflight)
        return response.is_success and response.headers["Access-Control-Allow-Origin"] == origin

    assert not await allowed(api, "https://shop.example")
    async with serving(
        service.surecall, "support", cors_origins="https://Shop.example/, http://localhost:5173"
    ) as listed:
        assert await allowed(listed, "https://shop.example")
        assert not await allowed(listed, "https://other.example")
        refused = await listed.http.get(
            "/v1/me", headers={"Origin": "https://shop.example", "Authorization": ""}
        )
        assert (refused.status_code, refused.headers["Access-Control-Allow-Origin"]) == (
            401,
            "https://shop.example",
        )
    with pytest.raises(ConfigurationError, match="List each origin"):
        create_app("support", settings=settings_of(service.surecall, cors_origins="*"))
