"""Requests for approval, with the official client."""

from surecall import Principal
from tests.activities.calls.provider import asking
from tests.activities.calls.treasury import Bank, Treasury
from tests.helpers.http_api import serving
from tests.server.agui.pages import Page, approve, cancel


def customs(events, name):
    return [it["value"] for it in events if it["type"] == "CUSTOM" and it["name"] == f"surecall.{name}"]


async def test_an_edited_plan_is_an_interrupt_that_outlasts_messages(surecall, driver):
    t = Treasury(surecall, Bank())
    ann, bob = (Principal(tenant="acme", user=it, roles=["manager"]) for it in ("m1", "m2"))
    async with surecall.worker(t.bank.agent()), serving(surecall, "treasury") as api:
        page = Page(driver, f"{api.url}/v1/agents/treasury/ag-ui", t.order)

        async def request(amount):
            await page.run(asking(t.call("prepare_refund", amount=amount)))
            [waiting] = customs(await page.run(resume=[approve(page.interrupts[0])]), "approval")
            assert (waiting["role"], page.interrupts) == ("manager", [])
            return waiting

        first = await request(900)
        await t.approvals.decide(first["id"], principal=ann, approve=True, edit={"amount": 600})
        await page.run()
        [edited] = page.interrupts
        assert edited["message"].startswith("Refund 600?\nThis differs")
        for _ in range(2):
            await page.run(asking([]), resume=[cancel(edited)])
        assert page.interrupts == [edited]

        other = Page(driver, page.url, f"{t.order}-2")
        [warning] = customs(await other.run(resume=[approve(edited)]), "warning")
        assert warning["code"] == "unknown_approval"
        for _ in range(2):
            assert customs(await page.run(resume=[approve(edited)]), "warning") == []
        await t.approvals.decide(edited["id"], principal=bob, approve=True)
        assert customs(await page.run(), "approval") == []
        assert (page.shown[-1], t.paid) == ("Done: Refund 600.", [600])

        events = await page.run(resume=[approve(await request(700), False)])
        assert customs(events, "approval")[-1]["state"] == "withdrawn"
        assert (page.shown[-1], t.paid) == ("Not done: Refund 700.", [600])
