import asyncio
import secrets
import threading

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from surecall.api.events import MessageEvent, ResultEvent, TurnEvent
from surecall.api.messages import Address, Turn
from surecall.store import calls, erasure, feed, speech, transcript
from surecall.store.speech import Speech
from surecall.testing import call
from surecall.testing.harness import harness
from tests.helpers.bank import Bank
from tests.helpers.database import migrated
from tests.helpers.streams import on_show
from tests.helpers.waiting import until

OPENING = MessageEvent(message_id="m1", kind="user", text="Hello")
ENDING = TurnEvent(message_id="m1", turn=Turn(message_id="m1", status="answered"))


def new_conversation(tx):
    address = Address(agent="support", tenant="acme", conversation_id=secrets.token_hex(6))
    transcript.create(tx, address, "u1")
    return transcript.find(tx, address.workflow_id).id


def result(number):
    return ResultEvent(call_id=str(number), tool="get_order", outcome="OK")


async def test_a_reader_misses_nothing_while_many_write(database_url):
    def slow_to_commit(tx, number):
        feed.publish(tx, conversation, result(number), result(-number))
        tx.finish()
        if not tx.is_sqlite and number % 2:
            tx.connection.exec_driver_sql("SELECT pg_sleep(0.005)")

    with migrated(database_url) as database:
        conversation, seen = await database.write(new_conversation), []
        writing = asyncio.gather(*(database.write(slow_to_commit, number) for number in range(1, 61)))
        while not (is_over := writing.done()) or len(seen) < 120:
            batch = await database.read(feed.since, conversation, seen[-1].id if seen else 0)
            assert batch or not is_over, writing.result()
            seen += batch
    assert [event.id for event in seen] == list(range(1, 121))
    assert {int(event.call_id) for event in seen} == set(range(-60, 61)) - {0}


async def test_erasure_waits_for_an_answer_that_has_yet_to_write_its_event(temporal_server, postgres_server):
    is_held = threading.Event()
    waiting = "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"

    def answer(tx):
        conversation = transcript.find(tx, chat.workflow_id).id
        calls.hold_open(tx, calls.get(tx, conversation, 1, 0))
        is_held.set()
        while not tx.connection.exec_driver_sql(waiting).scalar():
            tx.connection.exec_driver_sql("SELECT pg_sleep(0.01)")
        feed.publish(tx, conversation, result(1))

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
        attempts = {name: Speech(conversation, "m1", 1, OPENING) for name in "abc"}

        def play(name, move):
            attempt = attempts[name]
            if move == "news":
                feed.publish(tx, conversation, result(1))
                tx.finish()
            elif speech.show(tx, attempt, text := attempt.shown + name):
                assert on_show(feed.since(tx, conversation, 0)) == text
                late_reader = feed.since(tx, conversation, feed.before_unstored(tx, conversation))
                assert on_show(late_reader) == text
                if move == "more":
                    attempt.shown = text

        for move in before:
            play(*move)
        speech.end(tx, attempts[winner], winner * 20, [ENDING])
        for move in after:
            play(*move)
        events = feed.since(tx, conversation, 0)
        assert on_show(events) == winner * 20
        assert [event.type for event in events if event.type in ("message", "turn")] == ["message", "turn"]
        assert feed.before_unstored(tx, conversation) == len(events)

    with migrated(database_url) as database, database.connect() as tx:
        check()


def test_an_attempt_that_was_overtaken_stays_silent(tmp_path):
    with migrated(f"sqlite:///{tmp_path / 'test.db'}") as database, database.connect() as tx:
        conversation = new_conversation(tx)
        old, new = (Speech(conversation, "m1", 1, OPENING) for _ in range(2))
        speech.show(tx, old, "Old")
        old.shown = "Old"
        speech.show(tx, new, "New")
        assert not speech.show(tx, old, "Old, and more")
        assert on_show(feed.since(tx, conversation, 0)) == "New"
