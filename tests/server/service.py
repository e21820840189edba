"""One worker and one server for many tests. The stand-in calls what a message names: `refund A`."""

import base64
import secrets
from dataclasses import dataclass

from surecall import Context, HandOff, Limit, Role
from surecall.testing import call
from surecall.testing.harness import Harness
from tests.helpers.bank import Bank
from tests.helpers.http_api import Api, new_path
from tests.helpers.sample_files import png

PICTURE = {"name": "receipt.png", "data": base64.b64encode(png()).decode()}


def respond(request):
    verb, _, order = request.user_text.partition(" ")
    calls = {
        "refund": call("prepare_refund", order_id=order, amount="1"),
        "note": call("add_note", order_id=order, note="Called."),
        "check": call("check_risk", order_id=order),
        "gift": call("gift", order_id=order),
        "wire": call("wire", order_id=order),
    }
    return calls[verb] if verb in calls and not request.round else "Done."


def agent_of(bank, name):
    agent = bank.agent(name)

    @agent.write(resource="order:{order_id}")
    async def wire(ctx: Context, order_id: str) -> dict[str, str]:
        """Send money, and never learn whether it left."""
        raise ConnectionResetError("db.internal:5432")

    @agent.write(resource="order:{order_id}", limits=[Limit(0, otherwise=[Role("manager")])])
    async def gift(order_id: str) -> str:
        """Send a present, if a manager allows it."""
        return "Sent."

    @agent.read
    async def check_risk(order_id: str) -> str:
        """Leave the order to a person."""
        raise HandOff("It looks like fraud.")

    return agent


@dataclass
class Scene:
    """A conversation of u1's with a file, a finished turn, an unknown write, a waiting one and a card."""

    path: str
    order: str
    ids: dict[str, str]


@dataclass
class Service:
    """The worker serves `support` and `backoffice`, and the API only `support`."""

    surecall: Harness
    bank: Bank
    api: Api

    def order(self):
        order = secrets.token_hex(4)
        self.bank.owners[order], self.bank.refundable[order] = "u1", 40
        return order

    def paid(self, order):
        return [amount for _, paid_for, amount in self.bank.paid if paid_for == order]

    def notes(self, order):
        return [note for _, noted, note in self.bank.notes if noted == order]

    async def card(self, api=None):
        """The path, the order and the card's ID."""
        path, order = new_path(), self.order()
        [card] = (await (api or self.api).say(path, f"refund {order}")).json()["confirmations"]
        return path, order, card["id"]

    async def scene(self, api=None, agent="support"):
        api, conversation_id, order = api or self.api, secrets.token_hex(6), self.order()
        path, key = new_path(conversation_id, agent), {"Idempotency-Key": "m1"}
        await api.http.post(f"{path}/messages", json={"text": "Look", "files": [PICTURE]}, headers=key)
        [write] = (await api.say(path, f"wire {self.order()}")).json()["writes"]
        [gift] = (await api.say(path, f"gift {self.order()}")).json()["writes"]
        approval_id = (await self.surecall.client.records.write(gift["key"], tenant="acme")).approval_id
        [card] = (await api.say(path, f"refund {order}")).json()["confirmations"]
        [file] = (await api.http.get(path)).json()["turns"][0]["entries"][0]["files"]
        ids = {
            "agent": agent,
            "conversation_id": conversation_id,
            "message_id": "m1",
            "run_id": f"run-{conversation_id}",
            "approval_id": approval_id,
        }
        return Scene(
            path, order, ids | {"key": write["key"], "confirmation_id": card["id"], "file_id": file["id"]}
        )
