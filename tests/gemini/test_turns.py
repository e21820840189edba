"""Gemini's habits, through a real worker."""

from surecall.quality import judge
from surecall.testing import call, faults
from tests.helpers.bank import Bank
from tests.helpers.waiting import until


async def test_a_call_written_as_text_is_asked_for_again(surecall):
    leak = 'Let me look.\ntool_code\nprint(default_api.get_order(order_id="A"))'
    surecall.gemini.script(leak, call("get_order", order_id="A"), "It is there.")
    async with surecall.worker(Bank().agent()):
        turn = await surecall.chat("support").send("Where is A?")
    assert (turn.text, surecall.gemini.requests[-1].results[0][0]) == ("It is there.", "get_order")


async def test_the_fallback_model_and_the_judge_think_at_their_own_level(surecall):
    surecall.gemini.script(
        faults.daily_quota(), "Hello.", call("record_verdict", reason="Fine.", verdict="right")
    )
    other = "gemini-4-carbon"
    settings = {"fallback_model": other, "judge_model": other, "judge_share": 1, "sweep_seconds": 1}
    async with surecall.worker(Bank().agent(), thinking="xhigh", **settings):
        assert (await surecall.chat("support").send("Hi")).text == "Hello."
        await until(lambda: surecall.gemini.requests[-1].instructions == judge.INSTRUCTIONS)
    levels = [it.body["generationConfig"].get("thinkingConfig") for it in surecall.gemini.requests]
    assert levels == [{"thinkingLevel": "XHIGH"}, None, None]
