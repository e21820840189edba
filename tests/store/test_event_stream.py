import asyncio
import secrets
import threading
from typing import get_args

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from surecall.api.messages import Address, Message, Turn, Write
from surecall.journal.audit import EventName
from surecall.journal.entries import KINDS, CallAnswered, MessageReceived, Subject, TurnEnded, WriteResolved
from surecall.rules.budget import Spend
from surecall.store import calls, erasure, event_stream, journal, provisional_text, transcript
from surecall.store.provisional_text import TextAttempt
from surecall.testing import call
from surecall.testing.harness import USER, harness
from tests.helpers.bank import Bank
from tests.helpers.database import migrated
from tests.helpers.streams import on_show
from tests.helpers.waiting import until

HELLO = Message(principal=USER, message_id="m1", text="Hello")


def new_conversation(tx):
    address = Address(agent="support", tenant="acme", conversation_id=secrets.token_hex(6))
    transcript.create(tx, address, "u1")
    return transcript.find(tx, address.workflow_id)


def result(conversation, number):
    about = Subject(conversation.address, "u1", call_id=str(number), tool="get_order")
    return CallAnswered(
        about=about, outcome="OK", step=1, position=0, effect="read", version="1", seconds=0, view={}
    )


def whole_turn(conversation):
    about, turn = Subject(conversation.address, "u1", "m1"), Turn(message_id="m1", status="answered")
    ended = TurnEnded(about=about, turn=turn, spent=Spend(), checked=False, flags=[])
    return [MessageReceived(about=about, message=HELLO), ended]


async def test_a_reader_misses_nothing_while_many_write(database_url):
    def slow_to_commit(tx, number):
        journal.append(tx, result(conversation, number), result(conversation, -number))
        tx.finish()
        if not tx.is_sqlite and number % 2:
            tx.connection.exec_driver_sql("SELECT pg_sleep(0.005)")

    with migrated(database_url) as database:
        conversation, seen = await database.write(new_conversation), []
        writing = asyncio.gather(*(database.write(slow_to_commit, number) for number in range(1, 61)))
        while not (is_over := writing.done()) or len(seen) < 120:
            batch = await database.read(event_stream.since, conversation.id, seen[-1].id if seen else 0)
            assert batch or not is_over, writing.result()
            seen += batch
        entries = await database.read(journal.since, conversation.address.workflow_id, "u1", 0)
    assert [entry.about.call_id for entry in entries] == [event.call_id for event in seen]
    assert [event.id for event in seen] == list(range(1, 121))
    assert {int(event.call_id) for event in seen} == set(range(-60, 61)) - {0}


def test_late_news_that_loses_the_race_with_an_erasure_is_not_stored(database_url):
    with migrated(database_url) as database, database.connect() as tx:
        erased = new_conversation(tx)
        erasure.remove(tx, erased.address.workflow_id, None)
        write = Write(tool="pay", key="k", state="succeeded", summary="Pay")
        journal.append(tx, WriteResolved(about=Subject(erased.address, "u1", key="k"), write=write))
        tx.finish()
        assert journal.since(tx, erased.address.workflow_id, "u1", 0) == []


def test_a_reader_gets_nothing_of_a_conversation_that_takes_an_erased_ones_address(database_url):
    with migrated(database_url) as database, database.connect() as tx:
        erased = new_conversation(tx)
        provisional_text.settle(tx, TextAttempt(erased.id, "m1", 1, HELLO), "", whole_turn(erased))
        erasure.remove(tx, erased.address.workflow_id, None)
        transcript.create(tx, erased.address, "u2")
        assert not provisional_text.show(tx, TextAttempt(erased.id, "m1", 1, HELLO), "Late")
        journal.append(tx, result(erased, 1))
        tx.finish()
        new = transcript.find(tx, erased.address.workflow_id)
        assert [event.id for event in event_stream.since(tx, new.id, 0)] == [1]
        assert event_stream.since(tx, erased.id, 0) == []


def test_the_audit_trail_names_every_kind_that_it_gets():
    assert set(get_args(EventName)) == {name for name, kind in KINDS.items() if kind.IS_AUDITED}


async def test_erasure_waits_for_an_answer_that_has_yet_to_write_its_event(temporal_server, postgres_server):
    is_held = threading.Event()
    waiting = "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"

    def answer(tx):
        conversation = transcript.find(tx, chat.workflow_id)
        calls.hold_open(tx, calls.get(tx, conversation.id, 1, 0))
        is_held.set()
        while not tx.connection.exec_driver_sql(waiting).scalar():
            tx.connection.exec_driver_sql("SELECT pg_sleep(0.01)")
        journal.append(tx, result(conversation, 1))

    async with harness(temporal_server.address, postgres_server.create_database()) as surecall:
        surecall.gemini.script(call("prepare_refund", order_id="A", amount="1"))
        async with surecall.worker(agent := Bank().agent()):
            await (chat := surecall.chat(agent)).send("Refund")
        answering = asyncio.create_task(surecall.database.write(answer))
        await until(is_held.is_set)
        assert await surecall.database.write(erasure.remove, chat.workflow_id, None)
        await answering


def test_overlapping_attempts_never_mix_their_text(database_url):
    moves = st.tuples(st.sampled_from("abc"), st.sampled_from(["more", "more", "unacknowledged", "news"]))

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(st.lists(moves, max_size=12), st.sampled_from("abc"), st.lists(moves, max_size=3))
    def check(before, winner, after):
        conversation = new_conversation(tx)
        attempts = {name: TextAttempt(conversation.id, "m1", 1, HELLO) for name in "abc"}

        def play(name, move):
            attempt = attempts[name]
            if move == "news":
                journal.append(tx, result(conversation, 1))
                tx.finish()
            elif provisional_text.show(tx, attempt, text := attempt.shown + name):
                assert on_show(event_stream.since(tx, conversation.id, 0)) == text
                late_reader = event_stream.since(
                    tx, conversation.id, event_stream.before_unstored(tx, conversation.id)
                )
                assert on_show(late_reader) == text
                if move == "more":
                    attempt.shown = text

        for move in before:
            play(*move)
        provisional_text.settle(tx, attempts[winner], winner * 20, whole_turn(conversation))
        for move in after:
            play(*move)
        events = event_stream.since(tx, conversation.id, 0)
        assert on_show(events) == winner * 20
        assert [event.type for event in events if event.type in ("message", "turn")] == ["message", "turn"]
        assert event_stream.before_unstored(tx, conversation.id) == len(events)

    with migrated(database_url) as database, database.connect() as tx:
        check()


def test_an_attempt_that_was_overtaken_stays_silent(tmp_path):
    with migrated(f"sqlite:///{tmp_path / 'test.db'}") as database, database.connect() as tx:
        conversation = new_conversation(tx)
        old, new = (TextAttempt(conversation.id, "m1", 1, HELLO) for _ in range(2))
        provisional_text.show(tx, old, "Old")
        old.shown = "Old"
        provisional_text.show(tx, new, "New")
        assert not provisional_text.show(tx, old, "Old, and more")
        assert on_show(event_stream.since(tx, conversation.id, 0)) == "New"
