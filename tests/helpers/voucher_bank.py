"""An agent whose writes can end unknown, and ways to look at what is stored."""

import asyncio
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

import pytest
from pydantic import BaseModel

from surecall import Hidden, Principal, Retry
from surecall.cli import main
from surecall.rules.ledger import Event
from surecall.store import ledger, schema, tables
from surecall.store.database import Database
from surecall.testing import call
from tests.helpers.bank import Bank

U2 = Principal(tenant="acme", user="u2")
OTHER_TENANT = Principal(tenant="globex", user="u1")
START = datetime(2026, 1, 1, tzinfo=UTC)


class Profile(BaseModel):
    name: str
    risk: Annotated[str, Hidden]


class Desk(Bank):
    is_down = False

    def agent(self, name="support", **options):
        agent = super().agent(name, **options)

        @agent.read
        async def get_profile(order_id: str, hint: str = "") -> Profile:
            """Look up who placed an order."""
            return Profile(name=f"buyer {hint}", risk=f"risk {hint}")

        @agent.read(retry=Retry(2, timedelta(0)))
        async def break_down(order_id: str, hint: str) -> str:
            """Fail, quoting the hint."""
            raise RuntimeError(hint)

        @agent.write(resource="order:{order_id}", intent="voucher:{order_id}")
        async def send_voucher(order_id: str, words: str = "") -> dict[str, str]:
            """Send the one voucher that an order can get."""
            self.notes.append(("voucher", order_id))
            if self.is_down:
                raise ConnectionResetError("no reply")
            return {"voucher": f"V-{order_id} {words}"}

        return agent


async def refund(rig, chat, order="A"):
    rig.gemini.script(call("prepare_refund", order_id=order, amount=15), "Refunded.")
    (card,) = (await chat.send("Refund it")).confirmations
    return card, await chat.confirm(card.id)


async def unknown_write(rig, desk, chat, order="A"):
    desk.is_down = True
    rig.gemini.script(call("send_voucher", order_id=order), "I am not sure.")
    (write,) = (await chat.send("Send a voucher")).writes
    desk.is_down = False
    assert write.state == "unknown"
    return write.key


async def events(records, tenant="acme", **filters):
    return [record async for record in records.audit(tenant=tenant, **filters)]


def everything_in(database):
    with database.connect() as tx:
        return repr([tx.execute(table.select()).all() for table in tables.metadata.sorted_tables])


def bytes_of(folder):
    """Read by another process, since closing the file here would drop this one's SQLite locks."""
    return subprocess.check_output(["cat", *folder.glob("*.db*")])


@contextmanager
def migrated(url, keyring=None):
    with closing(Database(url, keyring)) as database:
        schema.upgrade(database)
        yield database


def audit_row(number, **changes):
    return {
        "at": START + timedelta(seconds=number // 7),
        "tenant": "acme",
        "workflow_id": f"surecall/support/acme/c{number % 3}",
        "user_id": f"u{number % 2}",
        "event": "message",
        "detail": f'{{"n":{number}}}',
    } | changes


@dataclass
class Ran:
    status: int
    out: str
    err: str


class CommandLine:
    """The `surecall` command in this process, which spares each call a second of imports."""

    def __init__(self, monkeypatch, capsys, database_url):
        self.monkeypatch, self.capsys = monkeypatch, capsys
        monkeypatch.setenv("SURECALL_DATABASE_URL", database_url)

    async def __call__(self, *arguments):
        def run():
            with pytest.raises(SystemExit) as ended:
                main()
            return ended.value.code

        self.capsys.readouterr()
        self.monkeypatch.setattr(sys, "argv", ["surecall", *map(str, arguments)])
        return Ran(await asyncio.to_thread(run), *self.capsys.readouterr())


async def lands_after_all(rig, key):
    """Gives an unknown write an incident, as a frozen worker does that pays after a verdict of failure."""
    for event in (Event.DISPROOF, Event.SUCCESS):
        await rig.database.write(ledger.report, key, ledger.Finding(event))
