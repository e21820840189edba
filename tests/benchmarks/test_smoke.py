import pytest

from benchmarks import driver, history, report, scripts
from benchmarks.contenders import surecall_on
from benchmarks.stage import Venue, staged
from benchmarks.workloads import measure_on


async def test_surecall_does_the_scripted_work_and_any_other_work_is_noticed():
    lookups, refunds = scripts.conversation("lookup", "a", 2), scripts.conversation("refund", "b", 1)
    with Venue() as venue:
        async with staged(venue, surecall_on("sqlite"), tools=12) as stage:
            run = await measure_on(stage, [lookups, refunds], at_once=2)
            await stage.temporal.get_workflow_handle(stage.chat("a").workflow_id).query("state")
            assert history.actions_without_events(await history.metrics_of(stage.server)) >= 1

            with pytest.raises(driver.WrongWork, match=r"6 model calls.*6 are missing"):
                driver.check_work(stage, [lookups])
            stage.tool_calls.add("refund", "paid twice")
            with pytest.raises(driver.WrongWork, match=r"tool calls.*1 are extra"):
                driver.check_work(stage, [])
    with pytest.raises(driver.WrongWork, match="was answered with"):
        driver.check_answer(lookups[0], lookups[1].rounds[-1].text)

    assert (run["turns"], run["model_calls"], run["tool_calls"]) == (3, 9, 10)
    assert run["actions_per_turn"] * 3 > 9
    assert run["sent_kb"] > 3 * 6
    results = {"notes": [], "setup": {}, "runs": [run | {"workload": "1x10"}]}
    assert f"| surecall-sqlite | 9.0 | {report.figure(run['median_ms'])} |" in report.markdown(results)
