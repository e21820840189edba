import asyncio
import threading

import pytest
from temporalio.client import Client as TemporalClient
from temporalio.client import WorkflowUpdateFailedError
from temporalio.exceptions import ApplicationError

from surecall import Agent, Principal
from surecall.api.errors import ConversationBusy, MessageConflict, WrongUser
from surecall.testing import held
from surecall.workflows.inbox import MAX_QUEUED_MESSAGES
from tests.helpers.bank import Bank
from tests.helpers.database import on_each_database
from tests.helpers.histories import handle_of
from tests.helpers.requests import echo, said
from tests.helpers.waiting import until, until_closed, until_queued

STRANGER = Principal(tenant="acme", user="u2")


@on_each_database
async def test_each_request_extends_the_one_before(surecall):
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent()):
        chat = surecall.chat("support")
        answers = [(await chat.send(text)).text for text in ("one", "二 \0 🙂", "three")]

    assert answers == ["re: one", "re: 二 \0 🙂", "re: three"]
    first, second, third = (request.contents for request in surecall.gemini.requests)
    assert (second[:1], third[:3]) == (first, second)


async def test_instructions_can_depend_on_the_principal(surecall):
    surecall.gemini.responder = lambda request: request.instructions
    agent = Agent("support", instructions=lambda who: f"{who.tenant} {who.attributes['language']}")
    async with surecall.worker(agent):
        principal = Principal(tenant="globex", user="u1", attributes={"language": "zh"})
        assert (await surecall.chat(agent, principal=principal).send("hello")).text == "globex zh"


async def test_one_message_id_is_one_turn_during_and_after_it_and_in_a_later_run(surecall):
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent(), idle_seconds=0.3):
        chat = surecall.chat("support")
        together = await asyncio.gather(*(chat.send("one", message_id="m1") for _ in range(4)))
        await chat.send("two", message_id="m2")
        await until_closed(surecall, chat)
        later = await chat.send("one", message_id="m1")
        with pytest.raises(MessageConflict):
            await chat.send("something else", message_id="m2")
        with pytest.raises(MessageConflict):
            await chat.send("something else", message_id="m1")

    assert all(turn == later for turn in together)
    assert [request.user_text for request in surecall.gemini.requests] == ["one", "two"]


async def test_an_idle_conversation_closes_and_the_next_message_resumes_it(surecall):
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent(), idle_seconds=0.3):
        chat = surecall.chat("support")
        await chat.send("remember 42")
        await until_closed(surecall, chat)
    async with surecall.worker(Bank().agent()):
        await chat.send("what was it?")

    assert said(surecall.gemini.requests[-1]) == ["remember 42", "what was it?"]


async def test_no_message_is_lost_to_a_closing_workflow(surecall):
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent(), idle_seconds=0.001):
        chat = surecall.chat("support")
        for number in range(6):
            assert (await chat.send(str(number))).text == f"re: {number}"

    assert said(surecall.gemini.requests[-1]) == list("012345")


async def test_messages_sent_during_a_turn_queue_in_order_beyond_temporals_update_limit(surecall):
    release = threading.Event()
    surecall.gemini.script(held(release, "first"))
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent()):
        chat = surecall.chat("support")
        sends = [asyncio.create_task(chat.send("0"))]
        await until(lambda: surecall.gemini.requests)
        for number in range(1, 13):
            sends.append(asyncio.create_task(chat.send(str(number))))
            await until_queued(chat, number)
        release.set()
        turns = await asyncio.gather(*sends)

    assert [turn.text for turn in turns] == ["first", *(f"re: {number}" for number in range(1, 13))]
    assert said(surecall.gemini.requests[-1]) == [str(number) for number in range(13)]


async def test_a_full_queue_refuses_at_once_and_loses_nothing(surecall):
    release = threading.Event()
    surecall.gemini.script(held(release, "first"))
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent()):
        chat = surecall.chat("support")
        first = asyncio.create_task(chat.send("0"))
        await until(lambda: surecall.gemini.requests)
        for number in range(1, MAX_QUEUED_MESSAGES):
            message = {"principal": chat.principal, "message_id": f"m{number}", "text": str(number)}
            await handle_of(surecall, chat).start_update("send", message, wait_for_stage=2)
        with pytest.raises(ConversationBusy):
            await chat.send("one too many")
        release.set()
        await first
        await chat.send(str(number), message_id=f"m{number}")

    assert said(surecall.gemini.requests[-1]) == [str(number) for number in range(MAX_QUEUED_MESSAGES)]


async def test_a_crowd_of_messages_stays_within_temporals_update_limit(surecall, monkeypatch):
    release, in_flight, counts = threading.Event(), set(), []
    surecall.gemini.script(held(release, "first"))
    update = TemporalClient.execute_update_with_start_workflow

    async def counted(*arguments, id, **options):
        in_flight.add(id)
        counts.append(len(in_flight))
        try:
            return await update(*arguments, id=id, **options)
        finally:
            in_flight.remove(id)

    monkeypatch.setattr(TemporalClient, "execute_update_with_start_workflow", counted)
    async with surecall.worker(Bank().agent()):
        crowd = [
            asyncio.create_task(surecall.chat("support", "crowded").send(str(number)))
            for number in range(MAX_QUEUED_MESSAGES + 1)
        ]
        with pytest.raises(ConversationBusy):
            await next(asyncio.as_completed(crowd))
        for send in crowd:
            send.cancel()
        await asyncio.gather(*crowd, return_exceptions=True)
        release.set()

    assert 1 < max(counts) < 10


async def test_only_the_conversations_own_user_can_send_also_when_the_stranger_starts_the_run(surecall):
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent(), idle_seconds=0.3):
        own, strangers = (
            surecall.chat("support", "owned"),
            surecall.chat("support", "owned", principal=STRANGER),
        )
        await own.send("private", message_id="m1")
        await until_closed(surecall, own)
        with pytest.raises(WrongUser):
            await strangers.send("private", message_id="m1")
        assert (await own.send("still mine")).text == "re: still mine"
    async with surecall.worker(Bank().agent()):
        await own.send("and again")
        for attempt in (strangers.send("private", message_id="m1"), strangers.state(), strangers.cancel()):
            with pytest.raises(WrongUser):
                await attempt

    assert said(surecall.gemini.requests[-1]) == ["private", "still mine", "and again"]


async def test_conversations_whose_names_could_run_together_stay_apart(surecall):
    surecall.gemini.responder = echo
    names = [("a/b", "c"), ("a", "b/c"), ("a%2Fb", "c"), ("a", "c")]
    async with surecall.worker(Bank().agent()):
        for tenant, name in names:
            await surecall.chat("support", name, principal=Principal(tenant=tenant, user="u1")).send("hello")

    assert [len(request.contents) for request in surecall.gemini.requests] == [1, 1, 1, 1]


async def test_a_card_number_reaches_neither_history_nor_the_model(surecall):
    surecall.gemini.responder = echo
    number = "4111 1111 " + "1111 1111"
    async with surecall.worker(Bank().agent()):
        chat = surecall.chat("support")
        await chat.send(f"my card is {number}")

    history = await handle_of(surecall, chat).fetch_history()
    recorded = b"".join(event.SerializeToString() for event in history.events)
    assert b"my card is" in recorded
    assert number.encode() not in recorded
    assert number not in surecall.gemini.requests[0].user_text


async def test_an_update_that_a_busy_worker_lost_is_sent_again(surecall, monkeypatch):
    """Temporal does this only in a race, so its refusal is injected."""
    lost = [WorkflowUpdateFailedError(ApplicationError("It wasn't processed.", type="UnprocessedUpdate"))]
    execute = surecall.client.temporal.execute_update_with_start_workflow

    async def lose_the_first(*args, **options):
        if lost:
            raise lost.pop()
        return await execute(*args, **options)

    monkeypatch.setattr(surecall.client.temporal, "execute_update_with_start_workflow", lose_the_first)
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent()):
        assert (await surecall.chat("support").send("Hello")).text == "re: Hello"
    assert lost == []
