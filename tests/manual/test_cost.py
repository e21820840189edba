"""The page on cost."""

from surecall.testing import call, faults
from tests.manual.running import runs


@runs(python=[("cost.md", "class Refund")])
async def test_a_refund_takes_one_model_call_and_the_report_has_the_cached_share(manual, surecall):
    agent = (await manual.python("cost.md", "class Refund"))["agent"]
    usage = {"promptTokenCount": 1_000, "cachedContentTokenCount": 750, "totalTokenCount": 1_000}
    proposed = {"functionCall": {"name": "prepare_refund", "args": {"order_id": "ORD_123", "amount": 10}}}
    reply = {"content": {"role": "model", "parts": [proposed]}, "finishReason": "STOP"}
    surecall.gemini.script(faults.raw({"candidates": [reply], "usageMetadata": usage}))
    async with surecall.worker(agent):
        chat = surecall.chat("support")
        turn = await chat.confirm((await chat.send("Refund 10 for my order")).confirmations[0].id)
        (request,) = surecall.gemini.requests
        assert turn.text == "Refunded $10.00 for ORD_123. Your receipt is pay_1."
        assert "ORD_123" in str(request.contents)
        (found,) = (await surecall.client.records.report(tenant=chat.address.tenant)).agents
        assert found.cached.value == 0.75

        surecall.gemini.script(call("search_tools", query="invoices"), "Which order?")
        await chat.send("I need an invoice")
    assert set(surecall.gemini.requests[-1].declarations) - set(request.declarations) == {"get_invoice"}
