"""The ledger's filters and its export."""

import csv
import io
from datetime import timedelta
from itertools import product

import pytest

from surecall.server import ledger as routes
from surecall.server import service as service_module
from surecall.store import tables
from tests.helpers.database import START, on_each_database
from tests.helpers.http_api import bearer, new_path, problem, serving
from tests.helpers.waiting import until

STAFF = bearer("s1", operator=True)
STATES = ("succeeded", "failed", "pending", "unknown", "reversed")


def row(number, tenant, agent, tool, state):
    at = START + timedelta(hours=number // 2)
    return dict.fromkeys(("claimed_at", "updated_at", "lease_until"), at) | {
        "key": f"sc_{number:03}",
        "intent": str(number),
        "generation": 0,
        "tenant": tenant,
        "agent": agent,
        "tool": tool,
        "arguments_digest": "",
        "state": state,
        "doubted": False,
        "fence": 1,
        "blocks": str(number) if state in ("pending", "unknown") else None,
        "incidents": "compensation_failed" if number % 7 == 0 else None,
    }


@on_each_database
async def test_each_filter_pages_and_exports_the_same_writes(surecall, monkeypatch):
    monkeypatch.setattr(routes, "MAX_PAGE", 4)
    kinds = product(range(2), STATES, ("refund", "tip"), ("acme", "globex"), ("support", "other"))
    rows = [row(n, tenant, agent, tool, state) for n, (_, state, tool, tenant, agent) in enumerate(kinds)]
    with surecall.database.transaction() as tx:
        tx.insert(tables.ledger, [*rows, row(99, "acme", "other", "purge", "failed")])
    own = [it for it in reversed(rows) if (it["tenant"], it["agent"]) == ("acme", "support")]
    since, until = START + timedelta(hours=4), START + timedelta(hours=30)

    async with serving(surecall, "support") as api:
        for query, is_wanted in [
            ({}, lambda it: True),
            ({"state": "succeeded"}, lambda it: it["state"] == "succeeded"),
            ({"state": ["pending", "failed"]}, lambda it: it["state"] in ("pending", "failed")),
            ({"state": "unknown", "tool": "tip"}, lambda it: (it["state"], it["tool"]) == ("unknown", "tip")),
            ({"tool": "refund"}, lambda it: it["tool"] == "refund"),
            ({"incidents": True}, lambda it: it["incidents"]),
            (
                {"since": since.isoformat(), "until": until.isoformat()},
                lambda it: since <= it["claimed_at"] < until,
            ),
        ]:
            keys, place = [], {}
            while place.get("cursor", True):
                page = await api.http.get(
                    "/v1/operator/ledger", params=query | place | {"limit": 3}, headers=STAFF
                )
                keys += [it["key"] for it in page.json()["items"]]
                place = {"cursor": page.json()["next"]}
            file = await api.http.get("/v1/operator/ledger.csv", params=query, headers=STAFF)
            exported = [it["key"] for it in csv.DictReader(io.StringIO(file.content.decode("utf-8-sig")))]
            assert keys == exported == [it["key"] for it in own if is_wanted(it)] != [], query
            assert "content-length" not in file.headers

        assert (await api.http.get("/v1/operator/ledger/tools", headers=STAFF)).json() == ["refund", "tip"]
        backwards = {"since": until.isoformat(), "until": since.isoformat()}
        assert (
            problem(await api.http.get("/v1/operator/ledger.csv", params=backwards, headers=STAFF))[0] == 422
        )


@pytest.mark.parametrize("name", ["=1+1", "00123", '退款, "two"'])
async def test_text_stays_text_in_a_spreadsheet(service, api, name):
    await api.say(new_path(name), f"note {service.order()}")
    file = await api.http.get("/v1/operator/ledger.csv", headers=STAFF)
    assert file.content.startswith(b"\xef\xbb\xbf")
    newest = next(csv.DictReader(io.StringIO(file.content.decode("utf-8-sig"))))
    assert newest["conversation_id"] == (name if name.startswith("退") else f"'{name}")


async def test_the_server_keeps_the_index_up_to_date_after_a_first_search(service, monkeypatch):
    monkeypatch.setattr(service_module, "_INDEX_SECONDS", 0.01)

    def terms():
        with service.surecall.database.connect() as tx:
            return len(tx.execute(tables.search_terms.select()).all())

    async with serving(service.surecall, "support") as api:
        await api.say(new_path(), f"note {(order := service.order())}")
        found = await api.http.get("/v1/operator/search", params={"text": order.upper()}, headers=STAFF)
        assert [it["tool"] for it in found.json()["writes"]] == ["add_note"]
        before = terms()
        await api.say(new_path(), "Where is ORD_125?")
        await until(lambda: terms() > before)
