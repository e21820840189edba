import codecs
import io
import json
import stat

from surecall.store import tables
from tests.helpers.commands import CommandLine
from tests.helpers.database import audit_row, migrated
from tests.helpers.voucher_bank import VoucherBank

EXPORT = ("audit", "export", "--tenant", "acme")


async def test_export_writes_a_private_whole_file_or_none(tmp_path, monkeypatch, capsys):
    url, sheet = f"sqlite:///{tmp_path}/state/s.db", tmp_path / "audit.csv"
    cli = CommandLine(monkeypatch, capsys, url)
    with migrated(url) as database, database.transaction() as tx:
        tx.insert(tables.journal, [audit_row(n) for n in range(14)])
    lines = (
        await cli(*EXPORT, "--since", "2026-01-01T08:00:01+08:00", "--until", "2026-01-02")
    ).out.splitlines()
    assert [json.loads(line)["detail"]["n"] for line in lines] == [*range(7, 14)]

    sheet.touch(0o644)
    assert "Wrote 14 events" in (await cli(*EXPORT, "--output", sheet)).out
    whole = sheet.read_bytes()
    assert (whole.startswith(codecs.BOM_UTF8 + b'"id"'), stat.S_IMODE(sheet.stat().st_mode)) == (True, 0o600)
    for wrong, why in [
        (("--since", "01/02/2026"), "Write 2027-01-31"),
        (("--since", "2026-01-01", "--until", "2026-01-01"), "must be later"),
        (("--event", "refund"), "no event 'refund'"),
        (("--conversation", "c1"), "Give the agent"),
        (("--user", ""), "Invalid user"),
        (("--output", tmp_path / "absent" / "a.csv"), "Cannot write"),
        (("--output", tmp_path), "not a file"),
    ]:
        ran = await cli(*EXPORT, "--output", sheet, *wrong)
        assert (ran.status, why in ran.err) == (1, True), ran.err
    assert (sheet.read_bytes(), sorted(it.name for it in tmp_path.iterdir())) == (
        whole,
        ["audit.csv", "state"],
    )


async def test_erase_and_prune_ask_first(surecall, temporal_server, monkeypatch, capsys):
    cli = CommandLine(monkeypatch, capsys, surecall.settings.database_url)
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    chats = [surecall.chat("support") for _ in range(2)]
    async with surecall.worker(VoucherBank().agent()):
        for chat in chats:
            await chat.hand_off("Help.", author="s1")

    async def left():
        return len((await surecall.client.records.conversations(tenant="acme")).items)

    erase = (
        "erase",
        "--tenant",
        "acme",
        "--agent",
        "support",
        "--conversation",
        chats[0].address.conversation_id,
    )
    assert (
        "Would erase 2 conversations"
        in (await cli("erase", "--tenant", "acme", "--user", "u1", "--dry-run")).out
    )
    for wrong in [
        erase[:5],
        (*erase, "--user", "u1"),
        (*erase, "--json"),
        ("prune", "--older-than", "6m", "--yes"),
    ]:
        assert (await cli(*wrong)).status == 1
    for typed, remaining in [("", 2), ("n\n", 2), ("y\n", 1)]:
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        await cli(*erase)
        assert await left() == remaining
    assert json.loads((await cli("prune", "--older-than", "90d", "--yes", "--json")).out)["count"] == 0
    assert "Erased 1 conversation and 1 Temporal run" in (await cli("prune", "--older-than", "0s", "-y")).out
    assert await left() == 0
