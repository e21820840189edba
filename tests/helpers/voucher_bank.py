"""The bank with a voucher whose sending can end unknown, and turns that leave writes in its ledger."""

from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel

from surecall import Hidden, Retry
from surecall.rules.ledger import Event
from surecall.store import ledger
from surecall.testing import call
from tests.helpers.bank import Bank


class Profile(BaseModel):
    name: str
    risk: Annotated[str, Hidden]


class VoucherBank(Bank):
    is_down = False

    def agent(self, name="support", **options):
        agent = super().agent(name, **options)

        @agent.read
        async def get_profile(order_id: str, hint: str = "") -> Profile:
            """Look up who placed an order."""
            return Profile(name=f"buyer {hint}", risk=f"risk {hint}")

        @agent.read(retry=Retry(2, timedelta(0)))
        async def break_down(order_id: str, hint: str) -> str:
            """Fail, quoting the hint."""
            raise RuntimeError(hint)

        @agent.write(resource="order:{order_id}", intent="voucher:{order_id}")
        async def send_voucher(order_id: str, words: str = "") -> dict[str, str]:
            """Send the one voucher that an order can get."""
            self.notes.append(("voucher", order_id))
            if self.is_down:
                raise ConnectionResetError("no reply")
            return {"voucher": f"V-{order_id} {words}"}

        return agent


async def refund(surecall, chat, order="A"):
    surecall.gemini.script(call("prepare_refund", order_id=order, amount=15), "Refunded.")
    (card,) = (await chat.send("Refund it")).confirmations
    return card, await chat.confirm(card.id)


async def unknown_write(surecall, bank, chat, order="A"):
    bank.is_down = True
    surecall.gemini.script(call("send_voucher", order_id=order), "I am not sure.")
    (write,) = (await chat.send("Send a voucher")).writes
    bank.is_down = False
    assert write.state == "unknown"
    return write.key


async def lands_after_all(surecall, key):
    """Gives an unknown write an incident, as a frozen worker does that pays after a verdict of failure."""
    for event in (Event.DISPROOF, Event.SUCCESS):
        await surecall.database.write(ledger.report, key, ledger.Finding(event))
