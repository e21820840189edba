"""The page on steps, with a worker that dies in the refund."""

from unittest.mock import AsyncMock

from surecall import Agent, anyone
from surecall.testing import call
from surecall.testing.fixture import SurecallFixture
from tests.manual.running import runs


@runs(python=["steps.md"])
async def test_an_order_is_cancelled_once_across_a_crash(manual, surecall):
    surecall, world = SurecallFixture(surecall), AsyncMock()
    world.cancel.return_value, world.refund.return_value, world.transfer.return_value = "c1", "r1", "t1"
    world.send.return_value = None
    agent = Agent("support", instructions="Help.", authorize=anyone)
    names = await manual.python(
        "steps.md", "class CancelOrder", agent=agent, warehouse=world, gateway=world, mailer=world
    )
    await manual.python("steps.md", "def transfer", **names)
    surecall.crash("cancel_order", step="refund")
    moving = call("transfer", source="a", target="b", cents=5)
    surecall.gemini.script(call("prepare_cancel_order", order_id="ORD_1"), moving, "Done.")
    async with surecall.worker(agent):
        chat = surecall.chat("support")
        turn = await chat.confirm((await chat.send("Cancel it.")).confirmations[0].id)
    assert [(it.state, it.receipt) for it in turn.writes] == [("succeeded", "r1"), ("succeeded", "t1")]
    assert [it[0] for it in world.mock_calls] == ["cancel", "refund", "refund", "send", "transfer"]
    assert world.mock_calls[1] == world.mock_calls[2]
