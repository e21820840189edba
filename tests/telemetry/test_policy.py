"""Approvals, limits, controls and pending writes in the metrics, the logs, the report and the audit."""

import csv
import io
import logging

from prometheus_client import CollectorRegistry

from surecall.admin import export
from surecall.journal.audit import Selection
from surecall.request_scope import SCOPE
from surecall.telemetry.metrics import Metrics
from surecall.telemetry.scraping import Shared
from tests.activities.calls.treasury import Bank, Treasury


async def test_each_is_counted_and_none_as_a_failure_of_its_tool(surecall, monkeypatch, caplog):
    t, registry, scopes = Treasury(surecall, Bank()), CollectorRegistry(), []
    agent, pay = t.bank.agent(), t.bank.pay
    shared, metrics = Shared([agent], registry), Metrics([agent], registry)
    monkeypatch.setattr(t.bank, "pay", lambda *given: scopes.append(SCOPE.get()) or pay(*given))
    monkeypatch.setattr("surecall.telemetry.observing.spans.note_calls_not_run", metrics.count)
    caplog.set_level(logging.INFO, "surecall.events")

    async def values(*names):
        await surecall.database.read(shared.refresh)
        return [registry.get_sample_value(f"surecall_{it}", {"agent": "treasury"}) for it in names]

    async with surecall.worker(agent, log_format="json"):
        chat = t.chat()
        request = await t.request(chat=chat)
        await t.ask("pay_out", order="P", blocks=False)
        await t.ask("tip", amount=11)
        await t.ask("tip")
        assert await values("waiting_approvals", "pending_writes", "unknown_writes") == [1, 1, 0]
        assert all(await values("waiting_approval_age_seconds", "pending_write_age_seconds"))
        await t.approve(request, t.ann, t.bob)
        for succeeded in (True, False, False):
            await t.records.settle("po-P", tenant=t.tenant, succeeded=succeeded)
        await t.controls.shadow(**t.operator)
        await t.controls.pause("refund", **t.operator | {"tenant": None})
        await t.controls.pause("tip", **t.operator | {"tenant": "other"})
        await t.ask("tip", amount=1)
    assert await values("waiting_approvals", "pending_writes", "reversals_total") == [0, 0, 1]
    assert (scopes[-1].workflow_id, scopes[-1].tool) == (chat.workflow_id, "prepare_refund")

    def value(name, **labels):
        return registry.get_sample_value(f"surecall_{name}", labels)

    assert [value("controls", mode=it) for it in ("pause", "shadow")] == [2, 1]
    assert value("limit_refusals_total", agent="treasury", tool="tip") == 1
    assert value("approval_changes_total", agent="treasury", tool="prepare_refund", change="approved") == 2
    assert {vars(it).get("role") for it in caplog.records} == {None, "manager"}
    assert "tip amount per tenant in 1d <= 10" in {vars(it).get("limit") for it in caplog.records}

    [figures] = (await t.records.report(tenant=t.tenant)).agents
    assert (figures.calls, figures.succeeded.count, figures.succeeded.of) == (5, 1, 1)

    served, seen, cursor = Selection(t.tenant, events=("control",), agents=("treasury",)), [], None
    while cursor or not seen:
        page = await t.records.audit_page(served, cursor=cursor, limit=1)
        seen, cursor = seen + page.items, page.next
    assert [(it.outcome, it.tenant) for it in seen] == [("shadow", t.tenant), ("pause", "")]
    lines = [it async for it in export.encoded(t.records.audit(tenant=t.tenant, events=["approval"]), "csv")]
    rows = csv.DictReader(io.StringIO(b"".join(lines).decode()))
    assert [(it["user"], it["by"], it["card"]) for it in rows] == [
        ("u1", by, "Refund 900?") for by in ("", "m1", "m2")
    ]
