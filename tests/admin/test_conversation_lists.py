"""Titles, the order by activity, and the queue of handoffs."""

import re
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from surecall.admin import conversation_lists
from surecall.api.errors import InvalidMessage
from surecall.store import keyset, tables
from surecall.testing import call
from tests.helpers.bank import Bank
from tests.helpers.database import migrated, on_each_database


async def everything(listing, **filters):
    found, cursor = [], None
    while True:
        page = await listing(tenant="acme", limit=1, cursor=cursor, **filters)
        found += page.items
        if not (cursor := page.next):
            return found


@on_each_database
async def test_conversations_have_titles_and_handoffs_queue(surecall, name):
    records, (a, b, c) = surecall.client.records, (surecall.chat("support", name + it) for it in "abc")
    async with surecall.worker(Bank().agent()):
        surecall.gemini.script("Hello.", call("prepare_refund", order_id="A", amount=1))
        await a.send(" Where  is\nmy lamp? " + "长" * 200)
        await b.hand_off("Seems upset.", author="s1")
        await c.send("Refund it")
        listed = await everything(records.conversations)
        assert [(it.title, it.has_open_card) for it in listed] == [
            ("Refund it", True),
            (None, False),
            (f"Where is my lamp? {'长' * 101}…", False),
        ]

        await c.hand_off("A key account.", author="s1")
        await a.hand_off("Fraud?", author="s2")
        await b.reply("I am here.", author="s3")
        await c.send("Anybody?")
        assert [
            (it.reason, it.awaits_answer, it.taken_by, it.preview[:10])
            for it in await everything(records.handoffs)
        ] == [
            ("A key account.", True, "s1", "Anybody?"),
            ("Fraud?", True, "s2", "Where is m"),
            ("Seems upset.", False, "s3", "I am here."),
        ]

        await b.send("Thanks")
        await c.hand_off("Mine now.", author="s2")
        await a.hand_back(author="s2")

    first, second = await everything(records.handoffs)
    assert (first.reason, first.taken_by, second.awaits_answer) == ("A key account.", "s2", True)
    assert first.waiting_since < second.waiting_since == second.active_at
    listed = await everything(records.conversations)
    assert [(it.title[:6], it.has_open_card) for it in listed] == [
        ("Where ", False),
        ("Refund", False),
        ("Thanks", False),
    ]
    with pytest.raises(InvalidMessage, match="cursor"):
        await records.handoffs(tenant="acme", cursor="1-x")

    await records.erase_conversation("support", name + "c", tenant="acme")
    assert [it.preview for it in await everything(records.handoffs)] == ["Thanks"]


def row(number, start):
    at = start + timedelta(seconds=number)
    names = dict.fromkeys(("id", "workflow_id", "conversation_id"), f"c{number}")
    place = {"handed_off": number % 10 == 0, "staff_replied": False, "waiting_since": at}
    owner = {"agent": "support", "tenant": "acme", "user_id": f"u{number % 20}"}
    return names | place | owner | {"created_at": at, "active_at": at, "checkpoint_seq": 0}


@on_each_database
def test_each_list_is_read_through_its_index(database_url):
    start, agents, asked = datetime(2027, 1, 1, tzinfo=UTC), ["support"], []
    late, beyond = (keyset.cursor_of(start + timedelta(days=1), tie) for tie in ("c1", "0c1"))
    with migrated(database_url) as database, database.connect() as tx:
        with database.transaction() as filling:
            filling.insert(tables.conversations, [row(number, start) for number in range(5_000)])
        tx.connection.exec_driver_sql("SELECT 1" if tx.is_sqlite else "ANALYZE")
        sa.event.listen(tx.connection, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
        for index, (listing, *filters) in {
            "by_tenant": (conversation_lists.by_activity, None, agents, False, late),
            "by_user": (conversation_lists.by_activity, "u1", agents, False, late),
            "(handed_off|queue)": (conversation_lists.by_activity, None, agents, True, late),
            "queue": (conversation_lists.handoffs, agents, beyond),
        }.items():
            asked.clear()
            listing(tx, "acme", *filters, 5)
            sql, values = asked[0]
            plan = str(
                tx.connection.exec_driver_sql(f"EXPLAIN {'QUERY PLAN' * tx.is_sqlite} {sql}", values).all()
            )
            assert re.search(f"surecall_conversations_{index}", plan)
            assert "TEMP B-TREE" not in plan
