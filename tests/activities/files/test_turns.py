"""Files through real Temporal, to the stand-in."""

import asyncio
import json
import threading

import pytest
from temporalio.client import WorkflowUpdateFailedError

from surecall import File, connect
from surecall.activities.model import attachments
from surecall.api.errors import InvalidMessage, LedgerError, MessageConflict, UnknownConversation, WrongUser
from surecall.api.file_refs import MAX_FILE_BYTES
from surecall.api.messages import Message
from surecall.client.records import Records
from surecall.evals.case_files import EvalError
from surecall.evals.export import export_case
from surecall.store import transcript
from surecall.testing import call, faults, held
from surecall.testing.harness import USER
from tests.activities.files.depot import (
    CONTRACT,
    PHOTO,
    SECRET,
    Depot,
    fetch,
    seen,
    stored,
    traces_of,
    transcript_of,
)
from tests.helpers.commands import CommandLine
from tests.helpers.database import events, on_each_database
from tests.helpers.histories import history_bytes
from tests.helpers.sample_files import CUT_PNG, GIF, HEIC, pdf, png
from tests.helpers.users import OTHER_TENANT, OTHER_USER
from tests.helpers.waiting import until

LOOK, PRINT = call("get_parcel", parcel_id="P1"), call("print_label", parcel_id="P1")
DAMAGED = File(CUT_PNG, "damaged.png")


@on_each_database
async def test_a_messages_files_reach_the_model_and_stay_out_of_history(surecall):
    records = surecall.client.records
    chat, phone = surecall.chat("depot"), File(HEIC, "IMG_1.jpg")
    surecall.gemini.script("That is $41.90.", "Seen.", "Noted.")
    async with surecall.worker(Depot().agent()):
        turn = await chat.send("What does it cost?", files=[PHOTO, CONTRACT], message_id="m1")
        assert (turn.text, turn.flags, seen(surecall)) == ("That is $41.90.", [], [PHOTO.data, CONTRACT.data])
        assert surecall.gemini.requests[0].user_text == "What does it cost?"

        streamed = [event async for event in chat.stream(files=[phone])]
        assert (streamed[0].files, streamed[-1].turn.text) == ([phone.ref], "Seen.")
        first, second = surecall.gemini.requests
        assert (second.contents[:1], second.files[-1].media_type) == (first.contents, "image/heic")

        await chat.notify("The passport on file.", files=[SECRET])
        assert seen(surecall)[-1] == SECRET.data
        history = await history_bytes(surecall, chat)
        assert PHOTO.ref.id.encode() in history and not any(it in history for it in traces_of(PHOTO))

        for _ in ("in this run", "in the next"):
            assert await chat.send("What does it cost?", files=[PHOTO, CONTRACT], message_id="m1") == turn
            for others in ([], [PHOTO], [PHOTO, File(pdf(3), CONTRACT.name)]):
                with pytest.raises(MessageConflict, match="other files"):
                    await chat.send("What does it cost?", files=others, message_id="m1")
            with pytest.raises(MessageConflict):  # Before any event of the first message.
                await anext(chat.stream("What does it cost?", files=[PHOTO], message_id="m1"))
            await surecall.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
    assert surecall.gemini.request_count == 3

    page = await transcript_of(surecall, chat, principal=USER)
    assert page.turns[0].entries[0].files == [PHOTO.ref, CONTRACT.ref]
    assert (await fetch(surecall, chat, PHOTO, principal=USER)).ref == PHOTO.ref
    assert await fetch(surecall, chat, SECRET, tenant="acme") == SECRET
    for file, who, error in [
        (SECRET, {"principal": USER}, UnknownConversation),
        (File(pdf(3), CONTRACT.name), {"principal": USER}, UnknownConversation),
        (PHOTO, {"principal": OTHER_USER}, WrongUser),
        (PHOTO, {"principal": OTHER_TENANT}, UnknownConversation),
        (PHOTO, {"tenant": "globex"}, UnknownConversation),
    ]:
        with pytest.raises(error):
            await fetch(surecall, chat, file, **who)
    with pytest.raises(UnknownConversation):
        await records.file("depot", chat.address.conversation_id, "file_\0", tenant="acme")
    with pytest.raises(EvalError, match="files"):
        await export_case(records, "depot", chat.address.conversation_id, tenant="acme")


async def test_a_reference_is_good_only_for_its_sender_and_conversation(surecall):
    async def raw(chat, ref):
        """The update alone, as any Temporal caller can send it."""
        return await chat.deliver(Message(principal=chat.principal, message_id="raw", text="", files=[ref]))

    mine = surecall.chat("depot")
    same_id, unborn = mine.address.conversation_id, surecall.chat("depot")
    surecall.gemini.script("Seen.", "Noted.", "Hello.")
    async with surecall.worker(Depot().agent()):
        await mine.send(files=[PHOTO])
        await mine.notify(files=[SECRET])
        planted = Message(principal=OTHER_USER, message_id="m1", text="", files=[CONTRACT.ref])
        await surecall.client.records.upload(unborn.address, planted, [CONTRACT])
        await unborn.send("Hello")
        for chat, ref in [
            (surecall.chat("depot", principal=OTHER_USER), PHOTO.ref),
            (surecall.chat("depot", same_id, principal=OTHER_TENANT), PHOTO.ref),
            (surecall.chat("depot"), PHOTO.ref),
            (mine, SECRET.ref),
            (mine, PHOTO.ref.model_copy(update={"size": 1})),
            (unborn, CONTRACT.ref),
        ]:
            with pytest.raises(InvalidMessage, match="not in the worker's database"):
                await raw(chat, ref)
        intruder = surecall.chat("depot", same_id, principal=OTHER_USER)
        with pytest.raises(WrongUser):
            await intruder.send(files=[CONTRACT])
        with pytest.raises(WrongUser):
            await raw(intruder, PHOTO.ref)
        with pytest.raises(WorkflowUpdateFailedError):
            await surecall.client.temporal.get_workflow_handle(mine.workflow_id).execute_update(
                "send", planted.model_dump() | {"principal": dict(USER), "files": [{"id": "../x"}]}
            )
    assert (surecall.gemini.request_count, seen(surecall)) == (3, [])
    assert stored(surecall.database) == [("u1", True), ("u1", True), ("u2", False)]
    await surecall.client.records.erase_user("u2", tenant="acme")
    assert stored(surecall.database) == [("u1", True), ("u1", True)]


async def test_text_needs_no_database_in_the_client_and_a_bad_file_goes_nowhere(
    surecall, temporal_server, tmp_path
):
    settings = surecall.settings.model_copy(update={"database_url": f"sqlite:///{tmp_path}/unused.db"})
    client = await connect(settings, target_host=temporal_server.address)
    chat = client.conversation("depot", surecall.chat("depot").address.conversation_id, principal=USER)
    surecall.gemini.script("Hello.")
    async with surecall.worker(Depot().agent()):
        with pytest.raises(InvalidMessage, match=r'"cat.png" is a GIF'):
            await chat.send("Look", files=[PHOTO, File(GIF, "cat.png")])
        assert (await chat.send("Hello", files=[])).text == "Hello."
    assert not (tmp_path / "unused.db").exists()


@on_each_database
async def test_reads_writes_and_commits_return_files(surecall):
    depot = Depot()
    chat, other = surecall.chat("depot"), surecall.chat("depot")
    async with surecall.worker(depot.agent()):
        surecall.gemini.script(LOOK, "Seen.")
        await chat.send("Look")
        assert surecall.gemini.requests[-1].files == [("image/png", PHOTO.data, "get_parcel")]
        assert surecall.gemini.requests[-1].results[0][1]["data"]["photos"] == [PHOTO.ref.model_dump()]

        depot.file = label = File(png(2_000, seed=1), "label.png")
        for asking in (chat, other):  # The second is a replay under the business key.
            surecall.gemini.script(PRINT, "Printed.")
            (write,) = (await asking.send("Print P1")).writes
            assert (write.receipt, seen(surecall)[-1]) == (label.ref.model_dump(), label.data)
            assert await fetch(surecall, asking, label, principal=USER) == label
        assert depot.printed == ["P1"]

        depot.file = CONTRACT
        surecall.gemini.script(call("prepare_insurance", parcel_id="P1"), "Insured.")
        (card,) = (await chat.send("Insure")).confirmations
        assert (await chat.confirm(card.id)).writes[0].receipt == {"policy": CONTRACT.ref.model_dump()}
        assert seen(surecall) == [PHOTO.data, label.data, CONTRACT.data]

        surecall.gemini.script([call("book_pickup", parcel_id=it) for it in ("P1", "lost")], "Undone.")
        await other.send("Book both: P1 and lost")
        assert (depot.voided, seen(surecall)) == ([("L1", "contract.pdf")], [label.data])
        written = await history_bytes(surecall, chat) + repr(await events(surecall.client.records)).encode()

    with pytest.raises(LedgerError, match="cannot hold a file"):
        await surecall.client.records.resolve(
            write.key, tenant="acme", succeeded=True, by="s1", reason="Seen.", receipt=label
        )
    assert not any(trace in written for file in (PHOTO, label) for trace in traces_of(file))
    turns = (await transcript_of(surecall, chat, principal=USER)).turns
    assert [turn.calls[0].files for turn in turns] == [[PHOTO.ref], [label.ref], [CONTRACT.ref]]
    with pytest.raises(UnknownConversation):
        await fetch(surecall, chat, SECRET, tenant="acme")


async def test_a_file_that_gemini_refuses_costs_no_write_and_no_later_turn(surecall):
    depot, chat = Depot(), surecall.chat("depot")
    surecall.gemini.responder = lambda request: "Answered."
    async with surecall.worker(depot.agent(), model_attempts=1):
        await chat.send(files=[PHOTO])
        turn = await chat.send("And this", files=[DAMAGED])
        assert (turn.status, turn.reason) == ("stopped", "bad_request")
        assert "may be damaged" in turn.detail and "Unable to process input image" in turn.detail
        assert ((await chat.send("Well?")).text, seen(surecall)) == ("Answered.", [PHOTO.data])

        for number, (depot.file, told) in enumerate(
            [(File(GIF), "is a GIF"), (DAMAGED, "could not be opened")]
        ):
            surecall.gemini.script(call("print_label", parcel_id=str(number)))
            turn = await chat.send(f"Print {number}")
            assert (turn.status, turn.writes[0].state, seen(surecall)) == (
                "answered",
                "succeeded",
                [PHOTO.data],
            )
            assert told in json.dumps(surecall.gemini.requests[-1].results)

        # Neither an overload nor a refused text costs a file.
        surecall.gemini.script(faults.http(503), faults.prompt_blocked(), faults.prompt_blocked())
        assert [(await chat.send("Hm")).reason for _ in range(3)] == [
            "model_unavailable",
            "prompt_blocked",
            None,
        ]
        assert seen(surecall) == [PHOTO.data]

        # While staff have the conversation, a file enters the transcript without Gemini having seen it.
        await chat.hand_off("Mine.", author="s1")
        await chat.send(files=[DAMAGED])
        await chat.hand_back(author="s1")
        assert ((await chat.send(files=[CONTRACT])).text, seen(surecall)) == ("Answered.", [CONTRACT.data])
        refusals = len(surecall.gemini.rejections)
        assert ((await chat.send("Again")).text, seen(surecall)) == ("Answered.", [CONTRACT.data])
    assert surecall.gemini.rejections == ["Unable to process input image."] * refusals and refusals == 4
    surecall.gemini.rejections.clear()


async def test_the_largest_file_fits_and_displaces_the_others(surecall):
    chat, largest = surecall.chat("depot"), File(png(MAX_FILE_BYTES), "scan.png")
    surecall.gemini.responder = lambda request: "Seen."
    async with surecall.worker(Depot().agent()):
        await chat.send(files=[PHOTO])
        assert (await chat.send("x" * 32_000, files=[largest])).text == "Seen."
        assert [event async for event in chat.stream("And?")][-1].turn.text == "Seen."
    assert (largest.ref.size, seen(surecall) == [largest.data]) == (MAX_FILE_BYTES, True)
    assert (
        'You cannot see "photo.png" any more' in surecall.gemini.requests[-1].contents[0]["parts"][1]["text"]
    )
    with surecall.database.connect() as tx:
        assert transcript.catch_up(tx, transcript.find(tx, chat.workflow_id), None).size < 40_000


async def test_requests_with_files_queue_for_room_and_text_does_not(surecall, monkeypatch):
    monkeypatch.setattr(attachments, "BYTES_IN_FLIGHT", 250_000)
    release = threading.Event()
    surecall.gemini.responder = lambda request: held(release, "Seen.") if request.files else "Hello."
    async with surecall.worker(Depot().agent()):
        sends = asyncio.gather(*(surecall.chat("depot").send(files=[PHOTO]) for _ in range(4)))
        await until(lambda: surecall.gemini.request_count == 2 and conversations(surecall) == 4)
        assert (await surecall.chat("depot").send("Hello")).text == "Hello."
        assert surecall.gemini.request_count == 3
        release.set()
        assert [turn.text for turn in await sends] == ["Seen."] * 4


def conversations(surecall):
    with surecall.database.connect() as tx:
        return tx.connection.exec_driver_sql("SELECT count(*) FROM surecall_conversations").scalar()


async def test_compaction_drops_old_files_before_words_and_the_judge_sees_the_rest(surecall):
    def respond(request):
        is_judge = "record_verdict" in request.declarations
        return call("record_verdict", verdict="right", reason="It is so.") if is_judge else "Seen."

    def judged():
        return [it.files for it in surecall.gemini.requests if "record_verdict" in it.declarations]

    chat, book = surecall.chat("depot"), File(pdf(20), "book.pdf")
    surecall.gemini.responder = respond
    async with surecall.worker(Depot().agent(), compact_after_tokens=10_000):
        await chat.send("Remember this", files=[PHOTO])
        await chat.send(files=[book])
        for _ in range(3):
            await chat.send("And on the last page?")
            assert seen(surecall) == [book.data]
    assert "Remember this" in json.dumps(surecall.gemini.requests[-1].contents)
    assert len(await events(surecall.client.records, events=["compaction"])) == 1

    async with surecall.worker(Depot().agent(), judge_share=1, sweep_seconds=1):
        await surecall.chat("depot").send("Read it", files=[CONTRACT])
        assert await until(judged) == [[("application/pdf", CONTRACT.data, None)]]


async def test_the_command_line_sends_and_shows_files(
    surecall, temporal_server, monkeypatch, capsys, tmp_path
):
    for name, value in (
        temporal_server.environment | {"SURECALL_TASK_QUEUE": surecall.settings.task_queue}
    ).items():
        monkeypatch.setenv(name, value)
    cli = CommandLine(monkeypatch, capsys, surecall.settings.database_url)
    at = ("depot", surecall.chat("depot").address.conversation_id, "--tenant", "acme")
    (path := tmp_path / "scan\x1b[2J.pdf").write_bytes(CONTRACT.data)
    surecall.gemini.script("Hello.", LOOK, "Seen.")
    async with surecall.worker(Depot().agent()):
        await cli("send", *at, "--user", "u1", "Hello")
        assert (await cli("send", *at, "--user", "u1", "--file", path)).out == "Seen.\n"
    missing = await cli("send", *at, "--user", "u1", "--file", tmp_path / "gone.png")
    assert (missing.status, '"gone.png" cannot be read' in missing.err) == (1, True)

    lines = (await cli("show", *at)).out.splitlines()
    assert [line.split(" [file_")[0] for line in lines if line.startswith("    file")] == [
        f"    file     scan [2J.pdf, application/pdf, {len(CONTRACT.data)} bytes",
        "    file     photo.png, image/png, 3,000 bytes",
    ]
    async with Records(surecall.settings) as records:
        assert [turn["say"] for turn in (await export_case(records, *at[:2], tenant="acme"))["turns"]] == [
            "Hello"
        ]
