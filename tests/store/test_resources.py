"""The queries by which a write looks at its resources."""

import re
from dataclasses import replace
from datetime import timedelta

import sqlalchemy as sa

from surecall.api.messages import Address, Principal
from surecall.store import ledger, repeats, step_findings, tables
from surecall.store.sealed import Proposal, StoredPlan, WriteRequest
from tests.helpers.database import START, migrated, on_each_database


def earlier(number):
    at, name = START - timedelta(minutes=number), f"w{number}"
    names = dict.fromkeys(("key", "intent", "resource_lock", "arguments_digest"), name)
    times = dict.fromkeys(("claimed_at", "updated_at", "lease_until"), at)
    same = {"tenant": "acme", "agent": "bank", "tool": "move", "state": "succeeded"}
    return names | times | same | {"generation": 0, "fence": 1, "doubted": False}


@on_each_database
def test_no_query_of_a_claim_scans_the_ledger(database_url):
    proposal = Proposal(
        address=Address(agent="bank", tenant="acme", conversation_id="c"),
        principal=Principal(tenant="acme", user="u1"),
        message_id="m",
        call_id="c",
        tool="move",
        intent="i",
        resource="a",
        more_resources=("b",),
    )
    plan, asked = StoredPlan(stored={}, digest="", shown={}, summary="Move?"), []
    rows = [earlier(number) for number in range(5_000)]
    further = [
        {"key": it["key"], "resource_lock": f"r{it['key']}", "claimed_at": it["claimed_at"]} for it in rows
    ]
    with migrated(database_url) as database, database.transaction() as tx:
        tx.insert(tables.ledger, rows)
        tx.insert(tables.ledger_resources, further)
        tx.connection.exec_driver_sql("SELECT 1" if tx.is_sqlite else "ANALYZE")
        sa.event.listen(tx.connection, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
        ledger.survey(tx, proposal)
        repeats.last_done(tx, proposal, plan, START)
        repeats.awaiting_approval(tx, proposal, plan)
        entry = ledger.claim(tx, "c", WriteRequest(proposal=proposal, origin="c", summary="Move"), "holder")
        ledger.peek_blockers(tx, proposal)
        repeats.is_resource_changed_since(tx, replace(entry, claimed_at=START - timedelta(days=1)), proposal)
        step_findings.steps_of(tx, entry.key)
        queries = [it for it in asked if "FROM surecall_ledger" in it[0]]
        assert len(queries) >= 10
        for sql, values in queries:
            explain = f"EXPLAIN {'QUERY PLAN' * tx.is_sqlite} {sql}"
            steps = str(tx.connection.exec_driver_sql(explain, values).all())
            assert not re.search("Seq Scan|SCAN surecall|ledger_by_(tenant|tool|time|state)", steps), sql[
                -300:
            ]
