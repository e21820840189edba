"""Searching what real turns have left, with encryption on."""

import json
import secrets
from typing import Annotated

import pytest
from pydantic import BaseModel

from surecall import Context, Hidden, Masked
from surecall.api.errors import InvalidMessage
from surecall.keyring import Keyring
from surecall.redaction.scrub import REDACTED
from surecall.store import tables
from tests.activities.calls.treasury import Bank, Treasury
from tests.helpers.commands import CommandLine
from tests.helpers.database import statements
from tests.helpers.waiting import until

KEY, CREDENTIAL = Keyring.generate(), "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"


class Parcel(BaseModel):
    tracking: str
    risk: Annotated[str, Hidden]
    account: Annotated[str, Masked]
    api_key: str


def agent_of(bank):
    agent = bank.agent()

    def parcel(order):
        return Parcel(tracking=f"TRK-{order}", risk="RISK-77", account="55501234567", api_key=CREDENTIAL)

    async def book() -> dict[str, str]:
        return {"risk": "RISK-77"}

    class Ship:
        async def prepare(self, order: str, note: str) -> Parcel:
            return parcel(order)

        async def commit(self, ctx: Context, plan: Parcel) -> Parcel:
            await ctx.step("Book", book)
            return plan

    @agent.read
    async def track(order: str) -> Parcel:
        """Find a parcel."""
        return parcel(order)

    agent.action(
        Ship, name="ship", description="Send a parcel.", summary="Send {tracking}?", resource="parcel:{order}"
    )
    return agent


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
async def _worker(request, open_surecall):
    bank = Bank()
    async with open_surecall(request.param, encryption_keys=KEY) as surecall, surecall.worker(agent_of(bank)):
        yield surecall, bank


@pytest.fixture
def t(_worker):
    return Treasury(*_worker)


async def found(t, text, **options):
    await t.records.index()
    result = await t.records.search(text, **{"tenant": t.tenant} | options)
    assert result.is_complete
    return [it.key for it in result.writes], [(it.kind, it.message_id) for it in result.matches]


async def test_each_id_leads_to_its_writes_and_turns_until_they_are_erased(t, monkeypatch, capsys):
    chat = t.surecall.chat("treasury", f"Web-{t.order}", principal=t.person("Ünal"))
    with statements(t.surecall.database) as sent:
        looked, paid = await t.ask("track", chat), await t.ask("prepare_refund", chat, amount=15)
    assert sent and not any("surecall_search" in it for it in sent)
    key, turn = paid.writes[0].key, paid.message_id
    trace = (await t.write(key)).history[0].trace_id
    expected = {
        t.order: ([key], [("value", turn), ("value", looked.message_id)]),
        f"TRK-{t.order}": ([], [("value", looked.message_id)]),
        f"pay-{t.order}": ([key], [("value", turn)]),
        key: ([key], [("idempotency key", turn)]),
        trace: ([key], [("trace ID", turn)]),
        f"Web-{t.order}": ([key], [("conversation ID", None)]),
        "Ünal": ([key], [("user ID", None)]),
    }
    for text, wanted in expected.items():
        assert await found(t, text.swapcase()) == wanted, text
        assert await found(t, text, tenant="globex") == await found(t, text, agents=["other"]) == ([], [])

    monkeypatch.setenv("SURECALL_ENCRYPTION_KEYS", KEY)
    cli = CommandLine(monkeypatch, capsys, t.surecall.settings.database_url)
    shown = json.loads((await cli("show", f"TRK-{t.order}".lower(), "--limit", 1, "--json")).out)
    assert [it["message_id"] for it in shown["turns"]] == [looked.message_id]
    assert "index is complete" in (await cli("db", "index")).out

    await t.records.erase_user("Ünal", tenant=t.tenant)
    for text in expected:
        assert await found(t, text) == ([key] if text == key else [], [])
    with t.surecall.database.connect() as tx:
        assert not tx.execute(tables.search_terms.select().filter_by(tenant=t.tenant)).all()


async def test_hidden_and_masked_fields_and_credentials_are_never_found(t):
    chat = t.chat()
    await t.ask("track", chat)
    t.surecall.gemini.script(t.call("prepare_ship", note=f"Use {CREDENTIAL} for BOX-12"), "Sent.")
    (card,) = (await chat.send(f"Ship it with {CREDENTIAL}")).confirmations
    (write,) = (await chat.confirm(card.id)).writes

    assert (await found(t, "box-12"))[0] == (await found(t, f"trk-{t.order}"))[0] == [write.key]
    assert "RISK-77" in (await t.write(write.key)).model_dump_json()
    for secret in ("RISK-77", "55501234567", CREDENTIAL, REDACTED):
        assert await found(t, secret) == ([], []), secret


async def test_what_comes_after_the_turn_is_found_too(t):
    request = await t.request()
    edited = await t.approve(request, t.ann, edit={"amount": 650})
    for id in (request.id, edited.id):
        assert (await found(t, id.upper()))[0] == [request.write.key]

    order, receipt = f"o{secrets.token_hex(4)}", {"payment": "Late_77"}
    turn = await t.ask("pay_out", order=order)
    (match,) = await t.records.find(f"PO-{order}", tenant=None)
    assert (match.kind, match.message_id) == ("reference", turn.message_id)
    await t.records.settle(f"po-{order}", tenant=t.tenant, succeeded=True, result=receipt)

    async def has_receipt():
        return (await found(t, "late_77"))[0] == [turn.writes[0].key]

    await until(has_receipt)


async def test_a_limit_keeps_the_latest_and_bad_text_is_refused(t):
    keys = [(await t.ask("tip", order=f"{t.order}-{number}", amount=1)).writes[0].key for number in range(3)]
    cut, whole = [await t.records.search("U1", tenant=t.tenant, limit=limit) for limit in (2, 3)]
    assert ([it.key for it in cut.writes], len(cut.matches), cut.has_more) == (keys[:0:-1], 2, True)
    assert (len(whole.writes), len(whole.matches), whole.has_more) == (3, 3, False)
    assert await found(t, "%' OR 1=1 --") == ([], [])
    for text in (" ", "a\0b", "\ud800", "x" * 5_000):
        with pytest.raises(InvalidMessage, match="printable"):
            await t.records.search(text, tenant=t.tenant)
