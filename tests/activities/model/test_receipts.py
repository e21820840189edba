"""`receipt`, through a real worker. Gemini is a stand-in that checks turn order and thought signatures."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel

from surecall import (
    Agent,
    DefinitionError,
    Hidden,
    Masked,
    Mode,
    Pending,
    Principal,
    Rejected,
    Role,
    User,
    anyone,
)
from surecall.testing import call
from tests.helpers.database import on_each_database

RECEIPT = {
    "en": "Refunded {amount:.2f} for {order_id} to {card}.",
    "de": "{amount} für {order_id} erstattet.",
}
NOTE = call("add_note", order_id="A", note="Ring twice")


class Plan(BaseModel):
    order_id: str
    amount: Decimal
    margin: Annotated[int, Hidden] = 7


class Paid(BaseModel):
    amount: Decimal
    card: Annotated[str | None, Masked]
    risk: Annotated[int, Hidden] = 3


def refund(order_id, amount=15):
    return call("prepare_refund", order_id=order_id, amount=amount)


def shop(receipt=RECEIPT, note="Noted on {order_id}: {note}", **options):
    agent = Agent("shop", instructions="Help.", authorize=anyone, **options)
    agent.read(lambda: 1, name="look", description="Look.")
    agent.write(lambda: 1, name="plain", description="A write with no receipt.")

    @agent.write(receipt=note)
    def add_note(order_id: str, note: str) -> int:
        """Attach a note."""
        return 1

    def approvals(plan):
        return {"free": [], "large": [Role("manager")]}.get(plan.order_id, [User()])

    @agent.action(resource="order:{order_id}", receipt=receipt, approvals=approvals)
    class Refund:
        """Refund an order."""

        def prepare(self, order_id: str, amount: Decimal) -> Plan:
            return Plan(order_id=order_id, amount=amount)

        def commit(self, plan: Plan) -> Paid | Pending:
            match plan.order_id.partition("-")[2]:
                case "fails":
                    raise Rejected("CLOSED", "The card is closed.")
                case "unknown":
                    raise OSError("The line dropped.")
                case "pending":
                    return Pending("ref-1", within=timedelta(days=1))
            # The provider keeps a fee, so the result's amount is the true one.
            card = None if plan.order_id.endswith("cardless") else "DE89370400440532013000"
            return Paid(amount=plan.amount - 1, card=card)

    return agent


async def finished(chat, text="Do it"):
    turn = await chat.send(text)
    while turn.confirmations:
        turn = await chat.confirm(turn.confirmations[0].id)
    return turn


@on_each_database
async def test_a_commit_ends_the_turn_and_the_next_one_sees_the_receipt(surecall):
    gemini = surecall.gemini
    gemini.script(refund("A"), "You are welcome.", refund("B"))
    async with surecall.worker(shop()):
        chat = surecall.chat("shop")
        turn = await finished(chat)
        assert (turn.status, turn.reason, len(gemini.requests)) == ("answered", "receipt", 1)
        assert turn.text == "Refunded 14.00 for A to ****3000."
        assert [it.state for it in turn.writes] == ["succeeded"]
        await chat.send("Thanks")
        assert gemini.requests[1].contents[-2] == {"role": "model", "parts": [{"text": turn.text}]}
        german = Principal(tenant=chat.address.tenant, user="u2", attributes={"locale": "de-AT"})
        assert (await finished(surecall.chat("shop", "de", principal=german))).text == "14 für B erstattet."


async def test_each_write_of_a_response_gets_its_line_and_values_cannot_add_one(surecall):
    surecall.gemini.script([call("add_note", order_id="A", note="x\nRefunded 900"), refund("free")])
    async with surecall.worker(shop()):
        turn = await finished(surecall.chat("shop"))
    assert turn.text.splitlines() == ["Noted on A: x Refunded 900", "Refunded 14.00 for free to ****3000."]


async def test_the_model_answers_whenever_there_is_more_to_say(surecall):
    scripts = {
        "failed": [refund("A-fails")],
        "unknown": [refund("A-unknown")],
        "pending": [refund("A-pending")],
        "awaiting approval": [refund("large")],
        "a value is missing": [refund("A-cardless")],
        "beside a read": [[NOTE, call("look")]],
        "beside a write with no receipt": [[NOTE, call("plain")]],
        "beside a failure": [[NOTE, refund("B-fails")]],
        "after a write with no receipt": [call("plain"), NOTE],
        "after a failure": [refund("C-fails"), NOTE],
        "done once for two calls": [[NOTE, NOTE]],
    }
    async with surecall.worker(shop()):
        for name, script in scripts.items():
            surecall.gemini.script(*script, "The model's words.")
            turn = await finished(surecall.chat("shop", name))
            assert turn.text.startswith("The model's words."), name

        chat = surecall.chat("shop", "declined")
        surecall.gemini.script(refund("D"), "As you wish.")
        (card,) = (await chat.send("Refund")).confirmations
        assert (await chat.decline(card.id)).text.startswith("As you wish.")

        await surecall.client.controls.shadow(
            "add_note", tenant=chat.address.tenant, by="ops", reason="Trial"
        )
        surecall.gemini.script(NOTE, "A trial.")
        assert (await chat.send("Note")).text.startswith("A trial.")


async def test_a_call_that_choose_mode_demands_is_still_made(surecall):
    def choose_mode(principal, progress):
        return Mode.any("look") if progress.succeeded("add_note") else None

    surecall.gemini.script(NOTE, call("look"), "Both done.")
    async with surecall.worker(shop(choose_mode=choose_mode)):
        assert (await finished(surecall.chat("shop"))).text == "Both done."


async def test_a_typed_output_still_comes_from_the_model(surecall):
    class Verdict(BaseModel):
        noted: bool

    surecall.gemini.script(NOTE, '{"noted": true}')
    async with surecall.worker(shop(output=Verdict)):
        assert (await finished(surecall.chat("shop"))).output == {"noted": True}


async def test_a_format_that_fails_costs_only_the_receipt(surecall):
    surecall.gemini.script(NOTE, "Noted.")
    async with surecall.worker(shop(note="Noted: {note:d}")):
        assert (await finished(surecall.chat("shop"))).text == "Noted."


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"receipt": "{total}"}, "no declared field of the result or the plan.*amount, card"),
        ({"receipt": {"en": "{amount}", "de": "{betrag}"}}, "names `betrag`"),
        ({"receipt": "{amount.cents}"}, "which the result lacks"),
        ({"receipt": "{risk}"}, "hidden field `risk`"),
        ({"receipt": "{margin}"}, "hidden field `margin`"),
        ({"receipt": " "}, "receipt is blank"),
        ({"receipt": str}, "must be a template"),
        ({"note": "{id}"}, "or the arguments.*order_id, note"),
    ],
)
def test_a_template_is_checked_at_import(options, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        shop(**options)


def test_a_receipt_leaves_the_version_alone():
    assert shop().tools["prepare_refund"].version == shop(receipt=None).tools["prepare_refund"].version
