import asyncio

import pytest

from surecall.api.errors import LedgerError
from surecall.rules.ledger import State
from surecall.store import tables
from surecall.testing import call
from tests.helpers.database import START, on_each_database
from tests.helpers.voucher_bank import VoucherBank, unknown_write

VERDICT = {"tenant": "acme", "by": "ops1", "reason": "Seen in the provider's dashboard."}


@on_each_database
async def test_a_resolution_is_audited_frees_the_resource_and_reaches_the_conversation(surecall, name):
    records, bank = surecall.client.records, VoucherBank()
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support", name)
        key = await unknown_write(surecall, bank, chat)
        (listed,) = (await records.writes(tenant=None)).items
        assert (listed.key, listed.resource, listed.arguments) == (key, "order:A", {"order_id": "A"})
        assert (await records.writes(tenant="globex")).items == []
        with pytest.raises(LedgerError, match="has no write"):
            await records.resolve(key, succeeded=True, **VERDICT | {"tenant": "globex"})

        receipt = {"voucher": "V-9", "api_key": "abcdef123456"}
        racing = [records.resolve(key, succeeded=True, receipt=receipt, **VERDICT) for _ in range(3)]
        ended = await asyncio.gather(*racing, return_exceptions=True)
        assert sorted(type(it).__name__ for it in ended) == ["LedgerError", "LedgerError", "WriteRecord"]
        news = (await records.transcript("support", name, tenant="acme")).turns[-1].entries[-1]
        assert (news.kind, news.write.receipt["voucher"], news.told) == ("resolved", "V-9", False)

        surecall.gemini.script(call("add_note", order_id="A", note="n"), "It went through.")
        turn = await chat.send("And now?")
    assert turn.notices == [news.text] == ["Done: Send voucher."]
    assert [write.state for write in turn.writes] == ["succeeded"]
    assert "V-9" in str(surecall.gemini.requests[-1].body)
    write = await records.write(key, tenant="acme")
    assert "abcdef123456" not in write.model_dump_json()
    moves = [event for event in write.history if event.event == "write"]
    assert [event.outcome for event in moves] == ["in_flight", "unknown", "succeeded"]
    assert (moves[-1].detail["by"], moves[-1].detail["reason"]) == ("ops1", VERDICT["reason"])
    assert (await records.writes(tenant=None)).items == []
    assert len((await records.writes(tenant="acme", states=[State.SUCCEEDED])).items) == 2
    latest = await records.transcript("support", name, tenant="acme", limit=1)
    earlier = await records.transcript("support", name, tenant="acme", cursor=latest.earlier)
    assert (latest.turns[0].entries[-1].kind, earlier.turns[0].entries[-1].told) == ("assistant", True)


async def test_only_a_write_that_no_worker_holds_can_be_resolved_and_a_failed_one_can_be_repeated(surecall):
    records, bank = surecall.client.records, VoucherBank()

    def set_in_flight(lease_until):
        with surecall.database.transaction() as tx:
            tx.execute(tables.ledger.update(), {"state": "in_flight", "lease_until": lease_until})

    async with surecall.worker(bank.agent(), sweep_seconds=1e7):
        chat = surecall.chat("support")
        key = await unknown_write(surecall, bank, chat)
        set_in_flight(START.replace(year=2999))
        assert [(it.state, it.being_retried) for it in (await records.writes(tenant=None)).items] == [
            ("in_flight", True)
        ]
        with pytest.raises(LedgerError, match="is running"):
            await records.resolve(key, succeeded=False, **VERDICT)
        set_in_flight(START.replace(year=2000))
        assert [write.needs_operator for write in (await records.writes(tenant=None)).items] == [True]
        for bad in ({"reason": " "}, {"receipt": {}}):
            with pytest.raises(LedgerError):
                await records.resolve(key, succeeded=False, **VERDICT | bad)
        assert (await records.resolve(key, succeeded=False, **VERDICT)).state == "failed"

        surecall.gemini.script(call("send_voucher", order_id="A"), "Sent.")
        turn = await chat.send("Try again")
        assert (turn.notices, turn.writes[0].state) == (["Not done: Send voucher."], "succeeded")

        key = await unknown_write(surecall, bank, chat, "B")
        with pytest.raises(LedgerError, match='at \\$: expected type "object"'):
            await records.resolve(key, succeeded=True, receipt=["x" * 100] * 5_000, **VERDICT)
        assert (await records.write(key, tenant="acme")).state == "unknown"
