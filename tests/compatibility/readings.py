"""Records what a release reads from every recorded database: `python -m tests.compatibility.readings NAME`.

Run it in a checkout of the release that is to be recorded.
"""

import asyncio
import json
import sys
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic_core import to_jsonable_python

from surecall import Principal
from surecall.client.records import Records
from surecall.settings import Settings
from surecall.store import schema_version
from surecall.store.database import Database
from surecall.testing import PostgresServer
from tests.compatibility.dumps import KEYS, RECORDINGS, restore, save, text_of

TENANT = "acme"
_ALWAYS = {"since": datetime(2020, 1, 1, tzinfo=UTC), "until": datetime(2100, 1, 1, tzinfo=UTC)}


def upgraded(name, database_url):
    """Settings for the recorded database `name`, restored and then migrated without its keys."""
    text = text_of(RECORDINGS / name)
    restore(database_url, json.loads(text)["sql"] if name.endswith(".json.gz") else text)
    with closing(Database(database_url)) as database:
        schema_version.upgrade(database)
    return Settings(database_url=database_url, encryption_keys=KEYS if "encrypted" in name else None)


async def events_of(records, workflow_id, after):
    follower, now = await records.follower(), asyncio.get_running_loop().create_future()
    now.set_result(None)
    position = await follower.position(workflow_id)
    return to_jsonable_python([event async for event in follower.events(workflow_id, position, after, now)])


async def reading(records):
    conversations = {}
    for it in (await records.conversations(tenant=TENANT)).items:
        user = Principal(tenant=TENANT, user=it.user)
        conversations[it.workflow_id] = {
            "staff": await records.transcript(it.agent, it.conversation_id, tenant=TENANT),
            "user": await records.transcript(it.agent, it.conversation_id, principal=user),
            "events": await events_of(records, it.workflow_id, 0),
        }
    export = [record async for record in records.audit(tenant=TENANT)]
    report = await records.report(tenant=TENANT, **_ALWAYS)
    return to_jsonable_python({"conversations": conversations, "export": export, "report": report})


async def record(folder):
    files, readings = [*RECORDINGS.glob("*/*.sql.gz"), *RECORDINGS.glob("*/unfinished-*")], {}
    with TemporaryDirectory() as scratch, PostgresServer(Path(scratch)) as postgres:
        for number, name in enumerate(sorted(str(file.relative_to(RECORDINGS)) for file in files)):
            url = postgres.create_database() if "postgresql" in name else f"sqlite:///{scratch}/{number}.db"
            async with Records(upgraded(name, url)) as records:
                readings[name] = await reading(records)
    save(folder / "readings.json.gz", json.dumps(readings))


if __name__ == "__main__":
    asyncio.run(record(RECORDINGS / sys.argv[1]))
