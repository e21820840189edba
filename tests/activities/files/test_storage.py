"""Files are sealed, rotated and erased like the rest, and none stays without a message."""

from datetime import UTC, datetime, timedelta

import pytest

from surecall import File
from surecall.api.errors import UnknownAgent
from surecall.api.messages import Message
from surecall.client.records import Records
from surecall.keyring import Keyring
from surecall.store import files, tables
from surecall.testing import call
from surecall.testing.harness import USER, harness
from tests.activities.files.depot import CONTRACT, PHOTO, STRANGER, Depot, fetch, seen, stored, traces_of
from tests.helpers.sample_files import png
from tests.helpers.voucher_bank import bytes_of, everything_in
from tests.helpers.waiting import until

OLD, NEW = Keyring.generate(), Keyring.generate()


async def abandon(rig, chat, file, age=timedelta(0)):
    """As a client does that dies between the upload and the send."""
    message = Message(principal=chat.principal, message_id="lost", text="", files=[file.ref])
    await rig.client.records.upload(chat.address, message, [file])
    with rig.database.transaction() as tx:
        own = tables.files.update().where(tables.files.c.workflow_id == chat.workflow_id)
        tx.execute(own, {"at": datetime.now(UTC) - age})


async def test_files_are_sealed_and_rotated(temporal_server, database_url):
    async with harness(temporal_server.address, database_url, encryption_keys=OLD) as rig:
        chat = rig.chat("depot")
        rig.gemini.script(call("get_parcel", parcel_id="P1"), "Seen.")
        async with rig.worker(Depot(CONTRACT).agent()):
            await chat.send(files=[PHOTO])
        assert seen(rig) == [PHOTO.data, CONTRACT.data]
        rows = everything_in(rig.database).encode()
        assert not any(it in rows for it in (b"photo.png", *traces_of(PHOTO), *traces_of(CONTRACT)))

        def with_keys(keys):
            return Records(type(rig.settings)(database_url=database_url, encryption_keys=keys))

        async with with_keys(f"{NEW},{OLD}") as records:
            await records.rotate_keys()
        async with with_keys(NEW) as records:
            for file in (PHOTO, CONTRACT):
                assert (
                    await records.file("depot", chat.address.conversation_id, file.ref.id, tenant="acme")
                    == file
                )


async def test_files_go_with_their_conversation_or_user_or_in_time(db_rig, tmp_path):
    rig, records = db_rig, db_rig.client.records
    kept, erased, never = rig.chat("depot"), rig.chat("depot"), rig.chat("depot")
    own = File(png(2_000, seed=5))
    rig.gemini.responder = lambda request: "Seen."
    async with rig.worker(Depot().agent(), sweep_seconds=1):
        await kept.send(files=[CONTRACT])
        await erased.send(files=[own, CONTRACT])
        await rig.chat("depot", principal=STRANGER).send(files=[PHOTO])
        with pytest.raises(UnknownAgent):
            await rig.chat("nobody", principal=STRANGER).send(files=[PHOTO])
        await abandon(rig, erased, PHOTO)
        await abandon(rig, never, PHOTO, files.UNCLAIMED_FOR - timedelta(hours=1))
        before = stored(rig.database)
        assert before == [("u1", False)] * 2 + [("u1", True)] * 3 + [("u2", True)]
        for number in range(7):  # More than one batch, and beside claimed files that are as old.
            await abandon(rig, kept, File(png(seed=number)), files.UNCLAIMED_FOR)
        await until(lambda: stored(rig.database) == before)

    assert any(trace in everything_in(rig.database).encode() for trace in traces_of(own))
    await records.erase_conversation("depot", erased.address.conversation_id, tenant="acme")
    await records.erase_user("u2", tenant="acme")
    assert stored(rig.database) == [("u1", False), ("u1", True)]
    if rig.database.is_sqlite:
        assert not any(trace in bytes_of(tmp_path) for trace in traces_of(own))
    assert await fetch(rig, kept, CONTRACT, principal=USER) == CONTRACT

    assert (await records.prune(timedelta(days=1), tenant="globex")).count == 0
    assert (await records.prune(timedelta(days=1), tenant="acme")).conversations == [never.address]
    assert stored(rig.database) == [("u1", True)]
    await records.erase_user("u1", tenant="acme")
    assert stored(rig.database) == []
