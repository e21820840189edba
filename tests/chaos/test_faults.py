import pytest

from tests.chaos import errands, faults, payouts
from tests.chaos.run import SHORT, Plan, run

pytestmark = pytest.mark.timeout(1_200)  # Room for a crowded machine, where every step takes longer.


async def test_every_kind_of_fault_leaves_every_promise_kept(tmp_path):
    evidence = await run(SHORT, tmp_path)

    assert evidence.broken() == {}, f"{evidence.report()}\nThe logs are in {tmp_path}."
    assert set(evidence.faults) == set(faults.KINDS)
    assert set(+evidence.errands) == set(errands.KINDS)
    assert len(evidence.diary.confirmed) >= SHORT.refunds
    assert evidence.diary.counts["events read as they happened"] > len(evidence.diary.sent)
    assert all(evidence.diary.counts[f"rounds after transfer_to_{it}"] for it in ("desk", "payouts"))
    assert evidence.diary.counts["refunds asked of a delegate"] > len(errands.KINDS) / 2
    assert evidence.books.payouts
    assert evidence.replayed >= len({message.partition("-")[0] for message in evidence.diary.sent})
    assert any(row.doubted for row in evidence.ledger.values())


async def test_without_the_ledger_and_with_another_workflow_the_harness_reports_both(tmp_path):
    plan = Plan(
        refunds=3,
        each=1,
        users=2,
        minutes=SHORT.minutes,
        kinds=("reply dropped",),
        errands=(),
        tools=(payouts.BLIND,),
        tamper="tests.chaos.bypass:the_ledger_and_the_workflow",
    )

    evidence = await run(plan, tmp_path)

    expected = {"duplicates", "payments missing from the ledger", "histories that do not replay"}
    assert expected <= set(evidence.broken())
    assert "VIOLATION, duplicates" in (tmp_path / "report.txt").read_text()
