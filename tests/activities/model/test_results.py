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
from tests.activities.model.scripted_bank import desk
from tests.activities.model.scripted_conversation import change, look

KEY = "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"
CARD = "4111 1111 1111 1111"
ROWS = [{"order_id": f"ORD_{number}", "amount": 2} for number in range(120)]

AGENTS = [desk.agent()]


class Customer(BaseModel):
    customer_id: str
    email: Annotated[str, Masked]
    risk: Annotated[str, Hidden]


@AGENTS[0].read(authorize=anyone)
async def get_customer() -> Customer:
    """Look up the customer."""
    return desk.does["customer"]


class Totals(BaseModel):
    paid: int = 0
    refunded: int = 0


@AGENTS[0].read(authorize=anyone, view=Totals)
async def get_totals(name: str):
    """Look up what was paid."""
    return desk.does[name]


def read_more(response):
    return call("read_more", cursor=response["data"]["next_cursor"])


async def test_the_model_gets_the_shape_and_the_audit_store_gets_the_whole(stage):
    whole = {"customer_id": "c1", "email": "u1@example.com", "risk": "very-risky", "margin": "fat-margin"}
    desk.does["customer"] = whole
    await stage.say(call("get_customer"), "Found.")
    assert stage.results[0]["data"] == {"customer_id": "c1", "email": "u***@example.com"}
    assert (await stage.audit("call"))[0][1]["raw"] == whole
    assert b"very-risky" not in await stage.history()


async def test_a_result_that_does_not_fit_its_type_is_withheld(stage):
    desk.does["customer"] = {"risk": "very-risky"}
    await stage.say(call("get_customer"), "Sorry.")
    assert stage.codes == [["TOOL_FAILED"]]
    assert "very-risky" not in stage.sent


async def test_read_more_pages_through_a_long_list_also_under_an_allowlist(stage):
    def turn_the_page(request):
        latest = request.results[0][1]
        return read_more(latest) if latest["data"]["next_cursor"] else "That is all."

    desk.does["rows"], stage.otherwise = ROWS, turn_the_page
    await stage.say(look("rows"), mode=Mode.any("look"))
    pages = [response["data"] for _, response in stage.requests[-1].turn_results]
    assert [row for page in pages for row in page["items"]] == ROWS
    assert (pages[0]["total"], desk.ran) == (120, ["rows"])
    assert pages[0]["aggregate"] == {"amount": {"counts": {"2": 120}}}
    assert [response.get("summary") for _, response in stage.requests[-1].turn_results[1:]] == [None, None]


async def test_a_cursor_works_in_a_later_turn_and_in_no_other_conversation(stage):
    desk.does["rows"] = ROWS
    await stage.say(look("rows"), "The first fifty.")
    more = read_more(stage.results[0])
    await stage.say(more, "The next fifty.", mode=Mode.auto("look"))
    assert stage.results[0]["data"]["items"] == ROWS[50:100]
    stage.open()
    await stage.say(more, "No such page.")
    assert stage.codes[-1] == ["UNKNOWN_CURSOR"]


async def test_a_10_mb_result_is_cut_for_the_model_and_kept_for_the_audit(stage):
    desk.does = {
        "text": {"log": "lorem ipsum " * 850_000},
        "rows": [{"id": number, "text": "lorem ipsum " * 83} for number in range(10_000)],
    }
    await stage.say([look("text"), look("rows")], "That is a lot.")
    text, rows = stage.results
    assert ("cut" in text["summary"], rows["data"]["total"]) == (True, 10_000)
    assert stage.requests[-1].size < 100_000
    assert len(await stage.history()) < 100_000
    assert sorted(desk.ran) == ["rows", "text"]
    raws = [detail["raw"] for _, detail in await stage.audit("call")]
    assert all(whole in raws for whole in desk.does.values())


@pytest.mark.parametrize(
    "bulk",
    [lambda: "x" * 300_000_000, lambda: [{"id": 1, "text": "x" * 1_000}] * 500_000],
    ids=["text", "rows"],
)
async def test_an_oversized_read_is_refused_and_an_oversized_write_still_succeeds(stage, bulk):
    desk.does["bulk"] = bulk
    turn = await stage.say([look("bulk"), change("bulk"), look("small")], "That is too much.")
    assert (stage.codes, desk.ran.count("bulk")) == ([["RESULT_TOO_LARGE", "OK", "OK"]], 2)
    assert (turn.writes[0].state, stage.results[1].get("data")) == ("succeeded", None)
    stored = json.dumps(await stage.audit("call"))
    assert "16,000,000 bytes" in stored
    assert len(stored) < 10_000
    await stage.goes_on()


async def test_another_conversation_goes_on_while_a_result_is_measured(stage):
    reached, release = threading.Event(), threading.Event()

    class Bulk(list):
        def __iter__(self):
            reached.set()
            release.wait(60)
            return super().__iter__()

    desk.does["bulk"] = Bulk(["x" * 1_000_000] * 500)
    first = stage.start(look("bulk"))
    try:
        assert await asyncio.to_thread(reached.wait, 60)
        stage.open()
        await stage.goes_on()
        stage.replies.append("That is too much.")
    finally:
        release.set()
    await first
    assert stage.codes[-1] == ["RESULT_TOO_LARGE"]


async def test_the_model_gets_data_or_an_error_and_nothing_made_up(stage):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.row_factory = sqlite3.Row
        rows = connection.execute("select 40 as paid, 15 as refunded").fetchall()
    desk.does = {"rows": rows, "error": {"error": "Timed out"}, "odd": {"id": 1, "client": object()}}
    totals = [call("get_totals", name=name) for name in ("rows", "error")]
    await stage.say([look("rows"), *totals, look("odd")], "Here.")
    assert stage.codes == [["OK", "OK", "TOOL_FAILED", "TOOL_FAILED"]]
    for response in stage.results[:2]:
        assert (response["data"], response.get("summary")) == ([{"paid": 40, "refunded": 15}], None)


async def test_many_large_receipts_do_not_outgrow_a_temporal_payload(stage):
    names = [str(number) for number in range(80)]
    desk.does = dict.fromkeys(names, "lorem ipsum " * 2_500)
    stage.otherwise = lambda _: "Done."
    turn = await stage.say(list(map(change, names[:40])), list(map(change, names[40:])))
    assert (turn.status, [write.state for write in turn.writes]) == ("answered", ["succeeded"] * 80)


async def test_bytes_nan_and_ref_do_no_harm(stage):
    desk.does["odd"] = {"blob": b"\xff\x00", "ratio": float("nan"), "$ref": "#/x", "text": "a\0\ud800"}
    turn = await stage.say([look("odd"), change("odd")], "Odd.")
    assert turn.status == "answered"
    for response in stage.results:
        assert response["data"].items() >= {"blob": "<2 bytes>", "ratio": "NaN", "_ref": "#/x"}.items()
    await stage.goes_on()


async def test_credentials_reach_neither_the_model_nor_history_nor_logs_nor_the_audit(stage, caplog):
    def leak():
        logging.getLogger("shop").warning("Calling with %s", KEY)
        return {"note": f"Paid by {CARD}", "password": "hunter2!", "key": KEY, "order_id": "4111111111111111"}

    desk.does = {"leak": leak, "no": Rejected("NO", f"{KEY} may not charge {CARD}"), "crash": OSError(KEY)}
    calls = [look("leak"), change("leak"), look("no"), look("crash")]
    turn = await stage.say(calls, "Done.", text=f"My card is {CARD}")
    audited = [await stage.audit(event) for event in ("message", "call", "attempt_failed", "write", "turn")]
    for seen in (stage.sent, str(turn), str(await stage.history()), caplog.text, json.dumps(audited)):
        assert not [secret for secret in (KEY, CARD, "hunter2") if secret in seen]
    assert "Calling with [redacted]" in caplog.text
    assert stage.results[0]["data"]["order_id"] == "4111111111111111"


async def test_credentials_that_the_model_writes_reach_neither_history_nor_the_user(stage):
    turn = await stage.say(
        [f"Trying {KEY}", look(KEY), call(KEY), call("look", password="hunter2!")], f"Use {KEY}"
    )
    for seen in (str(turn), str(await stage.history())):
        assert KEY not in seen
        assert "hunter2" not in seen
