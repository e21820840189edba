"""Scripts' and operators' commands."""

import csv
import json
from datetime import UTC, datetime, timedelta

from surecall.testing import call
from tests.manual.running import runs

EVAL_REPORT = {
    "format": "surecall-eval/1",
    "model": {"stand_in": True, "label": "a stand-in"},
    "selections": [{"agent": "support", "tool": None, "version": None, "labelled": 7, "right": 3}],
}
BACK_OFFICE = '''
from surecall import Agent, Budget, anyone

app = Agent("support", instructions="Help staff.", authorize=anyone, budget=Budget(rounds=None))

@app.read
def get_customer(customer_id: str) -> str:
    """Look up the name of any customer."""
'''


@runs(sh=["testing.md"])
async def test_both_findings_are_waived_and_still_printed(manual, monkeypatch):
    monkeypatch.syspath_prepend(manual.folder)
    (manual.folder / "backoffice.py").write_text(BACK_OFFICE)
    printed = await manual.surecall("testing.md", "--ignore")
    assert "Waived support: missing-limit" in printed
    assert "Waived support/get_customer: identity-parameter" in printed


@runs(
    sh=[
        "audit.md",
        ("operations.md", "ledger resolve"),
        ("monitoring.md", "surecall feedback", "surecall report"),
    ]
)
async def test_an_operator_resolves_measures_exports_and_erases(manual, deployed, agent, orders):
    async def time_out(order_id, amount, key):
        raise TimeoutError

    orders.pay_back = time_out
    records, keys = deployed.client.records, []
    async with deployed.worker(agent):
        for name, order in (("ticket-42", "A"), ("ticket-43", "B")):
            deployed.gemini.script(call("prepare_refund", order_id=order, amount=10), "I am not sure.")
            chat = deployed.chat(agent, name)
            [card] = (await chat.send("Refund it", message_id="m1")).confirmations
            keys += [write.key for write in (await chat.confirm(card.id)).writes]
        replacing = {"KEY --succeeded": f"{keys[0]} --succeeded", "KEY": keys[1]}
        await manual.surecall("operations.md", "ledger resolve", replacing)

    settled = [await records.write(key, tenant="acme") for key in keys]
    assert [(it.state, it.receipt) for it in settled] == [
        ("succeeded", {"payment_id": "p_1"}),
        ("failed", None),
    ]

    today = datetime.now(UTC).date()
    since, until = (
        {"2027-01-01": today - timedelta(days=1)},
        {"--until 2027-02-01": f"--until {today + timedelta(days=2)}"},
    )
    await manual.surecall("monitoring.md", "surecall feedback", {"MESSAGE_ID": "m1"})
    (manual.folder / "report.json").write_text(json.dumps(EVAL_REPORT))
    report = await manual.surecall("monitoring.md", "surecall report", since)
    assert "50.0% (1 of 2)" in report
    assert "42.9% (3 of 7)" in report

    await manual.surecall("audit.md", "audit export", until | since)
    with (manual.folder / "january.csv").open(encoding="utf-8-sig") as file:
        assert {"In the dashboard", "The provider has no such key"} <= {
            row["reason"] for row in csv.DictReader(file)
        }

    await manual.surecall("audit.md", "surecall erase", typed="y\n")
    assert (await records.conversations(tenant="acme")).items == []
    assert (await records.write(keys[0], tenant="acme")).erased
