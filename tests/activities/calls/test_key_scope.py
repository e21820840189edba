"""A key or a block of one user, or of one agent's tool, is not another's."""

from functools import partial

import pytest

from surecall import Agent, Context, DefinitionError, Principal, anyone
from surecall.rules import idempotency
from surecall.store import tables
from surecall.testing import call
from surecall.tools.same_name_tools import likeness
from tests.activities.calls.provider import asking, obey
from tests.helpers.outcomes import states
from tests.helpers.users import OTHER_USER


async def test_another_user_of_an_erased_conversations_ids_is_paid(idle_payments, order):
    payments, text = idle_payments, asking(call("pay", order=order))
    async with payments.worker():
        turns = []
        for user in ("alice", "alice", "bob"):
            chat = payments.chat(order, Principal(tenant="acme", user=user))
            turns.append((states(await chat.send(text, message_id="m1")), payments.told()))
            await payments.surecall.client.records.erase_conversation("payments", order, tenant="acme")
        assert turns == [(["succeeded"], [told]) for told in ("OK", "REPLAYED", "OK")]
        assert payments.provider.paid[order] == [5, 5]

        # Up to 0.2.0 a key named no user, and erasure has left nothing that says whose it was.
        with payments.surecall.database.transaction() as tx:
            row = tx.execute(tables.ledger.select()).first()
            intent = idempotency.message_intent(
                "acme", "pay", chat.workflow_id, "m1", row.arguments_digest, None
            )
            old = {"intent": intent, "key": idempotency.idempotency_key(intent, 0), "holder": None}
            tx.insert(tables.ledger, [dict(row._mapping) | old])
        turn = await payments.chat(order, OTHER_USER).send(text, message_id="m1")
    assert (turn.writes, payments.told(), payments.provider.paid[order]) == (
        [],
        ["IDEMPOTENCY_CONFLICT"],
        [5, 5],
    )


@pytest.mark.parametrize("tool", ["pay_anywhere", "pay_my_way"])
async def test_one_users_unknown_write_blocks_only_that_user(payments, order, tool):
    await payments.left_unknown(order, tool)
    assert (await payments.ask(call(tool, order=order), chat=payments.chat(principal=OTHER_USER)))[1] == [
        "OK"
    ]
    assert (await payments.ask(call(tool, order=order)))[1] == ["RESOURCE_BLOCKED"]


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


async def cancel(surecall, agent, id):
    await surecall.chat(agent).send(asking(call("cancel", id=id)))
    ((_, answer),) = surecall.gemini.requests[-1].results
    return answer["data"] if answer["ok"] else answer["error"]["code"]


async def test_agents_share_a_business_key_only_where_they_share_the_tool(surecall):
    surecall.gemini.responder, done = obey, []
    orders, plans = canceller(done, "order"), canceller(done, "plan")
    async with surecall.worker(cancelling("shop", orders)):
        assert await cancel(surecall, "shop", "1") == "order"
    async with surecall.worker(
        [cancelling("shop", orders), cancelling("phone", orders), cancelling("billing", plans)]
    ):
        for id in "12":
            told = [await cancel(surecall, agent, id) for agent in ("billing", "phone", "shop", "billing")]
            assert told == ["plan", "order", "order", "plan"]
    assert sorted(done) == [("order", "1"), ("order", "2"), ("plan", "1"), ("plan", "2")]

    async with surecall.worker([cancelling("shop", orders), cancelling("billing", plans)]):  # One is retired.
        assert await cancel(surecall, "shop", "2") == "order"

    # Of an agent that is not served here, only the tool's version is known.
    async with surecall.worker(cancelling("renamed", orders)):
        assert await cancel(surecall, "renamed", "1") == "order"
    async with surecall.worker(cancelling("trips", canceller(done, "trip", "Cancel a trip."))):
        assert await cancel(surecall, "trips", "1") == "IDEMPOTENCY_CONFLICT"
    assert len(done) == 4


async def test_a_factorys_tools_share_keys_unless_nothing_says_that_they_are_one(surecall):
    surecall.gemini.responder, done, elsewhere = obey, [], []
    books = {"web": done, "phone": done, "branch": elsewhere}
    async with surecall.worker([cancelling(name, canceller(it, "order")) for name, it in books.items()]):
        assert [await cancel(surecall, name, "1") for name in books] == [
            "order",
            "order",
            "IDEMPOTENCY_CONFLICT",
        ]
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
        return tool.resources(ctx, tool.parse({"id": "7"}))[0]

    assert resource("{ctx.principal.user}/{id}") == "u1/7"
    assert resource(lambda ctx, id: f"{id}@{ctx.principal.user}") == "7@u1"
    assert resource("{ctx.principal.attributes.team}", team="t1") == "t1"
    for template, why in [("{ctx.principal.attributes.team}", "lacks"), ("{ctx.user}", "principal.user")]:
        with pytest.raises(DefinitionError, match=why):
            resource(template)
