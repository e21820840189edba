import asyncio
from datetime import timedelta
from threading import Event

import pytest
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError

from surecall import ConfirmationRefused, Mode, connect
from surecall.api import errors
from surecall.api.messages import MAX_MESSAGE_CHARACTERS
from surecall.devserver.processes import free_port
from surecall.testing import PostgresServer, TemporalServer, call, held
from surecall.testing.harness import harness
from tests.helpers.bank import Bank
from tests.helpers.histories import handle_of
from tests.helpers.requests import echo, said
from tests.helpers.waiting import diagnosed, until


@pytest.mark.parametrize(
    ("text", "message_id", "cause"),
    [
        ("", "m1", "empty"),
        (" \n\t", "m1", "empty"),
        ("x" * (MAX_MESSAGE_CHARACTERS + 1), "m1", "too long"),
        (None, "m1", "text"),
        ("\ud800", "m1", "text"),
        ("hello", "", "message_id"),
        ("hello", "m" * 201, "message_id"),
    ],
    ids=["empty", "blank", "oversized", "none", "surrogate", "empty id", "long id"],
)
async def test_a_bad_message_is_refused_before_anything_starts(surecall, text, message_id, cause):
    with pytest.raises(errors.InvalidMessage, match=cause):
        await surecall.chat("support").send(text, message_id=message_id)


async def test_unknown_names_get_specific_errors(surecall):
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent()):
        with pytest.raises(errors.UnknownAgent, match=r"'suport'.*support"):
            await surecall.chat("suport").send("hello")
        chat = surecall.chat("support")
        with pytest.raises(ConfirmationRefused) as no_conversation:
            await chat.confirm("cf_1")
        with pytest.raises(errors.InvalidMessage, match=r"get_ordr.*get_order"):
            await chat.send("hello", mode=Mode.any("get_ordr"))
        assert (await chat.send("界" * MAX_MESSAGE_CHARACTERS)).status == "answered"
        with pytest.raises(ConfirmationRefused) as no_card:
            await chat.confirm("cf_1")

    assert (no_conversation.value.reason, no_card.value.reason) == (
        "unknown_conversation",
        "unknown_confirmation",
    )


async def test_a_raw_callers_bad_input_is_refused_and_the_conversation_goes_on(surecall):
    surecall.gemini.responder = echo
    async with surecall.worker(Bank().agent()):
        chat = surecall.chat("support")
        await chat.send("one")
        good = {"principal": {"tenant": "acme", "user": "u1"}, "message_id": "m", "text": "x"}
        for name in ("send", "verdict", "cancel"):
            for arguments in ([], ["text"], [None], [good, good], [good | {"txt": 1}], [good | {"text": ""}]):
                with pytest.raises(WorkflowUpdateFailedError) as refused:
                    await handle_of(surecall, chat).execute_update(name, args=arguments)
                assert refused.value.cause.type == "invalid_message"
        await chat.send("two")

    assert said(surecall.gemini.requests[-1]) == ["one", "two"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Invalid start"),
        ([{"agent": "support"}], "tenant"),
        (
            [{"agent": "support", "tenant": "acme", "conversation_id": "t1"}],
            "must be surecall/support/acme/t1",
        ),
    ],
)
async def test_a_workflow_started_wrongly_fails_and_says_why(surecall, arguments, cause):
    async with surecall.worker(Bank().agent()):
        queue = surecall.settings.task_queue
        with pytest.raises(WorkflowFailureError) as failed:
            await surecall.client.temporal.execute_workflow(
                "SurecallConversation", args=arguments, id=queue, task_queue=queue
            )
    assert cause in failed.value.cause.message


async def test_a_bad_api_key_is_named_and_not_retried(surecall):
    client = surecall.gemini.client()
    surecall.gemini.client, surecall.gemini.api_key = lambda: client, "another"
    async with surecall.worker(Bank().agent()):
        turn = await surecall.chat("support").send("hello")

    assert (turn.status, turn.reason) == ("stopped", "bad_api_key")
    assert "GEMINI_API_KEY" in turn.detail
    assert "key" not in turn.text.lower()
    assert len(surecall.gemini.rejections) == 1
    surecall.gemini.rejections.clear()


async def test_an_unreachable_temporal_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(errors.TemporalUnavailable, match=address):
        await connect(target_host=address)


async def test_an_unknown_namespace_is_named(surecall, temporal_server):
    client = await connect(surecall.settings, target_host=temporal_server.address, namespace="nope")
    with pytest.raises(errors.TemporalUnavailable, match="nope"):
        await client.conversation("support", "t1", principal=surecall.chat("support").principal).send("hello")


async def test_without_a_worker_the_sender_is_told_and_a_resend_gives_one_turn(surecall):
    surecall.gemini.responder = echo
    chat = surecall.chat("support")
    with diagnosed(errors.NoWorker, match=surecall.settings.task_queue):
        await chat.send("hello", message_id="m1")
    async with surecall.worker(Bank().agent()):
        assert (await chat.send("hello", message_id="m1")).text == "re: hello"
    assert len(surecall.gemini.requests) == 1


async def test_a_worker_that_has_gone_is_noticed_and_the_approval_is_kept(surecall):
    bank = Bank()
    surecall.gemini.script(call("prepare_refund", order_id="A", amount=1), "Refunded.")
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support")
        (card,) = (await chat.send("Refund A")).confirmations
    with diagnosed(errors.NoWorker):
        await chat.confirm(card.id, decision_id="d1")
    async with surecall.worker(bank.agent()):
        await until(lambda: bank.paid)
        assert (await chat.confirm(card.id, decision_id="d1")).text == "Refunded."


async def test_a_timeout_leaves_the_turn_running(surecall):
    release = Event()
    surecall.gemini.script(held(release, "At last."))
    async with surecall.worker(Bank().agent()):
        chat = surecall.chat("support")
        with pytest.raises(errors.StillWorking):
            await chat.send("hello", message_id="m1", timeout=timedelta(seconds=0.5))
        release.set()
        assert (await chat.send("hello", message_id="m1")).text == "At last."


async def test_a_terminated_turn_tells_its_sender_and_a_resend_finishes_it(surecall):
    release = Event()
    surecall.gemini.script(call("add_note", order_id="A", note="n"), held(release, "Lost."), "Noted.")
    bank = Bank()
    async with surecall.worker(bank.agent()):
        chat = surecall.chat("support")
        sending = asyncio.create_task(chat.send("note it", message_id="m1"))
        await until(lambda: len(surecall.gemini.requests) == 2)
        await handle_of(surecall, chat).terminate()
        with pytest.raises(errors.Interrupted):
            await sending
        assert (await chat.send("note it", message_id="m1")).text == "Noted."
        release.set()
    assert len(bank.notes) == 1


async def test_an_outage_of_the_database_or_temporal_is_named_and_loses_nothing(tmp_path_factory):
    folder = tmp_path_factory.mktemp
    with PostgresServer(folder("postgres")) as postgres, TemporalServer(folder("temporal")) as temporal:
        async with (
            harness(temporal.address, postgres.create_database()) as surecall,
            surecall.worker(Bank().agent()),
        ):
            surecall.gemini.responder = echo
            chat = surecall.chat("support")
            outages = [(postgres, errors.DatabaseUnavailable), (temporal, errors.TemporalUnavailable)]
            for server, error in outages:
                await asyncio.to_thread(server.stop)
                with diagnosed(error, match=r"127\.0\.0\.1"):
                    await chat.send(error.code, message_id=error.code)
                await asyncio.to_thread(server.start)

                async def resend(text=error.code):
                    try:
                        return await chat.send(text, message_id=text)
                    except errors.Unavailable:
                        return None

                await until(resend)

    assert said(surecall.gemini.requests[-1]) == ["database_unavailable", "temporal_unavailable"]
