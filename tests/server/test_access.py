"""Every route of the OpenAPI document, with each kind of caller who must not get through."""

import secrets

import pytest

from surecall.server import create_app
from surecall.settings import Settings
from tests.helpers.http_api import SECRET, SSE, bearer, for_staff, new_key, problem, serving
from tests.helpers.voucher_bank import lands_after_all

PROBES = {"get_health", "get_readiness"}
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, operation)
    for path, methods in create_app("support", settings=Settings(jwt_secret=SECRET))
    .openapi()["paths"]
    .items()
    for method, operation in methods.items()
    if operation["operationId"] not in PROBES
}
# For each route with a body, one that it accepts. It is given the scene's IDs.
BODIES = {
    "send_message": lambda ids: {"text": "Hello"},
    "receive_text": lambda ids: {"text": "yes"},
    "run_ag_ui": lambda ids: {
        "threadId": ids["conversation_id"],
        "runId": "r1",
        "messages": [{"id": secrets.token_hex(6), "role": "user", "content": "Hello"}],
    },
    "run_job": lambda ids: {"text": "Hello"},
    "import_history": lambda ids: {"messages": [{"role": "user", "text": "Hello"}]},
    "decide": lambda ids: {"approve": True},
    "parse_markdown": lambda ids: {"texts": ["**Hello**"]},
    "give_feedback": lambda ids: {"right": True},
    "give_staff_feedback": lambda ids: {"right": True},
    "hand_off": lambda ids: {"text": "Mine."},
    "reply": lambda ids: {"text": "Hello"},
    "hand_back": lambda ids: {"text": "Yours."},
    "acknowledge_incident": lambda ids: {"reason": "The second payment is reversed."},
    "resolve_write": lambda ids: {"succeeded": False, "reason": "The bank has no such payment."},
    "decide_approval": lambda ids: {"approve": False},
    "settle_write": lambda ids: {"reference": ids["key"], "succeeded": True},
    **dict.fromkeys(
        ("pause_writes", "shadow_writes"),
        lambda ids: {"tool": "next", "undeployed": True, "reason": "A drill."},
    ),
    "resume_writes": lambda ids: {"tool": "next", "mode": "pause", "reason": "It is over."},
}
NEED_A_NEW_ID = ("run_job", "import_history")
each_route = pytest.mark.parametrize("name", OPERATIONS)


def is_for_operators(name):
    return OPERATIONS[name][1].startswith("/v1/operator/")


def names_something(name):
    return "{" in OPERATIONS[name][1]


def starts_a_conversation(name):
    """Such a route cannot answer for a missing conversation as it does for another user's."""
    return name in ("send_message", "receive_text", *NEED_A_NEW_ID) or OPERATIONS[name][1].endswith("/ag-ui")


async def ask(api, name, ids, headers):
    """A stream that opens is left unread."""
    method, path, operation = OPERATIONS[name]
    body = BODIES[name](ids) if "requestBody" in operation else None
    query = {"text": ids["conversation_id"]} if name == "search" else None
    request = api.http.build_request(
        method,
        path.format(**ids | {"run_id": ids["conversation_id"]}),
        params=query,
        json=body,
        headers=new_key() | headers,
    )
    if "Authorization" not in headers:
        del request.headers["Authorization"]
    response = await api.http.send(request, stream=True)
    if not response.headers["Content-Type"].startswith("text/event-stream"):
        await response.aread()
    await response.aclose()
    assert str(response.status_code) in operation["responses"]
    return response


@pytest.fixture(scope="module")
async def scene(service):
    """Whatever the tests try, it must end as it began."""

    async def state():
        urls = (for_staff(scene.path), f"/v1/operator/writes/{scene.ids['key']}")
        return [(await service.api.http.get(url, headers=bearer("s1", operator=True))).json() for url in urls]

    scene = await service.scene()
    before = await state()
    yield scene
    assert (await state(), service.paid(scene.order)) == (before, [])


@each_route
async def test_without_a_valid_token(api, scene, name):
    assert OPERATIONS[name][2]["security"] == [{"bearer": []}]
    signed = bearer(operator=True)["Authorization"]
    for headers, code in [
        ({}, "unauthenticated"),
        ({"Authorization": "Basic dTE6cHc="}, "unauthenticated"),
        (bearer(operator=True, seconds=-1), "token_expired"),
        ({"Authorization": f"{signed.rpartition('.')[0]}.{'A' * 43}"}, "invalid_token"),
    ]:
        response = await ask(api, name, scene.ids, headers)
        assert problem(response) == (401, code)
        assert response.headers["WWW-Authenticate"].startswith("Bearer")


@each_route
@pytest.mark.parametrize("accept", [{}, SSE], ids=["json", "sse"])
async def test_as_another_user(api, scene, name, accept):
    # On the users' routes an operator is a user like any other.
    headers = bearer("u2", operator=not is_for_operators(name)) | accept
    response = await ask(api, name, scene.ids, headers)
    if is_for_operators(name):
        assert problem(response) == (403, "not_an_operator")
    elif not names_something(name):
        assert response.status_code == 200
        assert scene.ids["conversation_id"] not in response.text
    else:
        assert problem(response) == (
            404,
            "unknown_approval" if "approval" in name else "unknown_conversation",
        )
        if not starts_a_conversation(name):
            missing = await ask(
                api,
                name,
                scene.ids | dict.fromkeys(("conversation_id", "approval_id"), secrets.token_hex(6)),
                headers,
            )
            assert (response.content, response.headers.keys()) == (missing.content, missing.headers.keys())


@each_route
async def test_as_an_operator_of_another_tenant_with_the_same_user_id(api, scene, name):
    tenant = secrets.token_hex(4)
    response = await ask(api, name, scene.ids, bearer("u1", tenant, operator=True, roles=("manager",)))
    if starts_a_conversation(name):
        assert response.status_code == 200
        own = (await api.http.get(scene.path, headers=bearer("u1", tenant))).json()
        assert own["conversation"]["tenant"] == tenant and scene.order not in str(own)
    elif names_something(name):
        assert problem(response) in [
            (404, "unknown_conversation"),
            (404, "unknown_write"),
            (404, "unknown_approval"),
        ]
    else:
        assert response.status_code == (202 if name == "settle_write" else 200)
        assert "acme" not in response.text and '"turns"' not in response.text


@pytest.fixture(scope="module")
async def hidden_scene(service):
    async with serving(service.surecall, "backoffice") as other:
        return await service.scene(other, "backoffice")


@each_route
async def test_an_agent_that_is_not_served_is_out_of_reach(api, hidden_scene, name):
    response = await ask(api, name, hidden_scene.ids, bearer(operator=True))
    if names_something(name):
        assert problem(response) in [
            (404, "unknown_agent"),
            (404, "unknown_write"),
            (404, "unknown_approval"),
        ]
    else:
        assert response.status_code == (202 if name == "settle_write" else 200)
        assert "backoffice" not in response.text


async def test_the_same_requests_succeed_for_those_who_may_make_them(service, api):
    ids = (await service.scene()).ids
    first = ["decide", "hand_off", "reply", "hand_back", "resolve_write"]
    for name in [*first, *(name for name in OPERATIONS if name not in first)]:
        if name == "acknowledge_incident":
            await lands_after_all(service.surecall, ids["key"])
        headers = bearer("s1", operator=True) if is_for_operators(name) else bearer()
        new = {"conversation_id": secrets.token_hex(6)} if name in NEED_A_NEW_ID else {}
        assert (await ask(api, name, ids | new, headers)).status_code == 200, name
