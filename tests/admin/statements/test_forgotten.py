"""Recording what a restored ledger has forgotten. tests/manual/test_operations.py restores a real one."""

from datetime import timedelta
from decimal import Decimal

import pytest

from surecall import Agent, Limit, anyone
from surecall.errors import InvalidMessage
from surecall.rules.idempotency import idempotency_key
from surecall.store import repeats, tables
from tests.admin.statements.test_comparing import PERIOD, add, books, key, row, statement_of

__all__ = ["books"]

LIMITS = [
    Limit(100, of="amount", per="tenant", within=timedelta(days=1), name="tenant's"),
    Limit(100, of="amount", name="user's"),
    Limit(100, of="fee", per="tenant", name="fees"),
    Limit(9, per="conversation", name="conversation's"),
]
agent = Agent("support", instructions="Pay.", authorize=anyone)


@agent.write(limits=LIMITS)
def pay(amount: Decimal, fee: Decimal) -> None:
    """Pay a supplier."""


RESTORED = PERIOD | {"settle_by": "ops1", "restored": [agent]}


async def test_each_forgotten_payment_is_recorded_once_and_what_is_uncounted_is_named(books, tmp_path):
    tx, records = books
    add(tx, "unsent", "not_applied", blocks=None)
    add(tx, "theirs", tenant="globex")
    add(tx, "kept")
    rows = [
        row("lost"),
        row("lost"),
        row("unsent"),
        row("theirs"),
        row("kept"),
        row(None, "fee"),
        row("no", status="failed"),
    ]
    statement = statement_of(tmp_path, *rows)

    def totals():
        return {it.name: Decimal(tx.open(it.used)) for it in tx.execute(tables.limit_totals.select())}

    found = await records.compare(statement, **RESTORED)
    kinds = ["recorded", "repeated", "settled", "only_provider", "only_provider"]
    assert [it.kind for it in found.differences] == kinds
    assert found.uncounted_limits == ["conversation's", "fees", "user's"]
    assert totals() == {"tenant's": 10}
    assert [(await records.write(key(it), tenant="acme")).state for it in ("lost", "unsent")] == [
        "succeeded"
    ] * 2
    audit = [it async for it in records.audit(tenant="acme")]
    assert [it.detail["reason"] for it in audit if it.ledger_key == key("lost")] == [
        "Line 2 of the statement january.csv."
    ]

    assert "recorded" not in (await records.compare(statement, **RESTORED)).counts
    assert totals() == {"tenant's": 10}


@pytest.mark.parametrize("generation", [0, 2])
async def test_a_business_key_is_used_up_until_its_forgotten_payment_comes_back(books, tmp_path, generation):
    tx, records = books
    paid = idempotency_key("invoice", generation)
    await records.compare(statement_of(tmp_path, f"{paid},,10,USD,paid"), **RESTORED)
    assert repeats.place_of(tx, ["invoice"], is_business_key=True) == ("invoice", generation)
    await records.settle(paid, tenant="acme", succeeded=False)
    assert repeats.place_of(tx, ["invoice"], is_business_key=True) == ("invoice", generation + 1)


async def test_recording_needs_a_tenant_an_operator_keys_and_the_apps_tools(books, tmp_path):
    _, records = books
    for declared, given, words in [
        ({}, {"tenant": None}, "--tenant"),
        ({}, {"settle_by": None}, "--by"),
        ({"key_column": None}, {}, "--key-column"),
        ({"tools": ["refund"]}, {}, "no tool 'refund'"),
    ]:
        with pytest.raises(InvalidMessage, match=words):
            await records.compare(statement_of(tmp_path, row("lost"), **declared), **RESTORED | given)
