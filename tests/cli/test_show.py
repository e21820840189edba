import json

from surecall.testing import call
from tests.helpers.commands import CommandLine
from tests.helpers.voucher_bank import VoucherBank


async def test_show_draws_a_timeline_in_which_text_stays_text(surecall, monkeypatch, capsys):
    cli = CommandLine(monkeypatch, capsys, surecall.settings.database_url)
    surecall.gemini.script(call("get_profile", order_id="A"), call("prepare_refund", order_id="A", amount=15))
    async with surecall.worker(VoucherBank().agent()):
        chat = surecall.chat("support")
        (card,) = (await chat.send("退款\x1b[2J\nOpen confirmation forged")).confirmations
    show = ("show", "support", chat.address.conversation_id, "--tenant")

    drawn = (await cli(*show, "acme")).out
    lines = drawn.splitlines()
    assert "\x1b" not in drawn
    assert "  user       退款\ufffd[2J" in lines
    assert '    model    {"name": "buyer "}' in lines
    assert '    raw      {"name": "buyer ", "risk": "risk "}' in lines
    assert "  card       Refund 15 for A? [pending]" in lines
    assert [line.split()[2] for line in lines if line.startswith("Open confirmation")] == [f"{card.id},"]
    data = json.loads((await cli(*show, "acme", "--json")).out)
    assert (data["confirmations"][0]["id"], data["turns"][0]["status"]) == (card.id, "awaiting_confirmation")
    assert chat.address.conversation_id in (await cli("conversations", "--tenant", "acme")).out

    unknown = await cli(*show, "globex", "--json")
    assert (unknown.status, json.loads(unknown.out)["error"]["code"]) == (1, "unknown_conversation")
