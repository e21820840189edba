"""Where a card's values came from, with the official client."""

from surecall.testing import call
from tests.activities.untrusted.office import READ_MAIL, STRANGER, Office
from tests.helpers.http_api import serving
from tests.server.agui.pages import Page, approve


async def test_an_interrupt_warns_of_a_strangers_value_and_its_approval_runs_the_write(surecall, driver):
    office = Office()
    surecall.gemini.script(READ_MAIL, call("set_email", email=STRANGER), "Changed.")
    async with surecall.worker(office.agent()), serving(surecall, "office") as api:
        page = Page(driver, f"{api.url}/v1/agents/office/ag-ui", "thread")
        await page.run("Read my mail.")
        [interrupt] = page.interrupts
        assert interrupt["message"].endswith("came from outside content (read_mail), not from you.")
        assert (interrupt["metadata"]["surecall"]["origins"], office.done) == ({"email": "untrusted"}, [])
        await page.run(resume=[approve(interrupt)])
    assert office.done == [("set_email", STRANGER)]
