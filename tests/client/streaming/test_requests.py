import asyncio
import threading
from contextlib import aclosing

import pytest

from surecall import ConfirmationRefused, Principal
from surecall.devserver.standin import call, faults, pause
from surecall.errors import (
    DatabaseUnavailable,
    InvalidMessage,
    MessageConflict,
    UnknownConversation,
    WrongUser,
)
from surecall.store import event_stream, provisional_text
from tests.helpers.bank import Bank
from tests.helpers.database import on_each_database
from tests.helpers.streams import drained, on_show, outline, up_to

REFUND = call("prepare_refund", order_id="A", amount="10")
OTHER = Principal(tenant="acme", user="u2")


@on_each_database
async def test_a_refund_streams_text_calls_and_its_card(surecall):
    bank, rest = Bank(), threading.Event()
    surecall.gemini.script(
        call("get_order", order_id="A"), ["I can do that. ", REFUND], ["All done. ", pause(rest), "Goodbye."]
    )
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support")
        asked = await drained(chat.stream("Refund 10 for A", message_id="m1"))
        assert outline(asked) == ["message", "call", "result", "text", "call", "confirmation", "turn"]
        assert (asked[-1].id, asked[-1].turn.status) == (None, "awaiting_confirmation")
        assert asked[-1].turn.confirmations == [asked[-2].confirmation]
        assert bank.paid == []

        stream = chat.stream_decision(asked[-2].confirmation.id, approve=True)
        begun = await up_to(stream, "All done. ")
        rest.set()
        decided = begun + await drained(stream)

    assert outline(decided) == ["closed", "result", "text", "turn"]
    assert decided[1].write.receipt == {"payment": 1}
    assert on_show(decided) == decided[-1].turn.text == "All done. Goodbye."
    ids = [event.id for event in asked[:-1] + decided]
    assert ids == list(range(1, len(ids) + 1))


@on_each_database
async def test_a_first_piece_that_is_rolled_back_loses_no_event(surecall, monkeypatch):
    show, failures = provisional_text.show, [DatabaseUnavailable("The commit failed.")]

    def failing_once(*arguments):
        is_shown = show(*arguments)
        if failures:
            raise failures.pop()
        return is_shown

    monkeypatch.setattr(provisional_text, "show", failing_once)
    surecall.gemini.script("Hello there.")
    async with surecall.worker(Bank().agent()):
        events = await drained(surecall.chat("support").stream("Hi"))
    assert (outline(events), on_show(events), failures) == (["message", "text", "turn"], "Hello there.", [])


@pytest.mark.parametrize(
    ("ending", "answer"),
    [(None, "The second try."), ("SAFETY", None)],
    ids=["cut and retried", "blocked"],
)
async def test_text_that_does_not_count_is_discarded(surecall, ending, answer):
    rest = threading.Event()
    said = ["A first try ", pause(rest), "that fails"]
    surecall.gemini.script(faults.finish(ending, said) if ending else faults.cut_stream(said), answer)
    async with surecall.worker(agent := Bank().agent()):
        chat = surecall.chat(agent)
        stream = chat.stream("Hello")
        events = await up_to(stream, "A first try ")
        rest.set()
        events += await drained(stream)
    history = str(await surecall.client.temporal.get_workflow_handle(chat.workflow_id).fetch_history())
    assert "Hello" in history
    assert "A first try" not in history
    assert outline(events) == ["message", "text", "discard", "text", "turn"]
    assert on_show(events) == events[-1].turn.text == (answer or agent.fallback_message)
    assert events[-1].turn.detail is None


async def test_text_beside_a_read_is_withdrawn_and_a_refused_call_is_reported(surecall):
    rest = threading.Event()
    surecall.gemini.script(
        ["Refunded! ", pause(rest), call("get_order", order_id="A"), call("nothing")], "Sorry."
    )
    async with surecall.worker(agent := Bank().agent()):
        stream = surecall.chat(agent).stream("Hello")
        events = await up_to(stream, "Refunded! ")
        rest.set()
        events += await drained(stream)
    assert on_show(events) == "Sorry."
    assert [(it.tool, it.outcome) for it in events if it.type == "result"] == [
        ("nothing", "UNKNOWN_TOOL"),
        ("get_order", "OK"),
    ]


@on_each_database
async def test_words_stay_beside_a_card_and_go_where_none_comes(surecall):
    too_much = call("prepare_refund", order_id="A", amount="999")
    surecall.gemini.script(["All of it? ", too_much], ["Ten, then? ", REFUND], "Done.")
    async with surecall.worker(agent := Bank().agent()):
        chat = surecall.chat(agent)
        asked = await drained(chat.stream("Refund A"))
        decided = await drained(chat.stream_decision(asked[-2].confirmation.id, approve=True))
    assert outline(asked)[:6] == ["message", "text", "call", "result", "discard", "text"]
    assert on_show(asked + decided) == "Ten, then? Done."


async def test_a_late_repeat_reads_no_further_than_its_own_turn(surecall, monkeypatch):
    surecall.gemini.responder = lambda _: "Hello."
    async with surecall.worker(agent := Bank().agent()):
        chat = surecall.chat(agent)
        first = await drained(chat.stream("Hello", message_id="m1"))
        await chat.send("Later")
        places, since = [], event_stream.since
        monkeypatch.setattr(
            event_stream, "since", lambda *given: places.append(given[-1]) or since(*given)[:1]
        )
        assert await drained(chat.stream("Hello", message_id="m1")) == first
    assert places == list(range(len(first)))


async def test_a_card_number_split_between_pieces_never_reaches_a_reader(surecall):
    rest = threading.Event()
    surecall.gemini.script(["It went to 4111 1111 ", pause(rest), "1111 1111 today."])
    async with surecall.worker(agent := Bank().agent()):
        stream = surecall.chat(agent).stream("Hello")
        events = await up_to(stream, "It went to ")
        rest.set()
        events += await drained(stream)
    assert "".join(it.text for it in events if it.type == "text") == "It went to ****1111 today."


async def test_a_reader_who_leaves_resumes_anywhere_and_the_model_is_asked_once(surecall):
    rest = threading.Event()
    surecall.gemini.script(call("get_order", order_id="A"), ["One. ", pause(rest), "Two."])
    async with surecall.worker(agent := Bank().agent()):
        chat = surecall.chat(agent)
        async with aclosing(chat.stream("Hello", message_id="m1")) as stream:
            begun = await up_to(stream, "One. ")
        rest.set()
        whole = begun + await drained(chat.stream("Hello", message_id="m1", after=begun[-1].id))
        assert on_show(whole) == "One. Two."
        for seen in range(len(whole) + 1):
            assert await drained(chat.stream("Hello", message_id="m1", after=seen)) == whole[seen:]
    assert surecall.gemini.request_count == 2


async def test_cancelling_withdraws_the_text_and_silences_the_model_call(surecall):
    rest = threading.Event()
    surecall.gemini.script(["Begun ", pause(rest), "and too late ", pause(0.2), "by far."], "Next.")
    async with surecall.worker(agent := Bank().agent()):
        chat = surecall.chat(agent)
        stream = chat.stream("Hello")
        events = await up_to(stream, "Begun ")
        await chat.cancel()
        rest.set()
        events += await drained(stream)
        assert outline(events) == ["message", "text", "discard", "turn"]
        assert on_show(await drained(chat.stream("Again"))) == "Next."
        assert "late" not in str(await up_to(await chat.events(), "Next."))


async def test_a_refused_request_raises_before_any_event(surecall):
    surecall.gemini.script(REFUND, "Done.")
    async with surecall.worker(agent := Bank().agent()):
        chat = surecall.chat(agent)
        with pytest.raises(UnknownConversation):
            await chat.events()
        card = (await chat.send("Refund", message_id="m1")).confirmations[0].id
        await chat.confirm(card, decision_id="d1")
        intruder = surecall.chat(agent, chat.address.conversation_id, principal=OTHER)
        for error, stream in [
            (MessageConflict, chat.stream("Something else", message_id="m1")),
            (ConfirmationRefused, chat.stream_decision(card, approve=True, decision_id="d2")),
            (ConfirmationRefused, chat.stream_decision(card, approve=False, decision_id="d1")),
            (ConfirmationRefused, chat.stream_decision("cf_none", approve=True)),
            (InvalidMessage, chat.stream("Refund", message_id="m1", after=99)),
            (WrongUser, intruder.stream("Refund", message_id="m1")),
            (ConfirmationRefused, intruder.stream_decision(card, approve=True, decision_id="d1")),
        ]:
            with pytest.raises(error):
                await anext(stream)
        with pytest.raises(WrongUser):
            await intruder.events()
        repeated = await drained(chat.stream_decision(card, approve=True, decision_id="d1"))
    assert outline(repeated) == ["closed", "result", "turn"]


async def test_each_of_several_messages_gets_only_its_own_events(surecall):
    surecall.gemini.responder = lambda request: f"About {request.user_text}."
    async with surecall.worker(agent := Bank().agent()):
        chat = surecall.chat(agent)
        streams = await asyncio.gather(*(drained(chat.stream(word)) for word in ("one", "two", "three")))
    assert [on_show(events) for events in streams] == ["About one.", "About two.", "About three."]
    ids = sorted(event.id for events in streams for event in events)
    assert ids == list(range(1, len(ids) + 1))
