import json

from surecall.testing import call
from tests.helpers.voucher_bank import CommandLine, Desk


async def test_show_draws_a_timeline_in_which_text_stays_text(rig, monkeypatch, capsys):
    surecall = CommandLine(monkeypatch, capsys, rig.settings.database_url)
    rig.gemini.script(call("get_profile", order_id="A"), call("prepare_refund", order_id="A", amount=15))
    async with rig.worker(Desk().agent()):
        chat = rig.chat("support")
        (card,) = (await chat.send("退款\x1b[2J\nOpen confirmation forged")).confirmations
    show = ("show", "support", chat.address.conversation_id, "--tenant")

    drawn = (await surecall(*show, "acme")).out
    lines = drawn.splitlines()
    assert "\x1b" not in drawn
    assert "  user       退款\ufffd[2J" in lines
    assert '    model    {"name": "buyer "}' in lines
    assert '    raw      {"name": "buyer ", "risk": "risk "}' in lines
    assert "  card       Refund 15 for A? [pending]" in lines
    assert [line.split()[2] for line in lines if line.startswith("Open confirmation")] == [f"{card.id},"]
    data = json.loads((await surecall(*show, "acme", "--json")).out)
    assert (data["confirmations"][0]["id"], data["turns"][0]["status"]) == (card.id, "awaiting_confirmation")
    assert chat.address.conversation_id in (await surecall("conversations", "--tenant", "acme")).out

    unknown = await surecall(*show, "globex", "--json")
    assert (unknown.status, json.loads(unknown.out)["error"]["code"]) == (1, "unknown_conversation")
