"""Titles, the order by activity, and the queue of handoffs."""

import pytest

from surecall.api.errors import InvalidMessage
from surecall.testing import call
from tests.helpers.bank import Bank
from tests.helpers.database import on_each_database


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
