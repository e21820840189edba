"""The official client sees a delegate as a subagent, and its card as an interrupt."""

from surecall.testing import call
from tests.helpers.bank import Bank
from tests.helpers.desks import Cast, ask, billing, desk
from tests.helpers.http_api import serving
from tests.server.agui.pages import Page, approve, types


def subagents(events):
    return [
        it.get("name") or it.get("outcome", {}).get("type", "finished")
        for it in events
        if it["type"].startswith("SUBAGENT")
    ]


async def test_a_delegate_is_suspended_at_its_card_and_goes_on_in_the_next_run(surecall, driver):
    bank, refund = Bank(), call("prepare_refund", order_id="A", amount=5)
    surecall.gemini.responder = Cast(front=[ask("orders")], orders=[ask("billing")], billing=[refund])
    front = desk("front", desk("orders", billing(bank)))
    async with surecall.worker(front), serving(surecall, "front") as api:
        page = Page(driver, f"{api.url}/v1/agents/front/ag-ui", "thread")
        assert subagents(await page.run("Refund A.")) == ["orders", "billing", "suspended", "suspended"]
        resumed = await page.run(resume=[approve(page.interrupts[0])])
        assert (await page.reloaded()).messages == page.messages
        assert "MESSAGES_SNAPSHOT" not in types([*resumed, *await page.run()])
    assert subagents(resumed) == ["orders", "billing", "finished", "finished"]
    calls = ["ask_orders()", "OK", "ask_billing()", "OK", "prepare_refund()", "OK"]
    assert (page.shown, len(bank.paid)) == (["Refund A.", *calls, "Fine."], 1)
