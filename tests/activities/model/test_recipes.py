"""The recipes in docs/how-to/steering.md, run as they are printed."""

from surecall import Context
from surecall.testing import call
from tests.activities.model.scripted_bank import bank
from tests.manual.pages import block

RECIPES = ("guests_only_look", "submit_refund_form", "def summarise", "receipt_after_refund")
REFUND = call("prepare_refund", order_id="A", amount=15)
NOTE = call("add_note", order_id="A", note="Hi")
RECEIPT = call("send_receipt", order_id="A")


def owns_order(ctx: Context, order_id: str) -> bool:
    return bank.owners.get(order_id) == ctx.principal.user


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
        return await bank.perform("note")

    @agent.write
    async def send_receipt(order_id: str) -> str:
        """Send the receipt of a refund."""
        return await bank.perform("receipt")

    @agent.action(resource="order:{order_id}")
    class Refund:
        """Refund an order."""

        def prepare(self, order_id: str, amount: int) -> int:
            return amount

        async def commit(self, plan: int) -> str:
            return await bank.perform("refund")

    return agent


MIXED, FORM, SUMMARY, FOLLOW_UP = (run(block("steering.md", phrase).text) for phrase in RECIPES)
AGENTS = [with_tools(MIXED["agent"], "mixed"), with_tools(FOLLOW_UP["agent"], "follow_up")]


async def test_questions_mixed_with_tools(conversation):
    conversation.open("mixed")
    assert (await conversation.say("30 days.")).text == "30 days."
    await conversation.say(NOTE, "Noted.")
    conversation.user = conversation.user.model_copy(update={"roles": ("guest",)})
    conversation.open("mixed")
    await conversation.say([call("get_order", order_id="A"), NOTE], "Please sign in.")
    assert (conversation.codes, bank.ran) == ([["OK"], ["OK", "TOOL_NOT_ALLOWED"]], ["note"])


async def test_a_form_becomes_an_action(conversation):
    conversation.replies.extend([[NOTE, REFUND], "Refunded."])
    (card,) = (await FORM["submit_refund_form"](conversation.open("mixed"), "A", 15)).confirmations
    assert (await conversation.chat.confirm(card.id)).text == "Refunded.\nNot done: Add note."
    assert (conversation.modes, conversation.requests[0].allowed) == (
        ["ANY", "VALIDATED"],
        ["prepare_refund"],
    )
    assert bank.ran == ["refund"]


async def test_a_read_only_summary(conversation):
    conversation.replies.extend([NOTE, "Nothing happened."])
    assert (
        await SUMMARY["summarise"](conversation.open("mixed"))
    ).text == "Nothing happened.\nNot done: Add note."
    assert (conversation.modes, bank.ran) == (["NONE", "NONE"], [])


async def test_one_follow_up_after_a_confirmed_commit(conversation):
    conversation.open("follow_up")
    (card,) = (await conversation.say([RECEIPT, REFUND], [NOTE, RECEIPT], "That is all.")).confirmations
    assert (await conversation.chat.confirm(card.id)).text == "That is all.\nNot done: Add note."
    assert (conversation.modes, conversation.requests[1].allowed) == (
        ["VALIDATED", "ANY", "NONE"],
        ["send_receipt"],
    )
    assert bank.ran == ["refund", "receipt"]


async def test_no_follow_up_after_a_decline(conversation):
    conversation.open("follow_up")
    (card,) = (await conversation.say(REFUND, RECEIPT, "As you wish.")).confirmations
    await conversation.chat.decline(card.id)
    assert (conversation.codes, bank.ran) == ([["DECLINED"], ["TOOL_NOT_ALLOWED"]], [])
