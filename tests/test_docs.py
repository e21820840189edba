import re
import sys
from ast import PyCF_ALLOW_TOP_LEVEL_AWAIT
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from surecall import Settings
from surecall.testing import call

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def snippets(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/backend.md"])
async def test_the_first_examples_pay_one_refund(page, rig, temporal_server, monkeypatch):
    paid = []

    async def owner(tenant, order_id):
        return "u1"

    async def refundable(order_id):
        return Decimal(40)

    async def pay_back(order_id, amount, key):
        paid.append((order_id, amount))
        return "pay_1"

    monkeypatch.setitem(
        sys.modules, "orders", SimpleNamespace(owner=owner, refundable=refundable, pay_back=pay_back)
    )
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal_server.address)
    monkeypatch.setenv("SURECALL_TASK_QUEUE", rig.settings.task_queue)
    app, backend = {"__name__": __name__}, {}
    exec(snippets("README.md")[0], app)
    calling = next(snippet for snippet in snippets(page) if "await connect()" in snippet)
    rig.gemini.script(call("prepare_refund", order_id="ORD_123", amount=10), "Refunded.")
    async with rig.worker(app["agent"]):
        await eval(compile(calling, page, "exec", flags=PyCF_ALLOW_TOP_LEVEL_AWAIT), backend)
        await rig.client.temporal.get_workflow_handle(backend["chat"].workflow_id).terminate()

    assert (backend["turn"].text, paid) == ("Refunded.", [("ORD_123", 10)])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]


def test_every_page_and_setting_is_listed():
    readme, settings = PAGES[0].read_text(), (ROOT / "docs/settings.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert set(re.findall(r"SURECALL_(\w+)", settings)) == {name.upper() for name in Settings.model_fields}
