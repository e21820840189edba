"""Schemathesis against a real server: no 5xx, and every answer as the OpenAPI document describes it."""

import asyncio
from collections import Counter

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from surecall import Principal
from surecall.server import create_app, streams
from tests.helpers.http_api import SSE, bearer, hosting, settings_of
from tests.server.test_access import BODIES, OPERATIONS

EXAMPLES = 12
CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
async def schema(service):
    schema = schemathesis.openapi.from_dict((await service.api.http.get("/openapi.json")).json())
    schema.validate()
    return schema


@pytest.fixture(scope="module")
async def scene(service):
    return await service.scene()


@pytest.fixture
async def url(service, name, monkeypatch):
    """Schemathesis reads each answer to its end, so endless streams go to a server that soon ends them."""
    if not name.startswith("follow_"):
        yield service.api.url
        return
    monkeypatch.setattr(streams, "SESSION_STREAM_SECONDS", 0.05)
    operator = Principal(tenant="acme", user="u1", roles=["operator"])
    app = create_app(
        "support",
        principal=lambda: operator,
        client=service.surecall.client,
        settings=settings_of(service.surecall),
    )
    async with hosting(app) as api:
        yield api.url


@pytest.mark.parametrize("name", OPERATIONS)
async def test_generated_requests(schema, scene, url, name):
    method, path, _ = OPERATIONS[name]
    operation, statuses = schema[path][method], Counter()
    real = {parameter: id for parameter, id in scene.ids.items() if f"{{{parameter}}}" in path}
    sound = {"path_parameters": real, "query": {}, "headers": {"Idempotency-Key": name}}
    if name in BODIES:
        sound |= {"body": BODIES[name](scene.ids), "media_type": "application/json"}

    # A generated pause would stop the writes of the other tests' tenant.
    operator = bearer(tenant=name if "/controls/" in path else "acme", operator=True)

    def check(case, accept):
        response = case.call(url, session, accept | operator)
        case.validate_response(response, CHECKS)
        statuses[response.status_code] += 1

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(
        st.one_of(*map(operation.as_strategy, GenerationMode)),
        st.sampled_from([real, real, real, {key: real[key] for key in real.keys() & {"agent"}}, {}]),
        st.sampled_from([{}, SSE]),
    )
    def generated(case, ids, accept):
        case.path_parameters = (case.path_parameters or {}) | ids
        check(case, accept)

    with requests.Session() as session:
        session.trust_env = False
        await asyncio.to_thread(check, operation.Case(**sound), {})
        await asyncio.to_thread(generated)
    assert statuses.keys() - {401, 403, 404}, statuses
