import json

import pytest
from prometheus_client import CollectorRegistry

from surecall.api.errors import LedgerError
from surecall.telemetry.scraping import Shared
from tests.helpers.commands import CommandLine
from tests.helpers.voucher_bank import VoucherBank, lands_after_all, refund, unknown_write


async def test_an_operator_finds_reads_and_resolves_an_unknown_write(surecall, monkeypatch, capsys):
    cli, bank = CommandLine(monkeypatch, capsys, surecall.settings.database_url), VoucherBank()
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support")
        paid = (await refund(surecall, chat))[1].writes[0].key
        key = await unknown_write(surecall, bank, chat)

    async def listed(*options):
        return [
            it["key"] for it in json.loads((await cli("ledger", "list", "--json", *options)).out)["items"]
        ]

    assert f"{key}  unknown" in (await cli("ledger", "list")).out
    assert await listed("--all") == [key, paid]
    assert await listed("--state", "succeeded") == await listed("--all", "--tool", "prepare_refund") == [paid]
    assert await listed("--all", "--since", "2020-01-01", "--until", "2999-01-01") == [key, paid]
    assert await listed("--all", "--until", "2020-01-01") == await listed("--since", "2999-01-01") == []
    shown = (await cli("ledger", "show", paid)).out
    assert all(
        it in shown for it in ("order:A", '"to": "card-1"', "card_shown", "card_closed approved, by u1")
    )

    who = ("--by", "ops1", "--reason", "Seen at the provider")
    for wrong, why in [
        ((key,), "exactly one"),
        ((key, "--succeeded", "--failed"), "exactly one"),
        ((key, "--succeeded", "--receipt", "{a: 1}"), "not JSON"),
        ((paid, "--failed"), "already succeeded"),
        (("sc_typo", "--failed"), "has no write"),
    ]:
        ran = await cli("ledger", "resolve", *wrong, *who)
        assert (ran.status, why in ran.err) == (1, True)
    assert (
        "now succeeded"
        in (await cli("ledger", "resolve", key, "--succeeded", "--receipt", '{"v": NaN}', *who)).out
    )
    assert "by ops1\n  Seen at the provider" in (await cli("ledger", "show", key)).out
    assert (await cli("ledger", "list")).out == "No write needs an operator.\n"
    timeline = await cli("show", "support", chat.address.conversation_id, "--tenant", "acme")
    assert "resolved   Done: Send voucher." in timeline.out


async def test_an_incident_is_listed_counted_and_kept_until_it_is_acknowledged(surecall, monkeypatch, capsys):
    cli, bank = CommandLine(monkeypatch, capsys, surecall.settings.database_url), VoucherBank()
    registry, chat = CollectorRegistry(), surecall.chat("support")
    shared = Shared([bank.agent()], registry)

    async def gauge():
        await surecall.database.read(shared.refresh)
        return registry.get_sample_value(
            "surecall_incidents", {"agent": "support", "kind": "succeeded_after_failure"}
        )

    async with surecall.worker(bank.agent()):
        key = await unknown_write(surecall, bank, chat)
    await lands_after_all(surecall, key)
    assert f"{key}  succeeded (incident: succeeded_after_failure)" in (await cli("ledger", "list")).out
    assert await gauge() == 1
    with pytest.raises(LedgerError, match="acknowledge"):
        await surecall.client.records.erase_conversation(
            "support", chat.address.conversation_id, tenant="acme"
        )

    await cli("ledger", "acknowledge", key, "--by", "ops1", "--reason", "Reversed")
    assert ((await cli("ledger", "list")).out, await gauge()) == ("No write needs an operator.\n", 0)
    assert "acknowledgement succeeded_after_failure, by ops1" in (await cli("ledger", "show", key)).out
