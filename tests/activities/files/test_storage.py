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
from tests.activities.files.depot import CONTRACT, PHOTO, Depot, fetch, seen, stored, traces_of
from tests.helpers.database import bytes_of, everything_in, on_each_database
from tests.helpers.sample_files import png
from tests.helpers.users import OTHER_USER
from tests.helpers.waiting import until

OLD, NEW = Keyring.generate(), Keyring.generate()


async def abandon(surecall, chat, file, age=timedelta(0)):
    """As a client does that dies between the upload and the send."""
    message = Message(principal=chat.principal, message_id="lost", text="", files=[file.ref])
    await surecall.client.records.upload(chat.address, message, [file])
    with surecall.database.transaction() as tx:
        own = tables.files.update().where(tables.files.c.workflow_id == chat.workflow_id)
        tx.execute(own, {"at": datetime.now(UTC) - age})


async def test_files_are_sealed_and_rotated(temporal_server, database_url):
    async with harness(temporal_server.address, database_url, encryption_keys=OLD) as surecall:
        chat = surecall.chat("depot")
        surecall.gemini.script(call("get_parcel", parcel_id="P1"), "Seen.")
        async with surecall.worker(Depot(CONTRACT).agent()):
            await chat.send(files=[PHOTO])
        assert seen(surecall) == [PHOTO.data, CONTRACT.data]
        rows = everything_in(surecall.database).encode()
        assert not any(it in rows for it in (b"photo.png", *traces_of(PHOTO), *traces_of(CONTRACT)))

        def with_keys(keys):
            return Records(type(surecall.settings)(database_url=database_url, encryption_keys=keys))

        async with with_keys(f"{NEW},{OLD}") as records:
            await records.rotate_keys()
        async with with_keys(NEW) as records:
            for file in (PHOTO, CONTRACT):
                assert (
                    await records.file("depot", chat.address.conversation_id, file.ref.id, tenant="acme")
                    == file
                )


@on_each_database
async def test_files_go_with_their_conversation_or_user_or_in_time(surecall, tmp_path):
    records = surecall.client.records
    kept, erased, never = surecall.chat("depot"), surecall.chat("depot"), surecall.chat("depot")
    own = File(png(2_000, seed=5))
    surecall.gemini.responder = lambda request: "Seen."
    async with surecall.worker(Depot().agent(), sweep_seconds=1):
        await kept.send(files=[CONTRACT])
        await erased.send(files=[own, CONTRACT])
        await surecall.chat("depot", principal=OTHER_USER).send(files=[PHOTO])
        with pytest.raises(UnknownAgent):
            await surecall.chat("nobody", principal=OTHER_USER).send(files=[PHOTO])
        await abandon(surecall, erased, PHOTO)
        await abandon(surecall, never, PHOTO, files.UNCLAIMED_FOR - timedelta(hours=1))
        before = stored(surecall.database)
        assert before == [("u1", False)] * 2 + [("u1", True)] * 3 + [("u2", True)]
        for number in range(7):  # More than one batch, and beside claimed files that are as old.
            await abandon(surecall, kept, File(png(seed=number)), files.UNCLAIMED_FOR)
        await until(lambda: stored(surecall.database) == before)

    assert any(trace in everything_in(surecall.database).encode() for trace in traces_of(own))
    await records.erase_conversation("depot", erased.address.conversation_id, tenant="acme")
    await records.erase_user("u2", tenant="acme")
    assert stored(surecall.database) == [("u1", False), ("u1", True)]
    if surecall.database.is_sqlite:
        assert not any(trace in bytes_of(tmp_path) for trace in traces_of(own))
    assert await fetch(surecall, kept, CONTRACT, principal=USER) == CONTRACT

    assert (await records.prune(timedelta(days=1), tenant="globex")).count == 0
    assert (await records.prune(timedelta(days=1), tenant="acme")).conversations == [never.address]
    assert stored(surecall.database) == [("u1", True)]
    await records.erase_user("u1", tenant="acme")
    assert stored(surecall.database) == []
