import asyncio
import threading

from surecall.devserver.standin import pause
from surecall.testing import PostgresServer
from surecall.testing.harness import harness
from tests.helpers.bank import Bank
from tests.helpers.streams import drained, on_show, outline, through_turns, up_to
from tests.helpers.voucher_bank import VoucherBank, unknown_write


async def test_a_page_that_loads_in_mid_answer_gets_all_of_it_once(surecall):
    rest = threading.Event()
    surecall.gemini.script("Earlier.", ["One. ", pause(rest), "Two."])
    async with surecall.worker(agent := Bank().agent(), stream=True):
        chat = surecall.chat(agent)
        await chat.send("First")
        sending = asyncio.create_task(chat.send("Second"))
        await up_to(await chat.events(), "One. ")
        page = await surecall.client.records.transcript(
            agent.name, chat.address.conversation_id, principal=chat.principal
        )
        stream = await chat.events(page.last_event_id)
        rest.set()
        events = await through_turns(stream, 1)
        await sending
    assert [entry.text for turn in page.turns for entry in turn.entries] == ["First", "Earlier."]
    assert (outline(events), events[0].text, on_show(events)) == (
        ["message", "text", "turn"],
        "Second",
        "One. Two.",
    )


async def test_the_user_hears_staff_replies_but_not_their_notes(surecall):
    surecall.gemini.script("Hello.", "Your parcel is late.")
    async with surecall.worker(agent := Bank().agent()):
        chat = surecall.chat(agent)
        await chat.send("Hi")
        await chat.hand_off("private: looks like fraud", author="ops1")
        await chat.reply("I am here.", author="ops1")
        await chat.hand_back("private: it was not", author="ops1")
        await chat.notify("private: the carrier lost it")
        events = await through_turns(await chat.events(), 5)
    said = [it.turn.text if it.type == "turn" else (it.kind, it.text, it.author) for it in events]
    assert said == [
        ("user", "Hi", None),
        "Hello.",
        agent.handoff_message,
        ("reply", "I am here.", "ops1"),
        "",
        "",
        "Your parcel is late.",
    ]
    assert "private" not in str(events)


async def test_late_news_arrives_and_erasure_ends_the_stream(surecall):
    records, bank = surecall.client.records, VoucherBank()
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support")
        key = await unknown_write(surecall, bank, chat)
        stream = await chat.events()
        await through_turns(stream, 1)
        await records.resolve(key, tenant="acme", succeeded=True, by="ops1", reason="Seen.")
        news = await anext(stream)
        assert (news.type, news.write.key, news.write.state) == ("resolved", key, "succeeded")
        await records.erase_conversation("support", chat.address.conversation_id, tenant="acme")
        assert await drained(stream) == []


async def test_a_stream_outlasts_a_restart_of_the_database(temporal_server, tmp_path_factory):
    rest = threading.Event()
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as postgres:
        async with harness(temporal_server.address, postgres.create_database()) as surecall:
            surecall.gemini.responder = lambda _: ["One. ", pause(rest), "Two. ", pause(0.1), "Three."]
            async with surecall.worker(agent := Bank().agent()):
                stream = surecall.chat(agent).stream("Hello")
                events = await up_to(stream, "One. ")
                await asyncio.to_thread(postgres.restart)
                rest.set()
                events += await drained(stream)
    assert on_show(events) == events[-1].turn.text == "One. Two. Three."
    assert [event.id for event in events] == list(range(1, len(events) + 1))
