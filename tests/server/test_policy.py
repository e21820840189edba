"""Approvals, controls, limits and settlements over HTTP."""

import pytest

from tests.activities.calls.treasury import Bank, Treasury
from tests.helpers.http_api import bearer, new_key, problem, serving


@pytest.fixture(scope="module")
async def served(open_surecall):
    bank = Bank()
    async with (
        open_surecall() as surecall,
        surecall.worker(bank.agent()),
        serving(surecall, "treasury") as api,
    ):
        yield surecall, bank, api


class Office(Treasury):
    async def send(self, who, path, headers=None, **body):
        token = bearer(who.user, who.tenant, roles=who.roles) | (headers or {})
        return await self.api.http.post(f"/v1/{path}", json=body, headers=token)

    async def get(self, who, path, **params):
        token = bearer(who.user, who.tenant, roles=who.roles)
        return (await self.api.http.get(f"/v1/{path}", params=params, headers=token)).json()


@pytest.fixture
def t(served):
    office = Office(*served[:2])
    office.api, office.ops = served[2], office.person("ops1", "operator")
    return office


def refusal(response):
    status, code = problem(response)
    assert code == "approval_refused"
    return status, response.json()["reason"]


async def test_staff_edit_a_request_and_its_user_approves_the_new_plan(t):
    await t.request()
    [request] = (await t.get(t.ann, "approvals"))["items"]
    assert (request["may_decide"], request["editable"]) == (True, {"amount": 900})
    assert (await t.get(t.ops, "approvals"))["items"] == []
    first, key = f"approvals/{request['id']}", new_key()
    for who, path, body, expected in [
        (t.person("u1", "manager"), "decision", {"approve": True}, (403, "own_request")),
        (t.ann, "withdrawal", {}, (403, "not_requester")),
        (t.ann, "decision", {"approve": False}, (422, "reason_needed")),
        (t.ann, "decision", {"approve": True, "edit": {"order": "x"}}, (422, "forbidden_edit")),
        (t.ann, "decision", {"approve": True, "edit": {"amount": "many"}}, (422, "bad_edit")),
    ]:
        assert refusal(await t.send(who, f"{first}/{path}", **body)) == expected
    for _ in range(2):
        edited = (await t.send(t.ann, f"{first}/decision", key, approve=True, edit={"amount": 600})).json()
        assert (edited["role"], edited["plan"]["amount"]) == (None, "600")
    assert refusal(await t.send(t.user, f"{first}/decision", approve=True)) == (409, "request_changed")

    decision = f"approvals/{(await t.get(t.user, first))['id']}/decision"
    assert refusal(await t.send(t.bob, decision, approve=True)) == (403, "waits_for_user")
    own = (await t.send(t.user, decision, approve=True)).json()
    assert (own["role"], own["approved_by"], own["editable"]) == ("manager", [], {})
    assert refusal(await t.send(t.ann, decision, approve=True)) == (409, "already_counted")
    assert (await t.send(t.bob, decision, approve=True)).json()["write"]["state"] == "succeeded"
    assert refusal(await t.send(t.user, f"{first}/withdrawal")) == (409, "already_approved")
    assert t.paid == [600]
    [usage] = (await t.get(t.ops, "operator/limits", name="refunds"))["items"]
    assert (usage["subject"], usage["used"], usage["maximum"]) == ("u1", "600", "2000")


async def test_an_operator_controls_their_own_tenant_alone(t):
    paused = (await t.send(t.ops, "operator/controls/pause", tool="tip", reason="Fraud.")).json()
    assert [(it["mode"], it["tenant"], it["by"]) for it in paused["items"]] == [("pause", t.tenant, "ops1")]
    assert "refund" in paused["tools"]
    await t.ask("tip", amount=1)
    assert t.error()["code"] == "PAUSED"
    assert problem(await t.send(t.ops, "operator/controls/pause", tool="tpi", reason="A typo."))[0] == 409
    assert problem(await t.send(t.ops, "operator/controls/pause", tenant=None, reason="All."))[0] == 422
    assert (await t.send(t.ops, "operator/controls/resume", tool="tip", reason="Over.")).json()["items"] == []

    everywhere = t.operator | {"tenant": None}
    await t.controls.shadow("credit", **everywhere)
    assert problem(await t.send(t.ops, "operator/controls/resume", tool="credit", reason="Mine."))[0] == 409
    assert [it["tenant"] for it in (await t.get(t.ops, "operator/controls"))["items"]] == [None]
    await t.controls.resume("credit", **everywhere)


async def test_a_word_is_kept_until_its_write_comes_and_a_return_reverses_it(t):
    said = {"reference": f"po-{t.order}", "succeeded": True, "result": {"payment": "p1"}}
    early = await t.send(t.ops, "operator/settlements", **said)
    assert (early.status_code, early.json()) == (202, {"status": "kept"})
    [write] = (await t.ask("pay_out")).writes
    await t.reaches(write.key, "succeeded")
    for bad in ({"succeeded": False}, {"at": "2027-01-02T00:00"}, {"at": 5}):
        assert problem(await t.send(t.ops, "operator/settlements", **said | bad)) == (422, "invalid_request")
    returned = await t.send(t.ops, "operator/settlements", reference=write.key, succeeded=False)
    assert (returned.json()["state"], returned.json()["settled_by"]) == ("reversed", "ops1")
