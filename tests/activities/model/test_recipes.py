"""The recipes in docs/modes.md, run as they are printed."""

import re

from surecall import Context
from surecall.testing import call
from tests.activities.model.scripted_bank import desk
from tests.helpers.paths import ROOT

PAGE = (ROOT / "docs" / "modes.md").read_text(encoding="utf-8")
REFUND = call("prepare_refund", order_id="A", amount=15)
NOTE = call("add_note", order_id="A", note="Hi")
RECEIPT = call("send_receipt", order_id="A")


def owns_order(ctx: Context, order_id: str) -> bool:
    return desk.owners.get(order_id) == ctx.principal.user


def run(snippet):
    names = {"owns_order": owns_order}
    exec(snippet, names)
    return names


def with_tools(agent, name):
    agent.name = name

    @agent.read
    def get_order(order_id: str) -> str:
        """Look up one order."""
        return order_id

    @agent.write
    async def add_note(order_id: str, note: str) -> str:
        """Attach a note to an order."""
        return await desk.perform("note")

    @agent.write
    async def send_receipt(order_id: str) -> str:
        """Send the receipt of a refund."""
        return await desk.perform("receipt")

    @agent.action(resource="order:{order_id}")
    class Refund:
        """Refund an order."""

        def prepare(self, order_id: str, amount: int) -> int:
            return amount

        async def commit(self, plan: int) -> str:
            return await desk.perform("refund")

    return agent


MIXED, FORM, SUMMARY, FOLLOW_UP = map(run, re.findall(r"```python\n(.*?)```", PAGE, re.S))
AGENTS = [with_tools(MIXED["agent"], "mixed"), with_tools(FOLLOW_UP["agent"], "follow_up")]


async def test_questions_mixed_with_tools(stage):
    stage.open("mixed")
    assert (await stage.say("30 days.")).text == "30 days."
    await stage.say(NOTE, "Noted.")
    stage.user = stage.user.model_copy(update={"roles": ("guest",)})
    stage.open("mixed")
    await stage.say([call("get_order", order_id="A"), NOTE], "Please sign in.")
    assert (stage.codes, desk.ran) == ([["OK"], ["OK", "TOOL_NOT_ALLOWED"]], ["note"])


async def test_a_form_becomes_an_action(stage):
    stage.replies.extend([[NOTE, REFUND], "Refunded."])
    (card,) = (await FORM["submit_refund_form"](stage.open("mixed"), "A", 15)).confirmations
    assert (await stage.chat.confirm(card.id)).text == "Refunded.\nNot done: Add note."
    assert (stage.modes, stage.requests[0].allowed) == (["ANY", "VALIDATED"], ["prepare_refund"])
    assert desk.ran == ["refund"]


async def test_a_read_only_summary(stage):
    stage.replies.extend([NOTE, "Nothing happened."])
    assert (await SUMMARY["summarise"](stage.open("mixed"))).text == "Nothing happened.\nNot done: Add note."
    assert (stage.modes, desk.ran) == (["NONE", "NONE"], [])


async def test_one_follow_up_after_a_confirmed_commit(stage):
    stage.open("follow_up")
    (card,) = (await stage.say([RECEIPT, REFUND], [NOTE, RECEIPT], "That is all.")).confirmations
    assert (await stage.chat.confirm(card.id)).text == "That is all.\nNot done: Add note."
    assert (stage.modes, stage.requests[1].allowed) == (["VALIDATED", "ANY", "NONE"], ["send_receipt"])
    assert desk.ran == ["refund", "receipt"]


async def test_no_follow_up_after_a_decline(stage):
    stage.open("follow_up")
    (card,) = (await stage.say(REFUND, RECEIPT, "As you wish.")).confirmations
    await stage.chat.decline(card.id)
    assert (stage.codes, desk.ran) == ([["DECLINED"], ["TOOL_NOT_ALLOWED"]], [])
