"""An operator's work over HTTP."""

import secrets
from datetime import UTC, datetime

import pytest

from tests.helpers.http_api import bearer, for_staff, new_key, new_path, problem
from tests.helpers.voucher_bank import lands_after_all


class Tenant:
    """A new one, so that its lists hold one test's records."""

    def __init__(self, api):
        name = secrets.token_hex(4)
        self.api, self.user, self.staff = api, bearer("u1", name), bearer("s1", name, operator=True)

    async def say(self, path, text):
        return (await self.api.say(path, text, self.user)).json()

    async def get(self, url, **params):
        return (await self.api.http.get(f"/v1/operator/{url}", params=params, headers=self.staff)).json()

    async def post(self, url, headers=None, **body):
        return await self.api.http.post(url, json=body, headers=self.staff | (headers or {}))


@pytest.fixture
def tenant(api):
    return Tenant(api)


async def test_only_an_operator_learns_where_temporal_is(api):
    user = {
        "tenant": "acme",
        "user": "u1",
        "roles": [],
        "operator": False,
        "agents": ["support"],
        "temporal_ui": None,
    }
    assert (await api.http.get("/v1/me")).json() == user
    assert (await api.http.get("/v1/me", headers=bearer(operator=True))).json() == user | {
        "roles": ["operator"],
        "operator": True,
        "temporal_ui": "http://temporal-ui:8080/namespaces/default",
    }


async def test_taking_a_conversation_over_and_giving_it_back(api, tenant):
    path, key = new_path(), new_key()
    staff = for_staff(path)
    assert problem(await tenant.post(f"{staff}/handoff", text="Mine.")) == (404, "unknown_conversation")
    await tenant.say(path, "Hello")
    await tenant.say(new_path(), "Hello")
    assert problem(await tenant.post(f"{staff}/replies", text="Too soon.")) == (422, "invalid_message")
    assert (await tenant.post(f"{staff}/handoff", text="Suspicious.")).json()["detail"] == "Suspicious."
    [waiting] = (await tenant.get("conversations", handed_off=True))["items"]
    assert new_path(waiting["conversation_id"]) == path
    assert (await tenant.say(path, "Anybody?"))["reason"] == "waiting_for_staff"
    for _ in range(2):
        await tenant.post(f"{staff}/replies", key, text="Here.")
    await tenant.post(f"{staff}/handback", text="All is well.")
    assert (await tenant.say(path, "Thanks"))["status"] == "answered"

    read = await api.http.get(path, headers=tenant.user)
    replies = [it for turn in read.json()["turns"] for it in turn["entries"] if it["kind"] == "reply"]
    assert [(it["author"], it["text"]) for it in replies] == [("s1", "Here.")]
    assert "Suspicious" not in read.text and "All is well" not in read.text
    assert (await tenant.get("conversations", handed_off=True))["items"] == []
    assert (await tenant.get("conversations", user="u2"))["items"] == []


async def test_a_handback_needs_no_note(tenant):
    await tenant.say(path := new_path(), "Hello")
    await tenant.post(f"{for_staff(path)}/handoff", text="Mine.")
    assert (await tenant.post(f"{for_staff(path)}/handback")).json()["reason"] == "hand_back"


async def test_resolving_an_unknown_write(service, tenant):
    path = new_path()
    await tenant.say(path, f"note {service.order()}")
    await tenant.say(path, f"wire {service.order()}")
    [unknown] = (await tenant.get("writes"))["items"]
    url = f"/v1/operator/writes/{unknown['key']}/resolution"
    for bad in ({"reason": " "}, {"succeeded": "true"}, {"succeeded": False, "receipt": 1}, {"by": "s2"}):
        refused = await tenant.post(url, **{"succeeded": True, "reason": "Seen."} | bad)
        assert problem(refused) == (422, "invalid_request")
    resolved = (await tenant.post(url, succeeded=True, reason="Seen.", receipt={"id": "w1"})).json()
    assert (resolved["state"], resolved["receipt"]) == ("succeeded", {"id": "w1"})
    verdict = {"succeeded": True, "reason": "Seen.", "receipt": {"id": "w1"}}
    assert (await tenant.post(url, **verdict)).json() == resolved
    for other in ({"succeeded": False, "receipt": None}, {"reason": "Heard."}, {"receipt": {"id": "w2"}}):
        assert problem(await tenant.post(url, **verdict | other)) == (409, "ledger_error")
    assert (await tenant.get("writes"))["items"] == []
    assert len((await tenant.get("writes", state=["succeeded", "failed"]))["items"]) == 2
    for bound in ("since", "until"):
        [write] = (await tenant.get("writes", state="succeeded", **{bound: unknown["claimed_at"]}))["items"]
        assert (write["key"] == unknown["key"]) == (bound == "since")
    assert (await tenant.get(f"writes/{unknown['key']}"))["history"][-1]["detail"]["by"] == "s1"


async def test_the_audit_in_pages_and_the_metrics(service, tenant):
    began, conversation_id = datetime.now(UTC).isoformat(), secrets.token_hex(6)
    path = new_path(conversation_id)
    await tenant.say(new_path(), "Hello")
    turn = await tenant.say(path, f"note {service.order()}")
    labels = await tenant.post(
        f"{for_staff(path)}/messages/{turn['message_id']}/feedback", tools=["add_note"]
    )
    assert labels.json()["tools"] == ["add_note"]

    as_typed = {"since": began.replace("+", " ")}
    for filters in ({}, as_typed, {"agent": "support", "conversation_id": conversation_id}):
        whole, paged, cursor = await tenant.get("audit", **filters), [], {}
        while cursor != {"cursor": None}:
            page = await tenant.get("audit", limit=2, **filters, **cursor)
            assert page["items"]
            paged, cursor = paged + page["items"], {"cursor": page["next"]}
        assert whole == {"items": paged, "next": None} and len(paged) > 4
    assert [it["event"] for it in (await tenant.get("audit", event="turn"))["items"]] == ["turn", "turn"]
    assert (await tenant.get("audit", until=began))["items"] == []

    [figures] = (await tenant.get("metrics"))["agents"]
    assert (figures["turns"], figures["selection"]["value"]) == (2, 1)
    assert (await tenant.get("metrics", until=began))["agents"] == []


@pytest.mark.parametrize("url", ["audit", "metrics"])
async def test_a_bad_period_or_agent_is_refused(tenant, url):
    for bad in (
        {"since": "2027-01-01T00:00:00"},
        {"since": "20270101"},
        {"until": "0001-01-01T00:00:00+14:00"},
        {"since": "2027-01-02T00:00:00Z", "until": "2027-01-01T00:00:00Z"},
    ):
        assert (await tenant.get(url, **bad))["status"] == 422
    assert (await tenant.get(url, agent="backoffice"))["code"] == "unknown_agent"


async def test_an_acknowledgement_needs_an_incident_and_can_be_repeated(service, tenant):
    await tenant.say(new_path(), f"wire {service.order()}")
    [unknown] = (await tenant.get("writes"))["items"]
    url = f"/v1/operator/writes/{unknown['key']}/acknowledgement"
    assert problem(await tenant.post(url, reason="Seen.")) == (409, "ledger_error")
    await lands_after_all(service.surecall, unknown["key"])
    assert [it["incidents"] for it in (await tenant.get("writes"))["items"]] == [["succeeded_after_failure"]]
    first, again = [(await tenant.post(url, reason="Reversed.")).json() for _ in range(2)]
    assert (first, first["incidents"], (await tenant.get("writes"))["items"]) == (again, [], [])
