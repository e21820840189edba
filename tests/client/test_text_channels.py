"""`chat.receive`, through a real workflow and database."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta

import pytest

from surecall import Agent, File, Pending, Principal, anyone
from surecall.api.errors import InvalidMessage, MessageConflict, WrongUser
from surecall.client import Chat
from surecall.rules.sentences import CHINESE, ENGLISH
from surecall.rules.typed_answers import code_of
from surecall.testing import call, held
from tests.activities.calls.treasury import Bank as TreasuryBank
from tests.activities.calls.treasury import Treasury
from tests.helpers.bank import Bank
from tests.helpers.database import everything_in, on_each_database
from tests.helpers.histories import handle_of
from tests.helpers.requests import echo, said
from tests.helpers.sample_files import png
from tests.helpers.waiting import until, until_closed
from tests.workflows.test_long_conversations import replayed, short_runs

A, B = (call("prepare_refund", order_id=order, amount=15) for order in "AB")
CARD_A, CARD_B = (f"Refund 15 for {order}?\nReply YES to confirm or NO to decline." for order in "AB")
AT_ONCE, SLOWLY = timedelta(0), timedelta(hours=1)


def paid(bank):
    return [order for _, order, _ in bank.paid]


@on_each_database
async def test_a_yes_delivered_three_times_once_after_the_next_card_pays_once(surecall):
    bank = Bank()
    surecall.gemini.script(A, B, "Both are on their way.")
    async with surecall.worker(bank.agent(reading_time=AT_ONCE), idle_seconds=0.1):
        chat = surecall.chat("support")
        assert (await chat.receive("Refund A, then B", message_id="m1")).reply == CARD_A
        first, second = await asyncio.gather(*(chat.receive("Yes", message_id="m2") for _ in range(2)))
        third = await chat.receive("Yes", message_id="m2")
        assert first == second == third
        assert (third.taken_as, third.reply) == ("approval", f"Done: Refund 15 for A.\n\n{CARD_B}")
        assert paid(bank) == ["A"]
        with pytest.raises(MessageConflict):
            await chat.receive("No", message_id="m2")

        last = await chat.receive("yes.", message_id="m3")
        assert last.reply == "Done: Refund 15 for B.\nBoth are on their way."
        await until_closed(surecall, chat)
        assert await chat.receive("yes.", message_id="m3") == last
    assert paid(bank) == ["A", "B"]
    assert said(surecall.gemini.requests[-1]) == ["Refund A, then B"]


async def test_a_reading_outlives_its_run(surecall):
    bank = Bank()
    surecall.gemini.script("Yes to what?", A, B, "All right.")
    app = short_runs(bank.agent(reading_time=AT_ONCE))
    async with surecall.worker(app):
        chat = surecall.chat("support")
        assert (await chat.receive("yes", message_id="m0")).reply == "Yes to what?"
        await chat.receive("Refund A, then B", message_id="m1")
        again = await chat.receive("yes", message_id="m0")
        assert (again.taken_as, again.reply, paid(bank)) == ("message", "Yes to what?", [])
        await chat.receive("yes", message_id="m2")
        assert await replayed(surecall, app, chat) > 2
        await handle_of(surecall, chat).terminate()
        assert (await chat.receive("yes", message_id="m2")).reply.endswith(CARD_B)
        declined = await chat.receive("no", message_id="m3")
    assert (declined.taken_as, declined.reply) == ("decline", "All right.\nNot done: Refund 15 for B.")
    assert paid(bank) == ["A"]


class Crashed(Exception):
    pass


async def crashing(chat, text, message_id, *, after):
    """As a caller that dies once Temporal has answered this update, or just before the verdict's."""
    update = Chat._update

    async def dying(self, name, argument):
        if after == "signal" and name == "verdict":
            raise Crashed
        answer = await update(self, name, argument)
        if name == after:
            raise Crashed
        return answer

    async def too_late(*_):
        """For `early_verdict`, so that the signal and the verdict are two steps."""

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Crashed):
        patch.setattr(Chat, "_update", dying)
        patch.setattr(Chat, "_update_running", too_late)
        await chat.receive(text, message_id=message_id)


async def test_a_caller_can_crash_between_any_two_steps(surecall):
    bank = Bank()
    surecall.gemini.script(A, B, "Left.", "Yes to what?")
    async with surecall.worker(bank.agent(reading_time=AT_ONCE)):
        chat = surecall.chat("support")
        await crashing(chat, "yes", "m0", after="read_text")
        for step in ("read_text", "send", "write_text"):
            await crashing(chat, "Refund A, then B", "m1", after=step)
        for step in ("read_text", "signal", "verdict", "write_text"):
            await crashing(chat, "yes", "m2", after=step)
        assert (await chat.receive("yes", message_id="m2")).reply.endswith(CARD_B)

        await crashing(chat, "yes", "m3", after="read_text")
        await chat.receive("no", message_id="m4")
        overtaken = await chat.receive("yes", message_id="m3")
        assert (overtaken.taken_as, overtaken.reply.splitlines()[0]) == ("nothing", ENGLISH.no_longer_open)

        surecall.gemini.script(B, "Yes to what?")
        await chat.receive("Hello", message_id="m5")
        assert (await chat.receive("Refund B after all", message_id="m6")).reply == CARD_B
        assert (await chat.receive("yes", message_id="m0")).taken_as == "message"
    assert paid(bank) == ["A"]


async def test_a_yes_counts_only_for_a_card_that_the_user_can_have_read(surecall):
    bank, release = Bank(), threading.Event()
    surecall.gemini.script(held(release, A), B)
    async with surecall.worker(bank.agent(reading_time=SLOWLY)):
        chat = surecall.chat("support")
        asking = asyncio.create_task(chat.send("Refund A, then B"))
        await until(lambda: surecall.gemini.requests)
        during = await chat.receive("yes", message_id="during")
        assert (during.taken_as, during.reply) == ("nothing", ENGLISH.nothing_to_answer)
        release.set()
        await asking
        unseen = await chat.receive("yes", message_id="never shown")
        assert (unseen.status, unseen.reply) == ("awaiting_confirmation", f"{ENGLISH.too_early}\n\n{CARD_A}")
        for message_id in ("during", "never shown", "twice"):
            assert (await chat.receive("yes", message_id=message_id)).taken_as == "nothing"
        assert paid(bank) == []
        refused = [it async for it in surecall.client.records.audit(tenant="acme") if it.event == "refusal"]
        assert [(it.outcome, it.detail["typed"]["id"]) for it in refused] == [
            ("too_early", it) for it in ("during", "never shown", "twice")
        ]

        surecall.gemini.script(A)
        chat, before = surecall.chat("support"), datetime.now(UTC)
        assert await chat.present(await chat.notify("Offer a refund")) == CARD_B
        assert (await chat.receive("yes", message_id="delayed", sent_at=before)).reason == "too_early"
        assert (await chat.receive("yes", message_id="m1", sent_at=datetime.now(UTC))).reply.endswith(CARD_A)
        double = await chat.receive("yes", message_id="m2", sent_at=before + 2 * SLOWLY)
        assert (double.reason, len(double.confirmations)) == ("too_early", 1)
    assert paid(bank) == ["B"]


async def test_a_reply_says_what_the_ledger_says_now(surecall):
    agent = Agent("support", instructions="Pay.", authorize=anyone)

    @agent.action(resource="wages", summary="Pay the wages?")
    class Pay:
        """Pay the wages."""

        async def prepare(self) -> dict:
            return {"sum": 1}

        async def commit(self, plan: dict) -> Pending:
            return Pending("po-1", SLOWLY)

    surecall.gemini.script(call("prepare_pay"), "I see.")
    async with surecall.worker(agent):
        chat = surecall.chat("support")
        await chat.receive("Pay them", message_id="m1")
        first = await chat.receive("yes", message_id="m2")
        await surecall.client.records.settle("po-1", tenant="acme", succeeded=False)
        again = await chat.receive("yes", message_id="m2")
    assert first.reply == "I see.\nOn its way, and not complete yet: Pay the wages."
    assert again.reply == "Not done: Pay the wages.\nI see."


async def test_several_cards_need_a_number(surecall):
    bank = Bank()
    surecall.gemini.script(["Here they are.", A, B], "好的。", A)
    async with surecall.worker(bank.agent(reading_time=AT_ONCE)):
        chat = surecall.chat(
            "support", principal=Principal(tenant="acme", user="u1", attributes={"locale": "zh"})
        )
        cards = (
            "1. Refund 15 for A?\n\n2. Refund 15 for B?\n\n"
            "请逐项回复并带上编号：同意请回复“确认 1”，不同意请回复“拒绝 1”。"
        )
        assert (await chat.receive("都退款", message_id="m1")).reply == f"Here they are.\n\n{cards}"
        for text in ("确认", "确认 3"):
            assert (await chat.receive(text, message_id=text)).reply == f"{CHINESE.number_needed}\n\n{cards}"
        first = await chat.receive("确认１。", message_id="m2")
        assert (
            first.reply
            == "已完成：Refund 15 for A。\n\nRefund 15 for B?\n同意请回复“确认”，不同意请回复“拒绝”。"
        )
        for text, message_id in (("确认", "确认"), ("确认 1", "m3")):
            assert (await chat.receive(text, message_id=message_id)).taken_as == "nothing"
        declined = await chat.receive("拒绝 2", message_id="m4")
        assert declined.reply == "好的。\n未执行：Refund 15 for B。"
        repeat = await chat.receive("再退一次", message_id="m5")
        assert f"Refund 15 for A?\n{repeat.confirmations[0].warnings[0]}\n" in repeat.reply
    assert paid(bank) == ["A"]


async def test_anything_else_is_a_message(surecall):
    bank = Bank()
    surecall.gemini.responder = lambda request: A if request.user_text == "Refund A" else echo(request)
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support")
        await chat.send("yes", message_id="sent")
        for number, (text, files) in enumerate([("yes but 10", []), ("yes", [File(png())])]):
            await chat.receive("Refund A", message_id=f"ask-{number}")
            assert (await chat.receive("yes", message_id="sent")).taken_as == "message"
            turn = await chat.receive(text, message_id=f"m{number}", files=files)
            assert (turn.taken_as, turn.status, turn.confirmations) == ("message", "answered", [])

        await chat.receive("Refund A", message_id="ask")
        await crashing(chat, "Wait, not A", "wait", after="read_text")
        assert (await chat.receive("yes", message_id="overtaking")).taken_as == "nothing"

        stranger = surecall.chat(
            "support", chat.address.conversation_id, principal=Principal(tenant="acme", user="u2")
        )
        for _ in range(2):  # A new run knows no owner, so the activity must refuse.
            with pytest.raises(WrongUser):
                await stranger.receive("yes", message_id="m9")
            with pytest.raises(WrongUser):
                await stranger.present(turn)
            await handle_of(surecall, chat).terminate()
        for bad in (
            {"message_id": None},
            {"message_id": ""},
            {"message_id": "m9", "sent_at": datetime.now(UTC).replace(tzinfo=None)},
        ):
            with pytest.raises(InvalidMessage):
                await chat.receive("yes", **bad)

        await chat.hand_off("Upset", author="s1")
        waiting = await chat.receive("yes", message_id="to staff")
        assert (waiting.taken_as, waiting.reply, paid(bank)) == ("message", "", [])
        await surecall.client.records.erase_user(tenant="acme", user="u1")
    assert "overtaking" not in everything_in(surecall.database)


async def test_each_answer_to_a_request_that_does_not_count_is_audited_once(surecall):
    bank = TreasuryBank()
    t = Treasury(surecall, bank)
    async with surecall.worker(bank.agent()):
        chat = t.chat()
        code = code_of(await t.request(chat=chat))
        for text in (f"yes {code}", f"no {100_000 + (code + 1) % 900_000}") * 2:
            assert (await chat.receive(text, message_id=text)).taken_as == "nothing"
        refused = [it async for it in t.records.audit(tenant=t.tenant, events=["refusal"])]
    assert ["typed" in it.detail for it in refused] == [False, True]
