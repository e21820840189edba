import asyncio
import threading
from typing import Any

import pytest
from temporalio import workflow
from temporalio.worker import Replayer

from surecall import App, Budget, SurecallPlugin
from surecall.testing import call, held
from surecall.workflows import CONVERSATION, Conversation
from tests.helpers.bank import Bank
from tests.helpers.histories import handle_of, histories
from tests.helpers.requests import echo, said
from tests.helpers.waiting import until, until_queued


@workflow.defn(name=CONVERSATION, sandboxed=False)
class ShortRuns(Conversation):
    @workflow.run
    async def run(self, start: Any = None) -> None:
        await super().run(start)

    def _history_is_full(self):
        return workflow.info().get_current_history_length() > 25


def short_runs(agent):
    return App(agents=[agent], workflows=[ShortRuns])


async def replayed(surecall, app, chat):
    # The replayer never returns from a run that no worker has begun.
    runs = [run for run in await histories(surecall, chat) if len(run.events) > 3]
    replayer = Replayer(workflows=[], plugins=[SurecallPlugin(app, surecall.settings)])
    for run in runs:
        await replayer.replay_workflow(run)
    return len(runs)


async def test_a_long_turn_continues_as_new_with_its_queue_and_its_budget(surecall):
    release = threading.Event()
    surecall.gemini.script(held(release, call("get_order", order_id="A")))

    def respond(request):
        if request.user_text != "dig":
            return echo(request)
        return (
            "Enough." if request.mode == "NONE" else call("add_note", order_id="A", note=str(request.round))
        )

    surecall.gemini.responder = respond
    bank = Bank()
    app = short_runs(bank.agent(budget=Budget(rounds=6)))
    async with surecall.worker(app):
        chat = surecall.chat("support")
        sends = [asyncio.create_task(chat.send("dig", message_id="m0"))]
        await until(lambda: surecall.gemini.requests)
        for number in (1, 2):
            sends.append(asyncio.create_task(chat.send(str(number))))
            await until_queued(chat, number)
        release.set()
        dug, *rest = await asyncio.gather(*sends)
        assert await chat.send("dig", message_id="m0") == dug

    assert (dug.text, dug.reason, [turn.text for turn in rest]) == (
        "Enough.",
        "rounds_budget",
        ["re: 1", "re: 2"],
    )
    assert [note for _, _, note in bank.notes] == list("1234")
    assert (len(surecall.gemini.requests), said(surecall.gemini.requests[-1])) == (8, ["dig", "1", "2"])
    assert await replayed(surecall, app, chat) >= 3


async def test_open_cards_carry_over_and_can_still_be_approved_or_withdrawn(surecall):
    bank = Bank()
    app = short_runs(bank.agent())
    surecall.gemini.script(
        [call("prepare_refund", order_id="A", amount=amount) for amount in (1, 2, 3)], "Stopped."
    )
    async with surecall.worker(app):
        chat = surecall.chat("support")
        first, second, third = (await chat.send("Refund thrice")).confirmations
        run = (await handle_of(surecall, chat).describe()).run_id
        assert (await chat.confirm(second.id)).confirmations == [first, third]
        assert (await handle_of(surecall, chat).describe()).run_id != run
        assert (await chat.confirm(first.id)).confirmations == [third]
        assert (await chat.send("that will do")).text == "Stopped."

    assert [amount for _, _, amount in bank.paid] == [2, 1]
    assert await replayed(surecall, app, chat) >= 3


async def test_history_does_not_grow_with_the_transcript(surecall):
    surecall.gemini.responder = lambda request: "Seen." if request.results else call("get_page")
    agent = Bank().agent()

    @agent.read(authorize=lambda: True)
    async def get_page() -> str:
        """Fetch the page."""
        return "words " * 4_000

    async with surecall.worker(agent):
        chat = surecall.chat(agent)
        sizes = []
        for _ in range(6):
            await chat.send("read it")
            sizes.append((await handle_of(surecall, chat).describe()).raw_info.history_size_bytes)

    assert len(str(surecall.gemini.requests[-1].contents)) > 140_000
    assert sizes[-1] - sizes[-2] < 6_000


@pytest.mark.parametrize(
    "first", ["Hello.", call("prepare_refund", order_id="A", amount=1)], ids=["idle", "card"]
)
async def test_repeated_messages_cannot_fill_the_history_of_a_waiting_workflow(surecall, first):
    surecall.gemini.script(first, "Done.")
    async with surecall.worker(short_runs(Bank().agent())):
        chat = surecall.chat("support")
        for _ in range(14):
            turn = await chat.send("go", message_id="m1")
        assert max(len(run.events) for run in await histories(surecall, chat)) < 55
        for card in turn.confirmations:
            assert (await chat.confirm(card.id)).text == "Done."
