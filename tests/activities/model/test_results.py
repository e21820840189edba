"""What of a result reaches the model, the history, the logs and the audit store."""

import asyncio
import json
import logging
import sqlite3
import threading
from contextlib import closing
from typing import Annotated

import pytest
from pydantic import BaseModel

from surecall import Hidden, Masked, Mode, Rejected, anyone
from surecall.testing import call
from tests.activities.model.scripted_bank import bank
from tests.activities.model.scripted_conversation import change, look

KEY = "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"
CARD = "4111 1111 1111 1111"
ROWS = [{"order_id": f"ORD_{number}", "amount": 2} for number in range(120)]

AGENTS = [bank.agent()]


class Customer(BaseModel):
    customer_id: str
    email: Annotated[str, Masked]
    risk: Annotated[str, Hidden]


@AGENTS[0].read(authorize=anyone)
async def get_customer() -> Customer:
    """Look up the customer."""
    return bank.does["customer"]


class Totals(BaseModel):
    paid: int = 0
    refunded: int = 0


@AGENTS[0].read(authorize=anyone, view=Totals)
async def get_totals(name: str):
    """Look up what was paid."""
    return bank.does[name]


def read_more(response):
    return call("read_more", cursor=response["data"]["next_cursor"])


async def test_the_model_gets_the_shape_and_the_audit_store_gets_the_whole(conversation):
    whole = {"customer_id": "c1", "email": "u1@example.com", "risk": "very-risky", "margin": "fat-margin"}
    bank.does["customer"] = whole
    await conversation.say(call("get_customer"), "Found.")
    assert conversation.results[0]["data"] == {"customer_id": "c1", "email": "u***@example.com"}
    assert (await conversation.audit("call"))[0][1]["raw"] == whole
    assert b"very-risky" not in await conversation.history()


async def test_a_result_that_does_not_fit_its_type_is_withheld(conversation):
    bank.does["customer"] = {"risk": "very-risky"}
    await conversation.say(call("get_customer"), "Sorry.")
    assert conversation.codes == [["TOOL_FAILED"]]
    assert "very-risky" not in conversation.sent


async def test_read_more_pages_through_a_long_list_also_under_an_allowlist(conversation):
    def turn_the_page(request):
        latest = request.results[0][1]
        return read_more(latest) if latest["data"]["next_cursor"] else "That is all."

    bank.does["rows"], conversation.otherwise = ROWS, turn_the_page
    await conversation.say(look("rows"), mode=Mode.any("look"))
    pages = [response["data"] for _, response in conversation.requests[-1].turn_results]
    assert [row for page in pages for row in page["items"]] == ROWS
    assert (pages[0]["total"], bank.ran) == (120, ["rows"])
    assert pages[0]["aggregate"] == {"amount": {"counts": {"2": 120}}}
    assert [response.get("summary") for _, response in conversation.requests[-1].turn_results[1:]] == [
        None,
        None,
    ]


async def test_a_cursor_works_in_a_later_turn_and_in_no_other_conversation(conversation):
    bank.does["rows"] = ROWS
    await conversation.say(look("rows"), "The first fifty.")
    more = read_more(conversation.results[0])
    await conversation.say(more, "The next fifty.", mode=Mode.auto("look"))
    assert conversation.results[0]["data"]["items"] == ROWS[50:100]
    conversation.open()
    await conversation.say(more, "No such page.")
    assert conversation.codes[-1] == ["UNKNOWN_CURSOR"]


async def test_a_10_mb_result_is_cut_for_the_model_and_kept_for_the_audit(conversation):
    bank.does = {
        "text": {"log": "lorem ipsum " * 850_000},
        "rows": [{"id": number, "text": "lorem ipsum " * 83} for number in range(10_000)],
    }
    await conversation.say([look("text"), look("rows")], "That is a lot.")
    text, rows = conversation.results
    assert ("cut" in text["summary"], rows["data"]["total"]) == (True, 10_000)
    assert conversation.requests[-1].size < 100_000
    assert len(await conversation.history()) < 100_000
    assert sorted(bank.ran) == ["rows", "text"]
    raws = [detail["raw"] for _, detail in await conversation.audit("call")]
    assert all(whole in raws for whole in bank.does.values())


@pytest.mark.parametrize(
    "bulk",
    [lambda: "x" * 300_000_000, lambda: [{"id": 1, "text": "x" * 1_000}] * 500_000],
    ids=["text", "rows"],
)
async def test_an_oversized_read_is_refused_and_an_oversized_write_still_succeeds(conversation, bulk):
    bank.does["bulk"] = bulk
    turn = await conversation.say([look("bulk"), change("bulk"), look("small")], "That is too much.")
    assert (conversation.codes, bank.ran.count("bulk")) == ([["RESULT_TOO_LARGE", "OK", "OK"]], 2)
    assert (turn.writes[0].state, conversation.results[1].get("data")) == ("succeeded", None)
    stored = json.dumps(await conversation.audit("call"))
    assert "16,000,000 bytes" in stored
    assert len(stored) < 10_000
    await conversation.goes_on()


async def test_another_conversation_goes_on_while_a_result_is_measured(conversation):
    reached, release = threading.Event(), threading.Event()

    class Bulk(list):
        def __iter__(self):
            reached.set()
            release.wait(60)
            return super().__iter__()

    bank.does["bulk"] = Bulk(["x" * 1_000_000] * 500)
    first = conversation.start(look("bulk"))
    try:
        assert await asyncio.to_thread(reached.wait, 60)
        conversation.open()
        await conversation.goes_on()
        conversation.replies.append("That is too much.")
    finally:
        release.set()
    await first
    assert conversation.codes[-1] == ["RESULT_TOO_LARGE"]


async def test_the_model_gets_data_or_an_error_and_nothing_made_up(conversation):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        rows = connection.execute("select 40 as paid, 15 as refunded").fetchall()
    bank.does = {"rows": rows, "error": {"error": "Timed out"}, "odd": {"id": 1, "client": object()}}
    totals = [call("get_totals", name=name) for name in ("rows", "error")]
    await conversation.say([look("rows"), *totals, look("odd")], "Here.")
    assert conversation.codes == [["OK", "OK", "TOOL_FAILED", "TOOL_FAILED"]]
    for response in conversation.results[:2]:
        assert (response["data"], response.get("summary")) == ([{"paid": 40, "refunded": 15}], None)


async def test_many_large_receipts_do_not_outgrow_a_temporal_payload(conversation):
    names = [str(number) for number in range(80)]
    bank.does = dict.fromkeys(names, "lorem ipsum " * 2_500)
    conversation.otherwise = lambda _: "Done."
    turn = await conversation.say(list(map(change, names[:40])), list(map(change, names[40:])))
    assert (turn.status, [write.state for write in turn.writes]) == ("answered", ["succeeded"] * 80)


async def test_bytes_nan_and_ref_do_no_harm(conversation):
    bank.does["odd"] = {"blob": b"\xff\x00", "ratio": float("nan"), "$ref": "#/x", "text": "a\0\ud800"}
    turn = await conversation.say([look("odd"), change("odd")], "Odd.")
    assert turn.status == "answered"
    for response in conversation.results:
        assert response["data"].items() >= {"blob": "<2 bytes>", "ratio": "NaN", "_ref": "#/x"}.items()
    await conversation.goes_on()


async def test_credentials_reach_neither_the_model_nor_history_nor_logs_nor_the_audit(conversation, caplog):
    def leak():
        logging.getLogger("shop").warning("Calling with %s", KEY)
        return {"note": f"Paid by {CARD}", "password": "hunter2!", "key": KEY, "order_id": "4111111111111111"}

    bank.does = {"leak": leak, "no": Rejected("NO", f"{KEY} may not charge {CARD}"), "crash": OSError(KEY)}
    calls = [look("leak"), change("leak"), look("no"), look("crash")]
    turn = await conversation.say(calls, "Done.", text=f"My card is {CARD}")
    audited = [
        await conversation.audit(event) for event in ("message", "call", "attempt_failed", "write", "turn")
    ]
    for seen in (
        conversation.sent,
        str(turn),
        str(await conversation.history()),
        caplog.text,
        json.dumps(audited),
    ):
        assert not [secret for secret in (KEY, CARD, "hunter2") if secret in seen]
    assert "Calling with [redacted]" in caplog.text
    assert conversation.results[0]["data"]["order_id"] == "4111111111111111"


async def test_credentials_that_the_model_writes_reach_neither_history_nor_the_user(conversation):
    turn = await conversation.say(
        [f"Trying {KEY}", look(KEY), call(KEY), call("look", password="hunter2!")], f"Use {KEY}"
    )
    for seen in (str(turn), str(await conversation.history())):
        assert KEY not in seen
        assert "hunter2" not in seen
