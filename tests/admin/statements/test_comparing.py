"""On a real ledger, whose rows are written without a worker."""

import csv
from datetime import timedelta, timezone
from decimal import Decimal

import pytest

from surecall import Settings, Statement
from surecall.admin.statements import writes
from surecall.api.messages import Address, Principal
from surecall.client.records import Records
from surecall.errors import InvalidMessage
from surecall.rules.idempotency import idempotency_key
from surecall.rules.ledger import State
from surecall.rules.result import Result
from surecall.store import ledger, tables
from surecall.store.sealed import Acceptance, Proposal, Step, StoredPlan, WriteRequest, WriteResult
from surecall.tools.stored_json import tagged
from tests.helpers.commands import CommandLine
from tests.helpers.database import START, migrated, statements

KEYS = "k1:" + "A" * 43 + "="
DAY = timedelta(days=1)
EAST = timezone(timedelta(hours=8))
PERIOD = {"tenant": "acme", "since": START.astimezone(EAST), "until": START + 2 * DAY}
DECLARED = {
    "tools": ["pay"],
    "key_column": "key",
    "reference_column": "id",
    "reference_fields": ["result.id", "plan.invoice"],
    "amount_column": "amount",
    "amount_fields": ["plan.total", "plan.amount"],
    "currency_column": "currency",
    "currency_fields": ["plan.currency"],
    "status_column": "status",
    "paid_statuses": ["Paid"],
}


def key(name):
    return idempotency_key(name, 0)


def add(tx, name, state="succeeded", *, days=0, tenant="acme", tool="pay", invoice=None, **columns):
    """A write of 10 USD. If it has succeeded, its result's ID is its name."""
    address = Address(agent="support", tenant=tenant, conversation_id="c")
    user = Principal(tenant=tenant, user="u1")
    call = {"message_id": "m", "call_id": "c", "tool": tool, "intent": name, "resource": name}
    stored = tagged({"amount": Decimal("10.0"), "invoice": invoice})
    plan = StoredPlan(stored=stored, digest="", shown={"currency": "usd"}, summary="Pay?")
    proposal = Proposal(address=address, principal=user, **call)
    ledger.claim(tx, "c", WriteRequest(proposal=proposal, origin="c", summary="Pay", plan=plan), "holder")
    if state in ("succeeded", "undone") and not invoice:
        columns = {"result": tx.seal(WriteResult(result=Result(ok=True), raw={"id": name}))} | columns
    columns |= {"state": state, "claimed_at": START + days * DAY}
    tx.execute(tables.ledger.update().where(tables.ledger.c.key == key(name)), columns)


@pytest.fixture
async def books(database_url):
    settings = Settings(database_url=database_url, encryption_keys=KEYS)
    with migrated(database_url, settings.keyring()) as database, database.connect() as tx:
        async with Records(settings) as records:
            yield tx, records


def statement_of(tmp_path, *rows, **changes):
    (file := tmp_path / "january.csv").write_text("\n".join(["key,id,amount,currency,status", *rows]))
    return Statement(file=file, **DECLARED | changes)


def row(name=None, reference="", amount="10", currency="USD", status="paid"):
    return f"{key(name) if name else ''},{reference},{amount},{currency},{status}"


async def test_each_kind_of_difference_is_found_and_only_proof_settles(books, tmp_path, monkeypatch):
    monkeypatch.setattr(writes, "BATCH", 4)
    tx, records = books
    # A write's name, its state and options, its rows, and the kinds that are expected of it.
    cases = [
        ("by key", "succeeded", {}, [row("by key")], []),
        ("by reference", "succeeded", {}, [row(None, "by reference")], []),
        ("undone", "undone", {}, [row("undone")], []),
        ("old", "succeeded", {"days": -90}, [row("old")], []),
        ("recent", "succeeded", {"days": -3}, [row(None, "recent")], []),
        ("earlier", "succeeded", {"days": -3}, [], []),
        ("later", "succeeded", {"days": 2}, [], []),
        ("refused", "failed", {"invoice": "i0"}, [row("refused", status="failed", amount="n/a")], []),
        ("repeat", "succeeded", {"invoice": "i0"}, [row(None, "i0"), row(None, "i0", status="failed")], []),
        ("note", "succeeded", {"tool": "note"}, [], []),
        ("theirs", "succeeded", {"tenant": "globex"}, [row("theirs")], ["only_provider"]),
        ("forgotten", None, {}, [row("forgotten", "by key")], ["only_provider"]),
        ("short", "succeeded", {}, [row("short", amount="9.99")], ["amount_differs"]),
        ("euros", "succeeded", {}, [row("euros", currency="EUR")], ["amount_differs"]),
        ("twice", "succeeded", {}, [row("twice"), row(None, "twice")], ["repeated", "repeated"]),
        ("failed", "failed", {}, [row("failed")], ["state_differs"]),
        ("erased", "succeeded", {"request": None}, [row("erased")], ["unchecked"]),
        ("blank", "succeeded", {}, [row("blank", amount="")], ["unchecked"]),
        ("missing", "succeeded", {"days": 1}, [], ["only_ledger"]),
        ("landed", "unknown", {}, [row("landed", "p9")], ["proved"]),
        ("lapsed", "in_flight", {"lease_until": START}, [row("lapsed")], ["proved"]),
        ("running", "in_flight", {"lease_until": START + 9_999 * DAY}, [row("running")], ["state_differs"]),
        ("absent", "unknown", {}, [], ["only_ledger"]),
        ("declined", "unknown", {}, [row("declined", status="failed")], ["only_ledger"]),
        ("other sum", "unknown", {}, [row("other sum", amount="-10")], ["amount_differs"]),
        ("bounced", "unknown", {}, [row("bounced"), row("bounced", status="returned")], ["state_differs"]),
        ("back", "succeeded", {}, [row("back"), row("back", status="returned")], ["state_differs"]),
        ("only back", "succeeded", {}, [row("only back", status="returned")], ["state_differs"]),
        ("back late", "succeeded", {"days": -90}, [row("back late", status="returned")], ["state_differs"]),
        ("invoiced", "unknown", {"invoice": "i1"}, [row(None, "i1")], ["state_differs"]),
        ("one", "succeeded", {"invoice": "i2"}, [], []),
        ("another", "succeeded", {"invoice": "i2"}, [row(None, "i2")], []),
    ]
    for name, state, options, *_ in cases:
        if state:
            add(tx, name, state, **options)
    statement = statement_of(tmp_path, *(it for case in cases for it in case[3]))
    expected = [(key(name), kind) for name, *_, kinds in cases for kind in kinds] + [(None, "ambiguous")]

    async def unknown():
        return {it.key for it in (await records.writes(tenant=None, states=[State.UNKNOWN])).items}

    before, every = await unknown(), []
    found = await records.compare(statement, **PERIOD, each=every.append)
    assert sorted(((it.key, it.kind) for it in every), key=str) == sorted(expected, key=str)
    assert (found.differences, found.matched, found.rows, found.unpaid_rows) == (every, 7, 30, 7)
    assert await unknown() == before

    settled = await records.compare(statement, **PERIOD, settle_by="ops1")
    assert {it.key for it in settled.differences if it.kind == "settled"} == {key("landed"), key("lapsed")}
    assert await unknown() == before - {key("landed")}
    landed = await records.write(key("landed"), tenant="acme")
    assert (landed.state, landed.resolved_by) == ("succeeded", "ops1")
    assert (
        landed.history[-1].detail["reason"] == "Line 19 of the statement january.csv, with the reference p9."
    )
    assert (await records.compare(statement, **PERIOD, settle_by="ops1")).matched == 9


async def test_a_pending_write_is_known_by_its_providers_reference(books, tmp_path):
    tx, records = books
    states = {
        "a": "pending",
        "b": "pending",
        "c": "unknown",
        "d": "reversed",
        "e": "simulated",
        "f": "unknown",
    }
    for name, state in states.items():
        add(tx, name, state)
        accepted = Acceptance(reference=f"po_{name}", within=DAY, blocks=False, is_polled=False, since=START)
        entry = ledger.peek(tx, key(name))
        ledger.change(tx, entry, request=entry.request.model_copy(update={"accepted": accepted}))

    def meanwhile(_):
        ledger.change(tx, ledger.peek(tx, key("f")), state=State.PENDING)

    rows = [row(None, "po_b"), row(None, "po_c"), row(None, "po_d", status="returned"), row(None, "po_f")]
    statement = statement_of(tmp_path, *rows, key_column=None, reference_fields=[])
    found = await records.compare(statement, **PERIOD, settle_by="ops1", each=meanwhile)
    assert [(it.key, it.kind, it.state) for it in found.differences] == [
        (key("b"), "state_differs", "pending"),
        (key("c"), "settled", "unknown"),
        (key("f"), "state_differs", "pending"),
    ]
    assert [ledger.peek(tx, key(it)).state for it in "bcf"] == ["pending", "succeeded", "pending"]


async def test_a_bad_declaration_or_line_settles_nothing(books, tmp_path):
    tx, records = books
    add(tx, "paid")
    add(tx, "landed", "unknown")
    for rows, changes, cause in [
        ([], {"status_column": None, "paid_statuses": []}, "--all-paid"),
        ([], {"amount_fields": ["plan.amonut"]}, "No write has its amount at plan.amonut"),
        ([row("paid", amount="ten")], {}, "Line 3"),
    ]:
        with pytest.raises(InvalidMessage, match=cause):
            statement = statement_of(tmp_path, row("landed"), *rows, **changes)
            await records.compare(statement, **PERIOD, settle_by="ops1")
    assert (await records.write(key("landed"), tenant="acme")).state == "unknown"


async def test_the_command_keeps_a_statements_text_as_text(
    books, database_url, tmp_path, monkeypatch, capsys
):
    cli, output = CommandLine(monkeypatch, capsys, database_url), tmp_path / "out.csv"
    file = statement_of(tmp_path, row(None, "=1+1", "-2.50"), row(None, '"a\nb\x1b[2J"')).file
    options = (
        "--tool pay --since 2026-01-01 --until 2026-02-01 --amount-column amount --amount-field plan.amount"
    )
    command = ["ledger", "compare", str(file), *options.split(), "--reference-column", "id"]
    command += ["--reference-field", "result.id", "--output"]
    ran = await cli(*command, str(output))
    assert (ran.status, ran.out.splitlines()) == (
        3,
        [
            "only_provider   line 2  =1+1  provider -2.50",
            "only_provider   line 3  a b\ufffd[2J  provider 10",
            "2 rows and 0 writes: 0 matched, 2 only_provider.",
        ],
    )
    first, _ = csv.DictReader(output.read_text("utf-8-sig").splitlines(keepends=True))
    assert (first["reference"], first["provider_amount"]) == ("'=1+1", "-2.50")
    assert "would replace the statement" in (await cli(*command, str(file))).err


async def test_a_listing_takes_dates_in_any_zone_and_reads_them_through_the_index(books):
    tx, records = books
    for days in range(4):
        add(tx, str(days), days=days)
    since = (START + DAY).astimezone(EAST)
    with statements(await records._database()) as sent:
        page = await records.writes(tenant="acme", states=list(State), since=since, until=START + 3 * DAY)
    assert [it.key for it in page.items] == [key("2"), key("1")]
    if tx.is_sqlite:
        [query] = [it for it in sent if "FROM surecall_ledger" in it]
        [step] = tx.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {query}", ("",) * query.count("?"))
        assert "surecall_ledger_by_tenant (tenant=? AND claimed_at>? AND claimed_at<?)" in step.detail


async def test_a_write_is_matched_through_any_one_of_its_steps_by_its_plan(books, tmp_path):
    tx, records = books
    states = dict.fromkeys(("paid", "unpaid", "short", "back"), "succeeded")
    for name, state in (states | {"known": "reversed", "landed": "unknown", "needed": "unknown"}).items():
        add(tx, name, state)
        schema = '{"type": "object"}' if name == "needed" else None
        add(tx, f"{name} pay", state, parent=key(name), receipt_schema=schema)
        add(tx, f"{name} email", parent=key(name))
        entry, step = ledger.peek(tx, key(f"{name} pay")), Step(parent=key(name), name="pay", number=1)
        ledger.change(tx, entry, request=entry.request.model_copy(update={"step": step, "plan": None}))
    rows = [row("paid pay"), row("short pay", amount="9"), row("needed pay"), row("landed pay")]
    rows += [row(it, status="returned") for it in ("back pay", "known pay")]
    found = await records.compare(statement_of(tmp_path, *rows), **PERIOD, settle_by="ops1")
    assert (found.writes, found.matched) == (7, 1)
    assert [(it.kind, it.key) for it in found.differences] == [
        ("amount_differs", key("short pay")),
        ("proved", key("needed pay")),
        ("settled", key("landed pay")),
        ("state_differs", key("back pay")),
        ("only_ledger", key("unpaid")),
    ]
