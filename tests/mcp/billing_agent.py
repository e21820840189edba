import asyncio
from datetime import timedelta

from surecall import Agent, Context, Retry
from surecall.testing import call

QUICK = Retry(attempts=2, backoff=timedelta(0))


def owns(ctx: Context, invoice: str = "") -> bool:
    return invoice != "theirs"


def agent_of(server, **write_options):
    agent = Agent("billing", instructions="Help with invoices.", authorize=owns)
    agent.mcp(server, "get_invoice", "describe_process", "3d/echo", effect="read", retry=QUICK)
    agent.mcp(server, "add_note", effect="write", resource="invoice:{invoice}", retry=QUICK, **write_options)
    agent.mcp(
        server,
        "refund",
        resource="invoice:{invoice}",
        fixed={"account": lambda principal: principal.user},
        narrow={"amount": {"maximum": 100}},
        key_argument="request_id",
        retry=QUICK,
    )
    return agent


async def ask(rig, tool, /, **arguments):
    """What the model is told of one call, and the turn."""
    rig.gemini.script(call(tool, **arguments), "Bye.")
    turn = await rig.chat("billing").send("Go")
    return told(rig), turn


async def card_for(rig, **arguments):
    rig.gemini.script(call("prepare_refund", **{"invoice": "I1", "amount": 5} | arguments), "Bye.")
    chat = rig.chat("billing")
    (card,) = (await chat.send("Refund it")).confirmations
    return chat, card


def told(rig):
    ((_, result),) = rig.gemini.requests[-1].results
    return result["data"] if result["ok"] else result["error"]["code"]


def states(turn):
    return [write.state for write in turn.writes]


async def eventually(condition):
    async with asyncio.timeout(120):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
