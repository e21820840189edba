"""Requests for approval on a channel that has only text."""

import re
import secrets

from surecall import App, Principal
from tests.activities.calls.provider import asking
from tests.activities.calls.treasury import Bank, Treasury
from tests.helpers.waiting import until


def code_in(text):
    return re.findall(r"\b[0-9]{6}\b", text)[-1]


async def test_the_user_hears_of_an_edit_and_answers_just_that_plan(surecall):
    t, heard = Treasury(surecall, Bank()), []
    chat, agent = t.chat(), t.bank.agent()
    agent.reading_time *= 0

    async def say(text, id=None):
        return await chat.receive(text, message_id=id or secrets.token_hex(4))

    async def told(count):
        await until(lambda: sum(bool(it.text) for it in heard) >= count)
        return [it for it in heard if it.text][count - 1]

    async with surecall.worker(App([agent], on_event=heard.append)):
        await say(asking(t.call("prepare_refund", amount=900)))
        first = code_in((await say("yes")).reply)
        assert (await say(f"yes {first}")).taken_as == "nothing"
        await t.approve(await t.own_request(), t.ann, edit={"amount": 600})
        event = await told(1)
        code = code_in(event.text)
        assert event.text.startswith("Refund 600?\nThis differs") and f"Reply YES {code} to" in event.text
        assert (event.data.change, event.data.approval.approved_by) == ("edited", [])
        assert event.approval.approved_by == ["m1"]

        stale = await say(f"YES {first}")
        assert (stale.taken_as, stale.reply.endswith(event.text)) == ("nothing", True)
        # Beside the request, a bare yes could mean either.
        assert "1. Refund 30?" in (await say(asking(t.call("prepare_refund", order="B", amount=30)))).reply
        assert ((await say("yes")).taken_as, t.bank.paid["B"]) == ("nothing", [])
        for _ in range(2):
            answered = await say(f"Yes {code}", "once")
            assert answered.taken_as == "approval" and answered.reply.startswith("You have confirmed this")
        assert ((await say("yes")).taken_as, t.bank.paid["B"]) == ("approval", [30])
        await t.approve(await t.own_request(), t.bob)
        assert ((await told(2)).text, t.paid) == ("Done: Refund 600.", [600])

        chat = t.chat(Principal(tenant=t.tenant, user="u1", attributes={"locale": "zh"}))
        await say(asking(t.call("prepare_refund", amount=700)))
        withdrawn = await say(f"拒绝{code_in((await say('确认')).reply)}")
        assert (withdrawn.taken_as, withdrawn.reply) == ("decline", "未执行：Refund 700。")
        assert (await told(3)).text == withdrawn.reply
