"""Approvals, controls, limits and settlements from the command line."""

import json

from tests.activities.calls.treasury import Bank, Treasury
from tests.helpers.commands import CommandLine


async def test_a_request_is_edited_and_approved_and_a_payout_is_settled(
    surecall, temporal_server, monkeypatch, capsys
):
    cli, t = CommandLine(monkeypatch, capsys, surecall.settings.database_url), Treasury(surecall, Bank())
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    tenant, chat = ("--tenant", t.tenant), t.chat()
    user, ann, bob = ((*tenant, "--user", it, "--role", "manager") for it in ("u1", "m1", "m2"))
    async with surecall.worker(t.bank.agent()):
        first = await t.request(chat=chat)
        assert "asked by u1  waits for 2 of role manager" in (await cli("approvals", "list", *ann)).out
        own = await cli("approvals", "approve", first.id, *user, "--json")
        assert (own.status, json.loads(own.out)["error"]["reason"]) == (1, "own_request")
        for bad in ("amount", "amount=0.12345678901234567891"):
            assert "needs a value" in (await cli("approvals", "approve", first.id, *ann, "--edit", bad)).err
        edited = await cli("approvals", "approve", first.id, *ann, "--edit", "amount=600.5")
        id = edited.out.split()[0]
        assert (
            "waits for the user" in edited.out and id in (await cli("approvals", "show", first.id, *bob)).out
        )
        await cli("approvals", "approve", id, *user)
        assert "succeeded" in (await cli("approvals", "approve", id, *bob)).out

        denied = await cli("approvals", "deny", (await t.request(700)).id, *ann, "--reason", "Too late.")
        assert "APPROVAL_DENIED" in denied.out and "Too late." in denied.out
        assert "withdrawn" in (await cli("approvals", "withdraw", (await t.request(800)).id, *user[:4])).out

        await t.ask("pay_out", order="P")
        assert "reference po-P, due by" in (await cli("ledger", "list", "--state", "pending")).out
        assert "prepare_NAME" in (await cli("ledger", "list", "--tool", "refund")).err
        assert "No write needs" in (await cli("ledger", "list", "--tool", "prepare_refund")).out
        assert "kept" in (await cli("ledger", "settle", "po-Q", *tenant, "--failed")).out
        paid = await cli("ledger", "settle", "po-P", *tenant, "--succeeded", "--result", '{"payment": "p"}')
        assert "now succeeded" in paid.out
        assert "now reversed" in (await cli("ledger", "settle", "po-P", *tenant, "--failed")).out
    assert t.paid == [600.5]
    shown = (await cli("ledger", "show", first.write.key)).out
    assert "approved_by  m1, u1, m2" in shown and 'edited, by m1\n  {"amount": 600.5}, where' in shown
    assert f"{t.tenant}  refunds  u1  600.5 of 2000 in 1 day\n" in (await cli("limits", *tenant)).out
    assert (await cli("limits", *tenant, "--subject", "u2")).out == "No total matches.\n"
    timeline = (await cli("show", "treasury", chat.address.conversation_id, *tenant)).out
    assert 'edited by m1 as manager {"amount": 600.5}' in timeline and "now succeeded" in timeline

    why = ("--by", "ops1", "--reason", "A drill.")
    assert "exactly one" in (await cli("pause", "refund", *why)).err
    assert "Invalid tenant" in (await cli("pause", "--tenant", "", *why)).err
    await cli("pause", "refund", *tenant, *why)
    await cli("shadow", "--all-tenants", *why)
    assert "pause   refund" in (await cli("controls")).out
    assert "shadow  all tools  all tenants" in (await cli("resume", "refund", *tenant, *why)).out
    assert (await cli("resume", "--all-tenants", *why)).out == "No pause or shadow is on.\n"
