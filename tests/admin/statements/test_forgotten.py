"""Recording what a restored ledger has forgotten. tests/manual/test_operations.py restores a real one."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from surecall import Agent, Limit, Statement, anyone
from surecall.errors import InvalidMessage
from surecall.rules.idempotency import idempotency_key
from surecall.store import calls, controls, ledger, repeats, tables
from tests.activities.calls.treasury import DAY, Bank, Treasury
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


@pytest.mark.parametrize("generation", [0, 2, 20])
async def test_a_business_key_is_used_up_until_its_forgotten_payment_comes_back(books, tmp_path, generation):
    tx, records = books
    paid = idempotency_key("invoice", generation)
    await records.compare(statement_of(tmp_path, f"{paid},,10,USD,paid"), **RESTORED)
    assert repeats.place_of(tx, ["invoice"]) == ("invoice", generation)
    await records.settle(paid, tenant="acme", succeeded=False)
    assert repeats.place_of(tx, ["invoice"]) == ("invoice", generation + 1)


async def test_recording_needs_a_tenant_an_operator_keys_and_the_apps_tools(books, tmp_path):
    _, records = books
    for declared, given, words in [
        ({}, {"tenant": None}, "--tenant"),
        ({}, {"settle_by": None}, "--by"),
        ({"key_column": None}, {}, "--key-column"),
        ({"tools": ["refund"]}, {}, "no tool 'refund'"),
        ({"paid_statuses": ["payed"]}, {}, "--paid-status"),
    ]:
        with pytest.raises(InvalidMessage, match=words):
            await records.compare(statement_of(tmp_path, row("lost"), **declared), **RESTORED | given)


async def test_failures_that_the_ledger_has_do_not_shorten_its_look_for_a_payment(books, tmp_path):
    tx, records = books
    for generation in range(3):
        add(tx, name := f"try {generation}", "failed", blocks=None)
        failure = tables.ledger.update().where(tables.ledger.c.key == key(name))
        tx.execute(failure, {"intent": "invoice", "generation": generation})
    await records.compare(
        statement_of(tmp_path, f"{idempotency_key('invoice', 23)},,10,USD,paid"), **RESTORED
    )
    assert repeats.place_of(tx, ["invoice"]) == ("invoice", 23)


async def record(t, agent, tmp_path, tool, *rows, **declared):
    (file := tmp_path / "today.csv").write_text("\n".join(["key,amount,user,chat", *rows]))
    columns = {"key_column": "key", "amount_column": "amount", "user_column": "user"} | declared
    statement = Statement(file=file, tools=[tool], amount_fields=["plan.amount"], all_paid=True, **columns)
    period = {"since": datetime.now(UTC) - DAY, "until": datetime.now(UTC) + DAY}
    return await t.records.compare(statement, tenant=t.tenant, settle_by="ops1", restored=[agent], **period)


async def test_a_limit_per_conversation_is_counted_again(surecall, tmp_path):
    t, tipping = Treasury(surecall, Bank()), Agent("treasury", instructions="Tip.", authorize=anyone)

    @tipping.write(limits=[Limit(1, per="conversation")])
    def tip(order: str) -> None:
        """Tip the courier."""
        t.bank.pay(order, 1)

    chat = t.chat()
    paid = f"{key('lost')},1,u1,{chat.address.conversation_id}"
    assert (await record(t, tipping, tmp_path, "tip", paid, conversation_column="chat")).agrees
    async with surecall.worker(tipping):
        await t.ask("tip", chat)
        assert (t.error()["code"], t.paid) == ("LIMIT_EXCEEDED", [])
        await t.ask("tip")
    assert t.paid == [1]


async def test_what_was_open_at_the_backup_is_not_paid_after_its_repeat_was(surecall, tmp_path):
    """Each has failed since the backup, and has then been asked for again and paid under its next key."""
    t = Treasury(surecall, Bank())
    treasury, chat, unsent = t.bank.agent(), t.chat(), t.chat()
    async with surecall.worker(treasury):
        request = await t.request(tool="prepare_refund_once")
        (card,) = (await t.ask("prepare_refund", chat, order="B", amount=30)).confirmations
        (spared,) = (await t.ask("prepare_refund", unsent, order="C", amount=40)).confirmations
        t.bank.unreachable.add("D")
        (never_left,) = (await t.ask("prepare_refund_once", order="D", amount=10)).writes
        with surecall.database.connect() as tx:
            waiting = tx.execute(tables.calls.select().where(tables.calls.c.outcome.is_(None))).all()
            proposals = [calls.get(tx, it.conversation, it.seq, it.position).proposal for it in waiting]
            proposals = [it for it in proposals if it.arguments["order"] == "B"]
            proposals += [ledger.peek(tx, it.key).request.proposal for it in (request.write, never_left)]
        rows = [f"{idempotency_key(it.intent, 1)},10,u1," for it in proposals]
        assert (await record(t, treasury, tmp_path, "prepare_refund_once", *rows)).counts == {"recorded": 3}

        assert [(await t.write(it.key)).state for it in proposals] == ["failed"] * 3
        assert (await t.approvals.list(principal=t.ann)).items == []
        await chat.confirm(card.id)
        await unsent.confirm(spared.id)
        assert (t.bank.paid["B"], t.bank.paid["C"]) == ([], [40])

        # Once the payment has come back, the user can have it anew.
        t.bank.unreachable.clear()
        await t.records.settle(idempotency_key(proposals[-1].intent, 1), tenant=t.tenant, succeeded=False)
        await t.ask("prepare_refund_once", order="D", amount=10)
        assert t.bank.paid["D"] == [10]


@pytest.mark.parametrize("name", ["payy", "refund"])
async def test_a_misspelt_tool_is_refused_and_not_taken_for_agreement(books, tmp_path, name):
    tx, records = books
    add(tx, "kept", tool="prepare_refund")
    controls.note_served(tx, ["prepare_refund", "unused"])
    assert (await records.compare(statement_of(tmp_path, tools=["unused"]), **PERIOD)).agrees
    with pytest.raises(InvalidMessage, match=f"named '{name}'"):
        await records.compare(statement_of(tmp_path, tools=[name]), **PERIOD)
