import csv
import io
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall import ConfirmationRefused, Settings
from surecall.admin import export
from surecall.client.records import Records
from surecall.journal.audit import Selection
from surecall.store import audit_pages, tables
from surecall.testing import call
from tests.helpers.database import START, audit_row, events, migrated
from tests.helpers.users import OTHER_USER
from tests.helpers.voucher_bank import VoucherBank, refund


async def test_the_trail_answers_finance_for_a_refund_a_denied_call_and_a_refusal(surecall, name):
    async with surecall.worker(VoucherBank().agent()):
        chat = surecall.chat("support", name)
        card, done = await refund(surecall, chat)
        surecall.gemini.script(call("get_order", order_id="X"), "Not yours.")
        await chat.send("=查看 X")
        with pytest.raises(ConfirmationRefused):
            await surecall.chat("support", name, principal=OTHER_USER).confirm(card.id)

    sheet = b"".join([it async for it in export.encoded(surecall.client.records.audit(tenant="acme"), "csv")])
    rows = list(csv.DictReader(io.StringIO(sheet.decode("utf-8-sig"), newline="")))

    def has(**cells):
        return any(cells.items() <= row.items() for row in rows)

    passed = dict.fromkeys(("schema", "authorization", "rules"), "passed")
    key = done.writes[0].key
    assert has(event="message", user="u1", text="Refund it", agent="support")
    assert '"tool":"prepare_refund","arguments":{"order_id":"A","amount":15}' in rows[1]["proposed"]
    assert has(event="card_shown", confirmation_id=card.id, card="Refund 15 for A?", **passed)
    assert has(event="card_closed", outcome="approved", by="u1", confirmation_id=card.id, ledger_key=key)
    assert has(event="write", outcome="in_flight", ledger_key=key, **passed)
    assert has(event="write", outcome="succeeded", raw_result='{"payment":1}', receipt='{"payment":1}')
    assert has(event="call", model_view='{"ok":true,"data":{"payment":1}}')
    assert has(event="turn", text="Refunded.")
    assert has(event="message", text="'=查看 X")
    assert has(event="call", outcome="NOT_AUTHORIZED", schema="passed", authorization="refused", rules="")
    assert has(event="refusal", outcome="wrong_user", by="u2", confirmation_id=card.id)
    assert await events(surecall.client.records, "globex") == []


async def test_every_filter_gives_each_row_once_across_pages(database_url):
    long = '{"n":1300,"raw":"%s"}' % ("x" * 9_000_000)
    rows = [audit_row(n) for n in range(1_300)] + [
        audit_row(1_300, detail=long),
        audit_row(1_301, event="turn"),
    ]
    rows.append(audit_row(1_302, workflow_id="surecall/SUPPORT/acme/c%2F0"))
    rows.append(audit_row(0, tenant="ACME", workflow_id="surecall/support/ACME/c0"))
    with migrated(database_url) as database, database.transaction() as tx:
        tx.insert(tables.journal, rows)
    async with Records(Settings(database_url=database_url)) as records:

        async def numbers(**filters):
            return [record.detail["n"] for record in await events(records, **filters)]

        since, until = START + timedelta(seconds=10), START + timedelta(seconds=100)
        assert await numbers() == [*range(1_303)]
        assert await numbers(since=since, until=until) == [*range(70, 700)]
        assert await numbers(user="u1") == [*range(1, 1_303, 2)]
        assert await numbers(agent="support", conversation_id="c1", since=since) == [*range(70, 1_302, 3)]
        assert await numbers(agent="support", conversation_id="c1", user="u1") == [*range(1, 1_302, 6)]
        assert await numbers(events=["turn"]) == [1_301]
        assert [it.conversation_id for it in await events(records, agent="SUPPORT")] == ["c/0"]


@pytest.mark.parametrize(
    ("filters", "index"),
    [
        ({"since": START}, "surecall_journal_by_tenant"),
        ({"user": "u7"}, "surecall_journal_by_user"),
        ({"agent": "support", "conversation_id": "c7"}, "surecall_journal_by_conversation"),
    ],
)
def test_a_page_is_read_through_its_index(database_url, filters, index):
    rows = [
        audit_row(n, user_id=f"u{n % 99}", workflow_id=f"surecall/support/acme/c{n % 99}")
        for n in range(5_000)
    ]
    with migrated(database_url) as database, database.connect() as tx:
        with database.transaction() as filling:
            filling.insert(tables.journal, rows)
        tx.connection.exec_driver_sql("SELECT 1" if tx.is_sqlite else "ANALYZE")
        selection = Selection("acme", **filters)
        query = audit_pages.query(tx, selection, audit_pages.page(tx, selection, None)[0])
        sql = query.compile(tx.connection, compile_kwargs={"literal_binds": True})
        plan = str(tx.connection.exec_driver_sql(f"EXPLAIN {'QUERY PLAN' * tx.is_sqlite} {sql}").all())
    assert index in plan
    assert "TEMP B-TREE" not in plan


@pytest.mark.parametrize(
    "text",
    [
        "=1+1",
        "+86 138",
        "-2",
        "@x",
        " =1",
        "\t1",
        "＝1",
        "'a",
        "123456789012345678",
        "007",
        "1E5",
        "3-4",
        "MAR1",
    ],
)
def test_what_a_spreadsheet_would_run_or_rewrite_is_marked_as_text(text):
    assert export.cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["退款 40 元", "42", "ORD_123", "a=1", "market 5"])
def test_other_text_is_left_alone(text):
    assert export.cell(text) == text


@given(st.text())
def test_a_cell_is_never_a_formula_and_can_be_read_back(text):
    cell = export.cell(text)
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert cell.removeprefix("'") == text


def test_a_cell_fits_excel():
    assert len(export.cell("😀" * 40_000).encode("utf-16-le")) // 2 < 32_767
