"""The provider of slow payouts: how each really ended, and the webhooks that say so."""

from datetime import UTC, datetime, timedelta
from functools import partial

from tests.chaos import governed
from tests.chaos.operators import insist
from tests.chaos.users import TENANT

_WORDS = {"settled": [True], "bounced": [False], "returned": [True, False]}


class Clearing:
    def __init__(self, world):
        self.world = world
        self.endings = {}
        """By key."""

    def end(self, payment, ending):
        """Returns the webhooks in their true order. Each is sent until it is taken, as providers do."""
        self.endings[payment.key], now = ending, datetime.now(UTC)
        return [
            partial(self._send, payment, succeeded, now + timedelta(milliseconds=place))
            for place, succeeded in enumerate(_WORDS[ending])
        ]

    async def settle_the_rest(self):
        """Payouts that reached the gateway after their users had stopped waiting."""
        bank = self.world.bank
        for payment in bank.payments():
            if bank.tools.get(payment.order_id) == governed.PAYOUT and payment.key not in self.endings:
                await self.end(payment, "settled")[0]()

    async def _send(self, payment, succeeded, at):
        word = {"succeeded": succeeded, "at": at, "result": {"payment": payment.id} if succeeded else None}
        write = await insist(lambda: self.world.client.records.settle(payment.id, tenant=TENANT, **word))
        self.world.note(f"the provider says {succeeded} of {payment.key}, and hears {write and write.state}")
        return write
