"""A key or a block of one user, or of one agent's tool, is not another's."""

from functools import partial

import pytest

from surecall import Agent, Context, DefinitionError, Principal, anyone
from surecall.rules import idempotency
from surecall.store import tables
from surecall.testing import call
from surecall.tools.likeness import likeness
from tests.activities.calls.payments import OTHER_USER, states
from tests.activities.calls.provider import asking, obey


async def test_another_user_of_an_erased_conversations_ids_is_paid(idle_desk, order):
    desk, text = idle_desk, asking(call("pay", order=order))
    async with desk.worker():
        turns = []
        for user in ("alice", "alice", "bob"):
            chat = desk.chat(order, Principal(tenant="acme", user=user))
            turns.append((states(await chat.send(text, message_id="m1")), desk.told()))
            await desk.rig.client.records.erase_conversation("payments", order, tenant="acme")
        assert turns == [(["succeeded"], [told]) for told in ("OK", "REPLAYED", "OK")]
        assert desk.world.paid[order] == [5, 5]

        # Up to 0.2.0 a key named no user, and erasure has left nothing that says whose it was.
        with desk.rig.database.transaction() as tx:
            row = tx.execute(tables.ledger.select()).first()
            intent = idempotency.message_intent(
                "acme", "pay", chat.workflow_id, "m1", row.arguments_digest, None
            )
            old = {"intent": intent, "key": idempotency.idempotency_key(intent, 0), "holder": None}
            tx.insert(tables.ledger, [dict(row._mapping) | old])
        turn = await desk.chat(order, OTHER_USER).send(text, message_id="m1")
    assert (turn.writes, desk.told(), desk.world.paid[order]) == ([], ["IDEMPOTENCY_CONFLICT"], [5, 5])


@pytest.mark.parametrize("tool", ["pay_anywhere", "pay_my_way"])
async def test_one_users_unknown_write_blocks_only_that_user(desk, order, tool):
    await desk.left_unknown(order, tool)
    assert (await desk.ask(call(tool, order=order), chat=desk.chat(principal=OTHER_USER)))[1] == ["OK"]
    assert (await desk.ask(call(tool, order=order)))[1] == ["RESOURCE_BLOCKED"]


def cancelling(name, cancel):
    agent = Agent(name, instructions="Cancel.", authorize=anyone)
    agent.write(cancel, name="cancel", intent="{id}")
    return agent


def canceller(done, what, description="Cancel."):
    def cancel(id: str) -> str:
        done.append((what, id))
        return what

    cancel.__doc__ = description
    return cancel


async def cancel(rig, agent, id):
    await rig.chat(agent).send(asking(call("cancel", id=id)))
    ((_, answer),) = rig.gemini.requests[-1].results
    return answer["data"] if answer["ok"] else answer["error"]["code"]


async def test_agents_share_a_business_key_only_where_they_share_the_tool(rig):
    rig.gemini.responder, done = obey, []
    orders, plans = canceller(done, "order"), canceller(done, "plan")
    async with rig.worker(cancelling("shop", orders)):
        assert await cancel(rig, "shop", "1") == "order"
    async with rig.worker(
        [cancelling("shop", orders), cancelling("phone", orders), cancelling("billing", plans)]
    ):
        for id in "12":
            told = [await cancel(rig, agent, id) for agent in ("billing", "phone", "shop", "billing")]
            assert told == ["plan", "order", "order", "plan"]
    assert sorted(done) == [("order", "1"), ("order", "2"), ("plan", "1"), ("plan", "2")]

    async with rig.worker([cancelling("shop", orders), cancelling("billing", plans)]):  # One is retired.
        assert await cancel(rig, "shop", "2") == "order"

    # Of an agent that is not served here, only the tool's version is known.
    async with rig.worker(cancelling("renamed", orders)):
        assert await cancel(rig, "renamed", "1") == "order"
    async with rig.worker(cancelling("trips", canceller(done, "trip", "Cancel a trip."))):
        assert await cancel(rig, "trips", "1") == "IDEMPOTENCY_CONFLICT"
    assert len(done) == 4


async def test_a_factorys_tools_share_keys_unless_nothing_says_that_they_are_one(rig):
    rig.gemini.responder, done, elsewhere = obey, [], []
    books = {"web": done, "phone": done, "branch": elsewhere}
    async with rig.worker([cancelling(name, canceller(it, "order")) for name, it in books.items()]):
        assert [await cancel(rig, name, "1") for name in books] == ["order", "order", "IDEMPOTENCY_CONFLICT"]
    assert (done, elsewhere) == ([("order", "1")], [])


class Cancel:
    def __init__(self, of):
        self.of = of

    def commit(self): ...


def action_for(service):
    class Action:
        def commit(self):
            return service, Action

    return Action


SERVICE = object()


@pytest.mark.parametrize(
    "make", [Cancel, lambda it: Cancel(it).commit, action_for, lambda it: partial(print, end=it)]
)
def test_likeness_goes_by_code_and_what_it_was_given(make):
    pairs = [(SERVICE, SERVICE), ("a", "a"), (SERVICE, object()), ("a", "b")]
    assert [likeness(make(one), make(other)).name for one, other in pairs] == [
        "SAME",
        "SAME",
        "UNCLEAR",
        "DIFFERENT",
    ]
    assert likeness(make("a"), cancel).name == "DIFFERENT"


def test_a_resource_names_the_caller_and_never_merges_those_who_lack_an_attribute():
    def resource(template, **attributes):
        agent = Agent("a", instructions="Help.", authorize=anyone)
        agent.write(canceller([], "plan"), resource=template)
        tool, ctx = agent.tools["cancel"], Context(Principal(tenant="acme", user="u1", attributes=attributes))
        return tool.resource(ctx, tool.parse({"id": "7"}))

    assert resource("{ctx.principal.user}/{id}") == "u1/7"
    assert resource(lambda ctx, id: f"{id}@{ctx.principal.user}") == "7@u1"
    assert resource("{ctx.principal.attributes.team}", team="t1") == "t1"
    for template, why in [("{ctx.principal.attributes.team}", "lacks"), ("{ctx.user}", "principal.user")]:
        with pytest.raises(DefinitionError, match=why):
            resource(template)
