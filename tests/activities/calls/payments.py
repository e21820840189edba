"""The payments agent on a worker: driving its writes, and reading or ageing their ledger rows."""

from dataclasses import dataclass
from datetime import timedelta

from surecall.rules.ledger import Event
from surecall.store import ledger, tables
from surecall.testing import call
from surecall.testing.harness import USER, Harness
from surecall.worker.sweeper import schedule_id
from tests.activities.calls.provider import Provider, asking, loses_the_reply, obey
from tests.helpers.histories import handle_of
from tests.helpers.waiting import until

OPERATOR = {"tenant": "acme", "by": "ops1", "reason": "Asked the provider."}


@dataclass
class Payments:
    surecall: Harness
    provider: Provider

    def __post_init__(self):
        self.surecall.gemini.responder = obey

    def worker(self, agent=None, **settings):
        # Sweeps happen only where a test asks for them.
        return self.surecall.worker(agent or self.provider.usual_agent, **{"sweep_seconds": 10**9} | settings)

    def chat(self, conversation_id=None, principal=USER):
        return self.surecall.chat("payments", conversation_id, principal=principal)

    def handle(self, chat):
        return handle_of(self.surecall, chat)

    async def ask(self, *rounds, chat=None):
        """The turn, and the code of each answer that the model was given in it."""
        turn = await (chat or self.chat()).send(asking(*rounds))
        return turn, self.told()

    async def card(self, order, tool="prepare_refund", chat=None, **arguments):
        chat = chat or self.chat()
        (card,) = (await chat.send(asking(call(tool, order=order, **arguments)))).confirmations
        return chat, card

    def answers(self):
        return [answer for _, answer in self.surecall.gemini.requests[-1].turn_results]

    def told(self):
        return [
            ("REPLAYED" if it.get("replayed") else "OK") if it["ok"] else it["error"]["code"]
            for it in self.answers()
        ]

    async def audited(self, chat, event):
        rows = tables.journal.c
        query = tables.journal.select().where(rows.workflow_id == chat.workflow_id, rows.event == event)
        return await self.surecall.database.read(
            lambda tx: [it.outcome for it in tx.execute(query.order_by(rows.id))]
        )

    async def state_of(self, key):
        return (await self.surecall.database.read(ledger.peek, key)).state

    async def reaches(self, key, state):
        async def has_reached():
            return await self.state_of(key) == state

        await until(has_reached)

    async def lapse(self, key):
        """What another worker finds once the one that holds `key` has been paused past its lease."""

        def run_out(tx):
            past = tx.now() - timedelta(seconds=1)
            tx.execute(tables.ledger.update().where(tables.ledger.c.key == key).values(lease_until=past))
            ledger.look(tx, key)

        await self.surecall.database.write(run_out)

    async def declare_failed(self, key):
        """A verdict that gets through, as it does while the worker that runs the call is paused."""
        await self.surecall.database.write(
            ledger.report, key, ledger.Finding(Event.DISPROOF, {"by": "operator"})
        )

    async def left_unknown(self, order, tool="pay", chat=None, cue=loses_the_reply, **arguments):
        self.provider.cue(order, cue)
        (write,) = (await self.ask(call(tool, order=order, **arguments), chat=chat))[0].writes
        assert write.state == "unknown"
        return write.key

    async def resolve(self, key, succeeded=True, **more):
        return await self.surecall.client.records.resolve(key, succeeded=succeeded, **OPERATOR | more)

    async def acknowledge(self, key):
        return await self.surecall.client.records.acknowledge(key, **OPERATOR)

    async def incident(self, key):
        """As the operator's list has it."""
        listed = await self.surecall.client.records.writes(tenant="acme", limit=200)
        return next((" ".join(write.incidents) for write in listed.items if write.key == key), None)

    async def followed_up(self, key):
        async def is_over():
            return (await self.surecall.database.read(ledger.peek, key)).follow_up_at is None

        await until(is_over)

    async def make_due(self, key):
        c = tables.ledger.c
        change = tables.ledger.update().where(c.key == key, c.state == "unknown")
        await self.surecall.database.write(
            lambda tx: tx.execute(change, {"lease_until": tx.now() - timedelta(seconds=1)}).close()
        )

    @property
    def schedule(self):
        return self.surecall.client.temporal.get_schedule_handle(
            schedule_id(self.surecall.settings.task_queue)
        )

    async def sweep(self):
        """Run one sweep of the worker's own Schedule to its end."""
        before = (await self.schedule.describe()).info.num_actions
        await self.schedule.trigger()

        async def started():
            info = (await self.schedule.describe()).info
            return info.num_actions > before and info.recent_actions[-1].action

        return await self.surecall.client.temporal.get_workflow_handle(
            (await until(started)).workflow_id
        ).result()
