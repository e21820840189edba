"""A delegate is no read, and its tools are a way out for what its asker has read."""

from surecall import anyone
from surecall.lint import review
from tests.helpers.desks import desk


def test_a_delegates_tool_that_fetches_any_url_is_an_open_way_out_for_the_agent_above():
    web = desk("web", authorize=anyone)
    front = desk("front", authorize=anyone)
    front.delegate(desk("middle", web), name="delete_invoice", description="Deletes and refunds invoices.")
    assert review(front) == []

    @web.read
    def fetch(url: str) -> bool:
        """Fetch a page."""

    @front.read
    def is_in_debt() -> bool:
        """Whether the user owes anything."""

    (finding,) = (it for it in review(front) if it.tool == "delete_invoice")
    assert finding.rule == "open-way-out"
    assert finding.cause.startswith("In `fetch` of the delegate web: Text from attached files")
