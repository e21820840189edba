"""An agent over the billing MCP server, and single calls to it."""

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


async def ask(surecall, tool, /, **arguments):
    """What the model is told of one call, and the turn."""
    surecall.gemini.script(call(tool, **arguments), "Bye.")
    turn = await surecall.chat("billing").send("Go")
    return told(surecall), turn


async def card_for(surecall, **arguments):
    surecall.gemini.script(call("prepare_refund", **{"invoice": "I1", "amount": 5} | arguments), "Bye.")
    chat = surecall.chat("billing")
    (card,) = (await chat.send("Refund it")).confirmations
    return chat, card


def told(surecall):
    ((_, result),) = surecall.gemini.requests[-1].results
    return result["data"] if result["ok"] else result["error"]["code"]
