"""The application's own workflows and activities as tools. Their worker knows nothing of Surecall."""

import asyncio
import secrets
from dataclasses import dataclass
from datetime import timedelta

import pytest
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from surecall import Agent, Context, DefinitionError, RemoteActivity, RemoteWorkflow, Retry, anyone
from surecall.testing import call
from tests.activities.model.scripted_conversation import ScriptedConversation
from tests.helpers.waiting import until

QUEUE = f"warehouse-{secrets.token_hex(4)}"
ONCE, TWICE = Retry(attempts=1), Retry(attempts=2, backoff=timedelta(0))
packed: list[tuple[str, str]] = []


@dataclass
class Parcel:
    item: str


@activity.defn
async def pack(item: str) -> Parcel | None:
    if item == "gold":
        raise ApplicationError("There is no gold.", type="OutOfStock", non_retryable=True)
    packed.append((item, activity.info().activity_id))
    if item == "glass":
        raise RuntimeError("It broke after it was packed.")
    return None if item == "air" else Parcel(item)


@workflow.defn(sandboxed=False)
class Ship:
    is_released = False

    @workflow.run
    async def run(self, item: str, waits: bool) -> Parcel | None:
        await workflow.wait_condition(lambda: self.is_released or not waits)
        return await workflow.execute_activity(pack, item, start_to_close_timeout=timedelta(minutes=1))

    @workflow.signal
    def release(self) -> None:
        self.is_released = True


shipping = RemoteWorkflow(Ship.run, task_queue=QUEUE, refusals=["OutOfStock"])
slow = RemoteWorkflow("Ship", task_queue=QUEUE, refusals=["OutOfStock"], pending=timedelta(seconds=5))
packing = RemoteActivity(pack, task_queue=QUEUE, refusals=["OutOfStock"])
nowhere = RemoteActivity("pack", task_queue="unserved", timeout=timedelta(seconds=0.2))
agent = Agent("depot", instructions="Ship things.", authorize=anyone)


@agent.write(reconcile=shipping.reconcile, retry=ONCE)
async def ship(ctx: Context, item: str) -> Parcel | None:
    """Ship an item."""
    return await shipping(ctx, item, False)


async def _lose_the_answer(ctx: Context, item: str) -> Parcel | None:
    """Ship an item, and lose the first answer."""
    is_first = not packed
    parcel = await shipping(ctx, item, False)
    if is_first:
        raise ConnectionError
    return parcel


agent.write(_lose_the_answer, name="ship_and_retry", retry_safe=True, retry=TWICE)
agent.write(_lose_the_answer, name="ship_and_reconcile", reconcile=shipping.reconcile, retry=ONCE)


@agent.write(timeout=timedelta(seconds=1), reconcile=shipping.reconcile, retry=ONCE)
async def ship_slowly(ctx: Context, item: str) -> Parcel:
    """Ship an item, once it is released."""
    return await shipping(ctx, item, True)


@agent.write(reconcile=slow.reconcile)
async def ship_later(ctx: Context, item: str) -> Parcel:
    """Ship an item in a few days."""
    return await slow(ctx, item, False)


@agent.write(retry=ONCE)
async def ship_two(ctx: Context, item: str) -> list[Parcel]:
    """Ship an item and a gift, without steps."""
    return [await shipping(ctx, it, False) for it in (item, "gift")]


@agent.write(retry=ONCE)
async def pack_twice(ctx: Context, item: str) -> list[Parcel]:
    """Pack an item in each of two warehouses, without steps."""
    return [await packing(ctx, item), await nowhere(ctx, item)]


async def _look_twice(ctx: Context) -> list[Parcel]:
    return [await packing.read(ctx, "cup") for _ in range(2)]


@agent.write(reconcile=_look_twice, retry=ONCE)
async def post(item: str) -> list[Parcel]:
    """Post an item, and lose the answer."""
    raise ConnectionError


@agent.write(retry_safe=True, retry=TWICE)
async def pack_up(ctx: Context, item: str) -> Parcel:
    """Pack an item."""
    return await (nowhere if item == "ghost" else packing)(ctx, item)


@agent.read
async def try_packing(ctx: Context, item: str) -> Parcel:
    """See how an item would be packed."""
    return await packing(ctx, item)


@agent.read(timeout=timedelta(seconds=1), retry=ONCE)
async def wait_for_quote(ctx: Context) -> Parcel:
    """Never answers."""
    return await shipping(ctx, "quote", True)


@agent.action(resource="item:{item}")
class Bundle:
    """Ship an item with a gift."""

    async def prepare(self, item: str) -> Parcel:
        return Parcel(item)

    async def commit(self, ctx: Context, plan: Parcel) -> list[Parcel]:
        async def gift(ctx: Context) -> Parcel:
            return await packing(ctx, "gift")

        return [
            await ctx.step("gift", gift),
            await ctx.step("item", _ship_plan, reconcile=shipping.reconcile),
        ]


async def _ship_plan(ctx: Context, plan: Parcel) -> Parcel:
    return await shipping(ctx, plan.item, False)


@pytest.fixture(scope="module")
async def served(open_surecall, temporal_server):
    plain = await Client.connect(temporal_server.address)
    warehouse = Worker(plain, task_queue=QUEUE, workflows=[Ship], activities=[pack])
    async with open_surecall() as surecall, surecall.worker(agent), warehouse:
        yield surecall


@pytest.fixture
def conversation(served):
    packed.clear()
    conversation = ScriptedConversation(served)
    conversation.open("depot")
    return conversation


async def write_of(conversation, tool, item):
    (write,) = (await conversation.say(call(tool, item=item), "I have asked.")).writes
    return write


async def late_news(conversation):
    async with asyncio.timeout(30):
        return await anext(it.write async for it in await conversation.chat.events() if it.type == "resolved")


@pytest.mark.parametrize("tool", ["ship", "ship_and_retry", "ship_and_reconcile", "pack_up"])
async def test_a_write_runs_once_and_has_its_result(conversation, tool):
    write = await write_of(conversation, tool, "cup")
    assert (write.state, write.receipt, len(packed)) == ("succeeded", {"item": "cup"}, 1)
    assert tool != "pack_up" or packed == [("cup", write.key)]


async def test_a_workflow_that_returns_nothing_is_reconciled_too(conversation):
    assert (await write_of(conversation, "ship_and_reconcile", "air")).state == "succeeded"


@pytest.mark.parametrize("tool", ["ship", "pack_up"])
async def test_a_declared_refusal_reaches_the_model(conversation, tool):
    assert (await write_of(conversation, tool, "gold")).state == "failed"
    assert conversation.results[0]["error"]["message"] == "There is no gold."
    assert conversation.codes == [["OutOfStock"]]


async def test_any_other_failure_is_unknown_and_is_not_repeated(conversation):
    assert ((await write_of(conversation, "pack_up", "glass")).state, len(packed)) == ("unknown", 1)


async def test_an_activity_that_no_worker_took_has_failed(conversation):
    assert (await write_of(conversation, "pack_up", "ghost")).state == "failed"


async def test_a_timeout_is_unknown_until_the_workflow_ends(conversation, served):
    write = await write_of(conversation, "ship_slowly", "cup")
    assert (write.state, packed) == ("unknown", [])
    await served.client.temporal.get_workflow_handle(f"Ship-{write.key}").signal("release")
    assert ((await late_news(conversation)).receipt, len(packed)) == ({"item": "cup"}, 1)


@pytest.mark.parametrize(("item", "state"), [("cup", "succeeded"), ("gold", "failed")])
async def test_a_long_workflow_is_pending_and_then_settled_by_its_result(conversation, item, state):
    assert (await write_of(conversation, "ship_later", item)).state == "pending"
    assert (await late_news(conversation)).state == state


@pytest.mark.parametrize("tool", ["ship_two", "pack_twice"])
async def test_a_second_call_under_one_key_does_not_pass_for_done(conversation, tool):
    assert ((await write_of(conversation, tool, "cup")).state, len(packed)) == ("unknown", 1)


async def test_a_reconciler_that_reads_gets_a_new_answer_each_time(conversation):
    write = await write_of(conversation, "post", "cup")
    assert (write.state, len(packed)) == ("succeeded", 2)
    assert write.key not in [activity_id for _, activity_id in packed]


async def test_a_commit_calls_several_in_steps(conversation):
    asked = await conversation.say(call("prepare_bundle", item="cup"), "Here you are.")
    assert packed == []
    (write,) = (await conversation.chat.confirm(asked.confirmations[0].id)).writes
    assert write.receipt == [{"item": "gift"}, {"item": "cup"}]


async def test_reads_run_each_time_and_are_cancelled_when_given_up(conversation, served):
    await conversation.say([*[call("try_packing", item="cup")] * 2, call("wait_for_quote")], "Sorry.")
    assert (conversation.codes, len(packed)) == ([["OK", "OK", "TIMEOUT"]], 2)

    async def is_cancelled():
        query = f"TaskQueue = '{QUEUE}' AND ExecutionStatus = 'Canceled'"
        return (await served.client.temporal.count_workflows(query)).count == 1

    await until(is_cancelled)


def test_mistakes_are_refused_where_they_are_declared():
    with pytest.raises(DefinitionError, match="is no workflow; pass its run method"):
        RemoteWorkflow(pack, task_queue=QUEUE)
    with pytest.raises(DefinitionError, match="is no activity"):
        RemoteActivity(Ship.run, task_queue=QUEUE)
    with pytest.raises(DefinitionError, match="refusals must be a list"):
        RemoteActivity(pack, task_queue=QUEUE, refusals="OutOfStock")
