"""Files through real Temporal, to the stand-in."""

import asyncio
import json
import threading

import pytest
from temporalio.client import WorkflowUpdateFailedError

from surecall import File, connect
from surecall.activities.model import attachments
from surecall.api.errors import InvalidMessage, LedgerError, MessageConflict, UnknownConversation, WrongUser
from surecall.api.files import MAX_FILE_BYTES
from surecall.api.messages import Message
from surecall.client.records import Records
from surecall.evals.documents import EvalError
from surecall.evals.export import export_case
from surecall.store import transcript
from surecall.testing import call, faults, held
from surecall.testing.harness import USER
from tests.activities.files.depot import (
    CONTRACT,
    OTHER_TENANT,
    PHOTO,
    SECRET,
    STRANGER,
    Depot,
    fetch,
    history_of,
    seen,
    stored,
    traces_of,
    transcript_of,
)
from tests.helpers.sample_files import CUT_PNG, GIF, HEIC, pdf, png
from tests.helpers.voucher_bank import CommandLine, events
from tests.helpers.waiting import until

LOOK, PRINT = call("get_parcel", parcel_id="P1"), call("print_label", parcel_id="P1")
DAMAGED = File(CUT_PNG, "damaged.png")


async def test_a_messages_files_reach_the_model_and_stay_out_of_history(db_rig):
    rig, records = db_rig, db_rig.client.records
    chat, phone = rig.chat("depot"), File(HEIC, "IMG_1.jpg")
    rig.gemini.script("That is $41.90.", "Seen.", "Noted.")
    async with rig.worker(Depot().agent()):
        turn = await chat.send("What does it cost?", files=[PHOTO, CONTRACT], message_id="m1")
        assert (turn.text, turn.flags, seen(rig)) == ("That is $41.90.", [], [PHOTO.data, CONTRACT.data])
        assert rig.gemini.requests[0].user_text == "What does it cost?"

        streamed = [event async for event in chat.stream(files=[phone])]
        assert (streamed[0].files, streamed[-1].turn.text) == ([phone.ref], "Seen.")
        first, second = rig.gemini.requests
        assert (second.contents[:1], second.files[-1].media_type) == (first.contents, "image/heic")

        await chat.notify("The passport on file.", files=[SECRET])
        assert seen(rig)[-1] == SECRET.data
        history = await history_of(rig, chat)
        assert PHOTO.ref.id.encode() in history and not any(it in history for it in traces_of(PHOTO))

        for _ in ("in this run", "in the next"):
            assert await chat.send("What does it cost?", files=[PHOTO, CONTRACT], message_id="m1") == turn
            for others in ([], [PHOTO], [PHOTO, File(pdf(3), CONTRACT.name)]):
                with pytest.raises(MessageConflict, match="other files"):
                    await chat.send("What does it cost?", files=others, message_id="m1")
            with pytest.raises(MessageConflict):  # Before any event of the first message.
                await anext(chat.stream("What does it cost?", files=[PHOTO], message_id="m1"))
            await rig.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
    assert rig.gemini.request_count == 3

    page = await transcript_of(rig, chat, principal=USER)
    assert page.turns[0].entries[0].files == [PHOTO.ref, CONTRACT.ref]
    assert (await fetch(rig, chat, PHOTO, principal=USER)).ref == PHOTO.ref
    assert await fetch(rig, chat, SECRET, tenant="acme") == SECRET
    for file, who, error in [
        (SECRET, {"principal": USER}, UnknownConversation),
        (File(pdf(3), CONTRACT.name), {"principal": USER}, UnknownConversation),
        (PHOTO, {"principal": STRANGER}, WrongUser),
        (PHOTO, {"principal": OTHER_TENANT}, UnknownConversation),
        (PHOTO, {"tenant": "globex"}, UnknownConversation),
    ]:
        with pytest.raises(error):
            await fetch(rig, chat, file, **who)
    with pytest.raises(UnknownConversation):
        await records.file("depot", chat.address.conversation_id, "file_\0", tenant="acme")
    with pytest.raises(EvalError, match="files"):
        await export_case(records, "depot", chat.address.conversation_id, tenant="acme")


async def test_a_reference_is_good_only_for_its_sender_and_conversation(rig):
    async def raw(chat, ref):
        """The update alone, as any Temporal caller can send it."""
        return await chat.deliver(Message(principal=chat.principal, message_id="raw", text="", files=[ref]))

    mine = rig.chat("depot")
    same_id, unborn = mine.address.conversation_id, rig.chat("depot")
    rig.gemini.script("Seen.", "Noted.", "Hello.")
    async with rig.worker(Depot().agent()):
        await mine.send(files=[PHOTO])
        await mine.notify(files=[SECRET])
        planted = Message(principal=STRANGER, message_id="m1", text="", files=[CONTRACT.ref])
        await rig.client.records.upload(unborn.address, planted, [CONTRACT])
        await unborn.send("Hello")
        for chat, ref in [
            (rig.chat("depot", principal=STRANGER), PHOTO.ref),
            (rig.chat("depot", same_id, principal=OTHER_TENANT), PHOTO.ref),
            (rig.chat("depot"), PHOTO.ref),
            (mine, SECRET.ref),
            (mine, PHOTO.ref.model_copy(update={"size": 1})),
            (unborn, CONTRACT.ref),
        ]:
            with pytest.raises(InvalidMessage, match="not in the worker's database"):
                await raw(chat, ref)
        intruder = rig.chat("depot", same_id, principal=STRANGER)
        with pytest.raises(WrongUser):
            await intruder.send(files=[CONTRACT])
        with pytest.raises(WrongUser):
            await raw(intruder, PHOTO.ref)
        with pytest.raises(WorkflowUpdateFailedError):
            await rig.client.temporal.get_workflow_handle(mine.workflow_id).execute_update(
                "send", planted.model_dump() | {"principal": dict(USER), "files": [{"id": "../x"}]}
            )
    assert (rig.gemini.request_count, seen(rig)) == (3, [])
    assert stored(rig.database) == [("u1", True), ("u1", True), ("u2", False)]
    await rig.client.records.erase_user("u2", tenant="acme")
    assert stored(rig.database) == [("u1", True), ("u1", True)]


async def test_text_needs_no_database_in_the_client_and_a_bad_file_goes_nowhere(
    rig, temporal_server, tmp_path
):
    settings = rig.settings.model_copy(update={"database_url": f"sqlite:///{tmp_path}/unused.db"})
    client = await connect(settings, target_host=temporal_server.address)
    chat = client.conversation("depot", rig.chat("depot").address.conversation_id, principal=USER)
    rig.gemini.script("Hello.")
    async with rig.worker(Depot().agent()):
        with pytest.raises(InvalidMessage, match=r'"cat.png" is a GIF'):
            await chat.send("Look", files=[PHOTO, File(GIF, "cat.png")])
        assert (await chat.send("Hello", files=[])).text == "Hello."
    assert not (tmp_path / "unused.db").exists()


async def test_reads_writes_and_commits_return_files(db_rig):
    rig, depot = db_rig, Depot()
    chat, other = rig.chat("depot"), rig.chat("depot")
    async with rig.worker(depot.agent()):
        rig.gemini.script(LOOK, "Seen.")
        await chat.send("Look")
        assert rig.gemini.requests[-1].files == [("image/png", PHOTO.data, "get_parcel")]
        assert rig.gemini.requests[-1].results[0][1]["data"]["photos"] == [PHOTO.ref.model_dump()]

        depot.file = label = File(png(2_000, seed=1), "label.png")
        for asking in (chat, other):  # The second is a replay under the business key.
            rig.gemini.script(PRINT, "Printed.")
            (write,) = (await asking.send("Print")).writes
            assert (write.receipt, seen(rig)[-1]) == (label.ref.model_dump(), label.data)
            assert await fetch(rig, asking, label, principal=USER) == label
        assert depot.printed == ["P1"]

        depot.file = CONTRACT
        rig.gemini.script(call("prepare_insurance", parcel_id="P1"), "Insured.")
        (card,) = (await chat.send("Insure")).confirmations
        assert (await chat.confirm(card.id)).writes[0].receipt == {"policy": CONTRACT.ref.model_dump()}
        assert seen(rig) == [PHOTO.data, label.data, CONTRACT.data]

        rig.gemini.script([call("book_pickup", parcel_id=it) for it in ("P1", "lost")], "Undone.")
        await other.send("Book both")
        assert (depot.voided, seen(rig)) == ([("L1", "contract.pdf")], [label.data])
        written = await history_of(rig, chat) + repr(await events(rig.client.records)).encode()

    with pytest.raises(LedgerError, match="cannot hold a file"):
        await rig.client.records.resolve(
            write.key, tenant="acme", succeeded=True, by="s1", reason="Seen.", receipt=label
        )
    assert not any(trace in written for file in (PHOTO, label) for trace in traces_of(file))
    turns = (await transcript_of(rig, chat, principal=USER)).turns
    assert [turn.calls[0].files for turn in turns] == [[PHOTO.ref], [label.ref], [CONTRACT.ref]]
    with pytest.raises(UnknownConversation):
        await fetch(rig, chat, SECRET, tenant="acme")


async def test_a_file_that_gemini_refuses_costs_no_write_and_no_later_turn(rig):
    depot, chat = Depot(), rig.chat("depot")
    rig.gemini.responder = lambda request: "Answered."
    async with rig.worker(depot.agent(), model_attempts=1):
        await chat.send(files=[PHOTO])
        turn = await chat.send("And this", files=[DAMAGED])
        assert (turn.status, turn.reason) == ("stopped", "bad_request")
        assert "may be damaged" in turn.detail and "Unable to process input image" in turn.detail
        assert ((await chat.send("Well?")).text, seen(rig)) == ("Answered.", [PHOTO.data])

        for number, (depot.file, told) in enumerate(
            [(File(GIF), "is a GIF"), (DAMAGED, "could not be opened")]
        ):
            rig.gemini.script(call("print_label", parcel_id=str(number)))
            turn = await chat.send("Print")
            assert (turn.status, turn.writes[0].state, seen(rig)) == ("answered", "succeeded", [PHOTO.data])
            assert told in json.dumps(rig.gemini.requests[-1].results)

        # Neither an overload nor a refused text costs a file.
        rig.gemini.script(faults.http(503), faults.prompt_blocked(), faults.prompt_blocked())
        assert [(await chat.send("Hm")).reason for _ in range(3)] == [
            "model_unavailable",
            "prompt_blocked",
            None,
        ]
        assert seen(rig) == [PHOTO.data]

        # While staff have the conversation, a file enters the transcript without Gemini having seen it.
        await chat.hand_off("Mine.", author="s1")
        await chat.send(files=[DAMAGED])
        await chat.hand_back(author="s1")
        assert ((await chat.send(files=[CONTRACT])).text, seen(rig)) == ("Answered.", [CONTRACT.data])
        refusals = len(rig.gemini.rejections)
        assert ((await chat.send("Again")).text, seen(rig)) == ("Answered.", [CONTRACT.data])
    assert rig.gemini.rejections == ["Unable to process input image."] * refusals and refusals == 4
    rig.gemini.rejections.clear()


async def test_the_largest_file_fits_and_displaces_the_others(rig):
    chat, largest = rig.chat("depot"), File(png(MAX_FILE_BYTES), "scan.png")
    rig.gemini.responder = lambda request: "Seen."
    async with rig.worker(Depot().agent()):
        await chat.send(files=[PHOTO])
        assert (await chat.send("x" * 32_000, files=[largest])).text == "Seen."
        assert [event async for event in chat.stream("And?")][-1].turn.text == "Seen."
    assert (largest.ref.size, seen(rig) == [largest.data]) == (MAX_FILE_BYTES, True)
    assert 'You cannot see "photo.png" any more' in rig.gemini.requests[-1].contents[0]["parts"][0]["text"]
    with rig.database.connect() as tx:
        assert transcript.catch_up(tx, transcript.find(tx, chat.workflow_id), None).size < 40_000


async def test_requests_with_files_queue_for_room_and_text_does_not(rig, monkeypatch):
    monkeypatch.setattr(attachments, "BYTES_IN_FLIGHT", 250_000)
    release = threading.Event()
    rig.gemini.responder = lambda request: held(release, "Seen.") if request.files else "Hello."
    async with rig.worker(Depot().agent()):
        sends = asyncio.gather(*(rig.chat("depot").send(files=[PHOTO]) for _ in range(4)))
        await until(lambda: rig.gemini.request_count == 2 and conversations(rig) == 4)
        assert (await rig.chat("depot").send("Hello")).text == "Hello."
        assert rig.gemini.request_count == 3
        release.set()
        assert [turn.text for turn in await sends] == ["Seen."] * 4


def conversations(rig):
    with rig.database.connect() as tx:
        return tx.connection.exec_driver_sql("SELECT count(*) FROM surecall_conversations").scalar()


async def test_compaction_drops_old_files_before_words_and_the_judge_sees_the_rest(rig):
    def respond(request):
        is_judge = "record_verdict" in request.declarations
        return call("record_verdict", verdict="right", reason="It is so.") if is_judge else "Seen."

    def judged():
        return [it.files for it in rig.gemini.requests if "record_verdict" in it.declarations]

    chat, book = rig.chat("depot"), File(pdf(20), "book.pdf")
    rig.gemini.responder = respond
    async with rig.worker(Depot().agent(), compact_after_tokens=10_000):
        await chat.send("Remember this", files=[PHOTO])
        await chat.send(files=[book])
        for _ in range(3):
            await chat.send("And on the last page?")
            assert seen(rig) == [book.data]
    assert "Remember this" in json.dumps(rig.gemini.requests[-1].contents)
    assert len(await events(rig.client.records, events=["compaction"])) == 1

    async with rig.worker(Depot().agent(), judge_share=1, sweep_seconds=1):
        await rig.chat("depot").send("Read it", files=[CONTRACT])
        assert await until(judged) == [[("application/pdf", CONTRACT.data, None)]]


async def test_the_command_line_sends_and_shows_files(rig, temporal_server, monkeypatch, capsys, tmp_path):
    for name, value in (
        temporal_server.environment | {"SURECALL_TASK_QUEUE": rig.settings.task_queue}
    ).items():
        monkeypatch.setenv(name, value)
    surecall = CommandLine(monkeypatch, capsys, rig.settings.database_url)
    at = ("depot", rig.chat("depot").address.conversation_id, "--tenant", "acme")
    (path := tmp_path / "scan\x1b[2J.pdf").write_bytes(CONTRACT.data)
    rig.gemini.script("Hello.", LOOK, "Seen.")
    async with rig.worker(Depot().agent()):
        await surecall("send", *at, "--user", "u1", "Hello")
        assert (await surecall("send", *at, "--user", "u1", "--file", path)).out == "Seen.\n"
    missing = await surecall("send", *at, "--user", "u1", "--file", tmp_path / "gone.png")
    assert (missing.status, '"gone.png" cannot be read' in missing.err) == (1, True)

    lines = (await surecall("show", *at)).out.splitlines()
    assert [line.split(" [file_")[0] for line in lines if line.startswith("    file")] == [
        f"    file     scan [2J.pdf, application/pdf, {len(CONTRACT.data)} bytes",
        "    file     photo.png, image/png, 3,000 bytes",
    ]
    async with Records(rig.settings) as records:
        assert [turn["say"] for turn in (await export_case(records, *at[:2], tenant="acme"))["turns"]] == [
            "Hello"
        ]
